//! The orders that the plugin takes, and its replies.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::report::Report;
use crate::engine::shared::json::word;
use crate::model::{Choice, Dialog, Form};

#[derive(Serialize)]
#[serde(tag = "do", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Order<'a> {
    Check,
    Send { text: &'a str, may_join_turn: bool },
    Command { name: &'a str, rest: &'a str },
    Answer { call: &'a str, decision: Value },
    Interrupt,
    Unstick,
    Draft,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reply {
    pub error: Option<String>,
    /// The session has moved on, and nothing was done.
    pub is_late: bool,
    pub text: String,
}

impl<'a> Order<'a> {
    /// `None` for a shell command, which only the keyboard can run.
    pub fn send(text: &'a str, may_join_turn: bool) -> Option<Order<'a>> {
        let Some(command) = text.trim_start().strip_prefix('/') else {
            return (!text.starts_with('!')).then_some(Order::Send { text, may_join_turn });
        };
        let (name, rest) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        Some(Order::Command { name, rest: rest.trim() })
    }

    /// `None` unless the plugin on this pipe has that dialog open.
    pub fn answer(pipe: &Path, dialog: &'a Dialog, choices: &[Choice]) -> Option<Order<'a>> {
        let open =
            Report::read(pipe).ok()?.dialogs.into_iter().find(|it| it.call == dialog.call)?;
        let decision = match (dialog.form, choices.first()?) {
            (Form::Questions, _) => {
                json!({"behavior": "allow", "updatedInput": answered(open.input, choices)})
            }
            // As at the keyboard, the approval of a plan approves none of its edits.
            (Form::Plan, choice) if choice.approves() => json!({
                "behavior": "allow",
                "updatedInput": open.input,
                "updatedPermissions": [{"type": "setMode", "mode": "default", "destination": "session"}],
            }),
            (_, choice) if choice.approves() => json!({"behavior": "allow"}),
            (_, Choice { text: Some(reason), .. }) => {
                json!({"behavior": "deny", "message": reason.trim_end()})
            }
            _ => json!({"behavior": "deny", "interrupt": true}),
        };
        Some(Order::Answer { call: &dialog.call, decision })
    }

    /// The line for the pipe, and the file in which the reply will be. The first line break ends
    /// whatever a writer that was killed has left.
    pub fn encode(&self, pipe: &Path, expires: jiff::Timestamp) -> (String, PathBuf) {
        let (mut order, id) = (json!(self), format!("{:x}", fastrand::u64(..)));
        (order["expires"], order["id"]) = (expires.as_millisecond().into(), id.as_str().into());
        (format!("\n{order}\n"), pipe.with_extension(format!("{id}.reply")))
    }
}

/// The words come from the call's own input, since those in a `Dialog` have secrets blanked.
fn answered(mut input: Value, choices: &[Choice]) -> Value {
    let answer = |(question, choice): (&Value, &Choice)| {
        let labels = choice.picks.iter().map(|&pick| word(&question["options"][pick]["label"]));
        let is_list = question["multiSelect"] == true;
        // As the CLI does in a list, so that a comma in a label is not taken for the next.
        let quoted = |it: &str| match is_list && it.contains(", ") {
            true => json!(it).to_string(),
            false => it.to_owned(),
        };
        let words = labels.chain(choice.text.as_deref().map(str::trim_end)).map(quoted).join(", ");
        (word(&question["question"]).to_owned(), words.into())
    };
    let questions = input["questions"].as_array().into_iter().flatten();
    input["answers"] = Map::from_iter(questions.zip(choices).map(answer)).into();
    input
}
