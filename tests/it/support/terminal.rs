//! A terminal outside tmux, as an emulator would make it.

use std::io::Write;
use std::process::Stdio;

use super::{Daemon, Lab};

/// Dropping it closes its window.
pub struct Terminal(Daemon);

impl Terminal {
    pub fn open(lab: &Lab, line: &str) -> Terminal {
        // Under `nohup`, what runs in it would outlive it.
        let mut script = lab.command("env");
        script.args(["--default-signal=HUP", "script"]);
        script.args(["-qc", &format!("stty rows 40 cols 120; exec {line}"), "/dev/null"]);
        script.env("TERM", "xterm-256color").env("LANG", "C.UTF-8");
        Terminal(Daemon(script.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap()))
    }

    pub fn type_in(&mut self, keys: &str) {
        self.0.0.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }
}
