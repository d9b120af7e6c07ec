//! Agent teams. A teammate in a pane is a process of its own with no registry file, and its lead's
//! file says `busy` for as long as it belongs to the team.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::engine::shared::arguments::Arguments;
use crate::engine::shared::files;
use crate::model::{Activity, Rest, SessionId, Sighting};

#[derive(Clone, Debug, Hash, PartialEq, Serialize, Deserialize)]
pub struct Teammate {
    pub team: String,
    pub name: String,
    /// The conversation that its lead holds.
    pub lead: String,
    pub lead_pid: Option<i32>,
}

impl Teammate {
    pub fn of(arguments: &Arguments, config: &Path) -> Option<Teammate> {
        let team = arguments.value("--team-name").filter(|team| !team.contains('/'))?;
        let path = config.join("teams").join(team).join("config.json");
        Some(Teammate {
            team: team.into(),
            name: arguments.value("--agent-name")?.into(),
            lead: arguments.value("--parent-session-id")?.into(),
            lead_pid: i32::deserialize(&files::document(&path)["leadProcess"]["pid"]).ok(),
        })
    }
}

/// A lead whose teammates are at work waits for them, and not for a person.
pub fn note_waiting_leads(sightings: &mut [Sighting]) {
    let at_work = sightings.iter().filter(|it| matches!(it.activity, Activity::Working(_)));
    let leads: Vec<SessionId> = at_work.filter_map(|it| it.lead().cloned()).collect();
    let is_lead = |it: &&mut Sighting| it.id.as_ref().is_some_and(|id| leads.contains(id));
    for seen in sightings.iter_mut().filter(is_lead) {
        if let Activity::Idle(Rest::Finished { background, .. }) = &mut seen.activity {
            *background = true;
        }
    }
}
