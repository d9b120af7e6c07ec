//! Agents that no person sits at: teammates, and one-shot runs.

use std::fs;
use std::process::{ExitStatus, Stdio};
use std::thread::JoinHandle;

use fleet_atc::model::Sighting;
use serde_json::{Value, json};

use super::{Agent, Engine, Lab, until_some};

/// The CLI starts each teammate through this, which gives it the script of its own name.
const TEAMMATE: &str = r#"[[ $* =~ --agent-name\ ([^ ]+) ]]
ANTHROPIC_BASE_URL=${ANTHROPIC_BASE_URL%/*}/${BASH_REMATCH[1]} exec claude "$@""#;

impl Lab {
    /// A Claude Code session that can start teammates. `mode` is `tmux` or `in-process`; a teammate of
    /// the second kind follows the script of `subagent()`.
    pub fn lead(&self, name: &str, mode: &str) -> Agent<'_> {
        let start = self.shim("teammate", TEAMMATE);
        let variables = format!(
            "CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS=1 CLAUDE_CODE_TEAMMATE_COMMAND={}",
            start.display()
        );
        let settings = [("LAB_ENV", variables.as_str()), ("LAB_SIZE", "300x50")];
        self.claude_with(name, &["--teammate-mode", mode], &settings)
    }

    /// Has an idle lead start a teammate in a pane, whose first turn these replies answer. The lead
    /// makes two requests for that, and one more whenever the teammate comes to rest.
    pub fn teammate<'a>(
        &self,
        lead: &Agent<'a>,
        name: &str,
        steps: impl IntoIterator<Item = Value>,
    ) -> Agent<'a> {
        let mut mate = lead.named(name);
        mate.script(steps);
        lead.go([spawn(name)]);
        mate.until_request(0);
        mate.pane = until_some("the teammate's pane", || {
            fs::read_dir(self.home().join(".claude/teams")).ok()?.flatten().find_map(|team| {
                let json = fs::read(team.path().join("config.json")).ok()?;
                let team: Value = serde_json::from_slice(&json).ok()?;
                let member = team["members"].as_array()?.iter().find(|it| it["name"] == name)?;
                member["tmuxPaneId"].as_str().map(String::from)
            })
        });
        mate
    }

    /// A shell line that runs `command` in `work/NAME`, where every CLI follows the script of that
    /// name. A session of that CLI has to have been started before, for its settings.
    pub fn line_as(&self, name: &str, command: &str) -> String {
        let (api, root) = (&self.api.get().unwrap().url, self.root().display());
        let folder = self.write(&format!("work/{name}/.keep"), "").with_file_name("");
        let keys = ["ANTHROPIC", "MOCK", "COPILOT_PROVIDER", "GEMINI"];
        let keys = keys.map(|it| format!("{it}_API_KEY=made-up-key")).join(" ");
        let script = format!(
            "cd {}\nexport PATH={root}/bin:/usr/bin:/bin TMPDIR={root}/tmp {keys} \
             ANTHROPIC_BASE_URL={api}/{name} GOOGLE_GEMINI_BASE_URL={api}/{name} \
             COPILOT_PROVIDER_BASE_URL={api}/{name}/v1 COPILOT_OFFLINE=true COPILOT_MODEL=gpt-4.1 \
             CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 CLAUDE_CODE_MAX_RETRIES=0\n{command}\n",
            folder.display()
        );
        let path = self.write(&format!("lines/{name}-{}", fastrand::u32(..)), script);
        format!("bash {}", path.display())
    }

    /// Runs a shell line outside tmux, with no terminal, beside the test.
    pub fn outside(&self, line: &str) -> JoinHandle<ExitStatus> {
        let mut command = self.command("bash");
        command.args(["-c", line]).stdout(Stdio::null()).stderr(Stdio::null());
        std::thread::spawn(move || command.status().unwrap())
    }

    /// As the daemon has stored them. Unlike any verb, this brings on no pass.
    pub fn sightings(&self) -> Vec<Sighting> {
        let saved = fleet_atc::store::read(
            &self.home().join(".local/state/fleet-atc/state.db"),
            fleet_atc::store::Extent::Needs,
        );
        saved.unwrap().memory.sessions.values().map(|session| session.seen.copy()).collect()
    }

    #[track_caller]
    pub fn until_seen(&self, what: &str, test: impl Fn(&Sighting) -> bool) -> Sighting {
        until_some(what, || self.sightings().into_iter().find(&test))
    }
}

/// The call with which a lead starts a teammate.
pub fn spawn(name: &str) -> Value {
    json!({"tool": "Agent", "input": {"description": "Help", "prompt": "work", "name": name}})
}

impl Engine {
    /// The command of a one-shot run, to which its prompt is added.
    pub fn one_shot(self) -> &'static str {
        match self {
            Engine::Claude => "claude --permission-mode manual --allowedTools=Bash -p",
            Engine::Copilot => "copilot --allow-all -p",
            Engine::Gemini => "gemini --yolo -p",
            _ => "codex exec --skip-git-repo-check -s danger-full-access",
        }
    }

    /// A session whose commands need no approval, and run in no sandbox.
    pub fn start_trusted<'a>(self, lab: &'a Lab, name: &str) -> Agent<'a> {
        match self {
            Engine::Claude => lab.claude_with(name, &["--allowedTools", "Bash"], &[]),
            Engine::Copilot => lab.other("copilot", name, &["--allow-all"], &[]),
            Engine::Gemini => {
                let mut agent = lab.other("gemini", name, &["--yolo"], &[]);
                agent.sign = " * ";
                agent
            }
            _ => lab.other("codex", name, &["-a", "never", "-s", "danger-full-access"], &[]),
        }
    }

    /// A command for such a session, or for a one-shot run.
    pub fn trusted_command(self, line: &str) -> Value {
        match self {
            Engine::Codex | Engine::CodexEmbedded => {
                super::exec(json!({"cmd": line, "yield_time_ms": 30000}))
            }
            _ => self.command(line),
        }
    }
}
