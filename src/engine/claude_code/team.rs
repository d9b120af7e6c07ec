//! Agent teams. A teammate in a pane is a process of its own with no registry file, and its lead's
//! file says `busy` for as long as it belongs to the team.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::session::Session;
use crate::engine::common::arguments::Arguments;
use crate::host::file;
use crate::model::{Activity, ProcessId, Rest, SessionId, Sighting};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Teammate {
    pub team: String,
    pub name: String,
    /// The conversation that its lead holds.
    pub lead: String,
    lead_pid: Option<i32>,
}

impl Teammate {
    pub fn of(arguments: &Arguments, config: &Path) -> Option<Teammate> {
        let team = arguments.value("--team-name").filter(|team| !team.contains('/'))?;
        let lead_pid = || {
            let json = file::read(config.join("teams").join(team).join("config.json")).ok()?;
            let pid =
                serde_json::from_slice::<Value>(&json).ok()?["leadProcess"]["pid"].as_i64()?;
            pid.try_into().ok()
        };
        Some(Teammate {
            team: team.into(),
            name: arguments.value("--agent-name")?.into(),
            lead: arguments.value("--parent-session-id")?.into(),
            lead_pid: lead_pid(),
        })
    }
}

/// A team outlives its lead's `/clear`, after which a teammate's command line names the wrong conversation.
pub fn follow_leads(sessions: &mut BTreeMap<ProcessId, Session>) {
    let mates = sessions.values().filter_map(|it| Some((it.process, it.teammate.clone()?)));
    for (process, mut mate) in Vec::from_iter(mates) {
        let is_lead = |it: &&mut Session| {
            it.process.start <= process.start
                && mate.lead_pid.map_or(it.id() == Some(&mate.lead), |pid| pid == it.process.pid)
        };
        let Some(lead) = sessions.values_mut().find(is_lead) else { continue };
        (lead.has_team, mate.lead_pid) = (true, Some(lead.process.pid));
        mate.lead = lead.id().map_or(mate.lead, String::from);
        sessions.entry(process).and_modify(|session| session.teammate = Some(mate));
    }
}

/// A lead whose teammates are at work waits for them, and not for a person.
pub fn note_waiting_leads(sightings: &mut [Sighting]) {
    let at_work = sightings.iter().filter(|it| matches!(it.activity, Activity::Working { .. }));
    let leads: Vec<SessionId> = at_work.filter_map(|it| it.tags.lead.clone()).collect();
    for seen in
        sightings.iter_mut().filter(|it| it.id.as_ref().is_some_and(|id| leads.contains(id)))
    {
        if let Activity::Idle(Rest::Finished { background, .. }) = &mut seen.activity {
            *background = true;
        }
    }
}
