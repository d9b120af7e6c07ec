//! Follows OpenFleet's ledgers, and says how each fleet and each of this host's members stands.

mod trace;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
pub use trace::Scene;
use trace::Trace;

use crate::host::dirs::Dirs;
use crate::host::process;
use crate::host::watch::Paths;
use crate::model::{Roll, Span, Stamp};
use crate::openfleet::{Home, Seats, Shared};

/// How often the ledgers of a fleet in which nothing runs are looked at.
const DORMANT: Duration = Duration::from_secs(3);
/// A roll depends a little on the time.
const ROLL_LASTS: Span = Span::mins(10);

pub struct Members {
    home: Home,
    user_home: PathBuf,
    fleets: BTreeMap<String, Followed>,
    seats: Seats,
    traces: HashMap<String, Trace>,
    /// The transcripts of members that no session stands for, which the meter would find late.
    pub unwatched: Vec<PathBuf>,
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
    },
}

impl Members {
    pub fn new(dirs: &Dirs) -> Members {
        let (fleets, seats, traces, unwatched) = Default::default();
        let home = Home::at(dirs.openfleet.clone());
        Members { home, user_home: dirs.home.clone(), fleets, seats, traces, unwatched }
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
        self.unwatched.clear();
        if ids.is_empty() {
            return Vec::new();
        }
        dirs.insert(self.home.fleets_dir().into());
        let reseated = self.seats.refresh(&self.home);
        let (current, mut rolls) = (self.home.current(), Vec::new());
        for id in ids {
            match self.follow(&id, id == current, reseated, scene.now) {
                Ok(roll) => rolls.extend(roll),
                Err(error) => {
                    problems.push(format!("{error:#}, so the ceilings of {id} do not hold"))
                }
            }
        }

        let mut traces = std::mem::take(&mut self.traces);
        let herd = std::cell::LazyCell::new(|| crate::openfleet::herd::read(&self.user_home));
        for roll in &mut rolls {
            dirs.insert(self.home.fleets_dir().join(&roll.fleet).into());
            let Some(fleet) = self.fleet(&roll.fleet) else { continue };
            problems.extend(fleet.get().lost_ceiling());
            for member in &mut roll.members {
                let (id, facts) = (member.place.id(), fleet.get().facts(&member.place.member));
                let mut trace = traces.remove(&id).unwrap_or_default();
                trace.follow(member, &facts, &self.seats, || herd.as_deref(), scene);
                self.unwatched.append(&mut trace.unwatched);
                self.traces.insert(id, trace);
            }
        }
        rolls
    }

    fn follow(
        &mut self,
        id: &str,
        is_current: bool,
        reseated: bool,
        now: Timestamp,
    ) -> Result<Option<Roll>> {
        if let Some(Followed::Dormant { stamps, looked_at }) = self.fleets.get_mut(id) {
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
            Some(stamps) => *followed = Followed::Dormant { stamps, looked_at: Instant::now() },
            None => return Ok(Some(roll)),
        }
        Ok(None)
    }
}
