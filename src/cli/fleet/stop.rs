//! `fleet stop`

use anyhow::Result;
use serde_json::json;

use super::census::Census;
use super::halt::{MemberRow, halt};
use crate::cli::Context;
use crate::model::Exit;
use crate::openfleet::{Fleet, Home, Shared, checked, present};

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
        let mut census = Census::take(context).await?;
        census.start_successors(context).await;
        let (kind, fleet, target) = self.find(home, &census)?;
        let is_under =
            |path: &[String]| kind == "fleet" || (kind == "swarm" && path.contains(&target));
        let members = fleet.member_ids().into_iter();
        let members = members
            .filter(|&id| is_under(&fleet.place(id).swarms) || (kind == "member" && id == target));
        let members: Vec<String> = members.map(str::to_owned).collect();
        let swarms =
            fleet.swarm_ids().into_iter().filter(|id| is_under(&fleet.path(Some(id)))).collect();
        if let Some(agent) = &census.agent {
            let path = if kind == "swarm" {
                fleet.path(Some(&target))
            } else {
                fleet.place(&target).swarms
            };
            if !fleet.is_spawner_on(agent, &path) || members.contains(agent) {
                census.refuse_agents("stop what is outside the swarms that the caller spawned")?;
            }
        }

        census.count(context);
        let id = (kind != "fleet").then(|| fleet.id.clone());
        let outcome = halt(context, &census, &Shared::new(fleet), members, swarms).await?;
        if context.out.json {
            let (members, swarms) = (&outcome.members, &outcome.swarms);
            let all = json!({"target": target, "kind": kind, "fleet": id, "members": members, "swarms": swarms});
            super::print(context, &present(all))?;
        } else if outcome.members.is_empty() && outcome.swarms.is_empty() {
            context.out.text("(no members)")?;
        } else {
            outcome.lines().try_for_each(|line| context.out.text(&line))?;
        }
        if kind == "member" && outcome.members.iter().any(MemberRow::never_started) {
            return Err(Exit::Missing.because(format!("{target} has never started")).into());
        }
        outcome.verdict(context)
    }

    fn find(&self, home: &Home, census: &Census) -> Result<(&'static str, Fleet, String)> {
        if self.fleet {
            census.refuse_agents("stop a whole fleet")?;
            let id = super::find_fleet(home, &self.target)?;
            return Ok(("fleet", home.fleet(&id)?.whole()?, id));
        }
        let (target, mut fleets) = (checked(self.target.trim())?.to_owned(), home.fleets()?);
        let place = census.memory.find(&target).ok().and_then(|session| session.membership.clone());
        // An id can be in several fleets, and the one in which it still runs is meant.
        fleets.sort_by_key(|fleet| fleet.is_over(&target) || fleet.swarm_state(&target).is_some());
        let found = |is_there: &dyn Fn(&Fleet) -> bool| fleets.iter().position(is_there);
        let (kind, index, target) = if let Some(index) =
            found(&|fleet| fleet.swarm_ids().contains(&target))
        {
            ("swarm", index, target)
        } else if let Some(index) = found(&|fleet| fleet.member_ids().contains(target.as_str())) {
            ("member", index, target)
        } else if let Some(place) = place
            && let Some(index) = found(&|fleet| fleet.id == place.fleet)
        {
            ("member", index, place.member)
        } else if super::find_fleet(home, &target).is_ok() {
            return Err(Exit::Missing
                .because(format!("{target} is a fleet; add --fleet to stop all of it"))
                .into());
        } else if census.memory.find(&target).is_ok() {
            let advice =
                format!("that session has no record; end it with `fleet-atc stop {target}`");
            return Err(Exit::Missing.because(advice).into());
        } else {
            return Err(super::not_found("swarm or member", &target).into());
        };
        Ok((kind, fleets.swap_remove(index), target))
    }
}
