//! The lines of a chat's log. A message is written again, under the same id, as its calls change.

use serde_json::Value;

use crate::engine::shared::json::{content, items, word};
use crate::engine::shared::{Author, Context, TranscriptState, Turn, files, state};
use crate::model::{Form, Part, Question, text};
use crate::policy::Redactor;

/// Of a prompt that is to be sent again.
const LONGEST_PROMPT: usize = 2000;

pub fn fold(state: &mut TranscriptState, line: &Value, context: &mut Context) {
    let (words, at) = (content(&line["content"]), context.at);
    // A failure or an interrupt takes its prompt out of the conversation, so there is nothing to
    // continue.
    let removes = |id: &str| items(&line["$patch"]["removeIds"]).iter().any(|it| it == id);
    if line["$rewindTo"].is_string() || state.prompt.as_ref().is_some_and(|(id, _)| removes(id)) {
        let is_gone = |(id, _): &(String, String)| line["$rewindTo"] == *id || removes(id);
        state.retry_with = state.prompt.take().filter(is_gone).map(|(_, text)| text);
    }
    match word(&line["type"]) {
        "user" if words.starts_with("<session_context>") => {}
        // A call that an interrupt has cancelled gets its result afterwards, and the turn a made-up reply.
        "user" if words.is_empty() && state.turn == Turn::Interrupted => {}
        "gemini" if line["model"].is_null() && words.starts_with("[The previous response") => {}
        "user" if words.is_empty() => state.work(at),
        // Its own warning of a loop takes the place of a call's result.
        "user" if line["displayContent"][0]["functionResponse"].is_object() => state.work(at),
        "user" => {
            let typed = word(&line["displayContent"][0]["text"]);
            // What a hook or the CLI adds is displayed as the prompt that it follows up.
            let is_typed = words.starts_with(typed.trim());
            if !is_typed {
                state.repeats.self_start(&words, at);
            }
            let typed = if typed.is_empty() { words } else { typed.to_owned() };
            let is_plain = typed.len() <= LONGEST_PROMPT
                && !typed.starts_with(['!', '/'])
                && context.redactor.redact(&typed) == typed;
            state.prompt = is_plain.then(|| {
                (word(&line["id"]).to_owned(), text::typeable(&typed).trim_end().to_owned() + " ")
            });
            state.retry_with = None;
            state.hear(typed, is_typed, context);
        }
        // A summary is logged as a prompt, with this made-up reply.
        "gemini"
            if line["model"].is_null() && words.starts_with("Got it. Thanks for the addit") =>
        {
            state.compact(at)
        }
        "gemini" if matches!(state.turn, Turn::Failed(_)) && state.is_past(context) => {}
        "gemini" => reply(state, line, &words, context),
        "info" if words.starts_with("Request cancelled") => state.end(Turn::Interrupted, at),
        "error" if words.starts_with("[API Error") || state.turn == Turn::Open => {
            let digits =
                words.split_once("\"code\":").map(|(_, rest)| rest.trim_start().chars().take(3));
            let codes = digits.map(String::from_iter).into_iter();
            let status = files::string_at(&words, "status").map(String::from);
            state.fail(&words, Author::Server, codes.chain(status).collect(), context);
        }
        _ => {}
    }
}

fn reply(state: &mut TranscriptState, line: &Value, words: &str, context: &mut Context) {
    state.model = line["model"].as_str().map(String::from).or(state.model.take());
    let calls = items(&line["toolCalls"]);
    if calls.is_empty() {
        state.say(words, context);
        if !words.trim().is_empty() {
            state.end(Turn::Finished, context.at);
        }
    }
    for call in calls {
        // The line keeps the time of the reply, and each call has that of its last change.
        context.at = word(&call["timestamp"]).parse().unwrap_or(context.at).min(context.now);
        let (id, asks) = (word(&call["id"]), call["name"] == "ask_user");
        let status = word(&call["status"]);
        let is_open = state.calls.iter().any(|open| open.id == id);
        if !matches!(status, "success" | "error" | "cancelled") {
            let question = asks.then(|| question(id, &call["args"], context.redactor));
            if !is_open {
                let tool = word(&call["name"]);
                state.repeats.call(id, tool, &call["args"], context.at, context.redactor);
            }
            state.call(id, question, context.at);
        } else if is_open {
            let response = &call["result"][0]["functionResponse"]["response"];
            let said = word(&response["output"]);
            if status != "cancelled" {
                state.repeats.result(id, || [said, word(&response["error"])].concat(), context.at);
            }
            state.close(id, status != "success", said, context);
            if !asks {
                let refused = status == "cancelled";
                state.resolve(id, Form::Permission, refused, String::new(), context.at);
            }
        }
    }
}

/// Only questions that take one of their options can be answered.
fn question(call: &str, arguments: &Value, redactor: &Redactor) -> Question {
    let asked = items(&arguments["questions"]);
    let yes_or_no = || Question::APPROVAL.map(String::from).into();
    let part = |question: &Value| {
        let part = state::part(question, redactor);
        match word(&question["type"]) {
            "yesno" => Part { options: yes_or_no(), details: vec![String::new(); 2], ..part },
            _ => Part { multi: question["multiSelect"] == true, ..part },
        }
    };
    let parts: Vec<Part> = asked.iter().take(4).map(part).collect();
    let is_known = parts.iter().all(|part| !part.multi && !part.options.is_empty());
    let question =
        state::questions(call, parts).unwrap_or(Question::on_screen("It asks a question.".into()));
    Question { dialog: question.dialog.filter(|_| is_known), ..question }
}
