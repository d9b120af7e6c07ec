//! A fleet as a tree, in the JSON shape of the reference tool.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use super::json::stamp;
pub use super::lineage::Spent;
use super::lineage::{DEEPEST, Group};
use super::{Approvals, Facts, Fleet, Terms};
use crate::model::{Amount, EndState};

#[derive(Serialize)]
pub struct FleetNode {
    pub fleet: String,
    pub sysop: String,
    pub implicit: bool,
    pub ceiling: Terms,
    pub roots: Vec<MemberNode>,
    pub swarms: Vec<SwarmNode>,
    pub spend: Spent,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
pub struct SwarmNode {
    pub swarm: String,
    pub task: Option<String>,
    pub by: String,
    pub parent_swarm: Option<String>,
    pub ceiling: Terms,
    pub effective: Terms,
    pub members: Vec<MemberNode>,
    pub swarms: Vec<SwarmNode>,
    pub state: Option<EndState>,
    pub summary: Option<String>,
    pub spend: Spent,
}

#[derive(Default)]
pub struct MemberNode {
    pub member: String,
    pub facts: Facts,
    /// `unclaimed`, `working` or an end state.
    pub state: &'static str,
    /// It has no record, and only an engine lists it.
    pub roster: bool,
    pub alive: Option<bool>,
    pub spend: Option<Amount>,
    pub ended: Option<Timestamp>,
    pub summary: Option<String>,
    pub swarms: Vec<SwarmNode>,
}

impl Serialize for MemberNode {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let facts = &self.facts;
        let all = super::json::present(serde_json::json!({
            "member": self.member,
            "session": facts.session,
            "title": facts.title,
            "task": facts.task,
            "engine": facts.engine,
            "host": facts.host,
            "depth": facts.depth.unwrap_or(0),
            "state": self.state,
            "approvals": facts.approvals(),
            "owns": (!facts.owns.is_empty()).then_some(&facts.owns),
            "orphan": facts.orphan.then_some(true),
            "roster": self.roster.then_some(true),
            "alive": self.alive,
            "spend": self.spend.as_ref().map(Amount::to_string),
            "started": facts.started.map(stamp),
            "ended": self.ended.map(stamp),
            "summary": self.summary,
            "parent": facts.parent,
            "swarm": facts.swarm,
            "swarms": self.swarms,
        }));
        all.serialize(serializer)
    }
}

impl MemberNode {
    /// A session that has no record.
    pub fn listed(member: String, facts: Facts) -> MemberNode {
        let (state, alive) = ("working", Some(true));
        MemberNode { member, facts, state, roster: true, alive, ..MemberNode::default() }
    }

    pub fn is_bypass(&self) -> bool {
        self.facts.approvals() == Approvals::Bypass
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Parent {
    Fleet,
    Member(String),
    Swarm(String),
}

/// Each thing is taken out as it is placed, so a cycle ends by itself.
struct Builder<'a> {
    fleet: &'a Fleet,
    alive: &'a BTreeMap<String, bool>,
    groups: BTreeMap<String, Group>,
    /// By swarm.
    members: BTreeMap<Option<String>, Vec<(String, Facts)>>,
    hanging: BTreeMap<Parent, Vec<String>>,
    unplaced: BTreeSet<String>,
}

/// `alive` has the members whose engine says either way.
pub fn of(fleet: &Fleet, alive: &BTreeMap<String, bool>) -> FleetNode {
    let ((whole, groups), ids) = (fleet.groups(), fleet.member_ids());
    let (members, hanging) = Default::default();
    let mut builder =
        Builder { fleet, alive, groups, members, hanging, unplaced: fleet.swarm_ids() };
    for &id in &ids {
        let mut facts = fleet.facts(id);
        facts.host.get_or_insert_with(|| fleet.home.host.clone());
        let swarm = facts.swarm.clone().filter(|swarm| builder.unplaced.contains(swarm));
        builder.members.entry(swarm).or_default().push((id.to_owned(), facts));
    }
    let mut swarms = Vec::from_iter(&builder.unplaced);
    swarms.sort_by_key(|id| fleet.spawned_at(id));
    for id in swarms {
        let parent = match fleet.spawn(id).map(|spawn| (&spawn.by, &spawn.parent)) {
            Some((by, _)) if ids.contains(by.as_str()) => Parent::Member(by.clone()),
            Some((_, Some(it))) if builder.unplaced.contains(it) => Parent::Swarm(it.clone()),
            _ => Parent::Fleet,
        };
        builder.hanging.entry(parent).or_default().push(id.clone());
    }
    let (roots, mut swarms) = (builder.members(None, 0), builder.swarms(&Parent::Fleet, 0));
    // What a cycle or too deep a nesting has cut off hangs under the fleet.
    while let Some(id) = builder.unplaced.first().cloned() {
        swarms.extend(builder.swarm(id, 0));
    }
    FleetNode {
        fleet: fleet.id.clone(),
        sysop: fleet.sysop().to_owned(),
        implicit: fleet.is_implicit(),
        ceiling: fleet.terms(),
        roots,
        swarms,
        spend: whole.spend,
        problems: fleet.flaws(),
    }
}

impl Builder<'_> {
    fn members(&mut self, swarm: Option<String>, depth: usize) -> Vec<MemberNode> {
        let mut members = self.members.remove(&swarm).unwrap_or_default();
        members.sort_by_key(|(_, facts)| (facts.started.is_none(), facts.started));
        let fleet = self.fleet;
        let node = |(member, facts): (String, Facts)| {
            let end = fleet.end(&member);
            let unended = if fleet.has_started(&member) { "working" } else { "unclaimed" };
            MemberNode {
                state: end.map_or(unended, |end| end.fact.state.into()),
                roster: false,
                alive: self.alive.get(&member).copied(),
                spend: fleet.spend(&member).cloned(),
                ended: end.map(|end| end.place.at),
                summary: end.and_then(|end| end.fact.summary.clone()),
                swarms: self.swarms(&Parent::Member(member.clone()), depth),
                member,
                facts,
            }
        };
        members.into_iter().map(node).collect()
    }

    fn swarms(&mut self, parent: &Parent, depth: usize) -> Vec<SwarmNode> {
        let ids = self.hanging.remove(parent).filter(|_| depth < DEEPEST).unwrap_or_default();
        ids.into_iter().filter_map(|id| self.swarm(id, depth)).collect()
    }

    fn swarm(&mut self, swarm: String, depth: usize) -> Option<SwarmNode> {
        self.unplaced.take(&swarm)?;
        let (fleet, spawn) = (self.fleet, self.fleet.spawn(&swarm));
        let end = fleet.state.swarms.get(&swarm).and_then(|known| known.end.as_ref());
        Some(SwarmNode {
            task: spawn.and_then(|spawn| spawn.task.clone()),
            by: spawn.map_or("?".into(), |spawn| spawn.by.clone()),
            parent_swarm: spawn.and_then(|spawn| spawn.parent.clone()),
            ceiling: spawn.map(|spawn| spawn.terms.clone()).unwrap_or_default(),
            effective: fleet.swarm_terms(&swarm),
            members: self.members(Some(swarm.clone()), depth + 1),
            swarms: self.swarms(&Parent::Swarm(swarm.clone()), depth + 1),
            state: end.map(|end| end.fact.state),
            summary: end.and_then(|end| end.fact.summary.clone()),
            spend: self.groups.remove(&swarm).unwrap_or_default().spend,
            swarm,
        })
    }
}
