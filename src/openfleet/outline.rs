//! Sets a fleet out for a caller who wants some of it stopped.

use jiff::Timestamp;
use serde_json::json;

use super::{Fleet, Terms};
use crate::model::FleetOutline;

impl Fleet {
    /// `agent` is the member that is asking.
    pub fn outline(&self, agent: Option<&str>, now: Timestamp) -> FleetOutline {
        let member = |id: &str| {
            let facts = self.facts(id);
            let its = json!({"approvals": facts.approvals(), "depth": facts.depth, "hosts": [self.home.host], "until": now});
            (self.place(id), self.member_terms(&facts).excess(&Terms::of(its)).is_some())
        };
        let is_its = |path: &[String]| agent.is_some_and(|agent| self.is_spawner_on(agent, path));
        let swarm = |id: String| (self.path(Some(&id)), is_its(&[id]));
        FleetOutline {
            fleet: self.id.clone(),
            members: self.member_ids().into_iter().map(member).collect(),
            swarms: self.swarm_ids().into_iter().map(swarm).collect(),
        }
    }
}
