//! Whether another auto-continuer is at work on the same panes.

use std::path::Path;

use super::{Finding, fail, ok, warn};
use crate::cli::Context;
use crate::host::process;
use crate::policy;
use crate::service::{Manager, Native};

/// Their monitors are detached from the panes, so this is the one place that lists processes.
pub fn check(context: &Context, manager: &Native) -> Vec<Finding> {
    let commands: Vec<(i32, String)> = process::of_user(|_| true)
        .into_iter()
        .map(|pid| (pid, process::command(pid).join(" ")))
        .collect();
    let units = manager.dir().read_dir().into_iter().flatten().flatten();
    let units = Vec::from_iter(units.map(|it| it.file_name().to_string_lossy().into_owned()));
    // One with another home has other sessions.
    let home = |pid: i32| process::environment(pid).remove("HOME");
    let shares_home = |pid| home(pid).is_none_or(|home| Path::new(&home) == context.dirs.home);
    let mut found = Vec::new();
    for rival in policy::rivals() {
        let name = &rival.name;
        let stop = rival.stop.clone().unwrap_or_else(|| format!("stop and uninstall {name}"));
        let fix =
            format!("{stop}, or give the sessions that it watches a [[rule]] with ignore = true");
        let running = commands.iter().find(|(pid, line)| rival.runs_as(line) && shares_home(*pid));
        if let Some((pid, _)) = running {
            let detail =
                format!("{name} is running (pid {pid}), and would type into the same panes");
            found.push(fail(detail, fix));
        } else if let Some(unit) = units.iter().find(|unit| unit.contains(&rival.unit)) {
            found.push(warn(format!("{name} has a service installed ({unit})"), fix));
        }
    }
    if found.is_empty() { vec![ok("no other auto-continuer is running")] } else { found }
}
