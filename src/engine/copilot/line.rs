//! The lines of `events.jsonl`.

use serde_json::Value;

use super::usage::billing;
use crate::engine::shared::json::{items, word};
use crate::engine::shared::{Author, Call, Context, TranscriptState, Turn, state};
use crate::model::{Form, Part, Question, text};
use crate::policy::Redactor;

pub fn fold(state: &mut TranscriptState, line: &Value, context: &mut Context) {
    let (data, at) = (&line["data"], context.at);
    let call = word(&data["toolCallId"]);
    let is_subagent = line["agentId"].is_string() || data["parentToolCallId"].is_string();
    note_repeats(state, line, context);
    match word(&line["type"]) {
        "session.start" => state.version = data["copilotVersion"].as_str().map(String::from),
        "permission.requested" => {
            let request = &data["permissionRequest"];
            let what = ["fullCommandText", "intention", "kind"].map(|key| word(&request[key]));
            let what = what.into_iter().find(|words| !words.is_empty()).unwrap_or_default();
            let id = word(&data["requestId"]);
            let text = format!("Allow this?\n{}", context.redactor.excerpt(what));
            let question = Some(Question::on_screen(text));
            let request = Call { id: id.into(), question, asks: false, delegates: false };
            // A subagent can ask after the main turn has ended, and says nothing of that turn.
            if is_subagent {
                state.is_leading = false;
                state.open_aside(request, at);
            } else {
                state.work(at);
                state.open(request, at);
            }
        }
        "permission.completed" => {
            let refused = !word(&data["result"]["kind"]).starts_with("approved");
            let said = context.redactor.excerpt(word(&data["result"]["feedback"]));
            state.close(word(&data["requestId"]), refused, "", context);
            state.resolve(call, Form::Permission, refused, said, at);
        }
        "session.usage_record" if !is_subagent => {
            state.model = data["usage"]["model"].as_str().map(String::from);
            state.billing = Some(billing(&data["usage"]));
        }
        _ if is_subagent => state.progress_at = Some(at),
        "user.message" => {
            // Autopilot names itself as the source. What a hook says is queued, as is what a person
            // typed at some earlier time.
            let is_own = data["source"].as_str().is_some_and(|it| it != "user")
                || data["delivery"] == "queued";
            let prompt = word(&data["content"]);
            if data["source"] == "autopilot" || data["delivery"] == "queued" {
                state.repeats.self_start(prompt, at);
            } else {
                state.repeats.hear(prompt, at);
            }
            state.hear(prompt.to_owned(), !is_own, context);
        }
        "assistant.turn_start" => state.work(at),
        "assistant.message" => {
            state.say(word(&data["content"]), context);
            // Its "turn" is one call of the model, and the work goes on while that asks for tools.
            if items(&data["toolRequests"]).is_empty() {
                state.end(Turn::Finished, at);
            }
        }
        "tool.execution_start" => {
            let asks = data["toolName"] == "ask_user";
            let question = asks.then(|| question(call, &data["arguments"], context.redactor));
            state.call(call, question, at);
        }
        "tool.execution_complete" => {
            let result = &data["result"];
            let said = [word(&result["content"]), word(&result["detailedContent"])].join("\n");
            // It is told an option's value, and the person has chosen its title.
            let asked = state.calls.iter().find(|open| open.id == call);
            let chosen = asked.and_then(|open| {
                let part = open.question.as_ref()?.dialog.as_ref()?.parts.first()?;
                let value = word(&result["content"]).strip_prefix("User responded: ")?;
                part.options.get(part.details.iter().position(|it| it == value)?).cloned()
            });
            let said = format!("{} {said}", chosen.unwrap_or_default());
            state.close(call, data["success"] != true, &said, context);
        }
        "session.compaction_complete" if data["success"] == true && state.turn != Turn::Open => {
            state.compact(at)
        }
        "session.task_complete" => state.end(Turn::Finished, at),
        "abort" => state.end(Turn::Interrupted, at),
        "session.error" => {
            let status = data["statusCode"].as_u64().map(|status| status.to_string());
            let codes = status.into_iter().chain([word(&data["errorType"]).to_owned()]);
            let message = word(&data["message"]);
            // What it passes on comes after the status, or after its count of the retries.
            let is_relayed = message.starts_with(|it: char| it.is_ascii_digit())
                || message.contains("Last error:");
            let is_own = !is_relayed && message.contains("your limit to reset");
            state.fail(message, Author::of(is_own), codes.collect(), context);
        }
        _ => {}
    }
}

fn note_repeats(state: &mut TranscriptState, line: &Value, context: &Context) {
    let (data, at) = (&line["data"], context.at);
    let subagent = line["agentId"].as_str().or(data["parentToolCallId"].as_str());
    match word(&line["type"]) {
        "assistant.message" if items(&data["toolRequests"]).is_empty() => {
            state.subagent_repeats.retain(|(id, _)| Some(id.as_str()) != subagent);
        }
        // The CLI itself reads a command that a text has sent to the background.
        "assistant.message"
            if data["model"].is_null() && data["toolRequests"][0]["name"] == "read_bash" => {}
        "assistant.message" => {
            for call in items(&data["toolRequests"]) {
                let (id, tool) = (word(&call["toolCallId"]), word(&call["name"]));
                state.repeats_of(subagent).call(id, tool, &call["arguments"], at, context.redactor);
            }
        }
        "tool.execution_complete" => {
            let said =
                || [word(&data["result"]["content"]), word(&data["error"]["message"])].concat();
            state.repeats_of(subagent).result(word(&data["toolCallId"]), said, at);
        }
        _ => {}
    }
}

/// Only a form with one field of text or of one choice can be answered.
fn question(call: &str, arguments: &Value, redactor: &Redactor) -> Question {
    let words = |value: &Value| text::one_line(&redactor.excerpt(word(value)));
    let fields = arguments["requestedSchema"]["properties"].as_object();
    let fields: Vec<&Value> = fields.into_iter().flat_map(|fields| fields.values()).collect();
    let text = words(&arguments["message"]);
    let part = match fields[..] {
        [field] if field["type"] == "string" => {
            let plain = items(&field["enum"]).iter().map(|value| (words(value), String::new()));
            let titled =
                items(&field["oneOf"]).iter().map(|it| (words(&it["title"]), words(&it["const"])));
            let (options, details) = plain.chain(titled).take(20).unzip();
            Some(Part { text: text.clone(), options, details, multi: false })
        }
        _ => None,
    };
    state::questions(call, part).unwrap_or(Question::on_screen(text))
}
