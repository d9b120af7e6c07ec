//! `service install`, `service uninstall` and `service status`

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::json;

use super::{Context, brain, output, state, watchdog};
use crate::channel;
use crate::control::Health;
use crate::engine;
use crate::host::{logind, tmux};
use crate::model::Exit;
use crate::policy::{Policy, Secret};
use crate::service::{self, Manager, Native, Spec};

/// Run the daemon and its watchdog as a systemd user unit or a launchd agent
#[derive(clap::Subcommand)]
#[command(after_help = "Example: fleet-atc service install")]
pub enum Service {
    /// Install and start the service; run it again after an upgrade
    #[command(after_help = "Example: fleet-atc service install")]
    Install {
        /// Print the files, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Stop and remove the service; the policy and the state stay
    #[command(after_help = "Example: fleet-atc service uninstall")]
    Uninstall {
        /// Say what would be removed, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Say whether the service is installed and at work; exits 3 if it is not
    #[command(after_help = "Example: fleet-atc service status")]
    Status,
}

impl Service {
    pub async fn run(self, context: &Context) -> Result<()> {
        if matches!(
            self,
            Service::Install { dry_run: false } | Service::Uninstall { dry_run: false }
        ) {
            state::refuse_agents(context).await?;
        }
        let manager = Native::find(&context.dirs).await;
        match self {
            Service::Install { dry_run } => install(context, &manager, dry_run).await,
            Service::Uninstall { dry_run } => uninstall(context, &manager, dry_run).await,
            Service::Status => status(context, &manager).await,
        }
    }
}

pub fn spec(context: &Context) -> Result<Spec> {
    let named = context.source.named.then_some(context.source.path.as_path());
    let variables: Vec<&str> = engine::ALL
        .iter()
        .flat_map(|&name| engine::named(name).variables())
        .copied()
        .chain(crate::queue::VARIABLES)
        .collect();
    Spec::of_this_process(&context.dirs, named, &variables)
}

async fn install(context: &Context, manager: &Native, dry_run: bool) -> Result<()> {
    let policy = context.source.load()?;
    let spec = spec(context)?;
    let files: Vec<_> = manager.paths().into_iter().zip(manager.render(&spec)?).collect();
    match manager.check() {
        Ok(()) => check_secrets(&policy, &spec, manager).await?,
        Err(error) if dry_run => {
            context.out.note(&format!("This could not be installed now: {error}"))
        }
        Err(error) => return Err(error),
    }
    if dry_run && context.out.json {
        let files: Vec<_> =
            files.iter().map(|(path, content)| json!({"path": path, "content": content})).collect();
        return context.out.value(&json!({"files": files}));
    } else if dry_run {
        return files.iter().try_for_each(|(path, content)| {
            context.out.text(&format!("==> {} <==\n{content}", path.display()))
        });
    }

    let before = state::health(context).await.ok();
    if let Some(Health { pid, .. }) = before
        && manager.status().await?.pid != Some(pid)
    {
        bail!(
            "a daemon is already running outside the service (pid {pid}); end it, and install again"
        );
    }
    if let Some((path, _)) =
        files.iter().find(|(path, _)| path.read_link().is_ok_and(|to| to == Path::new("/dev/null")))
    {
        return Err(Exit::Refused
            .because(format!("{} is masked; unmask it, and install again", path.display()))
            .into());
    }
    // Installing from another shell, or without --policy, can drop a setting that mattered.
    let old = crate::host::file::read_text(&files[0].0).unwrap_or_default();
    let dropped: String = old
        .lines()
        .filter(|line| !line.starts_with('#') && !files[0].1.contains(line))
        .map(|line| format!("\n  {}", line.trim()))
        .collect();
    let binary = Path::new(&spec.command[0]);
    let mut restart = !before.is_some_and(|health| health.runs(binary));
    for (path, content) in &files {
        restart |= service::write(path, content)?;
    }
    manager.start(restart).await?;
    let health = first_scan(context).await?;

    let done =
        if restart { "is installed and running" } else { "was already installed and running" };
    let mut lines =
        vec![format!("The service {done} (pid {}). Its log: {}", health.pid, Native::LOG_HINT)];
    lines.extend((!dropped.is_empty()).then(|| format!("It no longer has:{dropped}")));
    lines.extend(
        (!tmux::is_installed())
            .then(|| "tmux is not on PATH, so it cannot see or type into any pane.".to_owned()),
    );
    let failures = watchdog::last_run(&context.dirs).failures;
    lines.extend(
        failures
            .iter()
            .map(|failure| format!("From inside the service, the watchdog cannot reach {failure}")),
    );
    if Native::NEEDS_LINGERING {
        lines.extend(linger().await);
    }
    if binary.ancestors().any(|dir| dir.join("CACHEDIR.TAG").exists()) {
        lines.push(format!("It runs {}, which `cargo clean` would delete. `cargo install --locked --path .` gives it a lasting place.", binary.display()));
    }
    lines.extend(
        spec.withheld
            .iter()
            .map(|name| format!("{name} holds a password, so it is not written into the service.")),
    );
    if !policy.reaches_beyond_the_desktop() {
        lines.push(format!(
            "No alert will leave this machine until {} has a [[channel]].",
            context.source.path.display()
        ));
    }
    context.out.done(&lines.join("\n"))?;
    if failures.iter().any(|failure| failure.starts_with(watchdog::SECRET)) {
        Err(output::Reported(Exit::Failed).into())
    } else {
        Ok(())
    }
}

async fn check_secrets(policy: &Policy, spec: &Spec, manager: &Native) -> Result<()> {
    for secret in policy.secrets() {
        let fault = match secret {
            Secret::Env(name)
                if spec.environment.contains_key(name) || manager.provides(name).await =>
            {
                continue;
            }
            Secret::Env(name) => format!(
                "the policy takes a secret from the variable {name}, which the service would not see; \
                 put the secret in a file that only you can read, and name that with {{ file = \"~/…\" }}"
            ),
            other => match channel::reveal(other, policy).await {
                Ok(_) => continue,
                Err(why) => format!("a secret in the policy cannot be had: {why}"),
            },
        };
        return Err(Exit::Usage.because(fault).into());
    }
    Ok(())
}

async fn first_scan(context: &Context) -> Result<Health> {
    for _ in 0..50 {
        if let Ok(health) = state::health(context).await {
            return Ok(health);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    bail!(
        "the service is installed, but its daemon does not answer; `{}` says why",
        Native::LOG_HINT
    )
}

async fn linger() -> Option<String> {
    if logind::is_lingering().await.unwrap_or(false) {
        return None;
    }
    Some(match logind::enable_lingering().await {
        Ok(()) => {
            "Lingering is now on, so the service starts at boot and outlives your logout.".into()
        }
        Err(error) => format!(
            "The service may stop when you log out, as lingering could not be turned on ({error}). Run: sudo loginctl enable-linger $USER"
        ),
    })
}

async fn uninstall(context: &Context, manager: &Native, dry_run: bool) -> Result<()> {
    let present: Vec<_> = manager.paths().into_iter().filter(|path| path.exists()).collect();
    let list: String = present.iter().map(|path| format!("\n  {}", path.display())).collect();
    if !dry_run {
        manager.stop(|| present.iter().try_for_each(|path| service::remove(path))).await?;
        watchdog::forget(&context.dirs)?;
    }
    let brains = brain::without_timers(context, manager, dry_run).await?;
    let kept = format!("The policy and {} are kept.{brains}", context.dirs.state.display());
    context.out.done(&match (present.is_empty(), dry_run) {
        (true, _) => format!("The service is not installed.{brains}"),
        (false, true) => format!("This would stop the service and remove:{list}\n{kept}"),
        (false, false) => format!("Stopped the service and removed:{list}\n{kept}"),
    })
}

/// The manager's word is not enough: only a daemon that answers is at work.
async fn status(context: &Context, manager: &Native) -> Result<()> {
    let (installed, health) = (manager.is_installed(), state::health(context).await);
    let status = manager.status().await;
    let lingering = if Native::NEEDS_LINGERING { logind::is_lingering().await.ok() } else { None };
    let serving = health
        .as_ref()
        .ok()
        .filter(|health| status.as_ref().is_ok_and(|status| status.pid == Some(health.pid)));
    if context.out.json {
        let mut value = json!({"installed": installed, "running": serving.is_some()});
        value["last_scan"] = json!(serving.map(|health| output::stamp(health.last_scan)));
        value["lingering"] = json!(lingering);
        value["unit"] = json!(status.as_ref().ok().filter(|_| installed));
        context.out.value(&value)?;
    } else if let (true, Ok(status)) = (installed, &status) {
        let either = |yes: bool, on: &str, off: &str| if yes { on } else { off }.to_owned();
        let binary = status.binary.as_ref().map(|path| {
            let outdated = serving.is_some_and(|health| !health.runs(path));
            let remark = if !path.exists() {
                " (missing)"
            } else if outdated {
                " (newer than the running daemon)"
            } else {
                ""
            };
            format!("{}{remark}", path.display())
        });
        let daemon = match (&health, serving) {
            (_, Some(health)) => {
                format!("pid {}, last scan {}", health.pid, output::local(health.last_scan))
            }
            (Ok(health), None) => {
                format!("one is running outside the service (pid {})", health.pid)
            }
            (Err(error), None) => format!("{error:#}"),
        };
        let rows = [
            (
                "Service",
                Some(format!(
                    "{}, {}",
                    status.state,
                    either(status.enabled, "enabled", "disabled")
                )),
            ),
            ("Daemon", Some(daemon)),
            ("Binary", binary),
            ("Watchdog", Some(either(status.watchdog, "scheduled", "not scheduled"))),
            ("Lingering", lingering.map(|on| either(on, "on", "off"))),
            ("Log", Some(Native::LOG_HINT.into())),
        ];
        let lines: Vec<_> = rows
            .into_iter()
            .filter_map(|(label, value)| Some(format!("{label:<11}{}", value?)))
            .collect();
        context.out.text(&lines.join("\n"))?;
    } else {
        context.out.text(&status.as_ref().err().map_or(
            "The service is not installed; `fleet-atc service install` does that.".into(),
            |error| format!("{error:#}"),
        ))?;
    }
    let is_whole = status
        .is_ok_and(|status| status.watchdog && status.binary.is_some_and(|binary| binary.exists()));
    if serving.is_some() && is_whole { Ok(()) } else { Err(output::Reported(Exit::Missing).into()) }
}
