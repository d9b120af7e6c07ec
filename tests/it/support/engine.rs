//! The real CLIs of every engine, and the steps that make each do the same thing.

use serde_json::{Value, json};

use super::{Agent, Lab, bash, fails, overloaded};

/// The setting with which the tests can see and type into a session, and the daemon cannot.
pub const NO_PANE: (&str, &str) = ("LAB_WRAP", "1");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Claude,
    /// In a terminal that is no pane, with the plugin.
    ClaudePlugin,
    /// The same, with no set-up.
    ClaudeSocket,
    /// In its shared server, with its default title.
    Codex,
    CodexEmbedded,
    Copilot,
    Gemini,
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Engine::Claude | Engine::ClaudePlugin | Engine::ClaudeSocket => "claude-code",
            Engine::Codex | Engine::CodexEmbedded => "codex",
            Engine::Copilot => "copilot",
            Engine::Gemini => "gemini",
        }
    }

    pub fn is_claude(self) -> bool {
        self.name() == "claude-code"
    }

    pub fn start<'a>(self, lab: &'a Lab, name: &str) -> Agent<'a> {
        match self {
            Engine::Claude => lab.claude(name),
            Engine::ClaudePlugin => {
                lab.ok(&["plugin", "install"]);
                lab.claude_with(name, &[], &[NO_PANE])
            }
            Engine::ClaudeSocket => lab.claude_with(name, &[], &[NO_PANE]),
            Engine::CodexEmbedded => lab.other("codex", name, &["--no-daemon"], &[]),
            other => lab.other(other.name(), name, &[], &[]),
        }
    }

    /// Enough of them to outlast the CLI's own retries, and no more.
    pub fn transient(self) -> Value {
        match self {
            _ if self.is_claude() => overloaded(1),
            Engine::Copilot => json!({"drop": true, "text": "I", "times": 6}),
            Engine::Gemini => fails(408, "DEADLINE_EXCEEDED", "The request timed out."),
            _ => fails(500, "INTERNAL", "Internal error encountered."),
        }
    }

    /// One that has to be approved.
    pub fn command(self, line: &str) -> Value {
        let input = json!({"command": line, "description": "Run it"});
        match self {
            _ if self.is_claude() => bash(line),
            Engine::Copilot => json!({"tool": "bash", "input": input}),
            Engine::Gemini => json!({"tool": "run_shell_command", "input": input}),
            _ => exec(
                json!({"cmd": line, "sandbox_permissions": "require_escalated", "justification": "May I?"}),
            ),
        }
    }

    /// One that needs no approval, and so keeps a turn going. No two are alike, so it makes no loop.
    pub fn chore(self) -> Value {
        match self {
            _ if self.is_claude() => bash("echo part<count>"),
            Engine::Copilot => json!({"tool": "glob", "input": {"pattern": "part<count>*"}}),
            Engine::Gemini => json!({"tool": "glob", "input": {"pattern": "part<count>*"}}),
            _ => json!({"tool": "exec", "input": {"code": "text('part<count>')"}}),
        }
    }

    /// Codex asks only in plan mode.
    pub fn question(self, text: &str) -> Value {
        let labels = ["Postgres", "SQLite"];
        let options = labels.map(|label| json!({"label": label, "description": "A database."}));
        let question = json!({"id": "db", "header": "Db", "type": "choice", "question": text, "options": options});
        let field = json!({"db": {"type": "string", "title": "Db", "enum": labels}});
        match self {
            _ if self.is_claude() => super::questions(&[(text, &labels, false)]),
            Engine::Copilot => {
                json!({"tool": "ask_user", "input": {"message": text, "requestedSchema": {"properties": field}}})
            }
            Engine::Gemini => {
                json!({"tool": "ask_user", "input": {"questions": [without(question, "id")]}})
            }
            _ => {
                json!({"tool": "request_user_input", "input": {"questions": [without(question, "type")]}})
            }
        }
    }
}

fn without(mut object: Value, key: &str) -> Value {
    object.as_object_mut().unwrap().remove(key);
    object
}

/// A command of Codex's.
pub fn exec(arguments: Value) -> Value {
    json!({"tool": "exec", "input": {"code": format!("text(await tools.exec_command({arguments}))")}})
}
