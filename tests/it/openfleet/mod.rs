//! OpenFleet. The files here are written as the other tools would write them.

mod backlog;
mod clock;
mod daemon;
mod doubt;
mod files;
mod hooks;
mod install;
pub mod panes;
mod real;
mod reference;
mod rules;
mod verbs;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::{Lab, Ran, until_some};

pub fn host() -> String {
    fleet_atc::host::name()
}

pub fn implicit() -> String {
    let user = nix::unistd::User::from_uid(nix::unistd::geteuid()).unwrap().unwrap();
    format!("{}@{}", user.name, host())
}

/// So many seconds from now, as a ledger has it.
pub fn at(seconds: i64) -> String {
    format!("{:.0}", Timestamp::now() + SignedDuration::from_secs(seconds))
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// One fleet's directory.
pub struct Files<'a> {
    lab: &'a Lab,
    pub id: String,
}

/// A process that stands for a `claude -p`.
pub struct Sleeper(Child);

impl Sleeper {
    pub fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }

    pub fn pid(&self) -> String {
        self.0.id().to_string()
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Lab {
    pub fn fleet(&self, id: &str) -> Files<'_> {
        Files { lab: self, id: id.into() }
    }

    pub fn open_fleet(&self, flags: &[&str]) -> Files<'_> {
        self.fleet(self.ok(&[&["fleet", "open", "night"], flags].concat()).trim())
    }

    pub fn sleeper(&self) -> Sleeper {
        Sleeper(self.command("sleep").arg("600").spawn().unwrap())
    }

    pub fn run_as(&self, member: &str, args: &[&str]) -> Ran {
        Ran::of(self.atc().env("OPENFLEET_MEMBER", member).args(args))
    }

    pub fn start_hook(&self, event: &str, payload: &str, environment: &[(&str, &str)]) -> Child {
        let mut command = self.atc();
        command.args(["hook", event]).envs(environment.iter().copied());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(payload.as_bytes()).unwrap();
        child
    }

    pub fn hook(
        &self,
        event: &str,
        session: &str,
        more: Value,
        environment: &[(&str, &str)],
    ) -> Ran {
        let payload = merged(json!({"session_id": session, "cwd": "/src/app"}), more);
        Ran::from(
            self.start_hook(event, &payload.to_string(), environment).wait_with_output().unwrap(),
        )
    }

    /// Runs the hooks up to its first prompt, and returns what that prompt's hook did.
    pub fn arrive(&self, session: &str, mode: &str, environment: &[(&str, &str)]) -> Ran {
        assert_eq!(self.hook("SessionStart", session, json!({}), environment).code, 0);
        self.hook("UserPromptSubmit", session, json!({"permission_mode": mode}), environment)
    }
}

impl Files<'_> {
    pub fn path(&self, name: &str) -> PathBuf {
        self.lab.home().join(".openfleet/fleets").join(&self.id).join(name)
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path("")).unwrap();
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    pub fn line(&self, event: &str, by: &str, more: Value) -> Value {
        merged(
            json!({"at": at(0), "event": event, "fleet": self.id, "host": host(), "by": by}),
            more,
        )
    }

    pub fn add(&self, event: &str, by: &str, more: Value) {
        self.append("ledger.jsonl", format!("{}\n", self.line(event, by, more)));
    }

    pub fn add_remote(&self, event: &str, by: &str, more: Value) {
        let line = self.line(event, by, merged(json!({"host": "netcup"}), more));
        self.append("ledger.netcup.jsonl", format!("{line}\n"));
    }

    pub fn spawn(&self, swarm: &str, by: &str, more: Value) {
        self.add(
            "swarm.spawn",
            by,
            merged(json!({"swarm": swarm, "task": "t", "ceiling": {}, "pieces": []}), more),
        );
    }

    pub fn start(&self, member: &str, more: Value) {
        self.add("member.start", member, merged(json!({"member": member}), more));
    }

    /// Starts a member with a real process behind it.
    pub fn run(&self, member: &str, more: Value) -> Sleeper {
        let sleeper = self.lab.sleeper();
        self.start(member, merged(json!({"engine": "claude-p", "session": sleeper.pid()}), more));
        sleeper
    }

    /// Returns the record's path.
    pub fn write_record(&self, member: &str, more: Value) -> String {
        let record =
            json!({"openfleet": "0.1", "fleet": self.id, "sysop": implicit(), "member": member});
        let path = format!(".openfleet/fleets/{}/members/{member}.json", self.id);
        self.lab.write(&path, format!("{:#}\n", merged(record, more))).display().to_string()
    }

    pub fn record_path(&self, member: &str) -> String {
        self.path(&format!("members/{member}.json")).display().to_string()
    }

    pub fn record(&self, member: &str) -> Value {
        serde_json::from_slice(&std::fs::read(self.record_path(member)).unwrap()).unwrap()
    }

    pub fn text(&self) -> String {
        std::fs::read_to_string(self.path("ledger.jsonl")).unwrap_or_default()
    }

    pub fn events(&self, event: &str) -> Vec<Value> {
        let lines = self
            .text()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect::<Vec<Value>>();
        lines
            .into_iter()
            .filter(|line| line["event"].as_str().is_some_and(|name| name.ends_with(event)))
            .collect()
    }

    /// Each end line, like `m1 timeout`.
    pub fn ends(&self) -> Vec<String> {
        let describe = |line: Value| {
            let id = line["member"].as_str().or(line["swarm"].as_str()).unwrap();
            format!("{id} {}", line["state"].as_str().unwrap())
        };
        self.events(".end").into_iter().map(describe).collect()
    }

    /// Each member's latest total, which has to be a whole number.
    pub fn totals(&self) -> Value {
        let total = |line: Value| {
            let (number, _) = line["total"].as_str()?.split_once(' ')?;
            Some((line["member"].as_str()?.to_owned(), number.parse::<u64>().ok()?))
        };
        self.events("member.spend").into_iter().map(|line| total(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn until_event(&self, event: &str, index: usize) -> Value {
        until_some(&format!("{event} number {index}"), || self.events(event).get(index).cloned())
    }

    pub fn tree(&self) -> Value {
        self.lab.json(&["fleet", "tree", &self.id])["fleets"][0].clone()
    }
}
