//! `fleet cap`

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::look::{self, Fleets};
use super::terms::Flags;
use crate::cli::Context;
use crate::host;
use crate::model::{Exit, Selection};
use crate::openfleet::{Fleet, Home, checked, stamp};

/// Replace a fleet's whole ceiling, or narrow a swarm's
///
/// A key that you leave out of a fleet's ceiling goes back to its default, so repeat those that you
/// want to keep. Members that are beyond the new approvals, depth, hosts or deadline are stopped.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc fleet cap night --budget \"40 USD\" --until 07:00")]
pub struct Cap {
    /// A fleet, or else a swarm
    target: String,
    /// Look for the swarm in this fleet only
    #[arg(long)]
    fleet: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

impl Cap {
    pub async fn run(self, context: &Context, home: &Home) -> Result<()> {
        let mut seen = Fleets::known(context).await?;
        seen.local.person_only("set a ceiling")?;
        let (mut fleet, swarm) = self.find(home)?;
        let in_force = |fleet: &Fleet| {
            swarm.as_ref().map_or_else(|| fleet.terms(), |id| fleet.swarm_terms(id))
        };
        let (before, now) = (in_force(&fleet), host::now());
        let terms = self.flags.terms(swarm.is_none().then_some(&home.host));
        if swarm.is_some() {
            let nothing = "give at least one key to narrow, such as --budget";
            ensure!(!terms.0.is_empty(), Exit::Usage.because(nothing));
            if let Some(excess) = before.excess(&terms) {
                let why = format!("a swarm's ceiling can only be narrowed; the {excess}");
                bail!(Exit::Usage.because(why));
            }
        }
        let target = swarm.clone().unwrap_or(fleet.id.clone());
        let at = fleet.cap(&target, &terms)?;

        let (after, id) = (in_force(&fleet), fleet.id.clone());
        let members = fleet.outline(None, now).members;
        if members.iter().any(|(place, is_beyond)| *is_beyond && !fleet.is_over(&place.member)) {
            seen.count(context);
        }
        let outcome = seen.local.stop_members(fleet, Selection::BeyondCap(swarm.clone())).await?;
        let kind = swarm.as_ref().map_or("fleet", |_| "swarm");
        if context.out.json {
            let capped = json!({"target": target, "kind": kind, "fleet": id, "ceiling": terms, "at": stamp(at), "stopped": outcome.members});
            super::print(context, &capped)?;
        } else {
            context.out.text(&format!("capped {kind} {target}: {terms}"))?;
            outcome.lines().try_for_each(|line| context.out.text(&line))?;
        }

        self.flags.caution(context, home, now);
        let lifted = before.lifted_by(&after);
        if !lifted.is_empty() {
            context.out.note(&format!("Lifted: {}.", lifted.join("; ")));
        }
        let (old, mut dropped) = (before.flags(), before);
        let given = self.flags.terms(None).0;
        dropped.0.retain(|key, value| !given.contains_key(key) && after.0.get(key) != Some(value));
        if !dropped.0.is_empty() {
            let note =
                format!("A cap replaces the last one, so this no longer applies: {dropped}.");
            context.out.note(&note);
        }
        if !lifted.is_empty() || !dropped.0.is_empty() {
            context.out.note(&format!("To go back: fleet-atc fleet cap {target}{old}"));
        }
        seen.caution_if_unwatched(context, &terms);
        look::verdict(context, &outcome)
    }

    fn find(&self, home: &Home) -> Result<(Fleet, Option<String>)> {
        let target = checked(self.target.trim())?.to_owned();
        let as_fleet = super::find_fleet(home, &target);
        let is_fleet = as_fleet.as_ref().is_ok_and(|id| *id == target);
        let fleets =
            if is_fleet { Vec::new() } else { super::chosen(home, self.fleet.as_deref())? };
        match (fleets.into_iter().find(|fleet| fleet.swarm_ids().contains(&target)), as_fleet) {
            (Some(fleet), _) => Ok((fleet, Some(target))),
            (None, Ok(id)) => Ok((home.fleet(&id)?.whole()?, None)),
            (None, Err(_)) if home.named(&target)?.is_empty() => {
                Err(super::not_found("fleet or swarm", &target).into())
            }
            (None, Err(ambiguity)) => Err(ambiguity),
        }
    }
}
