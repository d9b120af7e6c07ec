//! One fleet's directory, and what has been read of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result};
use jiff::Timestamp;
use memchr::memmem::Finder;

use super::home::{is_safe, name_in};
use super::ledger::{self, Ledgers, Line, Position};
use super::ledger_state::{Dated, End, LedgerState, Spawn};
use super::lineage::DEEPEST;
use super::record::Record;
use super::{Facts, Home};
use crate::host::tail::Progress;
use crate::model::{Amount, EndState, Stamp, text};

/// Bytes that the daemon's loop reads at a time.
pub const SLICE: u64 = 4 << 20;

/// Whether whoever holds a fleet may be kept waiting.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Blocking {
    /// A verb or a hook reads all that there is, and waits for locks.
    #[default]
    Allowed,
    /// The daemon's loop does neither. A write that would have to is left for a later pass.
    Never,
}

#[derive(Default)]
pub struct Fleet {
    pub id: String,
    pub home: Home,
    /// Goes up whenever a line has been read.
    pub version: u64,
    pub blocking: Blocking,
    /// The last reading ran out of budget, so what is known may be only a part.
    is_behind: bool,
    /// Since when another process has kept the directory's lock from the loop.
    pub(super) locked_out: Option<Instant>,
    pub(super) state: LedgerState,
    pub(super) ledgers: Ledgers,
    /// When we last wrote each member's spend, which that line's own time may be ahead of.
    pub(super) spend_written: BTreeMap<String, Timestamp>,
    /// By member.
    records: BTreeMap<String, Facts>,
    /// The files that turned out to hold no record of the member that they are named for.
    non_records: BTreeMap<String, Stamp>,
    corrupt_records: u64,
    /// If set, only the lines about the fleet itself and about these ids are read.
    focus: Option<BTreeSet<String>>,
}

fn unreadable(dir: &Path) -> String {
    format!("cannot read the ledgers in {}", dir.display())
}

/// One fleet for the loop and for the stops beside it, so that none of them reads it again.
#[derive(Clone)]
pub struct Shared(Arc<Mutex<Fleet>>);

impl Shared {
    pub fn new(fleet: Fleet) -> Shared {
        Shared(Arc::new(Mutex::new(fleet)))
    }

    pub fn get(&self) -> MutexGuard<'_, Fleet> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Fleet {
    pub(super) fn new(home: &Home, id: &str) -> Fleet {
        Fleet { id: id.to_owned(), home: home.clone(), ..Fleet::default() }
    }

    pub fn dir(&self) -> PathBuf {
        self.home.fleets_dir().join(&self.id)
    }

    pub(super) fn record_path(&self, member: &str) -> PathBuf {
        self.dir().join("members").join(format!("{member}.json"))
    }

    /// Reads what has been appended since the last call. Returns whether that was all of it, as it
    /// always is if blocking is allowed.
    pub fn refresh(&mut self) -> Result<bool> {
        self.catch_up(&mut match self.blocking {
            Blocking::Allowed => u64::MAX,
            Blocking::Never if self.is_behind => 0,
            Blocking::Never => SLICE,
        })
    }

    /// Reads on as far as the budget goes. Returns whether that was to the end.
    pub fn catch_up(&mut self, budget: &mut u64) -> Result<bool> {
        let dir = self.dir();
        let Fleet { id, state, ledgers, version, focus, .. } = self;
        let ids = focus.iter().flatten().map(String::as_str);
        let needles: Vec<Finder> = ["\"fleet."].into_iter().chain(ids).map(Finder::new).collect();
        let mentions = |line: &[u8]| needles.iter().any(|needle| needle.find(line).is_some());
        let is_wanted = |line: &[u8]| focus.is_none() || mentions(line);
        loop {
            let take = |line| {
                state.take(id, &line);
                *version += 1;
            };
            let progress =
                ledgers.read(&dir, budget, is_wanted, take).with_context(|| unreadable(&dir))?;
            if progress != Progress::Rewritten {
                self.is_behind = progress == Progress::Behind;
                return Ok(!self.is_behind);
            }
            (*state, *version) = (LedgerState::default(), *version + 1);
        }
    }

    /// With every line and every record read.
    pub fn whole(mut self) -> Result<Fleet> {
        self.look_at(None)?;
        let entries = self.dir().join("members").read_dir().into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path());
        for path in paths.filter(|path| path.extension().is_some_and(|end| end == "json")) {
            match Record::read(&path) {
                Some(record) => self.learn(&record),
                None => self.corrupt_records += 1,
            }
        }
        Ok(self)
    }

    /// Reads only what bears on these members and swarms and on those above them, which in a
    /// ledger of years is a small part.
    pub fn focus_on(&mut self, ids: impl IntoIterator<Item = String>) -> Result<()> {
        let mut wanted: BTreeSet<String> = ids.into_iter().collect();
        for _ in 0..=2 * DEEPEST {
            wanted.extend(Vec::from_iter(wanted.iter().flat_map(|id| self.above(id)).flatten()));
            if self.focus.as_ref() == Some(&wanted) {
                break;
            }
            self.look_at(Some(wanted.clone()))?;
        }
        Ok(())
    }

    fn above(&mut self, id: &str) -> [Option<String>; 3] {
        self.read_record(id);
        let Facts { parent, swarm, .. } = self.facts(id);
        [parent, swarm, self.spawn(id).and_then(|spawn| spawn.parent.clone())]
    }

    pub(super) fn look_at(&mut self, focus: Option<BTreeSet<String>>) -> Result<()> {
        (self.state, self.ledgers) = Default::default();
        self.focus = focus;
        self.refresh().map(drop)
    }

    /// Reads one member's record, unless that has been done. Returns how many bytes that took.
    pub(super) fn read_record(&mut self, member: &str) -> Option<u64> {
        let is_wanted = is_safe(member) && !self.has_record(member);
        let path = is_wanted.then(|| self.record_path(member))?;
        let known = self.non_records.get(member).copied();
        let file = path.metadata().ok().filter(|it| known != Some(Stamp::of(it)))?;
        Record::read(&path).inspect(|record| self.learn(record));
        if !self.has_record(member) {
            self.non_records.insert(member.to_owned(), Stamp::of(&file));
        }
        Some(file.len())
    }

    pub(super) fn learn(&mut self, record: &Record) {
        self.records.insert(record.member().to_owned(), record.facts());
    }

    /// Every line, in order.
    pub fn lines(&self) -> Result<Vec<Line>> {
        let (mut lines, dir, mut budget) = (Vec::new(), self.dir(), u64::MAX);
        let read = Ledgers::default().read(&dir, &mut budget, |_| true, |line| lines.push(line));
        read.with_context(|| unreadable(&dir))?;
        lines.sort_by_key(|line| line.place);
        Ok(lines)
    }

    /// Differs once any ledger has changed.
    pub fn stamps(&self) -> Vec<Stamp> {
        let files = ledger::files(&self.dir()).unwrap_or_default();
        files.iter().filter_map(|path| Some(Stamp::of(&path.metadata().ok()?))).collect()
    }

    pub fn is_implicit(&self) -> bool {
        self.state.open.is_none()
    }

    pub fn sysop(&self) -> &str {
        let named = self.state.open.as_ref().map(|open| open.fact.0.as_str());
        let by_id = self.id.contains('@').then_some(self.id.as_str());
        named.filter(|sysop| !sysop.is_empty()).or(by_id).unwrap_or(&self.home.implicit)
    }

    /// Those with a record, a start line or a piece.
    pub fn member_ids(&self) -> BTreeSet<&str> {
        let entries = self.state.members.iter();
        let named = entries.filter(|(_, entry)| entry.start.is_some() || entry.piece.is_some());
        named.map(|(id, _)| id).chain(self.records.keys()).map(String::as_str).collect()
    }

    pub fn has_record(&self, member: &str) -> bool {
        self.records.contains_key(member)
    }

    /// From its record, else its start line, else its piece. The start line says where and when it
    /// really started.
    pub fn facts(&self, member: &str) -> Facts {
        let entry = self.state.members.get(member);
        let of = |dated: &Option<Box<Dated<Facts>>>| dated.as_ref().map(|dated| dated.fact.clone());
        let start = entry.and_then(|entry| of(&entry.start)).unwrap_or_default();
        let piece = entry.and_then(|entry| of(&entry.piece)).unwrap_or_default();
        let began = Facts { started: start.started, host: start.host.clone(), ..Facts::default() };
        began.or(self.records.get(member).cloned().unwrap_or_default()).or(start).or(piece)
    }

    /// Two machines can have one name, so a member that only another's ledger knows of is not ours.
    pub fn is_here(&self, member: &str, facts: &Facts) -> bool {
        let start = self.state.members.get(member).and_then(|entry| entry.start.as_ref());
        let is_copied = start.is_some_and(|it| self.ledgers.is_copy(it.place));
        facts.host.as_ref().is_none_or(|host| host.eq_ignore_ascii_case(&self.home.host))
            && (!is_copied || self.records.contains_key(member))
    }

    pub fn has_started(&self, member: &str) -> bool {
        self.state.members.get(member).is_some_and(|entry| entry.start.is_some())
    }

    pub(super) fn end(&self, member: &str) -> Option<&Dated<End>> {
        self.state.members.get(member)?.end()
    }

    pub fn end_state(&self, member: &str) -> Option<EndState> {
        Some(self.end(member)?.fact.state)
    }

    /// It has an end line that no later one can replace.
    pub fn is_over(&self, member: &str) -> bool {
        self.end_state(member).is_some_and(|state| state != EndState::Lost)
    }

    pub fn spend(&self, member: &str) -> Option<&Amount> {
        Some(&self.state.members.get(member)?.spend.as_ref()?.fact)
    }

    pub(super) fn spawned_at(&self, swarm: &str) -> Option<Position> {
        Some(self.state.swarms.get(swarm)?.spawn.as_ref()?.place)
    }

    pub(super) fn spawn(&self, swarm: &str) -> Option<&Spawn> {
        Some(&self.state.swarms.get(swarm)?.spawn.as_ref()?.fact)
    }

    pub fn swarm_state(&self, swarm: &str) -> Option<EndState> {
        Some(self.state.swarms.get(swarm)?.end.as_ref()?.fact.state)
    }

    /// How many lines, and how many records, have been skipped.
    pub fn corrupt(&self) -> (u64, u64) {
        (self.ledgers.corrupt() + self.state.senseless.len() as u64, self.corrupt_records)
    }

    /// It was opened, and the line with its ceiling is among those that cannot be read.
    pub fn lost_ceiling(&self) -> Option<String> {
        let is_bare = self.is_implicit() && !self.state.caps.contains_key(&self.id);
        (is_bare && name_in(&self.id).is_some() && self.corrupt().0 > 0).then(|| {
            let id = &self.id;
            format!("the line that opened {id} cannot be read, so it has no budget or deadline; set them again with `fleet-atc fleet cap {id}`")
        })
    }

    /// What is wrong with its files.
    pub fn flaws(&self) -> Vec<String> {
        let (lines, records) = self.corrupt();
        let counts = [
            (lines, "corrupt ledger line is", "corrupt ledger lines are"),
            (records, "corrupt record is", "corrupt records are"),
        ];
        let skipped = (counts.into_iter().filter(|(count, ..)| *count > 0))
            .map(|(count, one, many)| format!("{} skipped", text::counted(count, one, many)));
        let terms = self.terms();
        let unset = |key| format!("its ceiling's {key} cannot be read, so is unset");
        let unreadable = terms.unreadable().map(unset);
        skipped.chain(self.lost_ceiling()).chain(unreadable).chain(self.tangles()).collect()
    }
}
