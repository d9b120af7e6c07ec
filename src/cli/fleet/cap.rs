//! `fleet cap`

use anyhow::Result;
use serde_json::json;

use super::census::Census;
use super::halt::halt;
use super::terms::Flags;
use crate::cli::Context;
use crate::host;
use crate::model::Exit;
use crate::openfleet::{Fleet, Home, Shared, Terms, checked, stamp};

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
        let mut census = Census::take(context).await?;
        census.refuse_agents("set a ceiling")?;
        let (mut fleet, swarm) = self.find(home)?;
        let in_force = |fleet: &Fleet| {
            swarm.as_ref().map_or_else(|| fleet.terms(), |id| fleet.swarm_terms(id))
        };
        let (before, now) = (in_force(&fleet), host::now());
        let terms = self.flags.terms(swarm.is_none().then_some(&home.host));
        if swarm.is_some() {
            if terms.0.is_empty() {
                return Err(Exit::Usage
                    .because("give at least one key to narrow, such as --budget")
                    .into());
            }
            if let Some(excess) = before.excess(&terms) {
                return Err(Exit::Usage
                    .because(format!("a swarm's ceiling can only be narrowed; the {excess}"))
                    .into());
            }
        }
        let target = swarm.clone().unwrap_or(fleet.id.clone());
        let at = fleet.cap(&target, &terms)?;

        let is_beyond = |id: &&str| {
            let facts = fleet.facts(id);
            let runs = census.member(&fleet.id, id).is_some_and(|member| member.is_open());
            let its = json!({"approvals": facts.approvals(), "depth": facts.depth, "hosts": [home.host], "until": now});
            runs && fleet.place(id).is_under(&fleet.id, swarm.as_ref())
                && fleet.member_terms(&facts).excess(&Terms::of(its)).is_some()
        };
        let beyond: Vec<String> =
            fleet.member_ids().into_iter().filter(is_beyond).map(str::to_owned).collect();
        let (after, id) = (in_force(&fleet), fleet.id.clone());
        if !beyond.is_empty() {
            census.count(context);
        }
        let outcome = halt(context, &census, &Shared::new(fleet), beyond, Vec::new()).await?;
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
        let given = self.flags.terms(None);
        dropped
            .0
            .retain(|key, value| !given.0.contains_key(key) && after.0.get(key) != Some(value));
        if !dropped.0.is_empty() {
            context.out.note(&format!(
                "A cap replaces the last one, so this no longer applies: {dropped}."
            ));
        }
        if !lifted.is_empty() || !dropped.0.is_empty() {
            context.out.note(&format!("To go back: fleet-atc fleet cap {target}{old}"));
        }
        if terms.budget().is_some() || terms.until().is_some() {
            census.caution_if_unwatched(context);
        }
        outcome.verdict(context)
    }

    fn find(&self, home: &Home) -> Result<(Fleet, Option<String>)> {
        let target = checked(self.target.trim())?.to_owned();
        let as_fleet = super::find_fleet(home, &target);
        let fleets = match &self.fleet {
            _ if as_fleet.as_ref().is_ok_and(|id| *id == target) => Vec::new(),
            Some(wanted) => vec![home.fleet(&super::find_fleet(home, wanted)?)?.whole()?],
            None => home.fleets()?,
        };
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
