//! launchd agents, through `launchctl`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use launchd::{KeepAliveType, ProcessType};

use super::spec::utf8;
use super::{Manager, Spec, Status, log};
use crate::host::dirs::Dirs;
use crate::host::{file, run};
use crate::model::Span;

const TIMEOUT: Span = Span::mins(1);
const DAEMON: &str = "local.fleet-atc";
const WATCHDOG: &str = "local.fleet-atc.watchdog";
const HUB: &str = "local.fleet-atc.hub";
const BRAIN: &str = "local.fleet-atc.brain.";

pub struct Launchd {
    launchctl: PathBuf,
    dir: PathBuf,
    log: PathBuf,
    domain: String,
    reachable: bool,
}

impl Launchd {
    pub async fn find(dirs: &Dirs) -> Launchd {
        Launchd::through("/bin/launchctl".into(), &dirs.home).await
    }

    pub async fn through(launchctl: PathBuf, home: &Path) -> Launchd {
        let mut launchd = Launchd {
            launchctl,
            dir: home.join("Library/LaunchAgents"),
            log: home.join("Library/Logs/fleet-atc.log"),
            domain: format!("gui/{}", nix::unistd::getuid()),
            reachable: false,
        };
        launchd.reachable = launchd.run(&["print", &launchd.domain]).await.is_ok();
        launchd
    }

    async fn run(&self, args: &[&str]) -> Result<String> {
        let ran = run::output(run::command(&self.launchctl).args(args), TIMEOUT).await;
        let run::Output { status, out, err } = ran.map_err(|error| anyhow!("launchctl {error}"))?;
        ensure!(status.success(), "`launchctl {}` failed: {}", args.join(" "), err.trim());
        Ok(out)
    }

    fn target(&self, label: &str) -> String {
        format!("{}/{label}", self.domain)
    }

    /// Only the exit status of `print` is relied on, as its output is no API.
    async fn is_loaded(&self, label: &str) -> bool {
        self.run(&["print", &self.target(label)]).await.is_ok()
    }

    async fn pid_of(&self, label: &str) -> Result<Option<i32>> {
        // Each row is a pid or a dash, the last exit status, and a label.
        let pid_in = |row: &str| row.strip_suffix(label)?.split_whitespace().next()?.parse().ok();
        Ok(self.run(&["list"]).await?.lines().find_map(pid_in))
    }

    async fn load(&self, label: &str, path: &Path) -> Result<()> {
        if !self.is_loaded(label).await {
            // A `disable` outlasts reboots, and blocks loading.
            self.run(&["enable", &self.target(label)]).await?;
            self.run(&["bootstrap", &self.domain, utf8(path)?.as_str()]).await?;
        }
        Ok(())
    }

    /// `bootout` returns before the job has gone, and `bootstrap` fails until it has.
    async fn unload(&self, label: &str) -> Result<()> {
        let mut asked = Ok(String::new());
        for attempt in 0..150 {
            if !self.is_loaded(label).await {
                return Ok(());
            }
            if attempt == 0 {
                asked = self.run(&["bootout", &self.target(label)]).await;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        asked.and(Err(anyhow!("launchd has not unloaded {label}")))
    }

    /// launchd never rotates the file that it sends an agent's output to.
    pub fn bound_log(&self) -> Result<()> {
        log::rotate(&self.log).with_context(|| format!("cannot rotate {}", self.log.display()))
    }

    /// launchd starts a daemon again only once it has exited. `is_hung` asks the daemon, and has to
    /// be true for all of `patience` while the service keeps one process. Returns the pid killed.
    pub async fn kill_if_hung(
        &self,
        patience: Duration,
        is_hung: impl AsyncFn() -> bool,
    ) -> Option<i32> {
        let running = async || self.pid_of(DAEMON).await.ok()?;
        let (pid, began) = (running().await?, Instant::now());
        while is_hung().await && running().await == Some(pid) {
            if began.elapsed() >= patience {
                return self
                    .run(&["kill", "SIGKILL", &self.target(DAEMON)])
                    .await
                    .ok()
                    .map(|_| pid);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        None
    }

    fn agent(&self, label: &str, spec: &Spec, verb: &[&str]) -> Result<launchd::Launchd> {
        let arguments = spec.command.iter().map(String::as_str).chain(verb.iter().copied());
        Ok(launchd::Launchd::new(label, &spec.command[0])?
            .with_program_arguments(arguments.map(str::to_owned).collect())
            .with_environment_variables(spec.environment.clone().into_iter().collect())
            .with_standard_out_path(&self.log)?
            .with_standard_error_path(&self.log)?
            .with_umask(0o077)
            .run_at_load())
    }
}

/// The crate writes the variables in a different order each time, which would look like a change.
fn xml(agent: &launchd::Launchd) -> Result<String> {
    let mut bytes = Vec::new();
    agent.to_writer_xml(&mut bytes)?;
    let mut plist: plist::Dictionary = plist::from_bytes(&bytes)?;
    if let Some(plist::Value::Dictionary(variables)) = plist.get_mut("EnvironmentVariables") {
        variables.sort_keys();
    }
    bytes.clear();
    plist::to_writer_xml(&mut bytes, &plist)?;
    Ok(String::from_utf8(bytes)? + "\n")
}

impl Manager for Launchd {
    const LOG_HINT: &str = "tail ~/Library/Logs/fleet-atc.log";
    const START_HINT: &str = "fleet-atc service install";
    const NEEDS_LINGERING: bool = false;
    const NAMES: &[&str] = &["local.fleet-atc.plist", "local.fleet-atc.watchdog.plist"];

    fn check(&self) -> Result<()> {
        ensure!(
            self.reachable,
            "launchd runs agents only while this user is logged in at the screen; log in there, or start the daemon yourself with `fleet-atc run`"
        );
        Ok(())
    }

    fn dir(&self) -> &Path {
        &self.dir
    }

    fn render(&self, spec: &Spec) -> Result<Vec<String>> {
        // Every other process type may be throttled.
        let daemon = (self.agent(DAEMON, spec, &["run"])?)
            .with_keep_alive(KeepAliveType::Enabled(true))
            .with_process_type(ProcessType::Interactive)
            .with_throttle_interval(2)
            .with_exit_timeout(10);
        let watchdog =
            self.agent(WATCHDOG, spec, &["watchdog", "--quiet"])?.with_start_interval(60);
        [daemon, watchdog].iter().map(xml).collect()
    }

    async fn provides(&self, variable: &str) -> bool {
        self.run(&["getenv", variable]).await.is_ok_and(|value| !value.trim().is_empty())
    }

    async fn start(&self, restart: bool) -> Result<()> {
        std::fs::create_dir_all(self.log.parent().unwrap_or(&self.log))?;
        // launchd reads a plist only when it loads it.
        if restart {
            self.stop(|| Ok(())).await?;
        } else if self.status().await?.pid.is_some() {
            self.run(&["kill", "SIGHUP", &self.target(DAEMON)]).await?;
        }
        for (label, path) in [DAEMON, WATCHDOG].into_iter().zip(self.paths()) {
            self.load(label, &path).await?;
        }
        self.run(&["kickstart", &self.target(DAEMON)]).await?;
        // What the watchdog can reach from inside the service is part of the install's answer.
        self.run(&["kickstart", &self.target(WATCHDOG)]).await?;
        let began = Instant::now();
        while self.pid_of(WATCHDOG).await?.is_some() && began.elapsed() < TIMEOUT.std() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    async fn stop(&self, remove: impl FnOnce() -> Result<()>) -> Result<()> {
        self.unload(WATCHDOG).await?;
        self.unload(DAEMON).await?;
        remove()
    }

    async fn schedule(&self, brain: &str, spec: &Spec, every: Duration) -> Result<()> {
        let label = format!("{BRAIN}{brain}");
        let agent = self.agent(&label, spec, &["brain", "heartbeat", brain])?;
        let path = self.dir.join(format!("{label}.plist"));
        std::fs::create_dir_all(self.log.parent().unwrap_or(&self.log))?;
        if super::write(&path, &xml(&agent.with_start_interval(every.as_secs().try_into()?))?)? {
            self.unload(&label).await?;
        }
        self.load(&label, &path).await
    }

    async fn unschedule(&self, brain: &str) -> Result<()> {
        self.unload(&format!("{BRAIN}{brain}")).await?;
        super::remove(&self.dir.join(format!("{BRAIN}{brain}.plist")))
    }

    async fn start_hub(&self, spec: &Spec) -> Result<()> {
        let agent = self.agent(HUB, spec, &[])?.with_keep_alive(KeepAliveType::Enabled(true));
        let path = self.dir.join(format!("{HUB}.plist"));
        std::fs::create_dir_all(self.log.parent().unwrap_or(&self.log))?;
        super::write(&path, &xml(&agent.with_process_type(ProcessType::Interactive))?)?;
        self.unload(HUB).await?;
        self.load(HUB, &path).await
    }

    async fn remove_hub(&self) -> Result<()> {
        self.unload(HUB).await?;
        super::remove(&self.dir.join(format!("{HUB}.plist")))
    }

    async fn is_scheduled(&self, brain: &str) -> bool {
        self.is_loaded(&format!("{BRAIN}{brain}")).await
    }

    async fn status(&self) -> Result<Status> {
        self.check()?;
        let pid = self.pid_of(DAEMON).await?;
        let loaded = self.is_loaded(DAEMON).await;
        let file = file::open(&self.paths()[0]).ok();
        let plist: Option<plist::Dictionary> = file.and_then(|it| plist::from_reader(it).ok());
        let state = match (pid, loaded) {
            (Some(_), _) => "running",
            (None, true) => "loaded, and not running",
            (None, false) => "not loaded",
        };
        Ok(Status {
            enabled: self.is_installed(),
            state: state.into(),
            pid,
            stopped: !loaded,
            binary: plist.and_then(|plist| plist.get("Program")?.as_string().map(Into::into)),
            watchdog: self.is_loaded(WATCHDOG).await,
        })
    }
}
