//! Whether OpenFleet's files are sound, and whether its ceilings would hold.

use super::{Finding, fail, ok, warn};
use crate::cli::Context;
use crate::control::Health;
use crate::engine::hook_settings::{self, CLI, Change, EVENTS, Settings};
use crate::host;
use crate::model::text;
use crate::openfleet::{Fleet, Home};
use crate::service::installed_binary;

/// It says nothing to someone who does not use OpenFleet.
pub fn check(context: &Context, health: Option<&Health>) -> Vec<Finding> {
    let home = Home::at(context.dirs.openfleet.clone());
    let fleets = match home.fleets() {
        Ok(fleets) => fleets,
        Err(error) => return vec![fail(format!("{error:#}"), "let this user read it")],
    };
    let current = fleets.iter().find(|fleet| fleet.id == home.current());
    let mut found = Vec::from_iter(hooks(context, current.is_some_and(|it| !it.is_implicit())));
    for fleet in &fleets {
        let fix = format!("look at the files in {}", fleet.dir().display());
        for flaw in fleet.flaws() {
            found.push(warn(format!("{}: {flaw}", fleet.id), &fix));
        }
    }
    found.extend(current.and_then(ceiling));
    if let Some(health) = health.filter(|it| it.openfleet != home.dir && !fleets.is_empty()) {
        let (theirs, ours) = (health.openfleet.display(), home.dir.display());
        let detail = format!("the daemon watches {theirs}, and not {ours}");
        found.push(fail(detail, "run `fleet-atc service install` from this shell"));
    }
    if found.is_empty() && !fleets.is_empty() {
        let count = text::counted(fleets.len(), "fleet", "fleets");
        found.push(ok(format!("{count}; new sessions join {}", home.current())));
    }
    found
}

fn hooks(context: &Context, are_needed: bool) -> Option<Finding> {
    let path = hook_settings::default_path(&context.dirs.home);
    let (settings, binary) = (Settings::read(&path).ok()?, installed_binary().ok()?);
    let fix = "run `fleet-atc hooks install`";
    if EVENTS.iter().all(|event| !settings.has(event)) {
        let detail = format!("a fleet is open, and with no hooks no {CLI} session joins it");
        (are_needed && !hook_settings::has_rival(&path)).then(|| warn(detail, fix))
    } else if settings.disables_hooks() {
        let fix = format!("remove it from {}", path.display());
        Some(warn("disableAllHooks keeps the hooks from running", fix))
    } else {
        let differs = EVENTS.iter().any(|it| settings.change(it, &binary) != Change::Unchanged);
        differs.then(|| warn("some hooks are missing, or run another binary", fix))
    }
}

fn ceiling(fleet: &Fleet) -> Option<Finding> {
    let (terms, id) = (fleet.terms(), &fleet.id);
    let refused = |what| format!("the {what} of {id} is reached, so every new session is refused");
    if terms.until().is_some_and(|until| until <= host::now()) {
        return Some(warn(refused("deadline"), fleet.remedy(None, "until", None)));
    }
    let gauge = fleet.groups().0.spend.gauge(terms.budget()?);
    if gauge.is_reached(100) {
        return Some(warn(refused("budget"), fleet.remedy(None, "budget", None)));
    }
    let detail =
        format!("nothing here meters {}, the unit of the budget of {id}", gauge.budget.unit);
    (!gauge.budget.is_metered()).then(|| warn(detail, "cap it in USD or tokens"))
}
