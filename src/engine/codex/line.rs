//! The lines of a thread's log.

use jiff::Timestamp;
use serde_json::Value;

use crate::engine::shared::asked::LONGEST;
use crate::engine::shared::json::{CUT, content, items, word};
use crate::engine::shared::{Author, Context, TranscriptState, Turn, state};
use crate::model::Form;

/// An error stalls a goal, and an ordinary message would run one turn and leave it stalled.
pub const RESUME_GOAL: &str = "/goal resume";

pub fn fold(state: &mut TranscriptState, line: &Value, context: &mut Context) {
    let (payload, at) = (&line["payload"], context.at);
    let owned = |key: &str| payload[key].as_str().map(String::from);
    let call = word(&payload["call_id"]);
    match (word(&line["type"]), word(&payload["type"])) {
        ("session_meta", _) => {
            (state.cwd, state.version) = (owned("cwd").map(Into::into), owned("cli_version"));
            state.provider = owned("model_provider").filter(|provider| provider != "openai");
        }
        ("turn_context", _) => state.model = owned("model"),
        ("event_msg", "task_started") => {
            state.end(Turn::Interrupted, at);
            state.work(at);
            if payload["turn_attribution"]["turn_trigger"] == "goal" {
                state.retry_with = Some(RESUME_GOAL.into());
                state.repeats.self_start("", at);
            }
        }
        ("event_msg", "thread_goal_updated") => {
            let is_active = payload["goal"]["status"] == "active";
            if is_active {
                context.prompts.push((at, RESUME_GOAL.into(), false));
            }
            state.retry_with.take_if(|_| !is_active);
            // Only someone who sets a goal, or resumes it, makes it active between turns.
            if is_active && state.turn != Turn::Open {
                state.repeats.start_again(at);
            }
        }
        ("event_msg", "item_completed") => item(state, &payload["item"], context),
        ("event_msg", "token_count") => super::quota::take(state, payload, at),
        ("event_msg", "task_complete") if payload["error"].is_object() => {
            fail(state, &payload["error"], context)
        }
        ("compacted", _) => state.compacted_at = Some(at),
        // `/compact` is a turn, in which the model says nothing to anyone.
        ("event_msg", "task_complete")
            if state.compacted_at >= state.since.max(Some(Timestamp::MIN))
                && state.output_at < state.since
                && state.words.is_none() =>
        {
            state.compact(at)
        }
        ("event_msg", kind @ ("task_complete" | "turn_aborted")) => {
            state.end(if kind == "task_complete" { Turn::Finished } else { Turn::Interrupted }, at);
            state.retry_with = None;
        }
        ("response_item", "function_call" | "custom_tool_call") => {
            let asks = payload["name"] == "request_user_input";
            let parsed = serde_json::from_str::<Value>(word(&payload["arguments"])).ok();
            let question = parsed.as_ref().filter(|_| asks);
            let question = question.and_then(|it| state::questions_in(call, it, context.redactor));
            let input = parsed.as_ref().or(payload.get("input")).unwrap_or(&payload["arguments"]);
            state.repeats.call(call, word(&payload["name"]), input, at, context.redactor);
            state.call(call, question, at);
        }
        ("response_item", "function_call_output" | "custom_tool_call_output") => {
            let said = content(&payload["output"]);
            state.repeats.result(call, || result(&payload["output"]), at);
            state.close(call, !said.starts_with("{\"answers\""), &said, context);
        }
        _ => {}
    }
}

/// A part with no text, such as an image, is left as its JSON.
fn result(output: &Value) -> String {
    let others = items(output).iter().filter(|part| !part["text"].is_string());
    others.fold(content(output), |all, part| format!("{all}\n{part}"))
}

fn fail(state: &mut TranscriptState, error: &Value, context: &Context) {
    let (info, message) = (&error["codex_error_info"], word(&error["message"]));
    let detailed = info.as_object().into_iter().flatten();
    let codes = detailed.flat_map(|(name, it)| [name.clone(), it["http_status_code"].to_string()]);
    // Of a 400 it records the body alone.
    let status = message.starts_with('{').then_some("400");
    let codes = codes.chain(info.as_str().into_iter().chain(status).map(String::from)).collect();
    state.fail(message, Author::of(info == "usage_limit_exceeded"), codes, context);
}

fn item(state: &mut TranscriptState, item: &Value, context: &mut Context) {
    let words = content(&item["content"]);
    match word(&item["type"]) {
        "UserMessage" => state.hear(words, true, context),
        "HookPrompt" => {
            let said = items(&item["fragments"]).iter().map(|it| word(&it["text"]));
            state.repeats.self_start(&String::from_iter(said), context.at);
        }
        "AgentMessage" => {
            state.say(&words, context);
            if !items(&item["questions"]).is_empty() {
                state.aside = Some(context.redactor.excerpt(&words));
            }
        }
        "Plan" => {
            let full = word(&item["text"]).trim();
            let kept = context.redactor.clip(full, LONGEST);
            let is_whole = kept == full && !full.ends_with(CUT);
            state.plan = Some((kept, is_whole));
        }
        // A command can end after its turn has.
        "CommandExecution" | "FileChange" => {
            let refused = item["status"] == "declined";
            state.resolve(word(&item["id"]), Form::Permission, refused, String::new(), context.at);
        }
        _ if state.turn == Turn::Open => state.progress_at = Some(context.at),
        _ => {}
    }
}
