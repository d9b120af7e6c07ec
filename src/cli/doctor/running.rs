//! Whether the daemon runs, on the right policy and binary, and will still be running at night.

use anyhow::Result;

use super::Findings;
use crate::cli::{Context, output, watchdog};
use crate::control::Health;
use crate::host::power::Inhibitor;
use crate::host::{self, logind};
use crate::model::Span;
use crate::policy::Policy;
use crate::service::{Manager, Native};

const INSTALL: &str = "run `fleet-atc service install`";
/// Several of the timer's periods.
const WATCHDOG_OVERDUE: Span = Span::mins(5);

pub fn policy(
    findings: &mut Findings,
    context: &Context,
    policy: &Policy,
    health: Option<&Health>,
) {
    let path = context.source.path.display();
    match health {
        Some(health) if health.policy_path != context.source.path => {
            let theirs = health.policy_path.display();
            findings.warn(
                "policy",
                format!("the daemon reads {theirs}, and not {path}"),
                format!("check that one with --policy {theirs}"),
            );
        }
        Some(health) if health.policy_digest != policy.digest() => {
            findings.fail(
                "policy",
                format!("{path} has changed since the daemon read it"),
                format!(
                    "have it read again, with `fleet-atc service install` or `kill -HUP {}`",
                    health.pid
                ),
            );
        }
        _ if context.source.path.exists() => findings.ok("policy", format!("{path} is valid")),
        _ => findings.ok("policy", format!("there is no {path}, so the defaults apply")),
    }
    for warning in policy.warnings() {
        findings.warn("policy", warning, "change it, unless that is what you meant");
    }
}

pub fn daemon(findings: &mut Findings, manager: &Native, health: &Result<Health>) {
    match health {
        Ok(health) => findings.ok(
            "daemon",
            format!("pid {} finished a scan at {}", health.pid, output::local(health.last_scan)),
        ),
        Err(error) if manager.is_installed() => {
            findings.fail(
                "daemon",
                format!("{error:#}"),
                format!("{INSTALL}; if that fails, see `{}`", Native::LOG_HINT),
            );
        }
        Err(error) => {
            findings.fail("daemon", format!("{error:#}"), format!("{INSTALL}, or `fleet-atc run`"))
        }
    }
}

pub async fn service(
    findings: &mut Findings,
    context: &Context,
    manager: &Native,
    health: Option<&Health>,
) {
    let unguarded = "nothing restarts the daemon or notices its death";
    let status = match manager.status().await {
        Ok(status) if manager.is_installed() => status,
        Ok(_) => {
            return findings.warn(
                "service",
                format!("it is not installed, so {unguarded}"),
                INSTALL,
            );
        }
        Err(error) => {
            return findings.warn(
                "service",
                format!("no service manager can be reached, so {unguarded}"),
                error,
            );
        }
    };
    let serving = health.filter(|health| status.pid == Some(health.pid));
    match &status.binary {
        Some(binary) if !binary.exists() => {
            findings.fail("service", format!("its binary {} is gone", binary.display()), INSTALL)
        }
        _ if let (Some(Health { pid, .. }), None) = (health, serving) => findings.fail(
            "service",
            format!("a daemon outside it (pid {pid}) is in its way"),
            format!("end that one, then {INSTALL}"),
        ),
        _ if serving.is_none() => findings.fail(
            "service",
            format!("it is {}, and no daemon of its own answers", status.state),
            INSTALL,
        ),
        _ if !status.enabled => findings.fail(
            "service",
            "it is disabled, so it will not start again after a reboot",
            INSTALL,
        ),
        Some(binary) if serving.is_some_and(|health| !health.runs(binary)) => {
            findings.warn(
                "service",
                format!("{} has been replaced since the daemon started", binary.display()),
                INSTALL,
            );
        }
        _ => findings.ok("service", format!("it is {}, and enabled", status.state)),
    }

    let last_run = watchdog::last_run(&context.dirs);
    match last_run.checked_at {
        _ if !status.watchdog => {
            findings.fail("watchdog", "it is not scheduled, now and after a reboot", INSTALL)
        }
        _ if let Some(failure) = last_run.failures.first() => findings.fail(
            "watchdog",
            format!("its last run could not reach {failure}"),
            format!("make that work without your shell's variables, then {INSTALL}"),
        ),
        _ if last_run.down.is_some() && serving.is_some() => findings.warn(
            "watchdog",
            "at its last run the daemon was down or restarting",
            format!("see `{}`", Native::LOG_HINT),
        ),
        Some(at) if host::now() < at + WATCHDOG_OVERDUE => {
            findings.ok("watchdog", format!("it last ran at {}", output::local(at)))
        }
        _ => findings.fail(
            "watchdog",
            format!("it has not run for over {WATCHDOG_OVERDUE}"),
            format!("run `fleet-atc watchdog` to see why, then {INSTALL}"),
        ),
    }

    if Native::NEEDS_LINGERING {
        let fix = "run `loginctl enable-linger`, with sudo and your user name if it refuses";
        match logind::is_lingering().await {
            Ok(true) => findings.ok("lingering", "it is on, so the service outlives your logout"),
            Ok(false) => findings.fail(
                "lingering",
                "it is off, so the service stops at your last logout",
                fix,
            ),
            Err(error) => findings.warn("lingering", format!("it cannot be checked: {error}"), fix),
        }
    }
}

pub async fn sleep(findings: &mut Findings, policy: &Policy, health: Option<&Health>) {
    if !policy.settings.sleep.inhibit {
        return findings.ok("sleep", "the policy leaves the machine free to sleep");
    }
    let refusal = match health.and_then(|health| health.sleep_refusal.clone()) {
        Some(refusal) => Some(refusal),
        None => Inhibitor::take().await.err().map(|error| error.to_string()),
    };
    match refusal {
        Some(why) => findings.warn("sleep", format!("idle sleep cannot be held off: {why}"), "turn off automatic suspend, or set inhibit = false under [sleep] if this machine never sleeps"),
        None => findings.ok("sleep", "idle sleep is held off while agents work"),
    }
}
