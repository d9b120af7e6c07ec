//! `<config>/jobs/<id>/state.json`. A job that runs is known by its registry file; the CLI ends one
//! that has waited for an hour, and then only this file says that it still waits.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use super::CLI;
use super::session::Session;
use crate::engine::shared::{files, sighting, storable};
use crate::engine::{PassInput, Reading};
use crate::model::{Activity, Routes, Sighting, Span, Stamp};

/// An older file is of a job that has been given up.
const RECENT: Span = Span::hours(24);
/// The file is rewritten as the job goes, and a killed job is started again within this time.
const SETTLED: Span = Span::secs(30);

#[derive(Default)]
pub struct Jobs(BTreeMap<PathBuf, (Stamp, Waiting)>);

/// Set for a job that waits.
type Waiting = anyhow::Result<Option<Sighting>>;

impl Jobs {
    /// `running` has the ids of the jobs that have a process.
    pub fn read(
        &mut self,
        configs: &BTreeSet<PathBuf>,
        running: &BTreeSet<&str>,
        pass: &PassInput,
        reading: &mut Reading,
    ) {
        let mut before = std::mem::take(&mut self.0);
        reading.detached.clear();
        for config in configs {
            let folder = config.join("jobs");
            for entry in files::listed(&folder, reading).into_iter().flatten().flatten() {
                let (id, path) = (entry.file_name(), entry.path().join("state.json"));
                let id = id.to_string_lossy();
                let file =
                    path.metadata().ok().filter(|it| it.is_file() && !running.contains(&*id));
                let Some(file) = file else { continue };

                let is_due = |at: &Timestamp| (*at + SETTLED..*at + RECENT).contains(&pass.now);
                let Some(at) = files::modified(&file).filter(is_due) else { continue };
                let known = before.remove(&path).filter(|(stamp, _)| *stamp == Stamp::of(&file));
                let read = || (Stamp::of(&file), waiting(&path, &id, config, at, pass));
                let (stamp, job) = known.unwrap_or_else(read);
                let problem = |why| format!("cannot read {}: {why}", path.display());
                match &job {
                    Ok(job) => reading.detached.extend(job.clone()),
                    Err(why) => reading.problems.push(problem(why)),
                }
                self.0.insert(path, (stamp, job));
            }
        }
    }
}

fn waiting(path: &Path, job: &str, config: &Path, since: Timestamp, pass: &PassInput) -> Waiting {
    let state: Value = serde_json::from_slice(&files::start(path, 1 << 20)?)?;
    let word = |key: &str| state[key].as_str().filter(|word| !word.is_empty());
    let is_blocked = word("state") == Some("blocked");
    let Some(id) = word("sessionId").filter(|_| is_blocked) else { return Ok(None) };
    let (redactor, config) = (&pass.policy.redactor, storable(config.into()));
    let (id, cwd) = (Some(id.into()), word("cwd").unwrap_or("/").into());
    let session = Session { id, config, cwd, attached_at: since, ..Session::default() };
    let reason = "its job file says blocked, and it has no process".into();
    let verdict = (Activity::Ended(None), since, reason);
    let routes = Routes::none("it is a background job with no process");
    let mut seen = sighting::build(&session, &CLI, verdict, routes, pass);
    super::describe::name(
        &mut seen,
        &redactor.name(word("name").unwrap_or(job)),
        word("nameSource"),
    );
    let awaited = word("needs").or(word("detail")).unwrap_or("a reply");
    seen.details.detached_wait = Some(redactor.excerpt(awaited));
    seen.resume_line = shlex::try_join(["claude", "attach", job]).ok();
    Ok(Some(seen))
}
