//! `fleet stop`

use anyhow::{Result, bail};
use serde_json::json;

use super::look::{self, Fleets};
use crate::cli::Context;
use crate::daemon::Local;
use crate::model::{Exit, Selection};
use crate::openfleet::{Fleet, Home, checked, present};
use crate::view::Select;
use crate::view::members::MemberRow;

/// End a member, a swarm with all that is under it, or a whole fleet
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc fleet stop night --fleet")]
pub struct Stop {
    /// A swarm's id, a member's id, or the name of a member's session
    target: String,
    /// The target is a fleet
    #[arg(long)]
    fleet: bool,
}

impl Stop {
    pub async fn run(self, context: &Context, home: &Home) -> Result<()> {
        let mut seen = Fleets::known(context).await?;
        seen.local.start_successors().await.iter().for_each(|failure| context.out.note(failure));
        let (fleet, selection) = self.find(home, &seen.local)?;
        let (kind, target, id) = match selection.clone() {
            Selection::Swarm(id) => ("swarm", id, Some(fleet.id.clone())),
            Selection::Member(id) => ("member", id, Some(fleet.id.clone())),
            _ => ("fleet", fleet.id.clone(), None),
        };
        let is_member = matches!(selection, Selection::Member(_));
        seen.count(context);
        let outcome = seen.local.stop_members(fleet, selection).await?;
        if context.out.json {
            let (members, swarms) = (&outcome.members, &outcome.swarms);
            let all = json!({"target": target, "kind": kind, "fleet": id, "members": members, "swarms": swarms});
            super::print(context, &present(all))?;
        } else if outcome.members.is_empty() && outcome.swarms.is_empty() {
            context.out.text("(no members)")?;
        } else {
            outcome.lines().try_for_each(|line| context.out.text(&line))?;
        }
        if is_member && outcome.members.iter().any(MemberRow::never_started) {
            return Err(Exit::Missing.because(format!("{target} has never started")).into());
        }
        look::verdict(context, &outcome)
    }

    fn find(&self, home: &Home, local: &Local) -> Result<(Fleet, Selection)> {
        if self.fleet {
            local.person_only("stop a whole fleet")?;
            let id = super::find_fleet(home, &self.target)?;
            return Ok((home.fleet(&id)?.whole()?, Selection::Fleet));
        }
        let (target, mut fleets) = (checked(self.target.trim())?.to_owned(), home.fleets()?);
        let session =
            local.overview(&Select::One(target.clone())).ok().and_then(|mut it| it.sessions.pop());
        let place = session.as_ref().and_then(|it| it.fleet.clone().zip(it.member.clone()));
        // An id can be in several fleets, and the one in which it still runs is meant.
        fleets.sort_by_key(|fleet| fleet.is_over(&target) || fleet.swarm_state(&target).is_some());
        let mut take = |is_there: &dyn Fn(&Fleet) -> bool| {
            fleets.iter().position(is_there).map(|index| fleets.swap_remove(index))
        };
        let advice = if let Some(fleet) = take(&|fleet| fleet.swarm_ids().contains(&target)) {
            return Ok((fleet, Selection::Swarm(target)));
        } else if let Some(fleet) = take(&|fleet| fleet.member_ids().contains(target.as_str())) {
            return Ok((fleet, Selection::Member(target)));
        } else if let Some((id, member)) = place
            && let Some(fleet) = take(&|fleet| fleet.id == id)
        {
            return Ok((fleet, Selection::Member(member)));
        } else if super::find_fleet(home, &target).is_ok() {
            format!("{target} is a fleet; add --fleet to stop all of it")
        } else if session.is_some() {
            format!("that session has no record; end it with `fleet-atc stop {target}`")
        } else {
            bail!(super::not_found("swarm or member", &target))
        };
        bail!(Exit::Missing.because(advice))
    }
}
