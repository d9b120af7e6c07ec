//! A private home and tmux server, and the real binary run inside them.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::agent::Api;
use super::isolate::{atc_bin, scratch};
use super::{until, until_some};

/// A policy with no waits. It ends inside `[recover]`, so a test can add keys to that section.
pub const QUICK: &str = "scan.interval = '300ms'\nnotify.hold = '0s'\n[recover]\nbackoff = ['0s']\nhuman_grace = '0s'\n";

pub struct Lab {
    root: PathBuf,
    /// One in which it is about noon, so that no test meets a midnight.
    pub zone: String,
    /// Unset beside systemd, whose session bus is then the one to use.
    own_dir: Option<tempfile::TempDir>,
    pub(super) api: OnceCell<Api>,
    /// The first process of its namespaces, if it is one host of several.
    pub(super) init: Option<u32>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub struct Daemon(pub Child);

impl Lab {
    pub fn new() -> Lab {
        let dir = tempfile::tempdir_in(scratch()).unwrap();
        let mut lab = Lab::beside_systemd(dir.path());
        lab.own_dir = Some(dir);
        lab
    }

    pub(super) fn beside_systemd(root: &Path) -> Lab {
        fs::create_dir_all(root.join("home/project")).unwrap();
        let zone = format!("Etc/GMT{:+}", jiff::Timestamp::now().as_second() / 3600 % 24 - 12);
        Lab { root: root.into(), zone, own_dir: None, api: OnceCell::new(), init: None }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Nothing listens there until a test starts a bus, and the machine's own is never reached.
    pub(super) fn bus_address(&self) -> String {
        let dir = self.own_dir.as_ref().map_or(scratch(), |dir| dir.path().into());
        format!("unix:path={}/bus", dir.display())
    }

    pub fn home(&self) -> PathBuf {
        self.root().join("home")
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Mounts this many megabytes where the state goes. Only for a test in namespaces of its own.
    pub fn small_state_disk(&self, megabytes: u32) -> PathBuf {
        let state = self.write(".local/state/.keep", "").with_file_name("");
        let mounted = Ran::of(
            self.command("mount")
                .args(["-t", "tmpfs", "-o", &format!("size={megabytes}m"), "tmpfs"])
                .arg(&state),
        );
        assert_eq!(mounted.code, 0, "{mounted:?}");
        state
    }

    pub fn policy(&self, text: &str) -> PathBuf {
        self.write(".config/fleet-atc/policy.toml", text)
    }

    /// A program with nothing of this machine's environment but its `PATH`.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        self.command_in(program, "pmu")
    }

    /// Among several hosts, only this is on the host's network. Its agents have loopback alone.
    pub fn networked(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        self.command_in(program, "pmun")
    }

    fn command_in(&self, program: impl AsRef<std::ffi::OsStr>, namespaces: &str) -> Command {
        let mut command = Command::new(self.init.map_or(program.as_ref(), |_| "nsenter".as_ref()));
        if let Some(init) = self.init {
            command.args(namespaces.chars().map(|it| format!("-{it}")));
            command.args(["-t", &init.to_string()]).arg(program);
        }
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.home()).env("TMUX_TMPDIR", self.root()).env("TZ", &self.zone);
        command.envs(
            ["DBUS_SYSTEM_BUS_ADDRESS", "DBUS_SESSION_BUS_ADDRESS"]
                .map(|name| (name, self.bus_address())),
        );
        if self.own_dir.is_none() {
            command.envs(
                ["DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"]
                    .map(|name| (name, std::env::var(name).unwrap())),
            );
        }
        command.stdin(Stdio::null());
        command
    }

    pub fn tmux(&self, args: &[&str]) -> String {
        let ran = Ran::of(
            self.command("tmux").env("LANG", "C.UTF-8").args(["-f", "/dev/null"]).args(args),
        );
        assert_eq!(ran.code, 0, "tmux {args:?}: {ran:?}");
        ran.out.trim_end().to_owned()
    }

    /// Makes the daemon's every call to tmux go through this script, in which `real` is tmux.
    pub fn wrap_tmux(&self, script: &str) {
        let real = which::which("tmux").unwrap();
        self.shim("tmux", &format!("real() {{ {} \"$@\"; }}\n{script}", real.display()));
    }

    /// Puts a script first on the binary's `PATH`. Another process writes it, since a descriptor of
    /// ours could leak into a fork and make the file busy.
    pub fn shim(&self, name: &str, script: &str) -> PathBuf {
        let source = self.write("shims/source", format!("#!/bin/bash\n{script}\n"));
        let path = source.with_file_name(name);
        assert!(Command::new("install").args([&source, &path]).status().unwrap().success());
        path
    }

    pub fn atc(&self) -> Command {
        let mut command = self.networked(atc_bin());
        command.env(
            "PATH",
            format!("{}/shims:{}", self.home().display(), std::env::var("PATH").unwrap()),
        );
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(self.atc().args(args))
    }

    /// With these lines on its standard input.
    pub fn run_with(&self, args: &[&str], input: &str) -> Ran {
        Ran::of(self.atc().args(args).stdin(File::open(self.write("input", input)).unwrap()))
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let ran = self.run(args);
        assert_eq!(ran.code, 0, "{args:?}: {ran:?}");
        ran.out
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[args, &["--json"]].concat())).unwrap()
    }

    pub fn start(&self, policy: &str) -> Daemon {
        self.policy(policy);
        self.start_as(self.atc().arg("run"))
    }

    pub fn start_as(&self, command: &mut Command) -> Daemon {
        let starts = || self.output().matches("started: fleet-atc").count();
        let before = starts();
        let log =
            File::options().create(true).append(true).open(self.root().join("daemon.log")).unwrap();
        let daemon = Daemon(command.stderr(log).spawn().unwrap());
        until("the daemon to start", || starts() > before);
        daemon
    }

    /// All that the daemons have printed.
    pub fn output(&self) -> String {
        fs::read_to_string(self.root().join("daemon.log")).unwrap_or_default()
    }

    #[track_caller]
    pub fn until_logged(&self, text: &str) {
        until(text, || self.output().contains(text));
    }

    pub fn sessions(&self) -> Vec<Value> {
        self.json(&["status"])["sessions"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn until_state(&self, name: &str, state: &str) -> Value {
        let find =
            || self.sessions().into_iter().find(|s| s["name"] == name && s["state"] == state);
        until_some(&format!("{name} to be {state}"), find)
    }

    /// All but the idle ones.
    pub fn needs(&self) -> Vec<Value> {
        let needs = self.json(&["needs"])["needs"].as_array().unwrap().clone();
        needs.into_iter().filter(|need| need["kind"] != "idle").collect()
    }

    #[track_caller]
    pub fn until_need(&self, words: &str) -> Value {
        let find =
            || self.needs().into_iter().find(|need| need["text"].as_str().unwrap().contains(words));
        until_some(&format!("a need that says {words:?}"), find)
    }

    /// Waits until the daemon has scanned for this long, and so has had every chance to act.
    pub fn scan_for(&self, seconds: i64) {
        let scanned = || {
            let at = self.json(&["status"])["daemon"]["last_scan"].clone();
            at.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
        };
        let first = scanned();
        until("the daemon's scans", || scanned() > first + seconds);
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- daemon\n{}", self.output());
            if self.own_dir.is_none() {
                eprintln!(
                    "--- journal\n{}",
                    Ran::of(self.command("journalctl").args(["-n", "60"])).out
                );
            }
            let files =
                walkdir::WalkDir::new(self.home().join(".claude/projects")).into_iter().flatten();
            for text in files.filter_map(|file| fleet_atc::host::file::read_text(file.path()).ok())
            {
                let lines =
                    text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
                let lines: Vec<Value> = lines.filter(|line| line["message"].is_object()).collect();
                eprintln!("--- the end of a transcript");
                for line in &lines[lines.len().saturating_sub(6)..] {
                    eprintln!(
                        "{} {:.200}",
                        line["timestamp"],
                        line["message"]["content"].to_string()
                    );
                }
            }
            let tmux = |args: &[&str]| {
                Ran::of(self.command("timeout").args(["2", "tmux", "-u"]).args(args)).out
            };
            for pane in tmux(&["list-panes", "-a", "-F", "#{pane_id}"]).lines() {
                let screen = tmux(&["capture-pane", "-p", "-t", pane]);
                let rows: Vec<_> = screen.lines().filter(|row| !row.is_empty()).collect();
                eprintln!("--- pane {pane}\n{}", rows.join("\n"));
            }
        }
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        command.output().unwrap().into()
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Ran {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            code: output.status.code().unwrap_or(-1),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }
}

impl Daemon {
    /// A line of its `/proc/<pid>/status`, such as `VmRSS`.
    pub fn memory_kb(&self, name: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(name)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id() as i32), signal).unwrap();
    }

    /// `None` if a signal killed it.
    pub fn until_exit(&mut self) -> Option<i32> {
        until_some("the daemon to exit", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
