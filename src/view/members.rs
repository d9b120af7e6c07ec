//! How the stop of a fleet's members went, and the sessions that are no members, for the `fleet` verbs.

use anyhow::Result;
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::source::Source;
use crate::host::process;
use crate::model::{End, EndLine, Session, State, StopResult, text};
use crate::openfleet::tree::MemberNode;
use crate::openfleet::{Approvals, Facts, Home, Shared, herd};

#[derive(Default, Serialize)]
pub struct Outcome {
    pub members: Vec<MemberRow>,
    pub swarms: Vec<SwarmRow>,
    /// What could not be written.
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[skip_serializing_none]
#[derive(Default, Serialize)]
pub struct MemberRow {
    member: String,
    engine: Option<String>,
    stopped: bool,
    /// An end state, or `unclaimed`.
    state: Option<&'static str>,
    note: Option<&'static str>,
    error: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize)]
pub struct SwarmRow {
    swarm: String,
    state: &'static str,
    ended: bool,
    note: Option<&'static str>,
}

const UNCLAIMED: &str = "unclaimed";

impl MemberRow {
    fn of(fleet: &Shared, member: &str) -> MemberRow {
        let fleet = fleet.get();
        let (engine, state) = (fleet.facts(member).engine, fleet.end_state(member).map(Into::into));
        MemberRow { member: member.to_owned(), engine, state, ..MemberRow::default() }
    }

    pub fn never_started(&self) -> bool {
        self.state == Some(UNCLAIMED)
    }

    /// For one that does not run on this host.
    pub fn skipped(fleet: &Shared, id: &str) -> MemberRow {
        let (row, fleet) = (MemberRow::of(fleet, id), fleet.get());
        match row.state {
            Some(_) => MemberRow { note: Some("already ended"), ..row },
            None if fleet.has_started(id) => {
                let host = fleet.facts(id).host.unwrap_or_default();
                MemberRow { error: Some(format!("it runs on {host}; stop it there")), ..row }
            }
            None if fleet.has_record(id) => {
                MemberRow { state: Some(UNCLAIMED), note: Some("never started"), ..row }
            }
            None => MemberRow { note: Some("no record and no member.start"), ..row },
        }
    }

    pub fn lost(fleet: &Shared, id: &str) -> MemberRow {
        MemberRow { note: Some("already gone"), ..MemberRow::of(fleet, id) }
    }

    pub fn after_stop(
        fleet: &Shared,
        line: &EndLine,
        result: &StopResult,
        written: Result<()>,
    ) -> MemberRow {
        let mut row = MemberRow::of(fleet, &line.place.member);
        match (result, written) {
            (StopResult::Failed(why), _) => row.error = Some(why.clone()),
            (StopResult::Ended(End::Suspended), _) => {
                row.note = Some("suspended, since it may hold a draft")
            }
            (_, Err(error)) => (row.stopped, row.error) = (true, Some(format!("{error:#}"))),
            _ if row.state != Some(line.state.into()) => row.note = Some("ended meanwhile"),
            _ => row.stopped = true,
        }
        row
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

impl Outcome {
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let aside = |words: Option<&str>| words.map_or(String::new(), |words| format!(": {words}"));
        let members = self.members.iter().map(move |row| {
            let verb = if row.stopped { "stopped" } else { "skipped" };
            let state = row.state.map_or(String::new(), |state| format!(" ({state})"));
            format!("{verb} {}{state}{}", row.member, aside(row.error.as_deref().or(row.note)))
        });
        let swarms = self.swarms.iter().map(move |row| {
            let verb = if row.ended { "ended" } else { "left" };
            format!("{verb} swarm {} ({}){}", row.swarm, row.state, aside(row.note))
        });
        members.chain(swarms).map(|line| text::one_line(&line))
    }

    /// The members that an engine would not stop, and why.
    pub fn failures(&self) -> impl Iterator<Item = (&String, &String)> {
        self.members.iter().filter_map(|row| Some((&row.member, row.error.as_ref()?)))
    }
}

/// Rule 12: the sessions, and moshcode's panes, that are no recorded member.
pub fn unrecorded(source: Source, home: &Home) -> Result<Vec<MemberNode>> {
    let rows = herd::read(&source.policy.home).unwrap_or_default();
    let mut sessions: Vec<&Session> =
        source.memory.live().filter(|it| it.membership.is_none()).collect();
    if rows.is_empty() && sessions.is_empty() {
        return Ok(Vec::new());
    }
    let fleets = home.fleets()?;
    let members =
        || fleets.iter().flat_map(|it| it.member_ids().into_iter().map(move |id| (it, id)));
    let recorded = Vec::from_iter(members().map(|(fleet, id)| (id, fleet.facts(id))));
    let name_of = |session: &Session| {
        let id = session.seen.id.as_ref().map_or(session.key.to_string(), |id| id.0.clone());
        if session.seen.stop_command.is_some() { id.chars().take(8).collect() } else { id }
    };
    // A conversation that is resumed gets a number after its id.
    let is_unclaimed = |name: &str| {
        let mut its = members().filter(|(_, id)| id.split('.').next() == Some(name));
        its.any(|(fleet, id)| fleet.has_record(id) && !fleet.has_started(id))
    };
    let is_in_herd = |session: &Session| {
        let name = process::environment(session.seen.process.pid).remove("MOSHCODE_HERD_NAME");
        name.is_some_and(|name| rows.iter().any(|row| row.name == name))
    };
    sessions.retain(|session| !is_unclaimed(&name_of(session)) && !is_in_herd(session));
    let host = Some(home.host.clone());
    let of_session = |session: &Session| {
        let (seen, command) = (&session.seen, process::command(session.seen.process.pid));
        let facts = Facts {
            title: Some(seen.name.clone()),
            engine: Some(crate::engine::member_word(seen.engine, seen.is_one_shot()).into()),
            session: seen.id.clone().map(|id| id.0),
            started: Some(seen.attached_at),
            approvals: Some(Approvals::bypassed(herd::bypasses(&command))),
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

/// The name and, while it is live, the state of each member's session, by the member's id.
pub type Sessions = std::collections::BTreeMap<String, (String, Option<State>)>;

pub fn sessions(source: Source) -> Sessions {
    let brief = |it: &Session| (it.seen.name.clone(), it.is_live().then_some(it.state));
    source.memory.by_member().into_iter().map(|(id, it)| (id, brief(it))).collect()
}
