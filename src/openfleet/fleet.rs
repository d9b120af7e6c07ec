//! One fleet's directory, and what has been read of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use jiff::Timestamp;
use memchr::memmem::Finder;

use super::fold::{Dated, End, Fold, Spawn};
use super::home::{is_safe, name_in};
use super::ledger::{self, Ledgers, Line};
use super::lineage::DEEPEST;
use super::record::Record;
use super::{Facts, Home};
use crate::model::{Amount, EndState, Stamp, text};

pub struct Fleet {
    pub id: String,
    pub home: Home,
    /// Goes up whenever a line has been read.
    pub version: u64,
    pub(super) fold: Fold,
    pub(super) ledgers: Ledgers,
    /// When we last wrote each member's spend, which that line's own time may be ahead of.
    pub(super) spend_written: BTreeMap<String, Timestamp>,
    /// By member.
    records: BTreeMap<String, Facts>,
    corrupt_records: u64,
    /// If set, only the lines about the fleet itself and about these ids are read.
    focus: Option<BTreeSet<String>>,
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
        Fleet {
            id: id.to_owned(),
            home: home.clone(),
            version: 0,
            fold: Fold::default(),
            ledgers: Ledgers::default(),
            spend_written: BTreeMap::new(),
            records: BTreeMap::new(),
            corrupt_records: 0,
            focus: None,
        }
    }

    pub fn dir(&self) -> PathBuf {
        self.home.fleets_dir().join(&self.id)
    }

    pub(super) fn record_path(&self, member: &str) -> PathBuf {
        self.dir().join("members").join(format!("{member}.json"))
    }

    fn unreadable(&self) -> String {
        format!("cannot read the ledgers in {}", self.dir().display())
    }

    /// Reads what has been appended since the last call.
    pub fn refresh(&mut self) -> Result<()> {
        let (dir, context) = (self.dir(), self.unreadable());
        let Fleet { id, fold, ledgers, version, focus, .. } = self;
        let ids = focus.iter().flatten().map(String::as_str);
        let needles: Vec<Finder> = ["\"fleet."].into_iter().chain(ids).map(Finder::new).collect();
        let is_wanted = |line: &[u8]| {
            focus.is_none() || needles.iter().any(|needle| needle.find(line).is_some())
        };
        loop {
            let take = |line| {
                fold.take(id, &line);
                *version += 1;
            };
            if ledgers.read(&dir, is_wanted, take).context(context.clone())? {
                return Ok(());
            }
            (*fold, *version) = (Fold::default(), *version + 1);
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
            wanted.extend(self.above(&wanted));
            if self.focus.as_ref() == Some(&wanted) {
                break;
            }
            self.look_at(Some(wanted.clone()))?;
        }
        Ok(())
    }

    fn above(&mut self, ids: &BTreeSet<String>) -> Vec<String> {
        ids.iter().for_each(|id| self.read_record(id));
        let next = |id: &String| {
            let Facts { parent, swarm, .. } = self.facts(id);
            [parent, swarm, self.spawn(id).and_then(|spawn| spawn.parent.clone())]
        };
        ids.iter().flat_map(next).flatten().collect()
    }

    pub(super) fn look_at(&mut self, focus: Option<BTreeSet<String>>) -> Result<()> {
        (self.focus, self.fold, self.ledgers) = (focus, Fold::default(), Ledgers::default());
        self.refresh()
    }

    /// Reads one member's record, unless that has been done.
    pub(super) fn read_record(&mut self, member: &str) {
        if is_safe(member) && !self.records.contains_key(member) {
            Record::read(&self.record_path(member)).inspect(|record| self.learn(record));
        }
    }

    pub(super) fn learn(&mut self, record: &Record) {
        self.records.insert(record.member().to_owned(), record.facts());
    }

    /// Every line, in order.
    pub fn lines(&self) -> Result<Vec<Line>> {
        let mut lines = Vec::new();
        (Ledgers::default().read(&self.dir(), |_| true, |line| lines.push(line)))
            .with_context(|| self.unreadable())?;
        lines.sort_by_key(|line| line.place);
        Ok(lines)
    }

    /// Differs once any ledger has changed.
    pub fn stamps(&self) -> Vec<Stamp> {
        let files = ledger::files(&self.dir()).unwrap_or_default();
        files.iter().filter_map(|path| Some(Stamp::of(&path.metadata().ok()?))).collect()
    }

    pub fn is_implicit(&self) -> bool {
        self.fold.open.is_none()
    }

    pub fn sysop(&self) -> &str {
        let named = self.fold.open.as_ref().map(|open| open.fact.0.as_str());
        let by_id = self.id.contains('@').then_some(self.id.as_str());
        named.filter(|sysop| !sysop.is_empty()).or(by_id).unwrap_or(&self.home.implicit)
    }

    /// Those with a record, a start line or a piece.
    pub fn member_ids(&self) -> BTreeSet<&str> {
        let entries = self.fold.members.iter();
        let named = entries.filter(|(_, entry)| entry.start.is_some() || entry.piece.is_some());
        named.map(|(id, _)| id).chain(self.records.keys()).map(String::as_str).collect()
    }

    pub fn has_record(&self, member: &str) -> bool {
        self.records.contains_key(member)
    }

    /// From its record, else its start line, else its piece. The start line says where and when it
    /// really started.
    pub fn facts(&self, member: &str) -> Facts {
        let entry = self.fold.members.get(member);
        let of = |dated: &Option<Box<Dated<Facts>>>| dated.as_ref().map(|dated| dated.fact.clone());
        let start = entry.and_then(|entry| of(&entry.start)).unwrap_or_default();
        let piece = entry.and_then(|entry| of(&entry.piece)).unwrap_or_default();
        let began = Facts { started: start.started, host: start.host.clone(), ..Facts::default() };
        began.or(self.records.get(member).cloned().unwrap_or_default()).or(start).or(piece)
    }

    pub fn is_here(&self, facts: &Facts) -> bool {
        facts.host.as_ref().is_none_or(|host| host.eq_ignore_ascii_case(&self.home.host))
    }

    pub fn has_started(&self, member: &str) -> bool {
        self.fold.members.get(member).is_some_and(|entry| entry.start.is_some())
    }

    pub(super) fn end(&self, member: &str) -> Option<&Dated<End>> {
        self.fold.members.get(member)?.end()
    }

    pub fn end_state(&self, member: &str) -> Option<EndState> {
        Some(self.end(member)?.fact.state)
    }

    /// It has an end line that no later one can replace.
    pub fn is_over(&self, member: &str) -> bool {
        self.end_state(member).is_some_and(|state| state != EndState::Lost)
    }

    pub fn spend(&self, member: &str) -> Option<&Amount> {
        Some(&self.fold.members.get(member)?.spend.as_ref()?.fact)
    }

    pub(super) fn spawn(&self, swarm: &str) -> Option<&Spawn> {
        Some(&self.fold.swarms.get(swarm)?.spawn.as_ref()?.fact)
    }

    pub fn swarm_state(&self, swarm: &str) -> Option<EndState> {
        Some(self.fold.swarms.get(swarm)?.end.as_ref()?.fact.state)
    }

    /// How many lines, and how many records, have been skipped.
    pub fn corrupt(&self) -> (u64, u64) {
        (self.ledgers.corrupt() + self.fold.senseless.len() as u64, self.corrupt_records)
    }

    /// It was opened, and the line with its ceiling is among those that cannot be read.
    pub fn lost_ceiling(&self) -> Option<String> {
        let is_bare = self.is_implicit() && !self.fold.caps.contains_key(&self.id);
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
        let unreadable = terms
            .unreadable()
            .map(|key| format!("its ceiling's {key} cannot be read, so is unset"));
        skipped.chain(self.lost_ceiling()).chain(unreadable).chain(self.tangles()).collect()
    }
}
