//! Follows OpenFleet's ledgers, and says how each fleet and each of this host's members stands.
//! A fleet that is not read to its end is given as it last stood, or not at all.

mod assign;
mod check;
mod divide;
mod fleets;
mod resumed;
mod stop_method;
mod terminal;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use check::{Check, Tracking};
use fleets::Fleets;
use jiff::Timestamp;

use super::meter::Accounts;
use super::servers::Pane;
use crate::engine::Reading;
use crate::host;
use crate::host::dirs::Dirs;
use crate::model::{Bookmarker, Bookmarks, FleetState, Memory, Seen, Successor};
use crate::openfleet::{Blocking, Home, Shared, herd};

const BOOKMARK: &str = "member ";

/// What one pass has seen, against which each member is checked.
pub struct Machine<'a> {
    pub now: Timestamp,
    pub sightings: &'a [Seen],
    pub panes: &'a [Pane<'a>],
    pub accounts: &'a dyn Fn() -> Accounts,
    pub home: &'a Path,
    /// moshcode's roster, once a member has needed it.
    pub herd: OnceCell<Option<Vec<herd::Row>>>,
    /// Nothing was out of sight, so what was not found is not there.
    pub is_whole: bool,
    /// It looks once, so there is no later look to wait for.
    pub is_last: bool,
}

#[derive(Default)]
pub struct Members {
    fleets: Fleets,
    /// By `Membership::id`.
    tracked: HashMap<String, Tracking>,
    leaders: assign::Leaders,
    has_begun: bool,
    /// The ids of those that the last bookmarks were of.
    marked: Option<HashSet<String>>,
    /// The transcripts of members that no session stands for, which the meter would find late.
    pub unwatched: Vec<PathBuf>,
}

impl Members {
    pub fn new(dirs: &Dirs, bookmarks: &Bookmarks) -> Members {
        let tracked = bookmarks.iter().filter_map(|(name, json)| {
            Some((name.strip_prefix(BOOKMARK)?.to_owned(), Tracking::restored(json)))
        });
        let fleets = Fleets::at(Home::at(dirs.openfleet.clone()));
        Members { fleets, tracked: tracked.collect(), ..Members::default() }
    }

    /// Set for every fleet that has a `FleetState`.
    pub fn fleet(&self, id: &str) -> Option<Shared> {
        self.fleets.shared(id)
    }

    /// After a restart no fleet has a last state, and the rules would take a member that they
    /// remember for gone. So they are kept waiting, while the thread's other tasks run between slices.
    pub async fn begin(&mut self, memory: &Memory) {
        let has_members = || {
            let mut members = memory.sessions.values().filter(|it| it.membership.is_some());
            !memory.ceilings.member_stops.is_empty()
                || members.any(|it| it.is_live() || it.stop.is_some())
        };
        if !std::mem::replace(&mut self.has_begun, true) && has_members() {
            while self.fleets.read(host::now(), &mut Vec::new()) && self.fleets.is_behind {
                tokio::task::yield_now().await;
            }
        }
    }

    pub fn pass(&mut self, machine: &Machine, reading: &mut Reading) -> Vec<FleetState> {
        self.fleets.blocking = if machine.is_last { Blocking::Allowed } else { Blocking::Never };
        self.unwatched.clear();
        if !self.fleets.read(machine.now, &mut reading.problems) {
            return Vec::new();
        }
        let (dir, mut states) = (self.fleets.home.fleets_dir(), Vec::new());
        for summary in self.fleets.summaries() {
            reading.dirs.insert(dir.join(&summary.state.fleet).into());
            reading.problems.extend(summary.lost_ceiling.clone());
            states.push(summary.state.clone());
        }
        reading.dirs.insert(dir.into());
        let successors = self.check(&mut states, machine, reading);
        if !self.fleets.is_behind {
            self.fleets.joined = successors.iter().map(|it| it.fleet.clone()).collect();
        }
        if !self.fleets.is_behind && self.fleets.joined.iter().any(|id| self.fleet(id).is_none()) {
            // One is to join a fleet that is dormant, or has no directory yet.
            self.fleets.read(machine.now, &mut Vec::new());
        }
        reading.behind |= self.fleets.is_behind;
        for successor in successors.into_iter().filter(|_| !self.fleets.is_behind) {
            let (fleet, successors) = (successor.fleet.clone(), vec![successor]);
            match states.iter_mut().find(|state| state.fleet == fleet) {
                Some(state) => state.successors.extend(successors),
                None => states.push(FleetState { fleet, successors, ..FleetState::default() }),
            }
        }
        states
    }

    /// Fills in what only the machine can tell about each member.
    fn check(
        &mut self,
        states: &mut [FleetState],
        machine: &Machine,
        reading: &mut Reading,
    ) -> Vec<Successor> {
        let fleets = &self.fleets;
        let members = states.iter_mut().flat_map(|state| &mut state.members);
        let mut checks = Vec::new();
        for (member, facts) in members.zip(fleets.summaries().flat_map(|it| &it.facts)) {
            let tracking = self.tracked.remove(&member.place.id()).unwrap_or_default();
            let links = fleets.links.of_member(&member.place.fleet, &member.place.member);
            checks.push(Check::open(member, tracking, facts, links, machine));
        }
        checks.sort_by_key(|check| check.member.period.from);

        let strays = assign::assign(&mut checks, fleets, &mut self.leaders, machine);
        checks.iter_mut().for_each(Check::correct_times);
        divide::divide(&mut checks);
        let found = resumed::successors(&strays, &checks, fleets, machine.now);
        reading.expectant |= found.is_imminent;

        // What is known of the members of a fleet that has not been read is kept.
        let is_unread =
            |id: &str| fleets.unreadable.iter().any(|it| id.split('/').next() == Some(it));
        self.tracked.retain(|id, _| fleets.is_behind || is_unread(id));
        for mut check in checks {
            let id = check.member.place.id();
            let uncounted =
                |why| format!("the spend of the member {id} is not counted, since {why}");
            reading.problems.extend(check.lasting_blind_spot().map(uncounted));
            self.unwatched.extend(check.unwatched());
            self.tracked.insert(id, check.tracking);
        }
        found.successors
    }

    pub fn bookmark(&mut self, marker: &mut Bookmarker) {
        let marked = Some(self.tracked.keys().cloned().collect::<HashSet<_>>());
        if std::mem::replace(&mut self.marked, marked) != self.marked {
            marker.retain(BOOKMARK, |id| self.tracked.contains_key(id));
        }
        for (id, tracking) in &mut self.tracked {
            if let Some(json) = tracking.saved() {
                marker.put(format!("{BOOKMARK}{id}"), json.to_string());
            }
        }
    }
}
