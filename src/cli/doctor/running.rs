//! Whether the daemon runs, on the right policy and binary, and will still be running at night.

use anyhow::Result;

use super::{Finding, Findings, fail, ok, warn};
use crate::cli::{Context, output, watchdog};
use crate::control::{Failure, Health, PROTOCOL};
use crate::host::power::Inhibitor;
use crate::host::{self, logind};
use crate::model::Span;
use crate::policy::Policy;
use crate::service::{Manager, Native, Status};

pub const INSTALL: &str = "run `fleet-atc service install`";
/// Several of the timer's periods.
const WATCHDOG_OVERDUE: Span = Span::mins(5);

pub fn policy(context: &Context, policy: &Policy, health: Option<&Health>) -> Vec<Finding> {
    let path = context.source.path.display();
    let file = match health {
        Some(health) if health.policy_path != context.source.path => {
            let theirs = health.policy_path.display();
            let fix = format!("check that one with --policy {theirs}");
            warn(format!("the daemon reads {theirs}, and not {path}"), fix)
        }
        Some(Health { policy_digest, pid, .. }) if *policy_digest != policy.digest() => fail(
            format!("{path} has changed since the daemon read it"),
            format!("have it read again, with `fleet-atc service install` or `kill -HUP {pid}`"),
        ),
        _ if context.source.path.exists() => ok(format!("{path} is valid")),
        _ => ok(format!("there is no {path}, so the defaults apply")),
    };
    let doubt = |warning| warn(warning, "change it, unless that is what you meant");
    [file].into_iter().chain(policy.warnings().into_iter().map(doubt)).collect()
}

pub fn daemon(manager: &Native, health: &Result<Health>) -> Finding {
    let fix = match manager.is_installed() {
        true => format!("{INSTALL}; if that fails, see `{}`", Native::LOG_HINT),
        false => format!("{INSTALL}, or `fleet-atc run`"),
    };
    match health {
        Ok(it) if it.protocol != PROTOCOL => fail(Failure::OtherVersion, INSTALL),
        Ok(it) => ok(format!("pid {} finished a scan at {}", it.pid, output::local(it.last_scan))),
        Err(error) => fail(format!("{error:#}"), fix),
    }
}

pub async fn service(
    findings: &mut Findings,
    context: &Context,
    manager: &Native,
    health: Option<&Health>,
) {
    let mut unguarded = |why: &str, fix: String| {
        let detail = format!("{why}, so nothing restarts the daemon or notices its death");
        findings.add("service", [warn(detail, fix)]);
    };
    let status = match manager.status().await {
        Ok(status) if manager.is_installed() => status,
        Ok(_) => return unguarded("it is not installed", INSTALL.into()),
        Err(error) => return unguarded("no service manager can be reached", error.to_string()),
    };
    let serving = health.filter(|health| status.pid == Some(health.pid));
    findings.add("service", [unit(&status, health, serving)]);
    findings.add("watchdog", [watchdog(context, &status, serving)]);
    if Native::NEEDS_LINGERING {
        let fix = "run `loginctl enable-linger`, with sudo and your user name if it refuses";
        let finding = match logind::is_lingering().await {
            Ok(true) => ok("it is on, so the service outlives your logout"),
            Ok(false) => fail("it is off, so the service stops at your last logout", fix),
            Err(error) => warn(format!("it cannot be checked: {error}"), fix),
        };
        findings.add("lingering", [finding]);
    }
}

/// `serving` is the daemon's health, if it is the service's own.
fn unit(status: &Status, health: Option<&Health>, serving: Option<&Health>) -> Finding {
    let (state, binary) = (&status.state, status.binary.as_ref());
    if let Some(binary) = binary.filter(|it| !it.exists()) {
        fail(format!("its binary {} is gone", binary.display()), INSTALL)
    } else if let (Some(Health { pid, .. }), None) = (health, serving) {
        let fix = format!("end that one, then {INSTALL}");
        fail(format!("a daemon outside it (pid {pid}) is in its way"), fix)
    } else if serving.is_none() {
        fail(format!("it is {state}, and no daemon of its own answers"), INSTALL)
    } else if !status.enabled {
        fail("it is disabled, so it will not start again after a reboot", INSTALL)
    } else if let Some(binary) = binary.filter(|it| serving.is_some_and(|own| !own.runs(it))) {
        warn(format!("{} has been replaced since the daemon started", binary.display()), INSTALL)
    } else {
        ok(format!("it is {state}, and enabled"))
    }
}

fn watchdog(context: &Context, status: &Status, serving: Option<&Health>) -> Finding {
    let last_run = watchdog::last_run(&context.dirs);
    if !status.watchdog {
        fail("it is not scheduled, now and after a reboot", INSTALL)
    } else if let Some(failure) = last_run.failures.first() {
        let fix = format!("make that work without your shell's variables, then {INSTALL}");
        fail(format!("its last run could not reach {failure}"), fix)
    } else if last_run.down.is_some() && serving.is_some() {
        let fix = format!("see `{}`", Native::LOG_HINT);
        warn("at its last run the daemon was down or restarting", fix)
    } else if let Some(at) = last_run.checked_at.filter(|&at| host::now() < at + WATCHDOG_OVERDUE) {
        ok(format!("it last ran at {}", output::local(at)))
    } else {
        let fix = format!("run `fleet-atc watchdog` to see why, then {INSTALL}");
        fail(format!("it has not run for over {WATCHDOG_OVERDUE}"), fix)
    }
}

pub async fn sleep(policy: &Policy, health: Option<&Health>) -> Finding {
    if !policy.settings.sleep.inhibit {
        return ok("the policy leaves the machine free to sleep");
    }
    let refusal = match health.and_then(|health| health.sleep_refusal.clone()) {
        Some(refusal) => Some(refusal),
        None => Inhibitor::take().await.err().map(|error| error.to_string()),
    };
    let Some(why) = refusal else { return ok("idle sleep is held off while agents work") };
    let fix = "turn off automatic suspend, or set inhibit = false under [sleep] if this machine never sleeps";
    warn(format!("idle sleep cannot be held off: {why}"), fix)
}
