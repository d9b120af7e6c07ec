//! Whether another auto-continuer is at work on the same panes.

use std::path::Path;

use super::Findings;
use crate::cli::Context;
use crate::host::process;
use crate::policy;
use crate::service::{Manager, Native};

/// Their monitors are detached from the panes, so this is the one place that lists processes.
pub fn check(findings: &mut Findings, context: &Context, manager: &Native) {
    let commands: Vec<(i32, String)> =
        process::of_user().into_iter().map(|pid| (pid, process::command(pid).join(" "))).collect();
    let units = manager.dir().read_dir().into_iter().flatten().flatten();
    let units: Vec<String> =
        units.map(|unit| unit.file_name().to_string_lossy().into_owned()).collect();
    // One with another home has other sessions.
    let shares_home = |pid: i32| {
        process::environment(pid)
            .get("HOME")
            .is_none_or(|home| Path::new(home) == context.dirs.home)
    };

    let before = findings.0.len();
    for rival in policy::rivals() {
        let name = &rival.name;
        let stop = rival.stop.clone().unwrap_or_else(|| format!("stop and uninstall {name}"));
        let fix =
            format!("{stop}, or give the sessions that it watches a [[rule]] with ignore = true");
        if let Some((pid, _)) =
            commands.iter().find(|(pid, line)| rival.runs_as(line) && shares_home(*pid))
        {
            findings.fail(
                "rivals",
                format!("{name} is running (pid {pid}), and would type into the same panes"),
                fix,
            );
        } else if let Some(unit) = units.iter().find(|unit| unit.contains(&rival.unit)) {
            findings.warn("rivals", format!("{name} has a service installed ({unit})"), fix);
        }
    }
    if findings.0.len() == before {
        findings.ok("rivals", "no other auto-continuer is running");
    }
}
