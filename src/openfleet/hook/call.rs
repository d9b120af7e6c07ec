//! What one run of a hook is told: its payload, its environment and the CLI's process.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::host::process;
use crate::model::{Amount, Budget, EndState, ProcessId};
use crate::openfleet::admit::Arrival;
use crate::openfleet::home::checked;
use crate::openfleet::json::{self, Object};
use crate::openfleet::{Approvals, Home, herd, install};

/// Any of these in the environment that the CLI was started with shows that an agent started it.
const CHILD_MARKERS: [&str; 3] = ["CLAUDE_JOB_DIR", "CLAUDE_CODE_CHILD_SESSION", herd::NAME];
/// Characters of a reply's end that stand for it.
const SUMMARY: usize = 500;

/// What a hook needs from the layers above. Each is slow, and is called only when it has to be.
pub struct Help {
    /// Blanks the secrets in a text.
    pub redact: std::rc::Rc<dyn Fn(&str) -> String>,
    /// `Failed` if this transcript ends in an error, and `Stopped` if in the middle of a turn.
    pub last_turn: fn(&Path) -> EndState,
    /// The CLI's settings for this user.
    pub settings: PathBuf,
}

pub struct Call<'a> {
    pub home: &'a Home,
    pub arrival: Arrival,
    pub process: Option<ProcessId>,
    pub env_file: Option<PathBuf>,
    payload: Object,
    /// Set if it is a background job.
    job_dir: Option<PathBuf>,
    help: Help,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn job_state(dir: &Path) -> Option<Object> {
    json::read(&dir.join("state.json"))
}

impl<'a> Call<'a> {
    /// `None` if it is about no session.
    pub fn read(home: &'a Home, payload: &[u8], help: Help) -> Result<Option<Call<'a>>> {
        let payload = json::parse(payload).context("its input is not a JSON object")?;
        let Some(conversation) = json::text(&payload, "session_id") else { return Ok(None) };
        checked(&conversation)?;
        let job = conversation.get(..8).unwrap_or_default();
        let job_dir = variable("CLAUDE_JOB_DIR").map(PathBuf::from);
        let job_dir = job_dir.filter(|dir| dir.file_name().is_some_and(|name| name == job));
        let pid = variable("CLAUDE_PID").and_then(|pid| pid.parse().ok());
        let command = pid.map(process::command).unwrap_or_default();
        let flags = || match job_dir.as_deref().and_then(job_state) {
            Some(state) => serde_json::from_value(state.get("respawnFlags")?.clone()).ok(),
            None => Some(command.clone()),
        };
        let bypassed = match json::text(&payload, "permission_mode") {
            Some(mode) => mode == "bypassPermissions",
            None => herd::bypasses(&flags().unwrap_or_default()),
        };
        let invoked =
            pid.filter(|_| job_dir.is_none()).map(process::environment).unwrap_or_default();
        let one_shot = job_dir.is_none()
            && variable("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entry| entry.starts_with("sdk"));
        let redact = help.redact.clone();
        let arrival = Arrival {
            name: if job_dir.is_some() { job.into() } else { conversation.clone() },
            engine: if one_shot { "claude-p" } else { "claude-code" },
            one_shot,
            pid,
            cwd: json::text(&payload, "cwd"),
            task: Box::new(move || {
                if command.is_empty() { "claude".into() } else { redact(&command.join(" ")) }
            }),
            approvals: Approvals::bypassed(bypassed),
            orphan: CHILD_MARKERS
                .iter()
                .any(|name| invoked.get(*name).is_some_and(|set| !set.is_empty())),
            record: variable("OPENFLEET_RECORD").map(PathBuf::from),
            fleet: variable("OPENFLEET_FLEET"),
            swarm: variable("OPENFLEET_SWARM"),
            caller: variable("OPENFLEET_MEMBER"),
            conversation,
        };
        let process = pid.and_then(|pid| process::facts(pid).ok()?).map(|facts| facts.id);
        let env_file = variable("CLAUDE_ENV_FILE").map(PathBuf::from);
        Ok(Some(Call { home, arrival, process, env_file, payload, job_dir, help }))
    }

    fn word(&self, key: &str) -> Option<&str> {
        self.payload.get(key)?.as_str()
    }

    pub fn is_from_subagent(&self) -> bool {
        self.word("agent_id").is_some_and(|id| !id.is_empty())
    }

    /// Whether the reference tool's hooks run beside ours.
    pub fn has_rival(&self) -> bool {
        install::has_rival(&self.help.settings)
    }

    pub fn transcript(&self) -> Option<PathBuf> {
        self.word("transcript_path").map(PathBuf::from)
    }

    pub fn edited_path(&self) -> Option<&str> {
        let input = self.payload.get("tool_input")?;
        input["file_path"]
            .as_str()
            .or(input["notebook_path"].as_str())
            .filter(|path| !path.is_empty())
    }

    pub fn last_message(&self) -> Option<String> {
        self.word("last_assistant_message")
            .filter(|words| !words.trim().is_empty())
            .map(|words| (self.help.redact)(words))
    }

    /// After `/clear` and `/resume` the process carries on, and is the same member.
    pub fn is_exit(&self) -> bool {
        !matches!(self.word("reason"), Some("clear" | "resume"))
    }

    /// How it ends if its last prompt had no finished reply. A person who interrupts a turn and
    /// then leaves is done with it.
    pub fn unanswered_state(&self) -> EndState {
        match self.transcript().map_or(EndState::Done, |path| (self.help.last_turn)(&path)) {
            EndState::Stopped if self.word("reason") == Some("prompt_input_exit") => EndState::Done,
            state => state,
        }
    }

    /// From a line that starts with `SUMMARY:`, or else the reply's end. The reference tool's hooks
    /// store a reply with its secrets, which go before the cut.
    pub fn summary(&self, reply: &str) -> String {
        let reply = (self.help.redact)(reply.trim());
        let mut starts = [0].into_iter().chain(reply.match_indices('\n').map(|(at, _)| at + 1));
        let marked = starts.find(|&at| reply[at..].trim_start_matches(' ').starts_with("SUMMARY:"));
        let tail = || reply.char_indices().rev().nth(SUMMARY - 1).map_or(0, |(at, _)| at);
        crate::model::text::clip(reply[marked.unwrap_or_else(tail)..].trim(), 8 * SUMMARY)
    }

    /// A job's token count, and the links that it has produced.
    pub fn job_results(&self) -> (Option<Amount>, Option<Vec<String>>) {
        let state = Value::from(self.job_dir.as_deref().and_then(job_state).unwrap_or_default());
        let children = state["children"].as_array().into_iter().flatten();
        let links: Vec<String> = children
            .filter_map(|child| Some((self.help.redact)(child["href"].as_str()?)))
            .collect();
        let total = state["tokens"].as_u64().map(|tokens| Budget::Tokens(tokens).into());
        (total, (!links.is_empty()).then_some(links))
    }
}
