//! Sums a fleet up for the rules, and words how each of its ceilings is lifted.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::Value;

use super::lineage::Group;
use super::{Approvals, Fleet};
use crate::model::{
    EndState, FleetCeiling, FleetState, Liveness, Member, Span, SpendPeriod, StopMethod,
};

/// Spend that is read late is still reported for a member that ended this recently.
const RECENT: Span = Span::hours(24);

impl Fleet {
    /// Nothing has been written lately.
    pub fn is_quiet(&self, now: Timestamp) -> bool {
        now > self.state.newest + RECENT
    }

    /// What only the machine can tell about a member is left blank. `is_linked` says whether a
    /// session is running as that member. `None` if the budget ran out before all records were read.
    pub fn fleet_state(
        &mut self,
        now: Timestamp,
        is_linked: impl Fn(&str) -> bool,
        budget: &mut u64,
    ) -> Option<FleetState> {
        let matters = |id: &&String| match self.end(id) {
            _ if !self.has_started(id) => false,
            Some(end) if end.fact.state == EndState::Lost && is_linked(id) => true,
            end => end.is_none_or(|end| now < end.place.at + RECENT),
        };
        let ids: Vec<String> = self.state.members.keys().filter(matters).cloned().collect();
        for id in &ids {
            *budget = budget.checked_sub(self.read_record(id).unwrap_or(0))?;
        }

        let (whole, swarms) = self.groups();
        let mut ceilings = Vec::from_iter(self.ceiling(&[], &whole, now));
        // The need that tells of a stop lasts only as long as the ceiling that led to it.
        let was_cut =
            |id: &&String| matches!(self.end_state(id), Some(EndState::Budget | EndState::Timeout));
        let cut_short: HashSet<String> =
            ids.iter().filter(was_cut).flat_map(|id| self.place(id).swarms).collect();
        let mut unclosed = Vec::new();
        for (id, group) in swarms {
            let path = self.path(Some(&id));
            if !group.is_running {
                let is_spent = !group.states.is_empty() && self.swarm_state(&id).is_none();
                unclosed.extend(is_spent.then(|| path.clone()));
                let is_over = self.swarm_state(&id).is_some_and(|state| state != EndState::Lost);
                if is_over && !cut_short.contains(&id) {
                    continue;
                }
            }
            ceilings.extend(self.ceiling(&path, &group, now));
        }
        let members = ids.iter().filter_map(|id| self.member(id)).collect();
        let fleet = self.id.clone();
        Some(FleetState { fleet, ceilings, members, unclosed, successors: Vec::new() })
    }

    /// The first moment after a member's end. A line's time is cut to its second.
    pub fn until(&self, member: &str) -> Option<Timestamp> {
        Some(self.end(member)?.place.at + Span::secs(1))
    }

    /// That of the last swarm on the path, or else the fleet's. What a swarm only inherits is reached
    /// no later above it, and is reported there.
    fn ceiling(&self, path: &[String], group: &Group, now: Timestamp) -> Option<FleetCeiling> {
        let terms =
            |path: &[String]| path.last().map_or_else(|| self.terms(), |it| self.swarm_terms(it));
        let (swarm, own) = (path.last(), terms(path));
        let above = path.split_last().map(|(_, above)| terms(above)).unwrap_or_default();
        let opened = self.state.open.as_ref().map(|open| open.place);
        let capped = self.state.caps.get(swarm.unwrap_or(&self.id)).map(|cap| cap.place);
        let set_by = capped.or(swarm.map_or(opened, |swarm| self.spawned_at(swarm)));
        let budget = own.budget().filter(|_| own.budget() != above.budget());
        let until = own.until().filter(|_| own.until() != above.until());
        (budget.is_some() || until.is_some()).then(|| FleetCeiling {
            swarm: swarm.cloned(),
            // A ceiling holds from when it is read, even if its line is dated ahead.
            since: set_by.map_or(now, |line| line.at.min(now)),
            gauge: budget.map(|budget| group.spend.gauge(budget)),
            until,
            remedies: ["budget", "until"].map(|key| self.remedy(swarm, key, None)),
        })
    }

    fn member(&self, id: &str) -> Option<Member> {
        let facts = Some(self.facts(id)).filter(|facts| self.is_here(id, facts))?;
        let spend = self.state.members.get(id)?.spend.as_ref();
        let written = self.spend_written.get(id).copied().unwrap_or(Timestamp::MAX);
        let (from, until) = (facts.started?, self.until(id));
        Some(Member {
            place: self.place(id),
            end: self.end_state(id),
            budget: self.member_terms(&facts).budget(),
            reported: spend.map(|spend| (spend.fact.clone(), spend.place.at.min(written))),
            period: SpendPeriod { from, until, ..SpendPeriod::default() },
            liveness: Liveness::Unknown,
            is_done: false,
            process: None,
            stop_method: StopMethod::None(String::new()),
        })
    }

    /// How a person lifts this key of the fleet's ceiling, or of a swarm's, to allow `wanted`.
    pub fn remedy(&self, swarm: Option<&String>, key: &str, wanted: Option<&Value>) -> String {
        let mut terms = self.terms();
        let keeps_bypass = self.is_implicit() || terms.approvals() == Approvals::Bypass;
        let flag = if keeps_bypass { " --approvals bypass" } else { "" };
        let open = format!("`fleet-atc fleet open{flag}`");
        if let Some(swarm) = swarm {
            return format!(
                "The swarm {swarm} set that, and a swarm's ceiling is never widened: start the work again outside it, in a terminal of your own (after {open}, for a fleet with no limit)."
            );
        }
        let lifted = match (key, terms.budget(), terms.hosts()) {
            ("until", ..) => "8h".into(),
            ("budget", Some(budget), _) => {
                let spent = self.groups().0.spend.gauge(budget.clone()).spent.ceil();
                budget.with(budget.value.saturating_add(spent.max(1.into()))).to_string().into()
            }
            ("hosts", _, Some(hosts)) => [hosts, vec![self.home.host.clone()]].concat().into(),
            _ => wanted.cloned().unwrap_or_default(),
        };
        terms.0.insert(key.to_owned(), lifted);
        let id = shlex::try_quote(&self.id).unwrap_or_default();
        let cap = format!("To lift it, run `fleet-atc fleet cap {id}{}`", terms.flags());
        match key {
            "until" | "budget" => format!("{cap}, or leave this fleet for a new one with {open}."),
            _ => format!("{cap}."),
        }
    }
}
