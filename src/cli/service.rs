//! `service install`, `service uninstall` and `service status`

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::{Context, brain, client, look, output, watchdog};
use crate::channel;
use crate::control::Health;
use crate::engine;
use crate::host::{logind, tmux};
use crate::model::Exit;
use crate::policy::{Policy, Secret};
use crate::service::{self, Manager, Native, Spec};
use crate::view;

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
        if let Service::Install { dry_run: false } | Service::Uninstall { dry_run: false } = self {
            look::refuse_agents(context).await?;
        }
        let manager = Native::find(&context.dirs).await;
        match self {
            Service::Install { dry_run } => install(context, &manager, dry_run, true).await,
            Service::Uninstall { dry_run } => uninstall(context, &manager, dry_run).await,
            Service::Status => status(context, &manager).await,
        }
    }
}

pub fn spec(context: &Context) -> Result<Spec> {
    let named = context.source.named.then_some(context.source.path.as_path());
    let of_engines = engine::ALL.iter().flat_map(|&name| engine::named(name).variables());
    let variables = Vec::from_iter(of_engines.copied().chain(crate::queue::VARIABLES));
    Spec::of_this_process(&context.dirs, named, &variables)
}

/// Whether `install` would find nothing to do.
pub async fn is_current(context: &Context, manager: &Native) -> Result<bool> {
    let spec = spec(context)?;
    let is_written = |(path, content): (std::path::PathBuf, String)| {
        crate::host::file::read_text(&path).is_ok_and(|it| it == content)
    };
    let (health, status) = (client::health(context).await, manager.status().await?);
    let is_served =
        health.is_ok_and(|it| status.pid == Some(it.pid) && it.runs(Path::new(&spec.command[0])));
    Ok(is_served
        && status.enabled
        && status.watchdog
        && manager.paths().into_iter().zip(manager.render(&spec)?).all(is_written))
}

/// `asks_for_channel` is unset when adding one is the next step anyway.
pub async fn install(
    context: &Context,
    manager: &Native,
    dry_run: bool,
    asks_for_channel: bool,
) -> Result<()> {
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

    let before = client::health(context).await.ok();
    if let Some(Health { pid, .. }) = before
        && manager.status().await?.pid != Some(pid)
    {
        bail!(
            "a daemon is already running outside the service (pid {pid}); end it, and install again"
        );
    }
    for (path, _) in &files {
        let is_masked = path.read_link().is_ok_and(|to| to == Path::new("/dev/null"));
        let why = format!("{} is masked; unmask it, and install again", path.display());
        ensure!(!is_masked, Exit::Refused.because(why));
    }
    // Installing from another shell, or without --policy, can drop a setting that mattered.
    let old = crate::host::file::read_text(&files[0].0).unwrap_or_default();
    let dropped = old.lines().filter(|line| !line.starts_with('#') && !files[0].1.contains(line));
    let dropped: String = dropped.map(|line| format!("\n  {}", line.trim())).collect();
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
    if !tmux::is_installed() {
        lines.push("tmux is not on PATH, so it cannot see or type into any pane.".into());
    }
    let last_run = watchdog::last_run(&context.dirs);
    for failure in &last_run.failures {
        lines.push(format!("From inside the service, the watchdog cannot reach {failure}"));
    }
    if Native::NEEDS_LINGERING {
        lines.extend(linger().await);
    }
    if binary.ancestors().any(|dir| dir.join("CACHEDIR.TAG").exists()) {
        lines.push(format!("It runs {}, which `cargo clean` would delete. `cargo install --locked --path .` gives it a lasting place.", binary.display()));
    }
    for name in &spec.withheld {
        lines.push(format!("{name} holds a password, so it is not written into the service."));
    }
    if asks_for_channel && !policy.reaches_beyond_the_desktop() {
        let path = context.source.path.display();
        lines.push(format!("No alert will leave this machine until {path} has a [[channel]]; `fleet-atc phone setup` adds one."));
    }
    context.out.done(&lines.join("\n"))?;
    if last_run.lacks_secret { Err(output::Reported(Exit::Failed).into()) } else { Ok(()) }
}

async fn check_secrets(policy: &Policy, spec: &Spec, manager: &Native) -> Result<()> {
    for secret in policy.secrets() {
        let fault = match secret {
            Secret::Env(name) if spec.environment.contains_key(name) => continue,
            Secret::Env(name) if manager.provides(name).await => continue,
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

pub async fn first_scan(context: &Context) -> Result<Health> {
    for _ in 0..50 {
        if let Ok(health) = client::health(context).await {
            return Ok(health);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    let hint = Native::LOG_HINT;
    bail!("the service is installed, but its daemon does not answer; `{hint}` says why")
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
    let (installed, health) = (manager.is_installed(), client::health(context).await);
    let status = manager.status().await;
    let lingering = if Native::NEEDS_LINGERING { logind::is_lingering().await.ok() } else { None };
    let pid = status.as_ref().ok().and_then(|status| status.pid);
    let serving = health.as_ref().ok().filter(|health| pid == Some(health.pid));
    if context.out.json {
        let mut value = json!({"installed": installed, "running": serving.is_some()});
        value["last_scan"] = json!(serving.map(|health| view::stamp(health.last_scan)));
        value["lingering"] = json!(lingering);
        value["unit"] = json!(status.as_ref().ok().filter(|_| installed));
        context.out.value(&value)?;
    } else if let (true, Ok(status)) = (installed, &status) {
        let either = |yes: bool, on, off| if yes { on } else { off };
        let binary = status.binary.as_ref().map(|path| {
            let remark = match serving {
                _ if !path.exists() => " (missing)",
                Some(health) if !health.runs(path) => " (newer than the running daemon)",
                _ => "",
            };
            format!("{}{remark}", path.display())
        });
        let daemon = match &health {
            Ok(it) if serving.is_some() => {
                format!("pid {}, last scan {}", it.pid, output::local(it.last_scan))
            }
            Ok(it) => format!("one is running outside the service (pid {})", it.pid),
            Err(error) => format!("{error:#}"),
        };
        let state = format!("{}, {}", status.state, either(status.enabled, "enabled", "disabled"));
        let rows = [
            ("Service", Some(state.as_str())),
            ("Daemon", Some(&daemon)),
            ("Binary", binary.as_deref()),
            ("Watchdog", Some(either(status.watchdog, "scheduled", "not scheduled"))),
            ("Lingering", lingering.map(|on| either(on, "on", "off"))),
            ("Log", Some(Native::LOG_HINT)),
        ];
        let line = |(label, value): (&str, Option<&str>)| Some(format!("{label:<11}{}", value?));
        context.out.text(&Vec::from_iter(rows.into_iter().filter_map(line)).join("\n"))?;
    } else if let Err(error) = &status {
        context.out.text(&format!("{error:#}"))?;
    } else {
        context.out.text("The service is not installed; `fleet-atc service install` does that.")?;
    }
    let is_whole = status.is_ok_and(|it| it.watchdog && it.binary.is_some_and(|it| it.exists()));
    ensure!(serving.is_some() && is_whole, output::Reported(Exit::Missing));
    Ok(())
}
