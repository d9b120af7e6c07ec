//! Asks the shared server, beside the loop, what its threads wait for. The log shows an approval
//! only as a call with no result yet.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, TryRecvError};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::requests::call_of;
use super::server::Server;
use crate::engine::shared::by_transcript::{Session, SessionTable};
use crate::engine::shared::json::word;
use crate::engine::shared::{asked, state};
use crate::engine::{PassInput, Reading};
use crate::model::{Dialog, Form, Mark, ProcessId, Question, Route, Span};
use crate::policy::Redactor;

/// For each thread, those of its subagents.
type Helpers = HashMap<String, Vec<String>>;

#[derive(Default)]
pub struct Polls {
    /// By the process of each server.
    polls: HashMap<ProcessId, Poll>,
    pub helpers: Helpers,
}

#[derive(Default)]
struct Poll {
    asked_at: Timestamp,
    answer: Option<Receiver<Result<Vec<Status>>>>,
    /// Why it could not be asked.
    error: Option<String>,
}

struct Status {
    id: String,
    thread: Value,
    request: Option<Value>,
}

impl Polls {
    pub fn error(&self, thread: ProcessId) -> Option<&str> {
        self.polls.get(&thread.whole())?.error.as_deref()
    }

    pub fn follow(&mut self, table: &mut SessionTable, pass: &PassInput, reading: &mut Reading) {
        let helpers = &self.helpers;
        let mut servers: BTreeMap<ProcessId, Vec<&mut Session>> = BTreeMap::new();
        for session in table.sessions.values_mut().filter(|it| it.live.facts.is_some()) {
            if let Some(Route::Server(_)) = session.live.route {
                servers.entry(session.process.whole()).or_default().push(session);
            }
        }
        self.polls.retain(|process, _| servers.contains_key(process));
        for (process, mut threads) in servers {
            let poll = self.polls.entry(process).or_default();
            if let Some(answer) = poll.take() {
                threads.iter_mut().for_each(|it| poll.apply(&answer, it, helpers, pass));
            }
            threads.retain(|it| may_wait(it, helpers));
            let changed_at = |it: &&mut Session| {
                it.state.progress_at.max(it.live.helped_at).unwrap_or(it.attached_at)
            };
            let is_lively = threads.iter().any(|it| pass.now < changed_at(it) + Span::secs(20));
            let rest = if is_lively { Span::millis(500) } else { Span::secs(5) };
            let is_due = poll.answer.is_none() && Span::between(poll.asked_at, pass.now) > rest;
            if let Some(home) = threads.first().filter(|_| is_due).map(|it| it.config.clone()) {
                let ids = threads.iter().flat_map(|it| tree(it, helpers)).collect();
                let (reply, answer) = mpsc::channel();
                std::thread::spawn(move || reply.send(ask(&home, process, ids)));
                (poll.asked_at, poll.answer) = (pass.now, Some(answer));
            }
            reading.expectant |= poll.answer.is_some() && pass.now < poll.asked_at + Span::secs(1);
        }
    }
}

impl Poll {
    fn take(&mut self) -> Option<Vec<Status>> {
        let answer = self.answer.as_ref()?.try_recv();
        self.answer.take_if(|_| !matches!(answer, Err(TryRecvError::Empty)));
        let answer = answer.ok()?;
        self.error = answer.as_ref().err().map(|error| format!("{error:#}"));
        answer.ok()
    }

    fn apply(&self, answer: &[Status], session: &mut Session, all: &Helpers, pass: &PassInput) {
        let ids = tree(session, all);
        let its = Vec::from_iter(answer.iter().filter(|it| ids.contains(&it.id)));
        let Some(Status { thread, .. }) = its.first() else { return };
        if thread["parentThreadId"].is_null() && thread["ephemeral"] != true {
            session.cwd = word(&thread["cwd"]).into();
        }
        // An answer that is older than the last result may be about that very call.
        let is_stale = session.state.resolved.last().is_some_and(|it| it.at > self.asked_at);
        let request = its.iter().find_map(|it| it.request.as_ref()).filter(|_| !is_stale);
        if !session.has_plan() {
            session.ask(request.map(|it| question(it, &pass.policy.redactor)), pass.now);
        }
    }
}

/// Its own id, and those of its subagents.
fn tree(session: &Session, helpers: &Helpers) -> Vec<String> {
    let own = session.id.as_ref().and_then(|id| helpers.get(id));
    session.id.iter().chain(own.into_iter().flatten()).cloned().collect()
}

fn may_wait(session: &Session, helpers: &Helpers) -> bool {
    let is_unknown = session.cwd.as_os_str().is_empty() && session.transcript.is_none();
    let has_asked = session.asked.is_some() && !session.has_plan();
    is_unknown || has_asked || !session.state.calls.is_empty() || tree(session, helpers).len() > 1
}

fn ask(home: &Path, process: ProcessId, ids: Vec<String>) -> Result<Vec<Status>> {
    let (mut server, mut all) = (Server::connect(home, process)?, Vec::new());
    for id in ids {
        let Ok(thread) = server.thread(&id) else { continue };
        let request = server.pending(&thread)?.into_iter().next();
        all.push(Status { id, thread, request });
    }
    Ok(all)
}

fn question(request: &Value, redactor: &Redactor) -> Question {
    let (params, call) = (&request["params"], call_of(request));
    let labelled = |(label, key): (&str, &str)| match &params[key] {
        Value::Null => None,
        Value::String(words) => Some(format!("\n{label}{words}")),
        other => Some(format!("\n{label}{other}")),
    };
    let approval = |lead: &str, keys: &[(&str, &str)], whole| {
        let full = lead.to_owned() + &keys.iter().copied().filter_map(labelled).collect::<String>();
        let dialog = Dialog::of(call.to_owned(), Form::Permission, Mark::Mention(String::new()));
        Some(asked::approval(&full, Dialog { whole, ..dialog }, redactor))
    };
    let known = match word(&request["method"]) {
        "item/commandExecution/requestApproval" => {
            let keys = [
                ("", "command"),
                ("In: ", "cwd"),
                ("With: ", "additionalPermissions"),
                ("Network: ", "networkApprovalContext"),
                ("Reason: ", "reason"),
            ];
            approval("Allow this command?", &keys, params["command"].is_string())
        }
        "item/fileChange/requestApproval" => {
            let lead = "Allow it to edit files? Only its pane shows the changes.";
            approval(lead, &[("Anywhere under: ", "grantRoot"), ("Reason: ", "reason")], false)
        }
        "item/tool/requestUserInput" => state::questions_in(call, params, redactor),
        _ => None,
    };
    let unknown = "It waits for an answer that only its pane can give.";
    known.unwrap_or_else(|| Question::on_screen(unknown.into()))
}
