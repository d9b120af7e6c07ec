//! Follows OpenFleet's ledgers, and says how each fleet and each of this host's members stands.

mod assign;
mod divide;
mod means;
mod resumed;
mod terminal;
mod trace;

use std::cell::{LazyCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use resumed::Ended;
use trace::{Case, Trace};

use crate::host::dirs::Dirs;
use crate::host::process;
use crate::host::tmux::Listed;
use crate::host::watch::Paths;
use crate::model::{Bookmarks, Roll, SessionId, Sighting, Span, Stamp, Successor};
use crate::observe::meter::Accounts;
use crate::openfleet::{Home, Seats, Shared};

/// How often the ledgers of a fleet in which nothing runs are looked at.
const DORMANT: Duration = Duration::from_secs(3);
/// A roll depends a little on the time.
const ROLL_LASTS: Span = Span::mins(10);
const BOOKMARK: &str = "member ";

pub struct Scene<'a> {
    pub now: Timestamp,
    pub sightings: &'a [Sighting],
    pub panes: &'a [(&'a PathBuf, &'a Listed)],
    pub accounts: &'a dyn Fn() -> Accounts,
    /// Nothing was out of sight, so what was not found is not there.
    pub is_whole: bool,
    /// It looks once, so there is no later look to wait for.
    pub is_last: bool,
}

pub struct Members {
    home: Home,
    user_home: PathBuf,
    fleets: BTreeMap<String, Followed>,
    seats: Seats,
    traces: HashMap<String, Trace>,
    leaders: assign::Leaders,
    /// The transcripts of members that no session stands for, which the meter would find late.
    pub unwatched: Vec<PathBuf>,
    /// Another pass is wanted soon.
    pub is_expectant: bool,
}

enum Followed {
    Awake {
        fleet: Shared,
        roll: Option<(u64, Timestamp, Roll)>,
    },
    /// Its lines are forgotten until a ledger changes.
    Dormant {
        stamps: Vec<Stamp>,
        looked_at: Instant,
        /// When each member that has been asked about ended.
        ends: RefCell<HashMap<String, Option<Timestamp>>>,
    },
}

impl Followed {
    /// The first moment after a member's end.
    fn until(&self, home: &Home, fleet: &str, member: &str) -> Option<Timestamp> {
        match self {
            Followed::Awake { fleet, .. } => fleet.get().until(member),
            Followed::Dormant { ends, .. } => {
                *ends.borrow_mut().entry(member.into()).or_insert_with(|| {
                    let mut fleet = home.fleet(fleet).ok()?;
                    fleet.focus_on([member.into()]).ok()?;
                    fleet.until(member)
                })
            }
        }
    }
}

impl Members {
    pub fn new(dirs: &Dirs, bookmarks: &Bookmarks) -> Members {
        let (fleets, seats, leaders, unwatched, is_expectant) = Default::default();
        let traces = bookmarks.iter().filter_map(|(name, json)| {
            Some((name.strip_prefix(BOOKMARK)?.to_owned(), Trace::restored(json)))
        });
        let traces = traces.collect();
        let home = Home::at(dirs.openfleet.clone());
        Members {
            home,
            user_home: dirs.home.clone(),
            fleets,
            seats,
            traces,
            leaders,
            unwatched,
            is_expectant,
        }
    }

    /// Set for every fleet that has a roll.
    pub fn fleet(&self, id: &str) -> Option<Shared> {
        match self.fleets.get(id)? {
            Followed::Awake { fleet, .. } => Some(fleet.clone()),
            Followed::Dormant { .. } => None,
        }
    }

    /// Adds the directories in which a change is worth a pass, and what cannot be read.
    pub fn pass(
        &mut self,
        scene: &Scene,
        dirs: &mut Paths,
        problems: &mut Vec<String>,
    ) -> Vec<Roll> {
        let ids = self.home.fleet_ids().unwrap_or_else(|error| {
            problems.push(format!("cannot read {}: {error}", self.home.fleets_dir().display()));
            Vec::new()
        });
        self.fleets.retain(|id, _| ids.binary_search(id).is_ok());
        (self.unwatched, self.is_expectant) = Default::default();
        if ids.is_empty() {
            return Vec::new();
        }
        dirs.insert(self.home.fleets_dir().into());
        let reseated = self.seats.refresh(&self.home);
        let (current, mut rolls, mut unread) = (self.home.current(), Vec::new(), Vec::new());
        for id in ids {
            match self.follow(&id, id == current, reseated, scene.now) {
                Ok(roll) => rolls.extend(roll),
                Err(error) => {
                    problems.push(format!("{error:#}, so the ceilings of {id} do not hold"));
                    unread.push(id);
                }
            }
        }

        for roll in &rolls {
            dirs.insert(self.home.fleets_dir().join(&roll.fleet).into());
            problems.extend(self.fleet(&roll.fleet).and_then(|fleet| fleet.get().lost_ceiling()));
        }
        for successor in self.trace(&mut rolls, &unread, scene, problems) {
            let fleet = successor.fleet.clone();
            if !rolls.iter().any(|roll| roll.fleet == fleet) {
                let Ok(unread) = self.home.fleet(&fleet) else { continue };
                let awake = Followed::Awake { fleet: Shared::new(unread), roll: None };
                self.fleets.insert(fleet.clone(), awake);
                rolls.push(Roll { fleet: fleet.clone(), ..Roll::default() });
            }
            let roll = rolls.iter_mut().find(|roll| roll.fleet == fleet);
            roll.into_iter().for_each(|roll| roll.successors.push(successor.clone()));
        }
        rolls
    }

    /// Fills in what only the machine can tell about each member. What is known of the members of
    /// the `unread` fleets is kept.
    fn trace(
        &mut self,
        rolls: &mut [Roll],
        unread: &[String],
        scene: &Scene,
        problems: &mut Vec<String>,
    ) -> Vec<Successor> {
        let herd = LazyCell::new(|| crate::openfleet::herd::read(&self.user_home));
        let mut cases = Vec::new();
        for roll in rolls {
            let Some(fleet) = self.fleet(&roll.fleet) else { continue };
            for member in &mut roll.members {
                let trace = self.traces.remove(&member.place.id()).unwrap_or_default();
                let facts = fleet.get().facts(&member.place.member);
                let seatings = self.seats.of(&roll.fleet, &member.place.member);
                cases.push(Case::open(member, trace, facts, seatings, || herd.as_deref(), scene));
            }
        }
        cases.sort_by_key(|case| case.member.stint.from);
        let seat = |id: &SessionId| {
            let (fleet, member) = self.seats.member_of(id)?;
            let until = self.fleets.get(fleet).and_then(|it| it.until(&self.home, fleet, member));
            Some(until.map(|until| Ended { fleet: fleet.into(), member: member.into(), until }))
        };
        let is_spoken_for = |id: &SessionId| matches!(seat(id), Some(None));
        let strays = assign::assign(&mut cases, is_spoken_for, &mut self.leaders, scene);
        cases.iter_mut().for_each(|case| case.correct_times(scene.now));
        divide::divide(&mut cases);
        let found = resumed::successors(&strays, &cases, seat, &self.home, scene.now);
        self.is_expectant = found.is_imminent;

        self.traces.retain(|id, _| unread.iter().any(|fleet| id.split('/').next() == Some(fleet)));
        for mut case in cases {
            let id = case.member.place.id();
            let uncounted =
                |why| format!("the spend of the member {id} is not counted, since {why}");
            problems.extend(case.lasting_blind_spot(scene).map(uncounted));
            self.unwatched.extend(case.unwatched());
            self.traces.insert(id, case.trace);
        }
        found.successors
    }

    pub fn bookmark(&mut self, bookmarks: &mut Bookmarks) {
        for (id, trace) in &mut self.traces {
            bookmarks.extend(trace.saved().map(|json| (format!("{BOOKMARK}{id}"), json)));
        }
    }

    fn follow(
        &mut self,
        id: &str,
        is_current: bool,
        reseated: bool,
        now: Timestamp,
    ) -> Result<Option<Roll>> {
        if let Some(Followed::Dormant { stamps, looked_at, .. }) = self.fleets.get_mut(id) {
            let is_due = looked_at.elapsed() > DORMANT;
            if is_due {
                *looked_at = Instant::now();
            }
            if !is_current && (!is_due || *stamps == self.home.fleet(id)?.stamps()) {
                return Ok(None);
            }
            self.fleets.remove(id);
        }
        let unread = self.home.fleet(id)?;
        let new = || Followed::Awake { fleet: Shared::new(unread), roll: None };
        let followed = self.fleets.entry(id.to_owned()).or_insert_with(new);
        let Followed::Awake { fleet, roll } = followed else { return Ok(None) };
        let shared = fleet.clone();
        let mut fleet = shared.get();
        // Taken first, so that a line which lands during the reading wakes it again.
        let stamps =
            roll.as_ref().is_none_or(|(.., roll)| roll.members.is_empty()).then(|| fleet.stamps());
        fleet.refresh()?;
        roll.take_if(|(version, at, _)| {
            *version != fleet.version || reseated || now > *at + ROLL_LASTS
        });
        let is_seated = |member: &str| {
            let mut processes = self.seats.of(id, member).iter().filter_map(|seat| seat.process);
            processes.any(|id| matches!(process::same(id), Ok(Some(_))))
        };
        let roll =
            roll.get_or_insert_with(|| (fleet.version, now, fleet.roll(now, is_seated))).2.clone();
        match stamps.filter(|_| roll.members.is_empty() && fleet.is_quiet(now) && !is_current) {
            Some(stamps) => {
                let (looked_at, ends) = (Instant::now(), RefCell::default());
                *followed = Followed::Dormant { stamps, looked_at, ends };
            }
            None => return Ok(Some(roll)),
        }
        Ok(None)
    }
}
