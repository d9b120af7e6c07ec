//! Reads the payload and the environment that Claude Code gives a hook.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::hook_settings::EVENTS;
use super::transcript;
use crate::engine::hooks::{HookEvent, HookedSession, Hooks, variable};
use crate::engine::shared::json::items;
use crate::host::{json, process};
use crate::model::EndState;

/// Either of these in the environment that the CLI was started with shows that an agent started it.
const CHILD_MARKERS: [&str; 2] = ["CLAUDE_JOB_DIR", "CLAUDE_CODE_CHILD_SESSION"];

impl Hooks for super::ClaudeCode {
    fn read(&self, event: &str, payload: &[u8]) -> Result<Option<(HookEvent, HookedSession)>> {
        ensure!(EVENTS.contains(&event), "that is not one of the five events");
        let payload = json::parse(payload).context("its input is not a JSON object")?;
        Ok(event_of(event, &payload).and_then(|event| Some((event, session(&payload)?))))
    }

    fn edit_denial(&self, reason: &str) -> String {
        let decision = json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason});
        json!({"hookSpecificOutput": decision}).to_string()
    }
}

fn event_of(event: &str, payload: &json::Object) -> Option<HookEvent> {
    let text = |key| json::text(payload, key);
    Some(match (event, text("reason").as_deref()) {
        ("PreToolUse", _) => {
            let input = payload.get("tool_input")?;
            let path = input["file_path"].as_str().or(input["notebook_path"].as_str());
            HookEvent::Edit(path.filter(|path| !path.is_empty())?.into())
        }
        // It is a subagent's.
        _ if text("agent_id").is_some() => return None,
        ("SessionStart", _) => HookEvent::Start,
        ("UserPromptSubmit", _) => HookEvent::Prompt,
        ("Stop", _) => HookEvent::Reply(text("last_assistant_message")),
        // After `/clear` and `/resume` the process carries on.
        (_, Some("clear" | "resume")) => return None,
        (_, reason) => {
            let (path, has_left) = (text("transcript_path"), reason == Some("prompt_input_exit"));
            let last_turn = move || transcript::last_turn(path.as_ref()?.as_ref()).ok();
            HookEvent::Exit(Box::new(move || match last_turn() {
                // A person who interrupts a turn and then leaves is done with it.
                Some(EndState::Stopped) if has_left => EndState::Done,
                state => state.unwrap_or(EndState::Done),
            }))
        }
    })
}

fn session(payload: &json::Object) -> Option<HookedSession> {
    let text = |key| json::text(payload, key);
    let conversation = text("session_id")?;
    let job = conversation.get(..8).unwrap_or_default();
    let job_dir = variable("CLAUDE_JOB_DIR").map(PathBuf::from);
    let job_dir = job_dir.filter(|dir| dir.file_name().is_some_and(|name| name == job));
    let state = Value::from(job_dir.as_ref().and_then(|dir| json::read(&dir.join("state.json"))));
    let pid = variable("CLAUDE_PID").and_then(|pid| pid.parse().ok());
    let own_process = pid.filter(|_| job_dir.is_none());
    let environment = own_process.map(process::environment).unwrap_or_default();
    let is_set = |name: &&str| environment.get(*name).is_some_and(|set| !set.is_empty());
    let is_sdk = variable("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entry| entry.starts_with("sdk"));
    let children = items(&state["children"]).iter();
    Some(HookedSession {
        engine: super::CLI.name,
        program: "claude",
        name: if job_dir.is_some() { job.into() } else { conversation.clone() },
        one_shot: is_sdk && job_dir.is_none(),
        pid,
        cwd: text("cwd"),
        transcript: text("transcript_path").map(PathBuf::from),
        env_file: variable("CLAUDE_ENV_FILE").map(PathBuf::from),
        bypasses: text("permission_mode").map(|mode| mode == "bypassPermissions"),
        flags: match state {
            Value::Null => pid.map(process::command).unwrap_or_default(),
            _ => serde_json::from_value(state["respawnFlags"].clone()).unwrap_or_default(),
        },
        is_child: CHILD_MARKERS.iter().any(is_set),
        tokens: state["tokens"].as_u64(),
        links: children.filter_map(|child| Some(child["href"].as_str()?.into())).collect(),
        environment,
        conversation,
    })
}
