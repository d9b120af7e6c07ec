//! A fleet as a tree, in the JSON shape of the reference tool.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::json::stamp;
use super::lineage::{DEEPEST, Group};
use super::{Approvals, Facts, Fleet, Terms};
use crate::model::{Amount, EndState, Gauge};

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

#[derive(Serialize)]
pub struct SwarmNode {
    pub swarm: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    pub by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_swarm: Option<String>,
    pub ceiling: Terms,
    pub effective: Terms,
    pub members: Vec<MemberNode>,
    pub swarms: Vec<SwarmNode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<EndState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    pub spend: Spent,
}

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

/// In each unit.
pub struct Spent(pub Vec<Amount>);

impl Spent {
    fn of(group: Option<&Group>) -> Spent {
        let sums = group.into_iter().flat_map(|group| &group.spend);
        Spent(sums.map(|(unit, &value)| Amount { value, unit: unit.clone() }).collect())
    }

    pub fn gauge(&self, budget: Amount) -> Gauge {
        let same = self.0.iter().find(|sum| sum.unit == budget.unit);
        Gauge { spent: same.map(|sum| sum.value).unwrap_or_default(), budget }
    }
}

impl Serialize for Spent {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let number = |sum: &Amount| sum.value.normalize().to_string().parse::<Value>().ok();
        serializer.collect_map(self.0.iter().map(|sum| (&sum.unit, number(sum))))
    }
}

impl Serialize for MemberNode {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let facts = &self.facts;
        let own = super::json::present(serde_json::json!({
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
        }));
        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            own: super::Object,
            swarms: &'a [SwarmNode],
        }
        Whole { own, swarms: &self.swarms }.serialize(serializer)
    }
}

impl MemberNode {
    /// A session that has no record.
    pub fn listed(member: String, facts: Facts) -> MemberNode {
        let (spend, ended, summary, swarms) = Default::default();
        MemberNode {
            member,
            facts,
            state: "working",
            roster: true,
            alive: Some(true),
            spend,
            ended,
            summary,
            swarms,
        }
    }

    pub fn is_bypass(&self) -> bool {
        self.facts.approvals() == Approvals::Bypass
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Hook {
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
    hanging: BTreeMap<Hook, Vec<String>>,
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
    swarms.sort_by_key(|id| Some(fleet.fold.swarms.get(*id)?.spawn.as_ref()?.place));
    for id in swarms {
        let hook = match fleet.spawn(id).map(|spawn| (&spawn.by, &spawn.parent)) {
            Some((by, _)) if ids.contains(by.as_str()) => Hook::Member(by.clone()),
            Some((_, Some(parent))) if builder.unplaced.contains(parent) => {
                Hook::Swarm(parent.clone())
            }
            _ => Hook::Fleet,
        };
        builder.hanging.entry(hook).or_default().push(id.clone());
    }
    let (roots, mut swarms) = (builder.members(None, 0), builder.swarms(&Hook::Fleet, 0));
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
        spend: Spent::of(Some(&whole)),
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
                swarms: self.swarms(&Hook::Member(member.clone()), depth),
                member,
                facts,
            }
        };
        members.into_iter().map(node).collect()
    }

    fn swarms(&mut self, hook: &Hook, depth: usize) -> Vec<SwarmNode> {
        let ids = self.hanging.remove(hook).filter(|_| depth < DEEPEST).unwrap_or_default();
        ids.into_iter().filter_map(|id| self.swarm(id, depth)).collect()
    }

    fn swarm(&mut self, swarm: String, depth: usize) -> Option<SwarmNode> {
        self.unplaced.take(&swarm)?;
        let (fleet, spawn) = (self.fleet, self.fleet.spawn(&swarm));
        let end = fleet.fold.swarms.get(&swarm).and_then(|known| known.end.as_ref());
        Some(SwarmNode {
            task: spawn.and_then(|spawn| spawn.task.clone()),
            by: spawn.map_or("?".into(), |spawn| spawn.by.clone()),
            parent_swarm: spawn.and_then(|spawn| spawn.parent.clone()),
            ceiling: spawn.map(|spawn| spawn.terms.clone()).unwrap_or_default(),
            effective: fleet.swarm_terms(&swarm),
            members: self.members(Some(swarm.clone()), depth + 1),
            swarms: self.swarms(&Hook::Swarm(swarm.clone()), depth + 1),
            state: end.map(|end| end.fact.state),
            summary: end.and_then(|end| end.fact.summary.clone()),
            spend: Spent::of(self.groups.get(&swarm)),
            swarm,
        })
    }
}
