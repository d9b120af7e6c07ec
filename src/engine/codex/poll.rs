//! Asks the shared server, beside the loop, what its threads wait for. The log shows an approval
//! only as a call with no result yet.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, TryRecvError};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use super::requests::call_of;
use super::server::Server;
use crate::engine::common::asked;
use crate::engine::common::story::{self, items, word};
use crate::model::{Dialog, Form, Mark, ProcessId, Question};
use crate::policy::Redactor;

pub struct Standing {
    pub id: String,
    pub thread: Value,
    pub request: Option<Value>,
}

pub struct Poll {
    pub asked_at: Timestamp,
    answer: Option<Receiver<Result<Vec<Standing>>>>,
}

impl Poll {
    pub fn start(home: PathBuf, process: ProcessId, ids: Vec<String>, now: Timestamp) -> Poll {
        let (reply, answer) = mpsc::channel();
        let ask = move || {
            let mut server = Server::connect(&home, process)?;
            let mut all = Vec::new();
            for id in ids {
                let Ok(thread) = server.thread(&id) else { continue };
                let request = server.pending(&thread)?.into_iter().next();
                all.push(Standing { id, thread, request });
            }
            Ok(all)
        };
        std::thread::spawn(move || reply.send(ask()));
        Poll { asked_at: now, answer: Some(answer) }
    }

    pub fn is_out(&self) -> bool {
        self.answer.is_some()
    }

    pub fn take(&mut self) -> Option<Result<Vec<Standing>>> {
        let answer = self.answer.as_ref()?.try_recv();
        self.answer.take_if(|_| !matches!(answer, Err(TryRecvError::Empty)));
        answer.ok()
    }
}

pub fn question(request: &Value, redactor: &Redactor) -> Question {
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
        "item/tool/requestUserInput" => {
            let parts = items(&params["questions"]).iter().map(|it| story::part(it, redactor));
            story::questions(call, parts.collect())
        }
        _ => None,
    };
    known.unwrap_or_else(|| {
        Question::on_screen("It waits for an answer that only its pane can give.".into())
    })
}
