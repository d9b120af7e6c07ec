//! Whether OpenFleet's files are sound, and whether its ceilings would hold.

use super::Findings;
use crate::cli::Context;
use crate::control::Health;
use crate::host;
use crate::model::text;
use crate::openfleet::hook::EVENTS;
use crate::openfleet::install::{self, Change, Settings};
use crate::openfleet::{Fleet, Home};
use crate::service::installed_binary;

const CHECK: &str = "openfleet";

/// It says nothing to someone who does not use OpenFleet.
pub fn check(findings: &mut Findings, context: &Context, health: Option<&Health>) {
    let (home, before) = (Home::at(context.dirs.openfleet.clone()), findings.0.len());
    let fleets = match home.fleets() {
        Ok(fleets) => fleets,
        Err(error) => return findings.fail(CHECK, format!("{error:#}"), "let this user read it"),
    };
    let current = fleets.iter().find(|fleet| fleet.id == home.current());
    hooks(findings, context, current.is_some_and(|fleet| !fleet.is_implicit()));
    for fleet in &fleets {
        for flaw in fleet.flaws() {
            findings.warn(
                CHECK,
                format!("{}: {flaw}", fleet.id),
                format!("look at the files in {}", fleet.dir().display()),
            );
        }
    }
    current.into_iter().for_each(|fleet| ceiling(findings, fleet));
    if let Some(theirs) =
        health.map(|health| &health.openfleet).filter(|dir| **dir != home.dir && !fleets.is_empty())
    {
        let detail =
            format!("the daemon watches {}, and not {}", theirs.display(), home.dir.display());
        findings.fail(CHECK, detail, "run `fleet-atc service install` from this shell");
    }
    if findings.0.len() == before && !fleets.is_empty() {
        let count = text::counted(fleets.len(), "fleet", "fleets");
        findings.ok(CHECK, format!("{count}; new sessions join {}", home.current()));
    }
}

fn hooks(findings: &mut Findings, context: &Context, are_needed: bool) {
    let path = install::default_path(&context.dirs.home);
    let (Ok(settings), Ok(binary)) = (Settings::read(&path), installed_binary()) else { return };
    let fix = "run `fleet-atc hooks install`";
    if EVENTS.iter().all(|event| !settings.has(event)) {
        if are_needed && !install::has_rival(&path) {
            findings.warn(
                CHECK,
                "a fleet is open, and with no hooks no Claude Code session joins it",
                fix,
            );
        }
    } else if settings.disables_hooks() {
        findings.warn(
            CHECK,
            "disableAllHooks keeps the hooks from running",
            format!("remove it from {}", path.display()),
        );
    } else if EVENTS.iter().any(|event| settings.change(event, &binary) != Change::Unchanged) {
        findings.warn(CHECK, "some hooks are missing, or run another binary", fix);
    }
}

fn ceiling(findings: &mut Findings, fleet: &Fleet) {
    let (terms, id) = (fleet.terms(), &fleet.id);
    let gauge = terms.budget().map(|budget| fleet.groups().0.gauge(budget));
    let refused =
        |what: &str| format!("the {what} of {id} is reached, so every new session is refused");
    if terms.until().is_some_and(|until| until <= host::now()) {
        findings.warn(CHECK, refused("deadline"), fleet.remedy(None, "until", None));
    } else if gauge.as_ref().is_some_and(|gauge| gauge.is_reached(100)) {
        findings.warn(CHECK, refused("budget"), fleet.remedy(None, "budget", None));
    } else if let Some(gauge) = gauge.filter(|gauge| !gauge.budget.is_metered()) {
        let detail =
            format!("nothing here meters {}, the unit of the budget of {id}", gauge.budget.unit);
        findings.warn(CHECK, detail, "cap it in USD or tokens");
    }
}
