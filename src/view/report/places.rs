//! The directories that a report names, and what was done in each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cost::Cost;
use crate::host::git::{self, Diff, Work};
use crate::model::{HostName, text};
use crate::policy::Policy;

/// Each takes a few calls to git. Those that the report names first are asked.
const CHECKOUTS: usize = 200;
const AT_ONCE: usize = 8;

#[derive(Debug, Serialize, Deserialize)]
pub struct Place {
    /// Set for another host's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<HostName>,
    pub cwd: PathBuf,
    /// With `~` for the home directory.
    pub label: String,
    /// The top of its git checkout, whose figures all the sessions in it share.
    pub checkout: Option<PathBuf>,
    pub git: Option<Work>,
    /// The one-shot runs that spent anything there, seen or not.
    pub runs: usize,
}

pub fn of<'a>(
    dirs: impl Iterator<Item = &'a Path>,
    since: Timestamp,
    cost: &Cost,
    policy: &Policy,
) -> Vec<Place> {
    let dirs = Vec::from_iter(dirs.unique().map(|dir| (dir, git::root(dir))));
    let roots = Vec::from_iter(dirs.iter().filter_map(|it| it.1).unique().take(CHECKOUTS));
    let read = |root: &'a Path| {
        let mut work = git::work(root, since)?;
        let clean = |words: &mut String| *words = text::one_line(&policy.redactor.clip(words, 200));
        work.branch.iter_mut().chain(&mut work.commits).for_each(clean);
        Some((root, work))
    };
    let works: BTreeMap<&Path, Work> = std::thread::scope(|scope| {
        let shares = roots.chunks(roots.len().div_ceil(AT_ONCE).max(1));
        let threads =
            Vec::from_iter(shares.map(|share| {
                scope.spawn(|| Vec::from_iter(share.iter().copied().filter_map(read)))
            }));
        threads.into_iter().filter_map(|it| it.join().ok()).flatten().collect()
    });
    let place = |(dir, root): (&Path, Option<&Path>)| Place {
        host: None,
        cwd: dir.into(),
        label: text::one_line(&text::short_path(dir, &policy.home)),
        checkout: root.map(Into::into),
        runs: cost.runs.get(dir).map_or(0, |it| it.len()),
        git: root.and_then(|it| works.get(it)).cloned(),
    };
    dirs.into_iter().map(place).collect()
}

fn size(Diff { files, insertions, deletions }: Diff) -> String {
    let files = text::counted(files, "file", "files");
    match insertions + deletions {
        0 => files,
        _ => format!("+{} −{} in {files}", text::number(insertions), text::number(deletions)),
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.label)?;
        let Some(Work { branch, commits, committed, uncommitted }) = &self.git else {
            return Ok(());
        };
        write!(f, " on {}: ", branch.as_deref().unwrap_or("no branch"))?;
        let made = commits.first().map(|_| {
            format!("{}, {}", text::counted(commits.len(), "commit", "commits"), size(*committed))
        });
        let left = (uncommitted.files > 0).then(|| format!("{} not committed", size(*uncommitted)));
        match made.into_iter().chain(left).join("; ").as_str() {
            "" => write!(f, "no changes"),
            words => write!(f, "{words}"),
        }
    }
}
