//! `<config>/sessions/<pid>.json`, which a running CLI keeps up to date and removes on a clean exit.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::engine::shared::files;
use crate::host::process::{self, Facts};
use crate::model::Span;
use crate::policy::Redactor;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Registry {
    pub session_id: Option<String>,
    pub cwd: Option<PathBuf>,
    pub name: Option<String>,
    pub name_source: Option<String>,
    pub version: Option<String>,
    pub kind: Option<String>,
    pub entrypoint: Option<String>,
    pub messaging_socket_path: Option<PathBuf>,
    pub status: Option<String>,
    pub waiting_for: Option<String>,
    pub job_id: Option<String>,
    /// The process has handed its conversation to this job, and only shows it now.
    pub parked_job_id: Option<String>,
    /// It is kept ready for a future job.
    pub spare: Option<bool>,
    started_at: Option<i64>,
    proc_start: Option<serde_json::Value>,
    /// It holds the machine's id, and is of no use later.
    #[serde(skip_serializing)]
    pid_domain: Option<String>,
    status_updated_at: Option<i64>,
    prompted_at: Option<i64>,
}

impl Registry {
    pub fn read(path: &Path) -> Result<Registry, String> {
        let bytes = files::start(path, 1 << 20).map_err(|error| error.to_string())?;
        // The file is rewritten in place, and has been seen with the end of an older one after it.
        let mut values = serde_json::Deserializer::from_slice(&bytes).into_iter();
        values.next().ok_or("it is empty")?.map_err(|error| error.to_string())
    }

    /// Fit to be stored and shown.
    pub fn redacted(self, redactor: &Redactor) -> Registry {
        let clean = |words: Option<String>| words.map(|it| redactor.name(&it));
        Registry { name: clean(self.name), waiting_for: clean(self.waiting_for), ..self }
    }

    /// A killed CLI leaves its file behind, and its pid goes to some other process.
    pub fn describes(&self, process: &Facts, written_at: Timestamp) -> bool {
        let start = self.proc_start.as_ref().map(|start| start.to_string().replace('"', ""));
        let exact = start.and_then(|start| process::is_start_of(&start, process));
        exact.unwrap_or(written_at + Span::secs(1) >= process.started_at)
    }

    /// Its pid is one of another namespace, such as a container's.
    pub fn is_foreign(&self) -> bool {
        let domain = self.pid_domain.as_ref().filter(|domain| domain.contains("pid:["));
        domain.zip(process::namespace()).is_some_and(|(domain, ours)| !domain.ends_with(&ours))
    }

    /// It is no job, no spare for one and no viewer of one.
    pub fn is_plain(&self) -> bool {
        !self.is_job()
            && self.job_id.is_none()
            && self.parked_job_id.is_none()
            && self.spare != Some(true)
    }

    pub fn is_job(&self) -> bool {
        self.kind.as_deref() == Some("bg")
    }

    /// `claude -p`, or a program that drives it.
    pub fn is_print_mode(&self) -> bool {
        self.entrypoint.as_ref().is_some_and(|entry| entry.starts_with("sdk")) && !self.is_job()
    }

    pub fn is_at_terminal(&self) -> bool {
        self.entrypoint.as_deref() == Some("cli")
    }

    /// A job's process may have been a spare for a long time before this.
    pub fn job_started_at(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.started_at.filter(|_| self.is_job())?).ok()
    }

    /// The conversation that this job carries on under a new id, if it was moved from a terminal.
    pub fn moved_from(&self, config: &Path) -> Option<String> {
        let job = self.job_id.as_ref().filter(|id| !id.contains('/'))?;
        let state = files::document(&config.join("jobs").join(job).join("state.json"));
        state["movedFromSessionId"].as_str().map(str::to_owned)
    }

    pub fn prompted_at(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.prompted_at?).ok()
    }

    pub fn status_since(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.status_updated_at?).ok()
    }
}
