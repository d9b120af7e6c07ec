//! Stops members for a person or a spawner, nested swarms first, and says how each went.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures_util::future::join_all;
use serde::Serialize;

use super::census::Census;
use crate::act::members::{enter, expel};
use crate::cli::Context;
use crate::cli::output::Reported;
use crate::decide::{self, Pass, members};
use crate::host;
use crate::model::{Chore, End, EndState, Exit, Life, Means, Member, StopResult, Warrant, text};
use crate::openfleet::Shared;

#[derive(Default, Serialize)]
pub struct Outcome {
    pub members: Vec<MemberRow>,
    pub swarms: Vec<SwarmRow>,
}

#[derive(Default, Serialize)]
pub struct MemberRow {
    member: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    engine: Option<String>,
    stopped: bool,
    /// An end state, or `unclaimed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
pub struct SwarmRow {
    swarm: String,
    state: &'static str,
    ended: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

const NEVER_STARTED: &str = "never started";

impl MemberRow {
    fn of(fleet: &Shared, member: &str) -> MemberRow {
        let fleet = fleet.get();
        let (engine, state) = (fleet.facts(member).engine, fleet.end_state(member).map(Into::into));
        MemberRow { member: member.to_owned(), engine, state, ..MemberRow::default() }
    }

    pub fn never_started(&self) -> bool {
        self.note == Some(NEVER_STARTED)
    }

    pub async fn expel(
        context: &Context,
        census: &Census,
        fleet: &Shared,
        warrant: &Warrant,
    ) -> (MemberRow, StopResult) {
        let (result, written) =
            expel(fleet, warrant, census.by(), &census.policy, &context.dirs.drafts()).await;
        let mut row = MemberRow::of(fleet, &warrant.farewell.place.member);
        match (&result, written) {
            (StopResult::Failed(why), _) => row.error = Some(why.clone()),
            (StopResult::Ended(End::Suspended), _) => {
                row.note = Some("suspended, since it may hold a draft")
            }
            (_, Err(error)) => (row.stopped, row.error) = (true, Some(format!("{error:#}"))),
            _ if row.state != Some(warrant.farewell.state.into()) => {
                row.note = Some("ended meanwhile")
            }
            _ => row.stopped = true,
        }
        (row, result)
    }
}

impl SwarmRow {
    pub fn of(fleet: &Shared, swarm: &str, ended: bool) -> SwarmRow {
        let state = fleet.get().swarm_state(swarm);
        let note =
            (!ended).then_some(state.map_or("a member is still running", |_| "already ended"));
        SwarmRow { swarm: swarm.to_owned(), state: state.map_or("open", Into::into), ended, note }
    }
}

async fn stop_one(
    context: &Context,
    census: &Census,
    fleet: &Shared,
    id: &str,
) -> Result<MemberRow> {
    let (row, place) = (MemberRow::of(fleet, id), fleet.get().place(id));
    let (facts, has_started) = {
        let fleet = fleet.get();
        (fleet.facts(id), fleet.has_started(id))
    };
    let Some(member) = census.member(&place.fleet, id).filter(|member| member.is_open()) else {
        let has_record = fleet.get().has_record(id);
        return Ok(match row.state {
            Some(_) => MemberRow { note: Some("already ended"), ..row },
            None if has_started => {
                let host = facts.host.unwrap_or_default();
                MemberRow { error: Some(format!("it runs on {host}; stop it there")), ..row }
            }
            None if has_record => {
                MemberRow { state: Some("unclaimed"), note: Some(NEVER_STARTED), ..row }
            }
            None => MemberRow { note: Some("no record and no member.start"), ..row },
        });
    };
    let session = members::sessions(&census.memory).get(&place.id()).copied();
    // A command can still find what we cannot see, so it is always tried.
    if matches!(member.life, Life::Gone { .. }) && !matches!(member.means, Means::Command(_)) {
        return mark_lost(census, fleet, id, member);
    }
    let pass = Pass::new(&census.policy, host::now());
    let warrant = decide::ceiling::members::warrant(
        &pass,
        &census.memory,
        member,
        EndState::Stopped,
        session,
        &census.observation,
    );
    match MemberRow::expel(context, census, fleet, &warrant).await {
        (_, StopResult::Failed(_)) if matches!(member.life, Life::Gone { .. }) => {
            mark_lost(census, fleet, id, member)
        }
        (row, _) => Ok(row),
    }
}

fn mark_lost(census: &Census, fleet: &Shared, id: &str, member: &Member) -> Result<MemberRow> {
    let farewell = members::farewell(member, EndState::Lost, None, &census.observation);
    enter(fleet, &Chore::End { farewell, tell: false }, census.by())?;
    Ok(MemberRow { note: Some("already gone"), ..MemberRow::of(fleet, id) })
}

/// Those of one level go together, and each of `swarms` is ended once all in it have.
pub async fn halt(
    context: &Context,
    census: &Census,
    fleet: &Shared,
    members: Vec<String>,
    swarms: Vec<String>,
) -> Result<Outcome> {
    let mut levels: BTreeMap<usize, (Vec<String>, Vec<String>)> = BTreeMap::new();
    let open: BTreeSet<String> =
        swarms.iter().filter(|id| fleet.get().swarm_state(id).is_none()).cloned().collect();
    for member in members {
        let depth = fleet.get().place(&member).swarms.len();
        levels.entry(depth).or_default().0.push(member);
    }
    for swarm in swarms {
        let depth = fleet.get().path(Some(&swarm)).len();
        levels.entry(depth).or_default().1.push(swarm);
    }
    let mut outcome = Outcome::default();
    for (members, swarms) in levels.into_values().rev() {
        for row in join_all(members.iter().map(|id| stop_one(context, census, fleet, id))).await {
            outcome.members.push(row?);
        }
        for swarm in swarms {
            if open.contains(&swarm) {
                fleet.get().close(&swarm, census.by())?;
            }
            let ended = open.contains(&swarm) && fleet.get().swarm_state(&swarm).is_some();
            outcome.swarms.push(SwarmRow::of(fleet, &swarm, ended));
        }
    }
    Ok(outcome)
}

impl Outcome {
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let aside = |words: Option<&str>| words.map_or(String::new(), |words| format!(": {words}"));
        let members = self.members.iter().map(move |row| {
            let (verb, state) = (
                if row.stopped { "stopped" } else { "skipped" },
                row.state.map(|state| format!(" ({state})")),
            );
            format!(
                "{verb} {}{}{}",
                row.member,
                state.unwrap_or_default(),
                aside(row.error.as_deref().or(row.note))
            )
        });
        let swarms = self.swarms.iter().map(move |row| {
            format!(
                "{} swarm {} ({}){}",
                if row.ended { "ended" } else { "left" },
                row.swarm,
                row.state,
                aside(row.note)
            )
        });
        members.chain(swarms).map(|line| text::one_line(&line))
    }

    /// Exit code 3, if an engine would not stop a member.
    pub fn verdict(&self, context: &Context) -> Result<()> {
        let mut failed = self
            .members
            .iter()
            .filter_map(|row| Some((&row.member, row.error.as_ref()?)))
            .peekable();
        let verdict = failed.peek().map_or(Ok(()), |_| Err(Reported(Exit::Missing).into()));
        if context.out.json {
            failed
                .for_each(|(member, why)| context.out.note(&format!("fleet-atc: {member}: {why}")));
        }
        verdict
    }
}
