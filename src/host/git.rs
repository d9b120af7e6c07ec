//! What has been done in a git checkout since some time. An agent can write a repository's
//! config, so each setting by which these commands would run a program is turned off.

use std::collections::HashSet;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::run;
use crate::model::Span;

const PATIENCE: Span = Span::secs(5);
const OPTIONS: &str = "--no-optional-locks --no-pager -c core.fsmonitor=false -c core.hooksPath=/dev/null \
    -c protocol.allow=never -c log.showSignature=false -c diff.autoRefreshIndex=false -c diff.relative=false";
const PLAIN_DIFF: &str = "--numstat -z --no-ext-diff --no-textconv --ignore-submodules";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// Unset while it is on none.
    pub branch: Option<String>,
    /// Their subjects, the latest first.
    pub commits: Vec<String>,
    pub committed: Diff,
    /// A file that git does not track yet counts with no lines.
    pub uncommitted: Diff,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    pub files: usize,
    pub insertions: u64,
    pub deletions: u64,
}

/// The top of the checkout that this directory is in.
pub fn root(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|it| it.join(".git").exists()).filter(|_| dir.is_dir())
}

/// `None` if git is missing, slow, or does not trust the directory.
pub fn work(root: &Path, since: Timestamp) -> Option<Work> {
    let config = git(root, &[], "config --list --name-only -z")?;
    let filters = config.split('\0').filter(|key| key.starts_with("filter."));
    let filters = Vec::from_iter(filters);
    let git = |words: &str| git(root, &filters, words);
    let branch = git("symbolic-ref --quiet --short HEAD").map(|it| it.trim().to_owned());
    let mut work = Work { branch, ..Work::default() };

    // The reflog tells what was made here from what was pulled, or made in another worktree.
    let reflog =
        git("log --walk-reflogs --max-count=10000 --format=%H%x20%gs HEAD --").unwrap_or_default();
    let made =
        reflog.lines().filter_map(|line| line.split_once(' ')).filter(|(_, how)| is_making(how));
    let made: HashSet<&str> = made.map(|(id, _)| id).collect();
    let (from, reach) = (since.as_second(), if reflog.is_empty() { "" } else { "--branches" });
    let log = git(&format!(
        "log --since=@{from} --no-merges --format=%x01%H%x20%s {PLAIN_DIFF} {reach} HEAD --"
    ));
    let (log, mut changes) = (log.unwrap_or_default(), Vec::new());
    for (head, files) in log.split('\u{1}').filter_map(|commit| commit.split_once('\0')) {
        let (id, subject) = head.split_once(' ').unwrap_or((head, ""));
        if reflog.is_empty() || made.contains(id) {
            work.commits.push(subject.into());
            changes.extend(numstat(files));
        }
    }
    work.committed = total(changes);

    let changed = git(&format!("diff {PLAIN_DIFF} HEAD --")).unwrap_or_default();
    let new = git("ls-files --others --exclude-standard -z")?;
    let new = new.split_terminator('\0').map(|path| (path, 0, 0));
    // One that has been deleted goes by the nearest directory that is left.
    let is_recent = |path: &str| {
        let modified =
            root.join(path).ancestors().find_map(|it| it.symlink_metadata().ok()?.modified().ok());
        modified.and_then(|at| Timestamp::try_from(at).ok()) >= Some(since)
    };
    work.uncommitted = total(numstat(&changed).chain(new).filter(|it| is_recent(it.0)));
    Some(work)
}

fn is_making(how: &str) -> bool {
    let action = how.split(':').next().unwrap_or_default();
    let is_rewrite = ["(pick)", "(reword)", "(squash)", "(fixup)", "(continue)"]
        .iter()
        .any(|it| action.ends_with(it));
    is_rewrite
        || matches!(action.split(' ').next(), Some("commit" | "cherry-pick" | "revert" | "am"))
}

/// Each file, with its lines added and removed. A rename has its two paths in fields of their own.
fn numstat(text: &str) -> impl Iterator<Item = (&str, u64, u64)> {
    let mut fields = text.split_terminator('\0');
    std::iter::from_fn(move || {
        let mut parts = fields.next()?.trim_start_matches('\n').splitn(3, '\t');
        let [added, removed] = [parts.next()?, parts.next()?].map(|it| it.parse().unwrap_or(0));
        let path = parts.next().filter(|it| !it.is_empty()).or_else(|| fields.nth(1))?;
        Some((path, added, removed))
    })
}

fn total<'a>(changes: impl IntoIterator<Item = (&'a str, u64, u64)>) -> Diff {
    let (mut diff, mut files) = (Diff::default(), HashSet::new());
    for (path, added, removed) in changes {
        files.insert(path);
        (diff.insertions, diff.deletions) = (diff.insertions + added, diff.deletions + removed);
    }
    Diff { files: files.len(), ..diff }
}

/// `blanked` are config keys that are to have no value.
fn git(root: &Path, blanked: &[&str], words: &str) -> Option<String> {
    let mut command = run::command("git");
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("GIT_"))
    {
        command.env_remove(name);
    }
    command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_CONFIG_COUNT", blanked.len().to_string());
    for (index, key) in blanked.iter().enumerate() {
        command
            .env(format!("GIT_CONFIG_KEY_{index}"), key)
            .env(format!("GIT_CONFIG_VALUE_{index}"), "");
    }
    command.current_dir(root).args(OPTIONS.split_whitespace()).args(words.split_whitespace());
    run::blocking(&mut command, PATIENCE).ok().filter(|it| it.status.success()).map(|it| it.out)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sh(dir: &Path, script: &str) {
        let mut shell = run::command("sh");
        shell
            .current_dir(dir)
            .env("HOME", dir)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .args(["-ec", script]);
        shell.envs(
            ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"]
                .map(|it| (it, "test")),
        );
        let ran = run::blocking(&mut shell, Span::mins(1)).unwrap();
        assert!(ran.status.success(), "{}", ran.err);
    }

    #[test]
    fn counts_what_was_made_here_in_that_time_and_not_what_was_pulled() {
        let top = tempfile::tempdir().unwrap();
        sh(top.path(), "git init -qb main up; cd up; seq 50 > a; seq 9 > stale; git add .
            GIT_COMMITTER_DATE=2020-01-01T00:00Z git commit -qm old; git clone -q . ../own
            seq 99 > theirs; git add .; git commit -qm theirs; cd ../own; git pull -q
            git checkout -qb side; seq 3 > b; git add .; git commit -qm draft; git commit -q --amend -m 'On the side'
            git checkout -q main; git checkout -qb fix; git mv a 'moved a'; echo 51 >> 'moved a'; git commit -qam Move
            seq 98 > theirs; echo new > untracked; echo 10 >> stale; touch -t 202001010000 stale; mkdir sub");
        let own = top.path().join("own");
        assert_eq!(root(&own.join("sub")), Some(&*own));
        let mut work = work(&own, Timestamp::now() - Span::hours(1)).unwrap();
        work.commits.sort();
        assert_eq!(
            (work.branch.unwrap(), work.commits),
            ("fix".into(), vec!["Move".into(), "On the side".into()])
        );
        assert_eq!(work.committed, Diff { files: 2, insertions: 4, deletions: 0 });
        assert_eq!(work.uncommitted, Diff { files: 2, insertions: 0, deletions: 1 });
    }

    #[test]
    fn runs_no_program_that_a_repository_names_and_takes_one_with_no_commit() {
        let (top, since) = (tempfile::tempdir().unwrap(), Timestamp::now() - Span::hours(1));
        sh(top.path(), "git init -qb main; echo 1 > a");
        assert_eq!(work(top.path(), since).unwrap().uncommitted.files, 1);
        sh(top.path(), "git add .; git commit -qm one; echo 2 > a; echo '* filter=x diff=x' > .git/info/attributes
            for key in filter.x.clean diff.x.textconv diff.external core.fsmonitor; do git config $key 'touch .git/ran; cat'; done
            git config filter.x.required true");
        assert_eq!(work(top.path(), since).unwrap().uncommitted.insertions, 1);
        assert!(!top.path().join(".git/ran").exists());
        sh(top.path(), "git -c core.fsmonitor=false diff --numstat; test -e .git/ran");
    }
}
