//! Keeps an idle machine from going to sleep.

use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::process::{Child, Command};

use super::logind;

/// Holds until it is dropped, or until this process ends in any way.
pub enum Inhibitor {
    Logind(zbus::wire::OwnedFd),
    Caffeinate(Child),
}

impl Inhibitor {
    pub async fn take() -> Result<Inhibitor> {
        if !cfg!(target_os = "macos") {
            return Ok(Inhibitor::Logind(logind::inhibit_idle("Coding agents are at work").await?));
        }
        let mut command = Command::new("/usr/bin/caffeinate");
        command
            .args(["-i", "-w", &std::process::id().to_string()])
            .stdin(Stdio::null())
            .kill_on_drop(true);
        Ok(Inhibitor::Caffeinate(command.spawn().context("caffeinate cannot be started")?))
    }
}
