//! Who is under whom, and the ceiling that each inherits. The files can say anything, so every walk
//! has a bound.

use std::collections::{BTreeMap, BTreeSet};

use rust_decimal::Decimal;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Approvals, Facts, Fleet, Terms};
use crate::model::{Amount, EndState, Gauge, Membership};

/// Levels of swarms, or of parents, that are followed.
pub const DEEPEST: usize = 30;

/// Each link from `from` upwards, and whether the chain came to a proper end.
fn climb(from: &str, next: impl Fn(&str) -> Option<String>) -> (Vec<String>, bool) {
    let mut chain = vec![from.to_owned()];
    while let Some(above) = chain.last().and_then(|last| next(last)) {
        if chain.len() >= DEEPEST || chain.contains(&above) {
            return (chain, false);
        }
        chain.push(above);
    }
    (chain, true)
}

/// A fleet, or a swarm, with all that is under it at any depth.
#[derive(Default)]
pub struct Group {
    /// Of its own members that have started, and of the swarms under it.
    pub states: BTreeSet<EndState>,
    /// Someone under it has started and not ended.
    pub is_running: bool,
    pub spend: Spent,
}

/// By unit.
#[derive(Default)]
pub struct Spent(BTreeMap<String, Decimal>);

impl Spent {
    pub fn gauge(&self, budget: Amount) -> Gauge {
        let spent = self.0.get(&budget.unit).copied().unwrap_or_default();
        Gauge { spent, budget, set_aside: 0.into() }
    }

    pub fn sums(&self) -> impl Iterator<Item = Amount> {
        self.0.iter().map(|(unit, &value)| Amount { value, unit: unit.clone() })
    }
}

impl Serialize for Spent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let number = |sum: &Decimal| sum.normalize().to_string().parse::<Value>().ok();
        serializer.collect_map(self.0.iter().map(|(unit, sum)| (unit, number(sum))))
    }
}

impl Group {
    /// What its end line would say.
    pub fn state(&self) -> EndState {
        match self.states.first() {
            None => EndState::Stopped,
            Some(EndState::Lost) => EndState::Failed,
            Some(&state) => state,
        }
    }
}

impl Fleet {
    fn swarm_chain(&self, swarm: &str) -> (Vec<String>, bool) {
        climb(swarm, |swarm| self.spawn(swarm)?.parent.clone())
    }

    fn parent_chain(&self, facts: &Facts) -> Option<(Vec<String>, bool)> {
        Some(climb(facts.parent.as_ref()?, |member| self.facts(member).parent))
    }

    /// From the top swarm down to this one.
    pub fn path(&self, swarm: Option<&String>) -> Vec<String> {
        swarm.into_iter().flat_map(|swarm| self.swarm_chain(swarm).0).rev().collect()
    }

    pub fn place(&self, member: &str) -> Membership {
        let swarms = self.path(self.facts(member).swarm.as_ref());
        Membership { fleet: self.id.clone(), member: member.to_owned(), swarms }
    }

    /// Those with a spawn line, and those that only a member names.
    pub fn swarm_ids(&self) -> BTreeSet<String> {
        let named = self.member_ids().into_iter().filter_map(|member| self.facts(member).swarm);
        let spawned = self.state.swarms.keys().cloned();
        spawned.chain(named).filter(|id| super::home::is_safe(id)).collect()
    }

    /// Whether this member spawned one of the swarms on the path.
    pub fn is_spawner_on(&self, member: &str, path: &[String]) -> bool {
        path.iter().any(|swarm| self.spawn(swarm).is_some_and(|spawn| spawn.by == member))
    }

    /// Set for a swarm of one, which was made for that member and ends with it.
    pub fn sole_member(&self, swarm: &str) -> Option<&String> {
        let spawn = self.spawn(swarm).filter(|spawn| spawn.by != super::SYSOP)?;
        swarm.strip_prefix(&spawn.by)?.strip_prefix('-')?.parse::<u64>().ok()?;
        spawn.pieces.first().filter(|_| spawn.pieces.len() == 1)
    }

    /// The fleet's whole ceiling.
    pub fn terms(&self) -> Terms {
        let capped = self.state.caps.get(&self.id).map(|cap| &cap.fact);
        let written = capped.or(self.state.open.as_ref().map(|open| &open.fact.1)).cloned();
        written.unwrap_or_else(|| Terms::of(json!({"depth": 1, "hosts": [self.home.host]})))
    }

    /// What the swarms on a path narrow, in the order in which it applies.
    pub(super) fn narrowings<'a>(&'a self, path: &'a [String]) -> Vec<(&'a String, &'a Terms)> {
        let spawns = path.iter().filter_map(|swarm| Some((swarm, &self.spawn(swarm)?.terms)));
        let caps = path.iter().filter_map(|swarm| Some((swarm, &self.state.caps.get(swarm)?.fact)));
        spawns.chain(caps).collect()
    }

    /// The ceiling that governs a member now. The copy in its record has no say.
    pub fn member_terms(&self, facts: &Facts) -> Terms {
        let mut terms = self.terms();
        if self.is_implicit() && Approvals::of(&terms.0).is_none() {
            terms.0.shift_insert(0, "approvals".into(), json!(self.root_approvals(facts)));
        }
        let path = self.path(facts.swarm.as_ref());
        self.narrowings(&path).into_iter().for_each(|(_, by)| terms.narrow(by));
        terms
    }

    pub fn swarm_terms(&self, swarm: &str) -> Terms {
        let spawner = self.spawn(swarm).map(|spawn| spawn.by.clone());
        let parent = spawner.filter(|by| by != super::SYSOP);
        // Each member of a swarm that a person started is a root, with approvals of its own.
        let approvals = parent.is_none().then_some(Approvals::Bypass);
        let swarm = Some(swarm.into());
        self.member_terms(&Facts { swarm, parent, approvals, ..Facts::default() })
    }

    /// In the implicit fleet, a root that a person started sets them for all that is under it.
    fn root_approvals(&self, facts: &Facts) -> Approvals {
        let root = match self.parent_chain(facts) {
            None => facts.clone(),
            Some((chain, true)) => chain.last().map(|root| self.facts(root)).unwrap_or_default(),
            Some((_, false)) => Facts::default(),
        };
        if root.orphan { Approvals::Native } else { root.approvals() }
    }

    /// The fleet as a whole, and each swarm.
    pub fn groups(&self) -> (Group, BTreeMap<String, Group>) {
        let spawned = self.state.swarms.keys().map(|id| (id.clone(), Group::default()));
        let (mut fleet, mut swarms) = (Group::default(), BTreeMap::from_iter(spawned));
        for (member, entry) in &self.state.members {
            let add = |group: &mut Group| {
                group.states.extend(entry.end().map(|end| end.fact.state));
                group.is_running |= entry.start.is_some() && entry.end().is_none();
                if let Some(Amount { value, unit }) = self.spend(member) {
                    let sum = group.spend.0.entry(unit.clone()).or_default();
                    *sum = sum.saturating_add(*value);
                }
            };
            add(&mut fleet);
            for swarm in self.place(member).swarms {
                add(swarms.entry(swarm).or_default());
            }
        }
        (fleet, swarms)
    }

    /// Chains that run in a circle or go too deep, by one example of each kind.
    pub(super) fn tangles(&self) -> Vec<String> {
        let swarm = self.state.swarms.keys().find(|swarm| !self.swarm_chain(swarm).1);
        let is_tangled = |id: &&str| matches!(self.parent_chain(&self.facts(id)), Some((_, false)));
        let member = self.member_ids().into_iter().find(is_tangled);
        let found = [swarm.map(|id| ("swarm", id.as_str())), member.map(|id| ("member", id))];
        let tell = |(kind, id)| {
            format!(
                "the parents of {kind} {id} form a cycle, or are nested over {DEEPEST} deep; what is above that point does not bind it"
            )
        };
        found.into_iter().flatten().map(tell).collect()
    }
}
