//! A private home and tmux server, and the daemon in them. All of it goes when this is dropped.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::stand_in;

/// This program is the real `fleet-atc` when it is started under that name.
pub const ATC: &str = "fleet-atc";

pub struct Stage {
    root: TempDir,
    program: PathBuf,
    daemon: Option<Child>,
}

impl Stage {
    pub fn new(policy: &str) -> Result<Stage> {
        which::which("tmux")
            .context("the demo needs tmux; install it with your package manager")?;
        // A socket's path has to be short, which a TMPDIR need not be.
        let root = tempfile::Builder::new().prefix("fleet-atc-demo-").tempdir_in("/tmp")?;
        let mut stage = Stage { root, program: std::env::current_exe()?, daemon: None };
        let config = stage.home().join(".config/fleet-atc");
        fs::create_dir_all(&config)?;
        fs::write(config.join("policy.toml"), policy)?;
        stage.daemon = Some(stage.atc(&["run"]).stderr(Stdio::null()).process_group(0).spawn()?);
        Ok(stage)
    }

    pub fn home(&self) -> &Path {
        self.root.path()
    }

    /// With nothing that could lead it to the person's own sessions, tmux or desktop.
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let kept = ["PATH", "TERM", "TZ", "NO_COLOR"].into_iter();
        command.env_clear().envs(kept.filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("HOME", self.home()).env("TMUX_TMPDIR", self.home()).env("LANG", "C.UTF-8");
        command
    }

    pub fn atc(&self, args: &[&str]) -> Command {
        let mut command = self.command(&self.program);
        command.arg0(ATC).args(args);
        command
    }

    fn tmux(&self) -> Command {
        let mut command = self.command("tmux".as_ref());
        command.args(["-u", "-f", "/dev/null"]).stdin(Stdio::null());
        command
    }

    pub fn cast(&self, name: &str, steps: &[&str]) -> Result<()> {
        let dir = self.home().join("src").join(name);
        fs::create_dir_all(&dir)?;
        let mut tmux = self.tmux();
        tmux.args(["new-session", "-d", "-s", name, "-c"]).arg(dir).arg(&self.program);
        let output = tmux.args([stand_in::ROLE, name]).args(steps).output()?;
        ensure!(
            output.status.success(),
            "tmux failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Some(daemon) = &mut self.daemon {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
        let _ = self.tmux().arg("kill-server").output();
    }
}
