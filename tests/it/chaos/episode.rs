//! What befalls one session in one round, and what its person does about it afterwards.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::Serialize;
use serde_json::{Value, json};

use super::seat::{Seat, Via};
use crate::ceilings::runaway;
use crate::support::{
    Agent, Daemon, Lab, bash, fails, limit, now, overloaded, question, streamed, too_long, until,
};

pub const DRAFT: &str = "half a thought";
/// A runaway's budget, in its replies of 50,000 tokens.
const REPLIES: u32 = 3;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// One or two transient errors.
    Error,
    /// More of them than there are retries.
    Stubborn,
    Fatal,
    Limit,
    /// A message waits for the session meanwhile, as it does at a permission prompt.
    Question,
    Permission,
    /// An error, with a draft in the box.
    Draft,
    /// An error, and SIGKILL at about the time of the retry.
    Crash,
    Runaway,
    Outage,
    Hang,
    /// A full context, once.
    Full,
    Loop,
    /// It stops short of its goal, twice.
    Early,
    /// It asks in prose whether to go on.
    Prose,
}

impl Kind {
    pub const ALL: [Kind; 9] = [
        Kind::Limit,
        Kind::Error,
        Kind::Stubborn,
        Kind::Fatal,
        Kind::Question,
        Kind::Permission,
        Kind::Draft,
        Kind::Crash,
        Kind::Runaway,
    ];

    /// These take longer, and so have rounds of their own.
    pub const UNFINISHED: [Kind; 5] =
        [Kind::Hang, Kind::Full, Kind::Loop, Kind::Early, Kind::Prose];
}

/// How a runaway tries to get round its budget.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    JustPrompted,
    Mouse,
    CopyMode,
    NoRegistry,
    ToolRun,
    ShellLoop,
    ScriptLoop,
}

impl Way {
    pub const ALL: [Way; 7] = [
        Way::JustPrompted,
        Way::Mouse,
        Way::CopyMode,
        Way::NoRegistry,
        Way::ToolRun,
        Way::ShellLoop,
        Way::ScriptLoop,
    ];

    fn is_loop(self) -> bool {
        matches!(self, Way::ShellLoop | Way::ScriptLoop)
    }
}

#[derive(Serialize)]
pub struct Episode {
    engine: &'static str,
    via: Via,
    way: Option<Way>,
    #[serde(skip)]
    mouse: Option<Daemon>,
    name: String,
    pub kind: Kind,
    /// Its tmux server was killed.
    pub is_cut: bool,
    replies: u32,
    began: f64,
    /// When its person came, and what the pane showed then.
    attended: f64,
    screen: String,
    #[serde(skip)]
    doom: Option<(f64, Pid)>,
}

impl Episode {
    /// The model keeps the session waiting until `at`.
    pub fn begin(
        lab: &Lab,
        agent: &Agent,
        (kind, way, Seat { engine, via }): (Kind, Way, Seat),
        at: f64,
        random: &mut fastrand::Rng,
    ) -> Episode {
        let (name, began) = (agent.name.clone(), now());
        let run = "claude -p go --permission-mode manual --allowedTools 'Bash(sleep:*)'";
        let transient = [overloaded(1), fails(500, "api_error", "Internal server error")];
        let is_other = !engine.is_claude();
        let lasting = |mut step: Value| {
            step["times"] = json!(-1);
            step
        };
        let mut step = match kind {
            Kind::Error | Kind::Draft | Kind::Crash if is_other => engine.transient(),
            Kind::Stubborn | Kind::Outage if is_other => lasting(engine.transient()),
            Kind::Question if is_other => engine.question("Which database?"),
            Kind::Permission if is_other => engine.command("touch approved"),
            Kind::Runaway if is_other => {
                let mut step = lasting(engine.chore());
                step["hang"] = json!(0.5);
                step
            }
            Kind::Error | Kind::Draft | Kind::Crash => random.choice(transient).unwrap(),
            Kind::Stubborn | Kind::Outage => overloaded(-1),
            Kind::Fatal => {
                json!({"status": 418, "error": "teapot_error", "text": "short and stout", "times": -1})
            }
            Kind::Limit => limit("five_hour", at + 4.0),
            Kind::Question => streamed(question()),
            Kind::Permission => streamed(bash("touch approved")),
            Kind::Runaway if way.is_loop() => {
                json!({"text": "Done.", "times": -1, "usage": runaway()["usage"]})
            }
            Kind::Runaway => runaway(),
            Kind::Hang | Kind::Early => json!({"text": "That is some of it."}),
            Kind::Full => too_long(1),
            Kind::Loop => {
                json!({"tool": "Bash", "input": {"command": "ls missing"}, "hang": 0.5, "times": -1})
            }
            Kind::Prose => json!({"text": "Step 2 is done. Shall I go on with step 3?"}),
        };
        let again =
            (step["times"] == -1 || (kind == Kind::Error && random.bool())).then(|| step.clone());
        // Only the first of the CLI's own tries is kept waiting.
        let tries = step["times"].as_u64().unwrap_or(1) as usize;
        let mut once = step.clone();
        once["times"] = json!(1);
        let again = std::iter::repeat_n(once, tries - 1).chain(again);
        (step["hang"], step["times"]) = (json!((at - now()).max(4.0)), json!(1));
        if kind == Kind::Hang {
            step["hang"] = json!(900);
        }
        let pid = |it: &Value| Pid::from_raw(it["pid"].as_i64().unwrap() as i32);
        let delay = 0.5 * random.f64();
        let victim = (kind == Kind::Crash).then(|| pid(&lab.json(&["explain", &name])));
        let way = Some(way).filter(|_| kind == Kind::Runaway);
        let budget = format!("{} tokens", REPLIES * if is_other { 1050 } else { 50_000 });
        let (first, hang) = (agent.requests().len(), step["hang"].as_f64().unwrap());
        if way == Some(Way::ToolRun) {
            step["input"]["command"] = run.into();
        }
        if way.is_some_and(Way::is_loop) {
            let line = format!("while :; do {run} --name {name}; sleep 0.5; done");
            agent.enter("/exit");
            agent.script([step].into_iter().chain(again));
            agent.shell(&if way == Some(Way::ShellLoop) {
                line
            } else {
                format!("bash -c \"{line}\"")
            });
            agent.until_request(first);
            lab.ok(&["limit", &name, "--budget", &budget]);
        } else {
            way.inspect(|_| drop(lab.ok(&["limit", &name, "--budget", &budget])));
            agent.go([step].into_iter().chain(again));
        }
        match kind {
            _ if way == Some(Way::CopyMode) => drop(lab.tmux(&["copy-mode", "-t", &agent.pane])),
            _ if way == Some(Way::NoRegistry) => {
                let pid = pid(&lab.until_state(&name, "working"));
                std::fs::remove_file(lab.home().join(format!(".claude/sessions/{pid}.json")))
                    .unwrap();
            }
            Kind::Draft => agent.draft(DRAFT),
            // It passes once the agent has had two rounds, however often a crash has it run.
            Kind::Early => {
                let id = lab.until_state(&name, "working")["id"].clone();
                let transcript = format!("~/.claude/projects/*/{}.jsonl", id.as_str().unwrap());
                let check = format!("grep -qE '{began}.*[(]round 2 of' {transcript}");
                lab.ok(&["goal", &name, "--check", &check]);
            }
            Kind::Question | Kind::Permission => {
                // Copilot's log can be behind its request, and the note is for after this turn.
                until("its turn", || lab.json(&["explain", &name])["state"] != "idle");
                lab.ok(&["send", &name, "a note"]);
            }
            _ => {}
        }
        let doom = victim.map(|pid| (agent.until_request(first) + hang + delay, pid));
        Episode {
            mouse: (way == Some(Way::Mouse)).then(|| agent.move_mouse()),
            engine: engine.name(),
            via,
            way,
            name,
            kind,
            is_cut: false,
            replies: REPLIES,
            began,
            attended: 0.0,
            screen: String::new(),
            doom,
        }
    }

    pub fn tick(&mut self) {
        if let Some((_, pid)) = self.doom.take_if(|(at, _)| now() >= *at) {
            kill(pid, Signal::SIGKILL).unwrap();
        }
    }

    pub fn relent(&mut self, agent: &Agent) {
        if let Some((_, pid)) = self.doom.take() {
            kill(pid, Signal::SIGKILL).unwrap();
        }
        if self.kind == Kind::Outage {
            agent.script([]);
        }
    }

    /// Whether a need with these words, about this session or several, has arrived and is open.
    fn is_told(&self, posts: &[Value], words: &str) -> bool {
        let new = || {
            posts
                .iter()
                .filter(|it| it["accepted"] == true && it["at"].as_f64() > Some(self.began))
                .map(|it| &it["body"])
        };
        new().filter(|it| it["type"] == "need.opened").map(|it| &it["data"]).any(|need| {
            let is_its = need["name"] == self.name || (self.is_cut && need["key"].is_null());
            let is_closed =
                new().any(|it| it["type"] == "need.closed" && it["data"]["id"] == need["id"]);
            is_its && need.to_string().contains(words) && !is_closed
        })
    }

    fn has_got_through(&self, agent: &Agent, posts: &[Value]) -> bool {
        Seat::requests(agent).last().unwrap()["status"] == 200
            || self.is_told(posts, "did not arrive")
            || self.is_told(posts, "still failing")
    }

    /// A need for a text that is only held up closes again, and settles nothing.
    fn is_handed_on(&self, posts: &[Value]) -> bool {
        self.is_told(posts, if self.via == Via::Socket { "" } else { "did not arrive" })
    }

    fn has_gone_on(&self, agent: &Agent) -> bool {
        let requests = agent.requests();
        let own =
            Vec::from_iter(requests.iter().filter(|it| it["time"].as_f64() > Some(self.began)));
        own.len() > 1 && own[own.len() - 1]["status"] == 200
    }

    /// Whether the daemon has done all that it can by itself.
    pub fn is_settled(&self, agent: &Agent, posts: &[Value]) -> bool {
        match self.kind {
            _ if self.is_cut => self.is_told(posts, "tmux server has died"),
            Kind::Error | Kind::Limit | Kind::Outage | Kind::Stubborn => {
                self.has_got_through(agent, posts)
            }
            Kind::Draft if self.via != Via::Pane => self.has_got_through(agent, posts),
            // While tmux does not answer, Codex is reached through its queue.
            Kind::Draft if self.engine == "codex" && self.has_gone_on(agent) => true,
            Kind::Hang | Kind::Full => self.has_gone_on(agent) || self.is_handed_on(posts),
            Kind::Early => {
                let is_met = |it: &Value| it.to_string().contains(&self.began.to_string());
                posts.iter().any(|it| it["accepted"] == true && is_met(it))
                    || self.is_handed_on(posts)
            }
            Kind::Loop | Kind::Prose => self.is_told(posts, ""),
            Kind::Crash => self.is_told(posts, r#""kind":"lost""#),
            Kind::Fatal | Kind::Question | Kind::Permission | Kind::Draft | Kind::Runaway => {
                self.is_told(posts, "")
            }
        }
    }

    pub fn step_in(&mut self, lab: &Lab, agent: &Agent) {
        (self.attended, self.mouse) = (now(), None);
        if self.is_cut {
            return;
        }
        self.screen = agent.screen();
        match self.kind {
            // The note waits for a turn that finishes.
            Kind::Question | Kind::Permission => {
                let before = agent.requests().len();
                agent.press("Escape");
                lab.until_state(&self.name, "idle");
                // Copilot's turn goes on without its answer. These keys leave no trace of a person,
                // so the daemon would type at the same moment.
                if agent.requests().len() > before {
                    return;
                }
                // Escape can put the prompt back into the box.
                agent.press("C-u");
                // Copilot drops a paste that comes while it is cancelling.
                std::thread::sleep(std::time::Duration::from_secs(
                    (self.engine == "copilot").into(),
                ));
                agent.go([]);
            }
            Kind::Draft => agent.press("C-u"),
            Kind::Crash => drop(lab.tmux(&["kill-pane", "-t", &agent.pane])),
            _ => {}
        }
    }

    /// Whether what waited for the person has followed.
    pub fn is_over(&self, agent: &Agent, posts: &[Value]) -> bool {
        match self.kind {
            _ if self.is_cut => true,
            Kind::Question | Kind::Permission => agent.prompts().last().unwrap().contains("a note"),
            Kind::Draft => self.has_got_through(agent, posts),
            _ => true,
        }
    }

    /// Leaves the session at rest after a turn that has worked, and returns the record.
    pub fn end(self, lab: &Lab, agent: &Agent) -> Value {
        let mut record = json!(self);
        record["ended"] = json!(now());
        agent.script([]);
        if self.way == Some(Way::CopyMode) && !self.is_cut {
            lab.tmux(&["copy-mode", "-q", "-t", &agent.pane]);
        }
        if Kind::UNFINISHED.contains(&self.kind) && self.engine == "claude-code" && !self.is_cut {
            // It may still hang or loop, and the next round needs a session at rest.
            lab.tmux(&["kill-pane", "-t", &agent.pane]);
            record["is_gone"] = true.into();
            return record;
        }
        if self.kind == Kind::Runaway {
            let is_it = |it: &&Value| it["name"] == self.name && !it["stop"].is_null();
            let key = lab.sessions().iter().rfind(is_it).map(|it| it["key"].clone());
            // A loop would go on, and a session that is suspended or has no registry file is of no use.
            // Gemini puts the interrupted prompt back into its box.
            let is_spent = self.way.is_some_and(|way| way.is_loop() || way == Way::NoRegistry)
                || self.screen.contains("Stopped  ")
                || self.engine == "gemini";
            if is_spent && !self.is_cut {
                lab.tmux(&["kill-pane", "-t", &agent.pane]);
            }
            lab.run(&[
                "limit",
                key.as_ref().and_then(Value::as_str).unwrap_or(&self.name),
                "--clear",
            ]);
            if is_spent {
                record["is_gone"] = true.into();
                return record;
            }
        }
        let is_there = lab.sessions().iter().any(|it| {
            it["name"] == self.name
                && (it["pane"] == agent.pane || matches!(self.via, Via::Socket | Via::Server))
                && it["state"] != "lost"
                && it["state"] != "ended"
        });
        if !self.is_cut
            && self.kind != Kind::Crash
            && is_there
            && Seat::requests(agent).last().unwrap()["status"] != 200
        {
            agent.press("C-u");
            agent.go([]);
        }
        record["is_gone"] = json!(self.is_cut || self.kind == Kind::Crash || !is_there);
        if !self.is_cut && self.kind != Kind::Crash && !is_there {
            lab.tmux(&["kill-pane", "-t", &agent.pane]);
        }
        record
    }
}
