//! Keeps an idle machine from going to sleep.

use anyhow::{Context, Result};
use tokio::process::Child;

use super::{logind, run};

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
        let ours = std::process::id().to_string();
        let child = run::command("/usr/bin/caffeinate").args(["-i", "-w", &ours]).spawn();
        Ok(Inhibitor::Caffeinate(child.context("caffeinate cannot be started")?))
    }
}
