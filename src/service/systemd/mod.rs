//! The systemd user manager, over the session bus.

mod units;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use units::{DAEMON, HUB, TIMER, WATCHDOG};
use zbus::Connection;
use zbus::wire::OwnedObjectPath;

use super::{Manager, Spec, Status};
use crate::host::bus::{self, Object};
use crate::host::dirs::{self, Dirs};

const SERVICE: &str = "org.freedesktop.systemd1";
const JOB_TIMEOUT: Duration = Duration::from_secs(100);

/// What the manager says it has changed on disk.
type Changes = Vec<(String, String, String)>;
/// A program, its arguments, and how it last ran.
type Exec = (String, Vec<String>, bool, u64, u64, u64, u64, u32, i32, i32);

pub struct Systemd {
    bus: Option<Connection>,
    dir: PathBuf,
}

fn manager(bus: &Connection) -> Object<'_> {
    let (path, interface) = ("/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager");
    Object { bus, service: SERVICE, path, interface }
}

impl Systemd {
    pub async fn find(dirs: &Dirs) -> Systemd {
        // The manager reads its own configuration directory, which need not be this shell's.
        let ask = async {
            let bus = bus::session().await?;
            let search: Vec<String> = manager(&bus).get("UnitPath").await?;
            let own = search.iter().find_map(|dir| dir.strip_suffix(".control")).map(PathBuf::from);
            anyhow::Ok((bus, own))
        };
        let (bus, dir) = ask.await.ok().unzip();
        Systemd { bus, dir: dir.flatten().unwrap_or_else(|| dirs.config_home.join("systemd/user")) }
    }

    fn manager(&self) -> Result<Object<'_>> {
        self.bus.as_ref().map(manager).ok_or_else(|| { let runtime = dirs::from_env("XDG_RUNTIME_DIR"); if runtime.is_some_and(|dir| dir.join("systemd/private").exists()) {
                anyhow!("the systemd user manager is not on a session bus; install dbus-user-session and log in again, or start the daemon yourself with `fleet-atc run`")
            } else {
                anyhow!("no systemd user manager is running for this user; log in directly (not through su or sudo), or start the daemon yourself with `fleet-atc run`")
            }
        })
    }

    async fn property<T>(&self, unit: &str, interface: &str, name: &str) -> Result<T>
    where
        T: serde::de::DeserializeOwned + zbus::wire::Type,
    {
        let manager = self.manager()?;
        let path: OwnedObjectPath = manager.call("LoadUnit", &unit).await?;
        let interface = &format!("{SERVICE}.{interface}");
        Object { path: path.as_str(), interface, ..manager }.get(name).await
    }

    async fn active_state(&self, unit: &str) -> Result<String> {
        self.property(unit, "Unit", "ActiveState").await
    }

    async fn file_state(&self, unit: &str) -> Result<String> {
        self.property(unit, "Unit", "UnitFileState").await
    }

    async fn enable(&self, units: &[&str]) -> Result<()> {
        let (manager, runtime, force) = (self.manager()?, false, true);
        manager.call::<(bool, Changes)>("EnableUnitFiles", &(units, runtime, force)).await?;
        manager.call("Reload", &()).await
    }

    /// The first is the one that is enabled, for this target.
    async fn remove_units(&self, units: &[&str], target: &str) -> Result<()> {
        if !self.dir.join(units[0]).exists() {
            return Ok(());
        }
        if let Ok(manager) = self.manager() {
            for unit in units {
                self.job("StopUnit", unit).await?;
                let _ = manager.call::<()>("ResetFailedUnit", unit).await;
            }
        }
        super::remove(&self.dir.join(format!("{target}.wants/{}", units[0])))?;
        units.iter().try_for_each(|name| super::remove(&self.dir.join(name)))?;
        let Ok(manager) = self.manager() else { return Ok(()) };
        manager.call("Reload", &()).await
    }

    /// Queues a job, and waits for the manager to finish it.
    async fn job(&self, method: &str, unit: &str) -> Result<()> {
        let queued = self.manager()?.call::<OwnedObjectPath>(method, &(unit, "replace")).await;
        let job = queued.with_context(|| format!("systemd refused {method} for {unit}"))?;
        let deadline = Instant::now() + JOB_TIMEOUT;
        while self.property::<(u32, OwnedObjectPath)>(unit, "Unit", "Job").await?.1 == job {
            ensure!(Instant::now() < deadline, "systemd has not finished {method} for {unit}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }
}

impl Manager for Systemd {
    const LOG_HINT: &str = "journalctl --user-unit fleet-atc";
    const START_HINT: &str = "systemctl --user start fleet-atc";
    const NEEDS_LINGERING: bool = true;
    const NAMES: &[&str] = &[DAEMON, WATCHDOG, TIMER];

    fn check(&self) -> Result<()> {
        self.manager().map(drop)
    }

    fn dir(&self) -> &Path {
        &self.dir
    }

    fn render(&self, spec: &Spec) -> Result<Vec<String>> {
        Ok(units::render(spec))
    }

    async fn provides(&self, variable: &str) -> bool {
        let all = async { self.manager()?.get::<Vec<String>>("Environment").await };
        let is_it = |pair: &String| {
            pair.split_once('=').is_some_and(|(name, value)| name == variable && !value.is_empty())
        };
        all.await.is_ok_and(|all| all.iter().any(is_it))
    }

    async fn start(&self, restart: bool) -> Result<()> {
        self.enable(&[DAEMON, TIMER]).await?;
        self.job(if restart { "RestartUnit" } else { "ReloadOrRestartUnit" }, DAEMON).await?;
        let (state, hint) = (self.active_state(DAEMON).await?, Self::LOG_HINT);
        ensure!(state == "active", "{DAEMON} did not start (it is {state}); `{hint}` says why");
        self.job("StartUnit", TIMER).await?;
        self.job("StartUnit", WATCHDOG).await
    }

    async fn stop(&self, remove: impl FnOnce() -> Result<()>) -> Result<()> {
        let Ok(manager) = self.manager() else {
            super::remove(&self.dir.join("default.target.wants").join(DAEMON))?;
            super::remove(&self.dir.join("timers.target.wants").join(TIMER))?;
            return remove();
        };
        // The watchdog goes first, or it would report the daemon's end.
        for unit in [TIMER, WATCHDOG, DAEMON] {
            if self.active_state(unit).await? != "inactive" {
                self.job("StopUnit", unit).await?;
            }
            // This fails for a unit that the manager has already let go of.
            let _ = manager.call::<()>("ResetFailedUnit", &unit).await;
        }
        let present: Vec<&str> =
            [DAEMON, TIMER].into_iter().filter(|unit| self.dir.join(unit).exists()).collect();
        manager.call::<Changes>("DisableUnitFiles", &(present, false)).await?;
        remove()?;
        manager.call("Reload", &()).await
    }

    async fn schedule(&self, brain: &str, spec: &Spec, every: Duration) -> Result<()> {
        self.check()?;
        let (names, mut changed) = (units::brain_names(brain), false);
        for (name, content) in names.iter().zip(units::render_brain(brain, spec, every.as_secs())) {
            changed |= super::write(&self.dir.join(name), &content)?;
        }
        self.enable(&[&names[1]]).await?;
        self.job(if changed { "RestartUnit" } else { "StartUnit" }, &names[1]).await
    }

    async fn unschedule(&self, brain: &str) -> Result<()> {
        let [service, timer] = units::brain_names(brain);
        self.remove_units(&[&timer, &service], "timers.target").await
    }

    async fn start_hub(&self, spec: &Spec) -> Result<()> {
        super::write(&self.dir.join(HUB), &units::render_hub(spec))?;
        self.enable(&[HUB]).await?;
        self.job("RestartUnit", HUB).await
    }

    async fn remove_hub(&self) -> Result<()> {
        self.remove_units(&[HUB], "default.target").await
    }

    async fn is_scheduled(&self, brain: &str) -> bool {
        self.active_state(&units::brain_names(brain)[1]).await.is_ok_and(|state| state == "active")
    }

    async fn status(&self) -> Result<Status> {
        let state = self.active_state(DAEMON).await?;
        let detail: String = self.property(DAEMON, "Unit", "SubState").await?;
        let starts: Vec<Exec> = self.property(DAEMON, "Service", "ExecStart").await?;
        let binary = starts.first().and_then(|(program, words, ..)| match program.as_str() {
            units::ENV => words.get(1).map(|path| path.replace("$$", "$")),
            _ => Some(program.clone()),
        });
        let file_state = self.file_state(DAEMON).await?;
        let masked = file_state.starts_with("masked");
        let pid: u32 = self.property(DAEMON, "Service", "MainPID").await?;
        Ok(Status {
            enabled: file_state == "enabled",
            pid: Some(pid as i32).filter(|&pid| pid > 0),
            // With Restart=always, nothing else leaves it inactive.
            stopped: state == "inactive" && !masked,
            state: if masked { file_state } else { format!("{state} ({detail})") },
            binary: binary.map(Into::into),
            watchdog: self.active_state(TIMER).await? == "active"
                && self.file_state(TIMER).await? == "enabled",
        })
    }
}
