//! `fleet tree`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures_util::future::join_all;
use serde_json::json;

use super::census::Census;
use super::draw::Drawing;
use super::halt::{MemberRow, Outcome, SwarmRow};
use crate::act::members::enter;
use crate::cli::Context;
use crate::decide::{self, Pass, members};
use crate::host::{self, process};
use crate::model::{Action, Chore, EndState, Life, Session, Stopped};
use crate::openfleet::tree::{self, FleetNode, MemberNode};
use crate::openfleet::{Approvals, Facts, Fleet, Home, herd};

/// Draw the fleets, with each member's state and spend
///
/// Where no daemon is running, this also stops what is over a budget or a deadline, and marks lost
/// members. Sessions with no record are shown as roots of the implicit fleet.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc fleet tree night")]
pub struct Tree {
    /// Only this fleet
    fleet: Option<String>,
    /// Draw from the files alone, and mark nobody as lost
    #[arg(long)]
    no_roster: bool,
}

impl Tree {
    pub async fn run(self, context: &Context, home: &Home) -> Result<()> {
        let only =
            self.fleet.as_deref().map(|wanted| super::find_fleet(home, wanted)).transpose()?;
        let (mut census, doubt) = Census::take_anyway(context).await;
        let enforced = if let Some(doubt) = doubt {
            context
                .out
                .note(&format!("Warning: this only draws, and enforces no ceiling: {doubt:#}"));
            Outcome::default()
        } else if census.is_watched {
            Outcome::default()
        } else {
            self.enforce(context, &mut census, only.as_ref()).await?
        };
        let mut fleets = match &only {
            Some(id) => vec![home.fleet(id)?.whole()?],
            None => home.fleets()?,
        };
        let wants_roster = !self.no_roster && only.as_ref().is_none_or(|id| *id == home.implicit);
        let listed = if wants_roster { unrecorded(context, home, &census)? } else { Vec::new() };
        if !listed.is_empty() && fleets.iter().all(|fleet| fleet.id != home.implicit) {
            fleets.push(home.fleet(&home.implicit)?);
        }
        let mut nodes: Vec<FleetNode> =
            fleets.iter().map(|fleet| tree::of(fleet, &self.alive(&census, fleet))).collect();
        if let Some(implicit) = nodes.iter_mut().find(|node| node.fleet == home.implicit) {
            implicit.roots.extend(listed);
        }
        nodes.sort_by(|a, b| (!a.implicit, &a.fleet).cmp(&(!b.implicit, &b.fleet)));

        if context.out.json {
            return super::print(context, &json!({"fleets": nodes, "enforced": enforced}));
        }
        let drawing = Drawing { home, memory: &census.memory, now: host::now() };
        let blocks: Vec<String> = nodes.iter().map(|node| drawing.fleet(node)).collect();
        context.out.text(&if blocks.is_empty() {
            "(no fleets)".into()
        } else {
            blocks.join("\n\n")
        })?;
        enforced.lines().try_for_each(|line| context.out.text(&line))
    }

    fn alive(&self, census: &Census, fleet: &Fleet) -> BTreeMap<String, bool> {
        let members = members::all(&census.observation)
            .filter(|member| !self.no_roster && member.place.fleet == fleet.id);
        let known = members
            .filter(|member| member.life != Life::Unknown || member.end == Some(EndState::Lost));
        known.map(|member| (member.place.member.clone(), member.life == Life::Alive)).collect()
    }

    /// Does what the daemon would, by the same rules, until nothing is left to do. An agent's call
    /// stops nobody.
    async fn enforce(
        &self,
        context: &Context,
        census: &mut Census,
        only: Option<&String>,
    ) -> Result<Outcome> {
        census.count(context);
        census.memory.fleet.member_stops.clear();
        census.memory.sessions.values_mut().for_each(|session| session.stop = None);
        let (mut outcome, mut tried) = (Outcome::default(), BTreeSet::new());
        loop {
            let mut pass = Pass::new(&census.policy, host::now());
            decide::scan(&mut pass, &mut census.memory, &census.observation);
            let shared = |id: &str| {
                census.observer.members.fleet(id).filter(|_| only.is_none_or(|only| only == id))
            };
            let (mut warrants, mut wrote) = (Vec::new(), false);
            for action in pass.finish().actions {
                match action {
                    Action::Expel(warrant)
                        if census.agent.is_none() && tried.insert(warrant.farewell.place.id()) =>
                    {
                        warrants.extend(
                            shared(&warrant.farewell.place.fleet).map(|fleet| (fleet, warrant)),
                        );
                    }
                    Action::Enter(Chore::End { .. }) if self.no_roster => {}
                    Action::Enter(Chore::Close { .. }) if census.agent.is_some() => {}
                    Action::Enter(chore) if tried.insert(format!("{chore:?}")) => {
                        let Some(fleet) = shared(chore.fleet()) else { continue };
                        match (enter(&fleet, &chore, census.by()), &chore) {
                            (Ok(true), Chore::Close { swarm, .. }) => {
                                outcome.swarms.push(SwarmRow::of(&fleet, swarm, true))
                            }
                            (Err(error), _) => context.out.note(&format!("{error:#}")),
                            _ => {}
                        }
                        wrote = true;
                    }
                    _ => {}
                }
            }
            if warrants.is_empty() && !wrote {
                return Ok(outcome);
            }
            let stops = warrants
                .iter()
                .map(|(fleet, warrant)| MemberRow::expel(context, census, fleet, warrant));
            for ((row, result), (fleet, warrant)) in
                join_all(stops).await.into_iter().zip(&warrants)
            {
                let place = &warrant.farewell.place;
                let own =
                    place.swarms.last().filter(|swarm| fleet.get().sole_member(swarm).is_some());
                let own = own.filter(|swarm| fleet.get().swarm_state(swarm).is_some());
                outcome.swarms.extend(own.map(|swarm| SwarmRow::of(fleet, swarm, true)));
                outcome.members.push(row);
                decide::ceiling::stop::carried_out(
                    &mut Pass::new(&census.policy, host::now()),
                    &mut census.memory,
                    &Stopped::Member(place.clone()),
                    result,
                );
            }
            census.refresh().await;
        }
    }
}

/// Rule 12: the sessions, and moshcode's panes, that are no recorded member.
fn unrecorded(context: &Context, home: &Home, census: &Census) -> Result<Vec<MemberNode>> {
    let rows = herd::read(&context.dirs.home).unwrap_or_default();
    let mut sessions: Vec<&Session> =
        census.memory.sessions.values().filter(|s| s.is_live() && s.membership.is_none()).collect();
    if rows.is_empty() && sessions.is_empty() {
        return Ok(Vec::new());
    }
    let fleets = home.fleets()?;
    let recorded: Vec<(&str, Facts)> = fleets
        .iter()
        .flat_map(|fleet| fleet.member_ids().into_iter().map(|id| (id, fleet.facts(id))))
        .collect();
    let name_of = |session: &Session| {
        let id = session.seen.id.as_ref().map_or(session.key.to_string(), |id| id.0.clone());
        if session.seen.stop_command.is_some() { id.chars().take(8).collect() } else { id }
    };
    // A conversation that is resumed gets a number after its id.
    let is_unclaimed = |name: &str| {
        let is_its = |id: &&str| id.split('.').next() == Some(name);
        fleets.iter().any(|fleet| {
            fleet
                .member_ids()
                .into_iter()
                .filter(is_its)
                .any(|id| fleet.has_record(id) && !fleet.has_started(id))
        })
    };
    let herd_name = |session: &Session| {
        process::environment(session.seen.process.pid).remove("MOSHCODE_HERD_NAME")
    };
    sessions.retain(|session| {
        !is_unclaimed(&name_of(session))
            && herd_name(session).is_none_or(|name| rows.iter().all(|row| row.name != name))
    });
    let host = Some(home.host.clone());
    let of_session = |session: &Session| {
        let seen = &session.seen;
        let facts = Facts {
            title: Some(seen.name.clone()),
            engine: Some(if seen.one_shot { "claude-p".into() } else { seen.engine.to_string() }),
            session: seen.id.clone().map(|id| id.0),
            started: Some(seen.attached_at),
            approvals: Some(Approvals::bypassed(herd::bypasses(&process::command(
                seen.process.pid,
            )))),
            host: host.clone(),
            ..Facts::default()
        };
        MemberNode::listed(name_of(session), facts)
    };
    let strays = rows.iter().filter(|row| !recorded.iter().any(|(id, facts)| row.is_of(id, facts)));
    let of_row = |row: &herd::Row| {
        MemberNode::listed(row.name.clone(), Facts { host: host.clone(), ..row.facts.clone() })
    };
    Ok(sessions.into_iter().map(of_session).chain(strays.map(of_row)).collect())
}
