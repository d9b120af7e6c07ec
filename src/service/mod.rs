//! Runs the daemon and its watchdog under the system's service manager.

pub mod launchd;
mod log;
mod spec;
pub mod systemd;

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
pub use spec::{Spec, installed_binary};

#[cfg(target_os = "macos")]
pub type Native = launchd::Launchd;
#[cfg(not(target_os = "macos"))]
pub type Native = systemd::Systemd;

#[expect(async_fn_in_trait, reason = "its futures stay on one thread")]
pub trait Manager {
    /// Commands that a person can run to see the daemon's log, and to start it.
    const LOG_HINT: &str;
    const START_HINT: &str;
    /// Its services end at the last logout unless the user lingers.
    const NEEDS_LINGERING: bool;
    /// The files of the service, the daemon's first.
    const NAMES: &[&str];

    /// Why the manager cannot be reached, if it cannot.
    fn check(&self) -> Result<()>;

    fn dir(&self) -> &Path;

    /// The content of each file in `NAMES`.
    fn render(&self, spec: &Spec) -> Result<Vec<String>>;

    /// Whether the manager gives its services this variable.
    async fn provides(&self, variable: &str) -> bool;

    /// Takes up the files, and has the service run now and at every start. A daemon that is running
    /// is replaced if `restart` is set, and otherwise only reads its policy again.
    async fn start(&self, restart: bool) -> Result<()>;

    /// Stops the service for good, and calls `remove` when its files are no longer needed.
    async fn stop(&self, remove: impl FnOnce() -> Result<()>) -> Result<()>;

    async fn status(&self) -> Result<Status>;

    /// Has `brain heartbeat NAME` run at this interval, from now on and after every start.
    async fn schedule(&self, brain: &str, spec: &Spec, every: Duration) -> Result<()>;

    /// Undoes that, if it was done.
    async fn unschedule(&self, brain: &str) -> Result<()>;

    async fn is_scheduled(&self, brain: &str) -> bool;

    /// Has the hub's server run as `spec` says, afresh now and at every start.
    async fn start_hub(&self, spec: &Spec) -> Result<()>;

    /// Undoes that, if it was done.
    async fn remove_hub(&self) -> Result<()>;

    fn paths(&self) -> Vec<PathBuf> {
        Self::NAMES.iter().map(|name| self.dir().join(name)).collect()
    }

    fn is_installed(&self) -> bool {
        self.paths()[0].exists()
    }
}

#[derive(Debug, Default, Serialize)]
pub struct Status {
    /// It starts with the user's session or the machine.
    pub enabled: bool,
    /// In the manager's own words.
    pub state: String,
    pub pid: Option<i32>,
    /// Someone told the manager to stop it.
    pub stopped: bool,
    pub binary: Option<PathBuf>,
    /// The watchdog is on its schedule.
    pub watchdog: bool,
}

/// Returns whether the file had to change. It is the user's alone, as a proxy's address may be in it.
pub fn write(path: &Path, content: &str) -> Result<bool> {
    if crate::host::file::read(path).is_ok_and(|present| present == content.as_bytes()) {
        return Ok(false);
    }
    let replace = || {
        let dir = path.parent().unwrap_or(path);
        fs::create_dir_all(dir)?;
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(content.as_bytes())?;
        std::io::Result::Ok(file.persist(path)?)
    };
    replace().map(|_| true).with_context(|| format!("cannot write {}", path.display()))
}

pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}
