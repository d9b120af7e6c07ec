//! Sums a fleet up for the rules, and words how each of its ceilings is lifted.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::Value;

use super::{Approvals, Fleet, Terms};
use crate::model::{Bound, EndState, Life, Means, Member, Roll, Span, Stint};

/// Spend that is read late is still reported for a member that ended this recently.
const RECENT: Span = Span::hours(24);

impl Fleet {
    /// Nothing has been written lately.
    pub fn is_quiet(&self, now: Timestamp) -> bool {
        now > self.fold.newest + RECENT
    }

    /// What only the machine can tell about a member is left blank. `is_seated` says whether a
    /// session is running as that member.
    pub fn roll(&mut self, now: Timestamp, is_seated: impl Fn(&str) -> bool) -> Roll {
        let matters = |id: &&String| match self.end(id) {
            _ if !self.has_started(id) => false,
            Some(end) if end.fact.state == EndState::Lost && is_seated(id) => true,
            end => end.is_none_or(|end| now < end.place.at + RECENT),
        };
        let ids: Vec<String> = self.fold.members.keys().filter(matters).cloned().collect();
        ids.iter().for_each(|id| self.read_record(id));

        let (whole, swarms) = self.groups();
        let set_at = |target: &String| self.fold.caps.get(target).map(|cap| cap.place.at);
        let terms = self.terms();
        let mut bounds = vec![Bound {
            swarm: None,
            since: set_at(&self.id)
                .or(self.fold.open.as_ref().map(|open| open.place.at))
                .unwrap_or(now),
            gauge: terms.budget().map(|budget| whole.gauge(budget)),
            until: terms.until(),
            remedies: ["budget", "until"].map(|key| self.remedy(None, key, None)),
        }];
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
            // What it only inherits is reached no later above it, and is reported there.
            let (own, above) = (self.swarm_terms(&id), self.inherited(&path));
            let spawned = self.fold.swarms.get(&id).and_then(|swarm| swarm.spawn.as_ref());
            bounds.push(Bound {
                since: set_at(&id).or(spawned.map(|spawn| spawn.place.at)).unwrap_or(now),
                gauge: own
                    .budget()
                    .filter(|_| own.budget() != above.budget())
                    .map(|b| group.gauge(b)),
                until: own.until().filter(|_| own.until() != above.until()),
                remedies: ["budget", "until"].map(|key| self.remedy(Some(&id), key, None)),
                swarm: Some(id),
            });
        }
        bounds.retain(|bound| bound.gauge.is_some() || bound.until.is_some());
        // A ceiling holds from when it is read, even if its line is dated ahead.
        bounds.iter_mut().for_each(|bound| bound.since = bound.since.min(now));
        let members = ids.iter().filter_map(|id| self.member(id)).collect();
        Roll { fleet: self.id.clone(), bounds, members, unclosed, successors: Vec::new() }
    }

    /// The first moment after a member's end. A line's time is cut to its second.
    pub fn until(&self, member: &str) -> Option<Timestamp> {
        Some(self.end(member)?.place.at + Span::secs(1))
    }

    fn inherited(&self, path: &[String]) -> Terms {
        path.iter().rev().nth(1).map_or_else(|| self.terms(), |parent| self.swarm_terms(parent))
    }

    fn member(&self, id: &str) -> Option<Member> {
        let facts = Some(self.facts(id)).filter(|facts| self.is_here(facts))?;
        let spend = self.fold.members.get(id)?.spend.as_ref();
        let written = self.spend_written.get(id).copied().unwrap_or(Timestamp::MAX);
        Some(Member {
            place: self.place(id),
            end: self.end_state(id),
            budget: self.member_terms(&facts).budget(),
            reported: spend.map(|spend| (spend.fact.clone(), spend.place.at.min(written))),
            stint: Stint { from: facts.started?, until: self.until(id), ..Stint::default() },
            life: Life::Unknown,
            is_done: false,
            process: None,
            means: Means::None(String::new()),
        })
    }

    /// How a person lifts this key of the fleet's ceiling, or of a swarm's, to allow `wanted`.
    pub fn remedy(&self, swarm: Option<&String>, key: &str, wanted: Option<&Value>) -> String {
        let mut terms = self.terms();
        let keeps_bypass = self.is_implicit() || terms.approvals() == Approvals::Bypass;
        let open = format!(
            "`fleet-atc fleet open{}`",
            if keeps_bypass { " --approvals bypass" } else { "" }
        );
        if let Some(swarm) = swarm {
            return format!(
                "The swarm {swarm} set that, and a swarm's ceiling is never widened: start the work again outside it, in a terminal of your own (after {open}, for a fleet with no limit)."
            );
        }
        let lifted = match (key, terms.budget(), terms.hosts()) {
            ("until", ..) => "8h".into(),
            ("budget", Some(budget), _) => {
                let spent = self.groups().0.gauge(budget.clone()).spent.ceil();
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
