//! The spend meter: reads what is new in every transcript, old sessions' too, into the ledger.

mod bursts;
mod queues;
mod worker;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use worker::{Count, CountRequest, Worker};

use crate::engine::{self, Metered};
use crate::host::file;
use crate::host::tail::{Cursor, Line, Progress};
use crate::model::{
    Billing, Charge, Conversation, ConversationInfo, EngineName, Reply, Session, SessionId, Span,
    Spend, SpendByPeriod, SpendPeriod, Stamp, Tallies, Tally, Usage,
};
use crate::policy::Policy;
use crate::store::{Batch, Ledger};

/// Several times the longest reply that a model can write.
const LONGEST_LINE: usize = 4 << 20;
/// Bytes of one file in one round.
const SLICE: u64 = 8 << 20;
/// Raised when the engines find more in a file than they did, or a model has a new `long_above`.
/// Every file is then read again.
const READER: u32 = 1;

/// The engines' config directories.
pub type Accounts = BTreeSet<(EngineName, PathBuf)>;

pub struct Meter {
    ledger: Ledger,
    /// Files with something unread, the next one last.
    queue: Vec<Unread>,
    /// The conversations that have had a reply entered since `periods` was last called.
    touched: HashSet<SessionId>,
    /// All that it has read, with any repeats.
    entered: Spend,
    /// Why each of these could not be read when it was last tried.
    unreadable: BTreeMap<PathBuf, io::Error>,
}

struct Unread {
    file: Metered,
    place: ReadState,
    size: u64,
    born: i64,
    changed_at: SystemTime,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct ReadState {
    reader: u32,
    cursor: Cursor,
    /// In place of the cursor, for a file that is one document: the version that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    whole: Option<Stamp>,
    /// What the engine's counter has saved.
    counter: Value,
    #[serde(rename = "particulars")]
    info: ConversationInfo,
}

/// What one conversation spent on one model, at about one time.
pub struct Item<'a> {
    pub at: Timestamp,
    pub conversation: &'a Conversation,
    pub info: &'a ConversationInfo,
    pub model: &'a str,
    pub billing: Billing,
    pub spend: Spend,
}

impl Item<'_> {
    fn tally(&self) -> Tally {
        let cwd = self.info.cwd.clone().unwrap_or_default();
        Tally { conversation: self.conversation.clone(), cwd, spend: self.spend }
    }

    /// What tells its session from any other, and what that is called: two can share a name.
    pub fn owner(&self, holder: Option<&Session>) -> (String, String) {
        let (id, title) = (&self.conversation.id.0, &self.info.title);
        match holder {
            Some(session) => (session.key.to_string(), session.seen.name.clone()),
            None => (id.clone(), title.as_ref().unwrap_or(id).clone()),
        }
    }
}

impl Meter {
    pub fn new(ledger: Ledger) -> Meter {
        let (queue, touched, entered, unreadable) = Default::default();
        Meter { ledger, queue, touched, entered, unreadable }
    }

    /// Says that some spend is missing from every count, if any is.
    pub fn gap(&self) -> Option<String> {
        let (path, error) = self.unreadable.first_key_value()?;
        let others = if self.unreadable.len() > 1 { ", and in other files," } else { "" };
        Some(format!("the spend in {}{others} is not counted: {error}", path.display()))
    }

    /// Queues every file of these accounts that has changed, the newest to be read first.
    pub fn sweep(&mut self, accounts: &Accounts) -> Result<()> {
        let mut places = self.ledger.places()?;
        let files = accounts.iter().flat_map(|(name, dir)| engine::named(*name).metered(dir, None));
        let unread = files.filter_map(|it| unread(places.remove(&*it.path.to_string_lossy()), it));
        self.queue = unread.collect();
        self.queue.sort_by_key(|it| it.changed_at);
        let queued: HashSet<&PathBuf> = self.queue.iter().map(|it| &it.file.path).collect();
        self.unreadable.retain(|path, _| queued.contains(path));
        let is_gone = |path: &&String| std::fs::exists(path).is_ok_and(|exists| !exists);
        self.ledger.forget_files(places.keys().filter(is_gone))
    }

    /// Puts those of these files that have changed at the head of the queue.
    pub fn hurry(&mut self, files: Vec<Metered>) -> Result<()> {
        let mut changed = Vec::new();
        for file in files {
            changed.extend(unread(self.ledger.place(&file.path.to_string_lossy())?, file));
        }
        let mut paths = HashSet::new();
        changed.retain(|it| paths.insert(it.file.path.clone().into_os_string()));
        self.queue.retain(|it| !paths.contains(it.file.path.as_os_str()));
        self.queue.append(&mut changed);
        Ok(())
    }

    /// About how many bytes are queued; zero only if no file is.
    pub fn backlog(&self) -> u64 {
        self.queue.iter().map(Unread::left).sum()
    }

    /// Reads a slice's worth for each thread, and enters it in one transaction.
    pub fn advance(&mut self, threads: usize, policy: &Policy) -> Result<()> {
        let mut budget = SLICE * (2 * threads as u64 - 1);
        let mut round = Vec::new();
        while let Some(unread) = self.queue.pop_if(|_| budget > 0) {
            budget = budget.saturating_sub(unread.left().min(SLICE));
            round.push(unread);
        }
        let round = Mutex::new(round);
        let work = || {
            let next = || round.lock().ok()?.pop();
            let read = |unread: Unread| (unread.file.path.clone(), read(unread, policy));
            std::iter::from_fn(next).map(read).collect::<Vec<_>>()
        };
        let results = std::thread::scope(|scope| {
            let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
            let helped = helpers.into_iter().flat_map(|it| it.join().unwrap_or_default());
            Vec::from_iter(work().into_iter().chain(helped))
        });
        let (mut batches, mut unfinished) = (Vec::new(), Vec::new());
        for (path, result) in results {
            self.unreadable.remove(&path);
            match result {
                Ok((batch, rest)) => {
                    batches.push(batch);
                    unfinished.extend(rest);
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => drop(self.unreadable.insert(path, error)),
            }
        }
        self.ledger.enter(&batches)?;
        let mut rates = HashMap::new();
        for Charge { tariff, usage, .. } in batches.iter().flat_map(|batch| &batch.charges) {
            self.entered +=
                rates.entry(tariff).or_insert_with(|| policy.prices.rates(tariff)).apply(*usage);
        }
        self.touched.extend(batches.into_iter().map(|batch| batch.conversation.id));
        self.queue.extend(unfinished);
        Ok(())
    }

    /// Gives `each` all the spend since a time, at the prices of this policy.
    pub fn itemise(
        &mut self,
        since: Timestamp,
        policy: &Policy,
        each: impl FnMut(Item),
    ) -> Result<()> {
        self.itemise_by(since, Span::hours(1), policy, each)
    }

    /// The same, with times that are true to within `step`.
    pub fn itemise_by(
        &mut self,
        since: Timestamp,
        step: Span,
        policy: &Policy,
        mut each: impl FnMut(Item),
    ) -> Result<()> {
        let extract = self.ledger.extract(since, step < Span::mins(15))?;
        let rates: HashMap<_, _> =
            extract.tariffs.iter().map(|(id, tariff)| (id, policy.prices.rates(tariff))).collect();
        for (at, conversation, tariff, usage) in &extract.entries {
            let (conversation, info) = &extract.conversations[conversation];
            let (spend, tariff) = (rates[tariff].apply(*usage), &extract.tariffs[tariff]);
            let billing = tariff.billing.or(info.billing).unwrap_or(Billing::Unknown);
            each(Item { at: *at, conversation, info, model: &tariff.model, billing, spend });
        }
        Ok(())
    }

    /// What each of these conversations has ever spent.
    pub fn totals(&self, ids: &[&SessionId], policy: &Policy) -> Result<HashMap<SessionId, Spend>> {
        let (mut totals, mut rates) = (HashMap::<_, Spend>::new(), HashMap::new());
        for (id, tariff, usage) in self.ledger.usage_by_id(ids)? {
            let rates =
                rates.entry(tariff).or_insert_with_key(|tariff| policy.prices.rates(tariff));
            *totals.entry(id).or_default() += rates.apply(usage);
        }
        Ok(totals)
    }

    /// `known` is the last result, of which only the parts that may have changed are counted again.
    pub fn periods(
        &mut self,
        wanted: &[SpendPeriod],
        known: &SpendByPeriod,
        policy: &Policy,
    ) -> Result<SpendByPeriod> {
        let touched = std::mem::take(&mut self.touched);
        let count = |period: &SpendPeriod| {
            let is_same = !period.conversations.iter().any(|id| touched.contains(id));
            if let Some(spend) = known.get(period).filter(|_| is_same) {
                return Ok((period.clone(), *spend));
            }
            let mut spend = Spend::default();
            for id in &period.conversations {
                for time in period.times_of(id) {
                    for (tariff, usage) in self.ledger.usage_of(id, time.start, time.end)? {
                        spend += policy.prices.rates(&tariff).apply(usage);
                    }
                }
            }
            Ok((period.clone(), spend))
        };
        wanted.iter().map(count).collect()
    }

    pub fn tallies(&mut self, starts: &BTreeSet<Timestamp>, policy: &Policy) -> Result<Tallies> {
        let tally = |&since: &Timestamp| {
            let mut tallies: HashMap<Conversation, Tally> = HashMap::new();
            self.itemise(since, policy, |item| match tallies.get_mut(item.conversation) {
                Some(tally) => tally.spend += item.spend,
                None => drop(tallies.insert(item.conversation.clone(), item.tally())),
            })?;
            Ok((since, tallies.into_values().collect()))
        };
        starts.iter().map(tally).collect()
    }

    /// Oldest first.
    fn replies(&mut self, since: Timestamp, policy: &Policy) -> Result<Vec<Reply>> {
        let mut replies = Vec::new();
        let keep = |item: Item| replies.push(Reply { at: item.at, tally: item.tally() });
        self.itemise_by(since, Span::ZERO, policy, keep)?;
        replies.sort_by_key(|reply| reply.at);
        Ok(replies)
    }
}

impl Unread {
    fn left(&self) -> u64 {
        self.size.saturating_sub(self.place.cursor.offset()).max(1)
    }
}

/// `None` if it has not changed since it was read.
fn unread(place: Option<String>, file: Metered) -> Option<Unread> {
    let metadata = file.path.metadata().ok()?;
    let place = place.and_then(|json| serde_json::from_str::<ReadState>(&json).ok());
    let fresh = || ReadState { reader: READER, ..ReadState::default() };
    let place = place.filter(|it| it.reader == READER).unwrap_or_else(fresh);
    let stamp = Stamp::of(&metadata);
    if place.cursor.is_at_end_of(stamp) || place.whole == Some(stamp) {
        return None;
    }
    let changed = metadata.modified().ok()?;
    let made = metadata.created().map_or(changed, |made| made.min(changed));
    let born = Timestamp::try_from(made).ok()?.as_millisecond();
    Some(Unread { file, place, size: metadata.len(), born, changed_at: changed })
}

/// One slice of a file, and the file again if there is more. One that cannot be read now is met
/// again at the next sweep.
fn read(mut unread: Unread, policy: &Policy) -> io::Result<(Batch, Option<Unread>)> {
    let Unread { file, place, born, .. } = &mut unread;
    let mut counter = engine::named(file.conversation.engine).counter(&place.counter);
    let (mut charges, now) = (Vec::<Charge>::new(), Timestamp::now());
    let mut take = |record: &[u8]| {
        for charge in counter.count(record, &mut place.info) {
            // Most replies are several lines in a row with the same counts.
            let is_same = |it: &Charge| {
                (&it.id, &it.given_id, it.usage) == (&charge.id, &charge.given_id, charge.usage)
            };
            if charge.usage != Usage::default() && !charges.last().is_some_and(is_same) {
                charges.push(charge);
            }
        }
    };
    let progress = if file.path.extension().is_some_and(|it| it == "json") {
        // One that is caught half written has another stamp once it is whole.
        place.whole = Some(Stamp::of(&file.path.metadata()?));
        take(&file::read(&file.path)?);
        Progress::UpToDate
    } else {
        place.cursor.read(&file.path, LONGEST_LINE, &mut SLICE.clone(), |line| {
            if let Line::Whole(line) = line {
                take(line);
            }
        })?
    };
    place.counter = counter.save();
    if progress == Progress::Rewritten {
        (place.cursor, place.counter) = Default::default();
    }
    let mut thresholds: HashMap<String, Option<u64>> = HashMap::new();
    for Charge { at, tariff, prompt, .. } in &mut charges {
        let look_up = || policy.prices.long_above(&tariff.model);
        let threshold = *thresholds.entry(tariff.model.clone()).or_insert_with(look_up);
        tariff.long = threshold.is_some_and(|threshold| *prompt > threshold);
        // Spend from the future would count against every ceiling until then.
        if *at > now + Span::mins(1) {
            *at = now;
        }
    }
    let info = &mut place.info;
    info.cwd = info.cwd.take().or(file.cwd.clone());
    info.title = info.title.take().map(|title| policy.redactor.clip(&title, 200));
    let batch = Batch {
        path: file.path.to_string_lossy().into_owned(),
        born: *born,
        conversation: file.conversation.clone(),
        info: info.clone(),
        is_main: file.is_main,
        charges,
        place: serde_json::to_string(&unread.place)?,
    };
    Ok((batch, (progress != Progress::UpToDate).then_some(unread)))
}
