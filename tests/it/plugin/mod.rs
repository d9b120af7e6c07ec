//! The plugin, inside the real Claude Code.

mod ceilings;
mod dialogs;
mod install;
mod sending;

use serde_json::{Value, json};

use crate::ceilings::runaway;
use crate::socket::{allow_skipping, failing_job};
use crate::support::{
    Agent, Lab, NO_PANE, Terminal, bash, in_lab, overloaded, question, streamed, until,
};

/// A session that only the plugin can answer or interrupt.
fn session<'a>(lab: &'a Lab, name: &str, args: &[&str]) -> Agent<'a> {
    lab.ok(&["plugin", "install"]);
    lab.claude_with(name, args, &[NO_PANE])
}

fn until_linked(lab: &Lab, name: &str) {
    until("the plugin", || {
        lab.sessions().iter().any(|it| it["name"] == name && it["via"] == "plugin")
    });
}

fn delegate() -> Value {
    json!({"tool": "Agent", "input": {"description": "Help", "prompt": "help", "subagent_type": "general-purpose"}})
}

/// The policy has only its channel, and the daemon finds no tmux.
#[test]
fn a_session_in_a_bare_terminal_gets_through_the_night() {
    in_lab(|lab| {
        allow_skipping(lab);
        lab.ok(&["plugin", "install"]);
        let (ntfy, job) = (lab.ntfy(false), failing_job(lab));
        lab.tmux(&["kill-server"]);
        let agent = job.named("api");
        agent.script([
            overloaded(1),
            streamed(bash("touch made")),
            streamed(question()),
            runaway(),
        ]);
        let line = "cd ~/project; exec claude go --name api --permission-mode manual --allowedTools 'Bash(sleep:*)'";
        let _terminal = Terminal::open(lab, &lab.line_as("api", line));
        lab.policy(&ntfy.channel());
        let _daemon = lab.start_as(lab.atc().env("PATH", "/nowhere").arg("run"));
        lab.ok(&["away"]);
        lab.until_state("api", "error");
        lab.ok(&["limit", "api", "--budget", "120000 tokens"]);

        ntfy.tap(&ntfy.until("touch made"), "Yes");
        ntfy.tap(&ntfy.until("Which database?"), "SQLite");
        ntfy.until("was interrupted, and is held");
        assert!(lab.home().join("project/made").exists());
        assert!(agent.until_result(3).contains("SQLite"));
        assert_eq!(agent.prompts(), ["go", "continue", "", "", "", ""]);
        assert_eq!(lab.until_state("api", "idle")["via"], "plugin");
        assert_eq!(job.prompts(), ["go", "continue"]);
        assert_eq!(lab.json(&["status"])["problems"], json!([]));
    });
}
