//! Keeps every fleet's files read, a slice at a time, and each fleet's last whole state.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use crate::host::process;
use crate::model::{FleetState, SessionId, Span, Stamp};
use crate::openfleet::{Blocking, Facts, Home, SLICE, SessionLink, SessionLinks, Shared};

/// How often the ledgers of a fleet in which nothing runs are looked at.
const DORMANT: Duration = Duration::from_secs(3);
/// A `FleetState` depends a little on the time.
const STATE_LASTS: Span = Span::mins(10);
/// Bytes that each fleet may read when the slice is used up, so that no backlog delays another fleet.
const RESERVE: u64 = 64 << 10;

#[derive(Default)]
pub struct Fleets {
    pub home: Home,
    pub links: SessionLinks,
    pub blocking: Blocking,
    /// These stay in memory as the current one does, since a successor is to join them.
    pub joined: BTreeSet<String>,
    /// The last call of `read` left something for the next.
    pub is_behind: bool,
    pub unreadable: Vec<String>,
    awake: BTreeMap<String, (Shared, Option<Summary>)>,
    dormant: BTreeMap<String, Dormant>,
}

/// A fleet as it stood when it was last read to its end.
pub struct Summary {
    pub state: FleetState,
    /// In the order of its members.
    pub facts: Vec<Facts>,
    pub lost_ceiling: Option<String>,
    /// Of the fleet and of the links.
    versions: (u64, u64),
    at: Timestamp,
}

/// Its lines are forgotten until a ledger changes.
struct Dormant {
    stamps: Vec<Stamp>,
    looked_at: Instant,
    /// When each member that has a link ended.
    ends: HashMap<String, Option<Timestamp>>,
}

impl Fleets {
    pub fn at(home: Home) -> Fleets {
        Fleets { home, blocking: Blocking::Never, ..Fleets::default() }
    }

    pub fn shared(&self, id: &str) -> Option<Shared> {
        Some(self.awake.get(id)?.0.clone())
    }

    pub fn summaries(&self) -> impl Iterator<Item = &Summary> {
        self.awake.values().filter_map(|(_, summary)| summary.as_ref())
    }

    /// The first moment after the end of a link's member.
    pub fn until(&self, SessionLink { fleet, member, .. }: &SessionLink) -> Option<Timestamp> {
        match self.awake.get(fleet) {
            Some((fleet, _)) => fleet.get().until(member),
            None => *self.dormant.get(fleet)?.ends.get(member)?,
        }
    }

    /// Whether a hook has given this conversation to a member which has not ended.
    pub fn is_spoken_for(&self, id: &SessionId) -> bool {
        self.links.of_conversation(id).is_some_and(|link| self.until(link).is_none())
    }

    /// Reads one slice, or everything if blocking is allowed. Returns whether there is any fleet.
    pub fn read(&mut self, now: Timestamp, problems: &mut Vec<String>) -> bool {
        let mut ids = BTreeSet::from_iter(self.home.fleet_ids().unwrap_or_else(|error| {
            problems.push(format!("cannot read {}: {error}", self.home.fleets_dir().display()));
            Vec::new()
        }));
        ids.extend(self.joined.iter().cloned());
        self.awake.retain(|id, _| ids.contains(id));
        self.dormant.retain(|id, _| ids.contains(id));
        self.unreadable.clear();
        let mut budget = if self.blocking == Blocking::Never { SLICE } else { u64::MAX };
        self.is_behind = !ids.is_empty() && !self.links.catch_up(&self.home, &mut budget);
        if ids.is_empty() || self.is_behind {
            return self.is_behind;
        }
        let current = self.home.current();
        for id in ids {
            budget = budget.max(RESERVE);
            if let Err(error) = self.follow(&id, &current, now, &mut budget) {
                problems.push(format!("{error:#}, so the ceilings of {id} do not hold"));
                self.awake.entry(id.clone()).and_modify(|(_, summary)| *summary = None);
                self.unreadable.push(id);
            }
        }
        true
    }

    /// Whether a dormant fleet's ledgers have changed, or a session has joined it.
    fn wakes(&mut self, id: &str) -> Result<bool> {
        let Some(dormant) = self.dormant.get_mut(id) else { return Ok(true) };
        if dormant.looked_at.elapsed() <= DORMANT {
            return Ok(false);
        }
        dormant.looked_at = Instant::now();
        let is_joined = self.links.members(id).any(|it| !dormant.ends.contains_key(it));
        Ok(is_joined || dormant.stamps != self.home.fleet(id)?.stamps())
    }

    fn follow(&mut self, id: &str, current: &str, now: Timestamp, budget: &mut u64) -> Result<()> {
        let is_wanted = id == current || self.joined.contains(id);
        if !is_wanted && !self.wakes(id)? {
            return Ok(());
        }
        self.dormant.remove(id);
        let unread = (Shared::new(self.home.fleet(id)?), None);
        let (shared, summary) = self.awake.entry(id.into()).or_insert(unread);
        let mut fleet = shared.get();
        fleet.blocking = self.blocking;
        // Taken first, so that a line which lands during the reading wakes it again.
        let is_empty = |it: &Summary| it.state.members.is_empty();
        let stamps = summary.as_ref().is_none_or(is_empty).then(|| fleet.stamps());
        let mut is_whole = fleet.catch_up(budget)?;
        let versions = (fleet.version, self.links.version);
        let is_stale = |it: &Summary| it.versions != versions || now > it.at + STATE_LASTS;
        if is_whole && summary.as_ref().is_none_or(is_stale) {
            let runs =
                |it: &SessionLink| matches!(it.process.map(process::same), Some(Ok(Some(_))));
            let is_linked = |member: &str| self.links.of_member(id, member).iter().any(runs);
            let state = fleet.fleet_state(now, is_linked, budget);
            is_whole = state.is_some();
            if let Some(state) = state {
                let facts = state.members.iter().map(|it| fleet.facts(&it.place.member)).collect();
                let lost_ceiling = fleet.lost_ceiling();
                *summary = Some(Summary { state, facts, lost_ceiling, versions, at: now });
            }
        }
        self.is_behind |= !is_whole;
        let is_idle = is_whole && summary.as_ref().is_some_and(is_empty) && fleet.is_quiet(now);
        if let Some(stamps) = stamps.filter(|_| is_idle && !is_wanted) {
            let ends = self.links.members(id).map(|it| (it.clone(), fleet.until(it))).collect();
            drop(fleet);
            self.awake.remove(id);
            self.dormant.insert(id.into(), Dormant { stamps, looked_at: Instant::now(), ends });
        }
        Ok(())
    }
}
