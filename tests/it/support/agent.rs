//! The real CLIs, against the scripted API in `tests/lab`.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::isolate::repo;
use super::{Lab, Ran, http, until, until_some};

const CLAUDE: &str = "❯\u{a0}";
const GEMINI: &str = " > ";

pub fn claude_bin() -> PathBuf {
    repo().join("target/tools/node_modules/.bin/claude")
}

fn lab_file(name: &str) -> PathBuf {
    repo().join("tests/lab").join(name)
}

pub struct Api {
    pub(super) url: String,
    _server: Child,
}

impl Api {
    fn start() -> Api {
        let mut command = Command::new("python3");
        let mut server =
            command.arg(lab_file("model_api.py")).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Api { url, _server: server }
    }

    fn call(&self, method: &str, path: &str, body: &str) -> Value {
        let (status, body) =
            http::request(method, &format!("{}{path}", self.url), &[], body).unwrap();
        assert_eq!(status, 200, "{body}");
        serde_json::from_str(&body).unwrap()
    }
}

pub struct Agent<'a> {
    lab: &'a Lab,
    pub name: String,
    pub pane: String,
    /// What its input box starts with.
    pub(super) sign: &'static str,
}

impl Lab {
    pub fn claude(&self, name: &str) -> Agent<'_> {
        self.claude_with(name, &[], &[])
    }

    /// `settings` are the variables of `claude.sh`. The CLI makes no retries of its own, so that
    /// each request is one prompt.
    pub fn claude_with(&self, name: &str, args: &[&str], settings: &[(&str, &str)]) -> Agent<'_> {
        let mut command = self.command(lab_file("claude.sh"));
        command.env("LAB", self.root()).env("CLAUDE_BIN", claude_bin()).env("LANG", "C.UTF-8");
        command.env("LAB_API", &self.api.get_or_init(Api::start).url).env("LAB_RETRIES", "0");
        command.envs(settings.iter().copied());
        let ran =
            Ran::of(command.args([name, "--name", name, "--permission-mode", "manual"]).args(args));
        assert_eq!(ran.code, 0, "{ran:?}");
        Agent { lab: self, name: name.into(), pane: ran.out.trim().into(), sign: CLAUDE }
    }

    /// `settings` are the variables of `agent.sh`.
    pub fn other(
        &self,
        engine: &str,
        name: &str,
        args: &[&str],
        settings: &[(&str, &str)],
    ) -> Agent<'_> {
        let mut command = self.command(lab_file("agent.sh"));
        command
            .env("LAB", self.root())
            .env("AGENT_BIN", claude_bin().parent().unwrap())
            .env("LANG", "C.UTF-8");
        command
            .env("LAB_API", &self.api.get_or_init(Api::start).url)
            .envs(settings.iter().copied());
        let ran = Ran::of(command.args([engine, name]).args(args));
        assert_eq!(ran.code, 0, "{ran:?}");
        let sign = match engine {
            "codex" => "› ",
            "copilot" => "❯ ",
            _ => GEMINI,
        };
        Agent { lab: self, name: name.into(), pane: ran.out.trim().into(), sign }
    }

    /// The binary, with what a person's shell would have for starting the CLI under this name.
    pub fn atc_with_claude(&self, name: &str) -> Command {
        let (mut command, api) = (self.atc(), &self.api.get().unwrap().url);
        command.env("PATH", format!("{}/bin:/usr/bin:/bin", self.root().display()));
        command
            .env("ANTHROPIC_BASE_URL", format!("{api}/{name}"))
            .env("ANTHROPIC_API_KEY", "made-up-key");
        command.envs([
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
        ]);
        command.env("TMPDIR", self.root().join("tmp")).env("LANG", "C.UTF-8");
        command
    }

    /// Some session has to have been started before, for the CLI's settings.
    #[track_caller]
    pub fn brain(&self, name: &str, options: &[&str]) -> Agent<'_> {
        let ran = Ran::of(
            self.atc_with_claude(name).args(["brain", "setup", name, "--json"]).args(options),
        );
        assert_eq!(ran.code, 0, "{ran:?}");
        let pane =
            serde_json::from_str::<Value>(&ran.out).unwrap()["pane"].as_str().unwrap().into();
        Agent { lab: self, name: name.into(), pane, sign: CLAUDE }
    }

    pub fn subscriber(&self, name: &str) -> Agent<'_> {
        self.claude_with(name, &[], &[("LAB_AUTH", "subscription")])
    }
}

impl<'a> Agent<'a> {
    /// The script and the requests of its subagents.
    pub fn subagent(&self) -> Agent<'a> {
        self.named(&format!("{}/subagent", self.name))
    }

    /// Those of another conversation with the same API.
    pub fn named(&self, name: &str) -> Agent<'a> {
        Agent { name: name.into(), pane: self.pane.clone(), ..*self }
    }

    fn api(&self) -> &Api {
        self.lab.api.get().unwrap()
    }

    /// Replaces the replies to come. When they run out, the model says "OK".
    pub fn script(&self, steps: impl IntoIterator<Item = Value>) {
        self.api().call(
            "POST",
            &format!("/{}/script", self.name),
            &Value::from_iter(steps).to_string(),
        );
    }

    pub fn requests(&self) -> Vec<Value> {
        self.api().call("GET", &format!("/{}/requests", self.name), "").as_array().unwrap().clone()
    }

    /// What the API has received: the last thing typed, for each request. A text that has come
    /// through the socket is taken out of the CLI's frame.
    pub fn prompts(&self) -> Vec<String> {
        let bare = |request: &Value| {
            let text = request["text"].as_str().unwrap();
            let framed = text.strip_prefix("Another Claude session sent a message:\n");
            framed
                .and_then(|it| it.split("\n\nThis came from").next())
                .unwrap_or(text)
                .trim()
                .to_owned()
        };
        self.requests().iter().map(bare).collect()
    }

    /// When the API received request number `index`, from zero.
    #[track_caller]
    pub fn until_request(&self, index: usize) -> f64 {
        until_some(&format!("request {index} of {}", self.name), || {
            self.requests().get(index)?["time"].as_f64()
        })
    }

    /// What the model was told of its tool call in that request.
    #[track_caller]
    pub fn until_result(&self, index: usize) -> String {
        self.until_request(index);
        self.requests()[index]["tool_results"][0].as_str().unwrap().to_owned()
    }

    /// Brings a session in plan mode to the dialog for this plan. The CLI names the plan's file only
    /// when it finds none.
    pub fn propose(&self, plan: &str) {
        let (before, exit) = (self.requests().len(), json!({"tool": "ExitPlanMode"}));
        self.go([json!({"tool": "ExitPlanMode", "input": {"plan": plan}})]);
        let complaint = self.until_result(before + 1);
        let path = complaint.split(' ').find(|word| word.starts_with('/')).unwrap();
        self.lab.write(path.trim_end_matches('.'), plan);
        self.lab.until_state(&self.name, "idle");
        self.go([exit]);
    }

    pub fn screen(&self) -> String {
        self.lab.tmux(&["capture-pane", "-p", "-t", &self.pane])
    }

    /// What tmux makes of this format for its pane.
    pub fn display(&self, format: &str) -> String {
        self.lab.tmux(&["display-message", "-p", "-t", &self.pane, format])
    }

    #[track_caller]
    pub fn until_shown(&self, text: &str) {
        until(&format!("{} to show {text:?}", self.name), || self.screen().contains(text));
    }

    pub fn press(&self, key: &str) {
        self.lab.tmux(&["send-keys", "-t", &self.pane, key]);
    }

    /// Types a letter and rubs it out, again and again.
    pub fn type_for(&self, seconds: f64) {
        let end = super::now() + seconds;
        while super::now() < end {
            for key in ["x", "BSpace"] {
                self.press(key);
                std::thread::sleep(std::time::Duration::from_millis(300));
            }
        }
    }

    /// Until the result is dropped, its terminal reports a moving mouse, and the focus coming and going.
    pub fn move_mouse(&self) -> super::Daemon {
        let events = r"$'\e[<35;10;5M' $'\e[O' $'\e[<35;12;6M' $'\e[I'";
        let script = format!(
            "while :; do for e in {events}; do tmux send-keys -t {} -l $e; sleep 0.4; done; done",
            self.pane
        );
        super::Daemon(self.lab.command("bash").args(["-fc", &script]).spawn().unwrap())
    }

    /// Leaves the text in the input box.
    pub fn draft(&self, text: &str) {
        self.lab.tmux(&[
            "set-buffer",
            "-b",
            "test",
            "--",
            text,
            ";",
            "paste-buffer",
            "-dp",
            "-b",
            "test",
            "-t",
            &self.pane,
        ]);
        let row = || self.display("#{cursor_y}").parse().unwrap();
        let wanted = format!("{}{text}", self.sign);
        match self.sign {
            CLAUDE => self.until_shown(&wanted),
            // The others draw a past prompt just as they do the box.
            _ => until("the draft", || {
                self.screen().lines().nth(row()).is_some_and(|it| it.starts_with(&wanted))
            }),
        }
    }

    pub fn enter(&self, text: &str) {
        self.draft(text);
        if self.sign == GEMINI {
            self.settle(text.starts_with('/'));
        }
        if self.sign != CLAUDE {
            // They take an Enter that comes sooner as part of the paste.
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
        self.press("Enter");
    }

    /// Gemini takes Enter for a line break until a timer after the paste has run, as it has once later keys
    /// are drawn. A command gets a line break, which closes the list that Enter would pick from.
    fn settle(&self, is_command: bool) {
        let cursor = || self.display("#{cursor_x}");
        std::thread::sleep(std::time::Duration::from_millis(50));
        for key in ["Space", "BSpace"].into_iter().chain(is_command.then_some("C-j")) {
            let before = cursor();
            self.press(key);
            until("the cursor to move", || cursor() != before);
        }
    }

    /// Starts a turn with the prompt "go", which these replies answer.
    pub fn go(&self, steps: impl IntoIterator<Item = Value>) {
        let before = self.requests().len();
        self.script(steps);
        self.enter("go");
        self.until_request(before);
    }

    /// Runs a line in the shell of its pane, once the CLI has gone.
    pub fn shell(&self, line: &str) {
        let command = || self.display("#{pane_current_command}");
        until("the shell", || command() == "bash");
        self.lab.tmux(&["send-keys", "-t", &self.pane, "-l", &format!("{line}\n")]);
    }
}

pub fn fails(status: u16, error: &str, text: &str) -> Value {
    json!({"status": status, "error": error, "text": text})
}

/// A 529 for this many requests, or for all with -1.
pub fn overloaded(times: i32) -> Value {
    json!({"status": 529, "error": "overloaded_error", "text": "Overloaded", "times": times})
}

/// `claim` is `five_hour` or `seven_day`.
pub fn limit(claim: &str, reset: f64) -> Value {
    json!({"status": 429, "error": "rate_limit_error", "text": "limit", "headers": {
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": (reset as i64).to_string(),
        "anthropic-ratelimit-unified-representative-claim": claim,
        "anthropic-ratelimit-unified-overage-status": "rejected",
        "anthropic-ratelimit-unified-overage-disabled-reason": "org_level_disabled",
    }})
}

pub fn bash(command: &str) -> Value {
    json!({"tool": "Bash", "input": {"command": command, "description": "Run it"}})
}

/// The step as a real API would give it: over some time. The CLI then leaves a call that waits for a
/// person out of its transcript.
pub fn streamed(mut step: Value) -> Value {
    step["delay"] = 0.1.into();
    step
}

pub fn question() -> Value {
    questions(&[("Which database?", &["Postgres", "SQLite"], false)])
}

/// Each has its words, its options, and whether several of those may be chosen.
pub fn questions(each: &[(&str, &[&str], bool)]) -> Value {
    let question = |(index, (text, labels, multi)): (usize, &(&str, &[&str], bool))| {
        let options = Value::from_iter(
            labels.iter().map(|label| json!({"label": label, "description": label})),
        );
        json!({"question": text, "header": format!("Q{index}"), "multiSelect": multi, "options": options})
    };
    json!({"tool": "AskUserQuestion", "input": {"questions": Value::from_iter(each.iter().enumerate().map(question))}})
}

/// The API's word that Claude Code's context is full.
pub fn too_long(times: i32) -> Value {
    let text = "prompt is too long: 250000 tokens > 200000 maximum";
    json!({"status": 400, "error": "invalid_request_error", "text": text, "times": times})
}
