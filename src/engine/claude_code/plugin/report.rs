//! Reads what the plugin in a session reports.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::folder;
use crate::engine::claude_code::call;
use crate::engine::claude_code::session::Session;
use crate::engine::shared::files;
use crate::engine::{PassInput, Reading};
use crate::host::{file, process};
use crate::model::{Question, Route, Span, Stamp};

/// That of the report and the orders.
const PROTOCOL: u32 = 1;
/// A plugin that has been turned off leaves its files, and only its pipe shows that it has gone.
const CHECK_EVERY: Span = Span::secs(30);

/// The number of our pid namespace, where the system has such.
static NAMESPACE: LazyLock<String> = LazyLock::new(|| {
    process::namespace().unwrap_or_default().replace(|c: char| !c.is_ascii_digit(), "")
});

/// Times are in milliseconds since the epoch.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    protocol: u32,
    pub prompted_at: Option<i64>,
    pub turn: Option<Turn>,
    pub error: Option<TurnError>,
    pub quota: Option<Quota>,
    pub dialogs: Vec<OpenDialog>,
    /// How many dialogs stay on the screen while the calls that we have approved in them run.
    pub answered: u32,
}

#[derive(Deserialize)]
pub struct Turn {
    pub at: i64,
    /// Set once it has ended.
    pub reason: Option<String>,
}

#[derive(Deserialize)]
pub struct TurnError {
    pub kind: String,
    pub text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Quota {
    pub at: i64,
    pub windows: Vec<Window>,
    /// As in `QuotaLog`.
    pub full_from: Option<i64>,
    pub past_full_at: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    pub kind: String,
    pub percent_used: f64,
    pub resets_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct OpenDialog {
    pub call: String,
    pub tool: String,
    pub input: Value,
    /// The words of its reply that came before it.
    #[serde(default)]
    pub words: String,
}

impl Report {
    /// That of the session with this pipe.
    pub fn read(pipe: &Path) -> io::Result<Report> {
        Ok(serde_json::from_slice(&file::read(pipe.with_extension("json"))?)?)
    }
}

/// What is kept of a session's report.
#[derive(Default)]
pub struct Link {
    pipe: PathBuf,
    stamp: Option<Stamp>,
    /// When the pipe was last tried, and whether it had a reader.
    tried: Option<(Timestamp, bool)>,
    /// Its dialogs have been taken out, as they may hold secrets.
    pub(super) report: Report,
    pub(super) questions: Vec<Question>,
    /// When the last of its dialogs closed.
    pub(super) closed_at: Option<Timestamp>,
}

impl Link {
    pub(super) fn is_up(&self) -> bool {
        self.report.protocol == PROTOCOL && matches!(self.tried, Some((_, true)))
    }

    pub fn has_quota_left(&self) -> bool {
        let windows = self.report.quota.as_ref().map_or(&[][..], |it| &it.windows);
        self.is_up() && !windows.is_empty() && windows.iter().all(|it| it.percent_used < 100.0)
    }

    pub fn path(&self) -> PathBuf {
        self.pipe.with_extension("json")
    }

    pub fn route(&self) -> Option<Route> {
        self.is_up().then(|| Route::Plugin(self.pipe.clone()))
    }

    fn take(&mut self, mut report: Report, pass: &PassInput) {
        let redactor = &pass.policy.redactor;
        let ask = |it: OpenDialog| {
            let lead_in = Some(redactor.ends(&it.words)).filter(|words| !words.is_empty());
            Some(Question { lead_in, ..call::question(&it.call, &it.tool, &it.input, redactor)? })
        };
        let questions = Vec::from_iter(report.dialogs.drain(..).filter_map(ask));
        if questions.is_empty() && !self.questions.is_empty() {
            self.closed_at = Some(pass.now);
        }
        (self.report, self.questions) = (report, questions);
    }
}

/// Whether any session of this config directory has had the plugin.
pub fn watch(config: &Path, reading: &mut Reading) -> bool {
    let folder = Some(folder(config)).filter(|it| it.is_dir());
    reading.watch(&folder);
    reading.has_plugin |= folder.is_some();
    folder.is_some()
}

pub fn read(session: &mut Session, has_folder: bool, pass: &PassInput) {
    let path =
        || folder(&session.config).join(format!("{}@{}.json", session.process.pid, *NAMESPACE));
    // An earlier process may have had the same pid.
    let started_at = session.live.facts.as_ref().map(|it| it.started_at - Span::secs(1));
    let found = has_folder.then(|| path().metadata().ok()).flatten();
    let Some(found) = found.filter(|it| files::modified(it) >= started_at) else {
        return session.own.live.plugin = None;
    };
    let new = || Link { pipe: path().with_extension("pipe"), ..Link::default() }.into();
    let link = session.own.live.plugin.get_or_insert_with(new);
    let stamp = Some(Stamp::of(&found));
    // It is written in place, so one that is cut short is read again at the event for the rest.
    if link.stamp != stamp
        && let Ok(report) = Report::read(&link.pipe)
    {
        link.take(report, pass);
        link.stamp = stamp;
        link.tried.take_if(|(_, is_up)| !*is_up);
    }
    if link.tried.is_none_or(|(at, _)| !(at..at + CHECK_EVERY).contains(&pass.now)) {
        link.tried = Some((pass.now, file::open_pipe(&link.pipe).is_ok()));
    }
}
