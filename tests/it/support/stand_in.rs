//! A stand-in for the CLI, for files that the real one cannot be made to write. It is a process
//! that only sleeps, with a registry file and a transcript that the test writes.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::Child;

use fleet_atc::host::process;
use serde_json::{Value, json};

use super::Lab;
use super::isolate::demo_bin;

pub struct StandIn<'a> {
    lab: &'a Lab,
    pub pid: i32,
    pub registry: Value,
    pub transcript: PathBuf,
    child: Option<Child>,
}

impl Lab {
    /// Outside tmux.
    pub fn stand_in(&self, name: &str) -> StandIn<'_> {
        let child = self.command("sleep").arg("3600").spawn().unwrap();
        StandIn::new(self, name, child.id() as i32, Some(child))
    }

    /// The demo's, which has an input box and acts out these steps. Returns its pane.
    pub fn actor(&self, name: &str, steps: &[&str]) -> String {
        let (program, cwd) = (demo_bin(), self.home().join("project"));
        let start = [
            "new-session",
            "-dPF",
            "#{pane_id}",
            "-c",
            cwd.to_str().unwrap(),
            program.to_str().unwrap(),
            "stand-in",
            name,
        ];
        self.tmux(&[&start, steps].concat())
    }

    /// In a pane that shows what this shell command prints.
    pub fn stand_in_pane(&self, name: &str, command: &str) -> StandIn<'_> {
        let pid = self.tmux(&[
            "new-session",
            "-dPF",
            "#{pane_pid}",
            "bash",
            "-c",
            &format!("{command}; exec sleep 600"),
        ]);
        StandIn::new(self, name, pid.parse().unwrap(), None)
    }
}

impl<'a> StandIn<'a> {
    fn new(lab: &'a Lab, name: &str, pid: i32, child: Option<Child>) -> StandIn<'a> {
        let start = process::facts(pid).unwrap().unwrap().id.start;
        let id = format!("{pid:08}-0000-4000-8000-000000000000");
        let registry = json!({
            "pid": pid, "procStart": start.to_string(), "sessionId": id, "name": name, "version": "9.9.9",
            "cwd": "/src/app", "kind": "interactive", "entrypoint": "cli",
        });
        let transcript = lab.write(&format!(".claude/projects/-src-app/{id}.jsonl"), "");
        let mut stand_in = StandIn { lab, pid, registry, transcript, child };
        stand_in.status("idle");
        stand_in
    }

    /// Writes the registry file.
    pub fn status(&mut self, status: &str) {
        self.registry["status"] = status.into();
        self.registry["statusUpdatedAt"] = jiff::Timestamp::now().as_millisecond().into();
        self.lab.write(&format!(".claude/sessions/{}.json", self.pid), self.registry.to_string());
    }

    pub fn append(&self, bytes: impl AsRef<[u8]>) {
        File::options()
            .append(true)
            .open(&self.transcript)
            .unwrap()
            .write_all(bytes.as_ref())
            .unwrap();
    }

    pub fn error_line(text: &str) -> String {
        let message = json!({"role": "assistant", "model": "<synthetic>", "content": [{"type": "text", "text": text}]});
        let (at, uuid) = (jiff::Timestamp::now(), fastrand::u64(..).to_string());
        format!(
            "{}\n",
            json!({"type": "assistant", "uuid": uuid, "timestamp": at, "message": message, "isApiErrorMessage": true})
        )
    }

    pub fn fail(&self, text: &str) {
        self.append(StandIn::error_line(text));
    }

    /// Leaves it at a permission prompt, or at a question, for this step of the mock API.
    pub fn call(&mut self, step: &Value) {
        let call = json!({"type": "tool_use", "id": fastrand::u64(..).to_string(), "name": step["tool"], "input": step["input"]});
        let message = json!({"role": "assistant", "model": "m", "content": [call]});
        let line =
            json!({"type": "assistant", "timestamp": jiff::Timestamp::now(), "message": message});
        self.append(format!("{line}\n"));
        let is_question = step["tool"] == "AskUserQuestion";
        self.registry["waitingFor"] =
            if is_question { "input needed" } else { "permission prompt" }.into();
        self.status("waiting");
    }

    pub fn finish(&self, text: &str) {
        let message =
            json!({"role": "assistant", "model": "m", "content": [{"type": "text", "text": text}]});
        let reply =
            json!({"type": "assistant", "timestamp": jiff::Timestamp::now(), "message": message});
        self.append(format!(
            "{reply}\n{}\n",
            json!({"type": "system", "subtype": "turn_duration"})
        ));
    }
}

impl Drop for StandIn<'_> {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
