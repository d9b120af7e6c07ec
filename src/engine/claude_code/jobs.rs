//! `<config>/jobs/<id>/state.json`. A job that runs is known by its registry file; the CLI ends one
//! that has waited for an hour, and then only this file says that it still waits.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use crate::engine::{Reading, World};
use crate::host::file;
use crate::model::{
    Account, Activity, Billing, EngineName, ProcessId, Route, SessionId, Sighting, Span, Stamp,
    Tags,
};

/// An older file is of a job that has been given up.
const RECENT: Span = Span::hours(24);
/// The file is rewritten as the job goes, and a killed job is started again within this time.
const SETTLED: Span = Span::secs(30);

#[derive(Default)]
pub struct Jobs(BTreeMap<PathBuf, (Stamp, Result<Option<Sighting>, String>)>);

impl Jobs {
    /// `running` has the ids of the jobs that have a process.
    pub fn read(
        &mut self,
        configs: &BTreeSet<PathBuf>,
        running: &BTreeSet<&str>,
        world: &World,
        reading: &mut Reading,
    ) {
        let mut before = std::mem::take(&mut self.0);
        reading.parked.clear();
        for config in configs {
            let folder = config.join("jobs");
            let entries = match folder.read_dir() {
                Ok(entries) => entries.flatten(),
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => {
                    reading.problems.push(format!("cannot read {}: {error}", folder.display()));
                    continue;
                }
            };
            for entry in entries {
                let (id, path) = (
                    entry.file_name().to_string_lossy().into_owned(),
                    entry.path().join("state.json"),
                );
                let Some(file) =
                    path.metadata().ok().filter(|file| file.is_file() && !running.contains(&*id))
                else {
                    continue;
                };
                let written = file.modified().ok().and_then(|at| Timestamp::try_from(at).ok());
                let is_due = |at: &Timestamp| (*at + SETTLED..*at + RECENT).contains(&world.now);
                let Some(at) = written.filter(is_due) else { continue };
                let known = before.remove(&path).filter(|(stamp, _)| *stamp == Stamp::of(&file));
                let (stamp, job) = known
                    .unwrap_or_else(|| (Stamp::of(&file), parked(&path, &id, config, at, world)));
                match &job {
                    Ok(parked) => reading.parked.extend(parked.clone()),
                    Err(why) => {
                        reading.problems.push(format!("cannot read {}: {why}", path.display()))
                    }
                }
                self.0.insert(path, (stamp, job));
            }
        }
    }
}

fn parked(
    path: &Path,
    job: &str,
    config: &Path,
    since: Timestamp,
    world: &World,
) -> Result<Option<Sighting>, String> {
    let file = file::open(path).map_err(|error| error.to_string())?;
    let state: Value = serde_json::from_reader(std::io::BufReader::new(file.take(1 << 20)))
        .map_err(|error| error.to_string())?;
    let word = |key: &str| state[key].as_str().filter(|word| !word.is_empty());
    let Some(id) = word("sessionId").filter(|_| word("state") == Some("blocked")) else {
        return Ok(None);
    };
    let waits_for =
        world.policy.redactor.excerpt(word("needs").or(word("detail")).unwrap_or("a reply"));
    Ok(Some(Sighting {
        engine: EngineName::ClaudeCode,
        process: ProcessId::NONE,
        id: Some(SessionId(id.into())),
        continues: None,
        name: world.policy.redactor.name(word("name").unwrap_or(job)),
        cwd: word("cwd").unwrap_or("/").into(),
        version: None,
        account: Account {
            dir: super::discover::storable(config.into()),
            billing: Billing::Unknown,
        },
        provider: String::new(),
        one_shot: false,
        pane: None,
        route: Route::None("it is a background job with no process".into()),
        transcript: None,
        activity: Activity::Ended(None),
        since,
        progress_at: None,
        output_at: None,
        attached_at: since,
        prompted_at: None,
        unrecorded: false,
        last_words: None,
        resolutions: Vec::new(),
        flagged: Vec::new(),
        tags: Tags { parked: Some(waits_for), ..Tags::default() },
        resume_line: shlex::try_join(["claude", "attach", job]).ok(),
        relaunch: None,
        stop_command: None,
        strange_layout: false,
        evidence: vec!["its job file says blocked, and it has no process".into()],
        missing: Vec::new(),
    }))
}
