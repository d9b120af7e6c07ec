//! The lines of a thread's log.

use jiff::Timestamp;
use serde_json::Value;

use crate::engine::common::asked::LONGEST;
use crate::engine::common::story::{self, Context, Story, Turn, content, items, word};
use crate::model::{Billing, Form};

/// An error stalls a goal, and an ordinary message would run one turn and leave it stalled.
pub const RESUME_GOAL: &str = "/goal resume";

pub fn fold(story: &mut Story, line: &Value, context: &mut Context) {
    let (payload, at) = (&line["payload"], context.at);
    let owned = |key: &str| payload[key].as_str().map(String::from);
    let call = word(&payload["call_id"]);
    match (word(&line["type"]), word(&payload["type"])) {
        ("session_meta", _) => {
            (story.cwd, story.version) = (owned("cwd").map(Into::into), owned("cli_version"));
            story.provider = owned("model_provider").filter(|provider| provider != "openai");
        }
        ("turn_context", _) => story.model = owned("model"),
        ("event_msg", "task_started") => {
            story.end(Turn::Interrupted, at);
            story.work(at);
            if payload["turn_attribution"]["turn_trigger"] == "goal" {
                story.retry_with = Some(RESUME_GOAL.into());
            }
        }
        ("event_msg", "thread_goal_updated") => {
            let is_active = payload["goal"]["status"] == "active";
            if is_active && story.retry_with.is_some() {
                context.prompts.push((at, RESUME_GOAL.into()));
            }
            story.retry_with.take_if(|_| !is_active);
        }
        ("event_msg", "item_completed") => item(story, &payload["item"], context),
        ("event_msg", "token_count") => limits(story, &payload["rate_limits"]),
        ("event_msg", "task_complete") if payload["error"].is_object() => {
            let info = &payload["error"]["codex_error_info"];
            let detailed = info.as_object().into_iter().flatten();
            let codes =
                detailed.flat_map(|(name, it)| [name.clone(), it["http_status_code"].to_string()]);
            let codes = codes.chain(info.as_str().map(String::from)).collect();
            story.fail(word(&payload["error"]["message"]), codes, context);
        }
        ("event_msg", kind @ ("task_complete" | "turn_aborted")) => {
            story.end(if kind == "task_complete" { Turn::Finished } else { Turn::Interrupted }, at);
            story.retry_with = None;
        }
        ("response_item", "function_call" | "custom_tool_call") => {
            let asks = payload["name"] == "request_user_input";
            let arguments =
                asks.then(|| serde_json::from_str::<Value>(word(&payload["arguments"])).ok());
            let question = arguments.flatten().and_then(|it| {
                let parts =
                    items(&it["questions"]).iter().map(|it| story::part(it, context.redactor));
                story::questions(call, parts.collect())
            });
            story.call(call, question, at);
        }
        ("response_item", "function_call_output" | "custom_tool_call_output") => {
            let said = content(&payload["output"]);
            story.close(call, !said.starts_with("{\"answers\""), &said, context);
        }
        _ => {}
    }
}

fn item(story: &mut Story, item: &Value, context: &mut Context) {
    let words = content(&item["content"]);
    match word(&item["type"]) {
        "UserMessage" => story.hear(words, true, context),
        "AgentMessage" => {
            story.say(&words, context);
            if !items(&item["questions"]).is_empty() {
                story.aside = Some(context.redactor.excerpt(&words));
            }
        }
        "Plan" => {
            let full = word(&item["text"]).trim();
            let kept = context.redactor.clip(full, LONGEST);
            story.plan = Some((kept.clone(), kept == full));
        }
        // A command can end after its turn has.
        "CommandExecution" | "FileChange" => {
            let refused = item["status"] == "declined";
            story.resolve(word(&item["id"]), Form::Permission, refused, String::new(), context.at);
        }
        _ if story.turn == Turn::Open => story.progress_at = Some(context.at),
        _ => {}
    }
}

/// Only a subscription has windows. Of two that are used up, the later is the one to wait for.
fn limits(story: &mut Story, limits: &Value) {
    let windows = [&limits["primary"], &limits["secondary"]];
    let spent = windows.iter().filter(|it| it["used_percent"].as_f64() >= Some(100.0));
    let reset = |window: &&Value| {
        let at = Timestamp::from_second(window["resets_at"].as_i64()?).ok()?;
        Some((at, format!("{} minutes", window["window_minutes"])))
    };
    story.limit = spent.filter_map(reset).max();
    if windows[0].is_object() {
        story.billing = Some(Billing::Subscription);
    }
}
