//! The spend meter: reads what is new in every transcript, old sessions' too, into the ledger.

mod bursts;
mod queues;
mod reading;
mod worker;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use jiff::Timestamp;
use reading::{SLICE, Unread, read, unread};
pub use worker::{Count, CountRequest, Worker};

use crate::engine::{self, Metered};
use crate::model::{
    Billing, Charge, Conversation, ConversationInfo, EngineName, Reply, Session, SessionId, Span,
    Spend, SpendByPeriod, SpendPeriod, Stamp, Tallies, Tally, fingerprint,
};
use crate::policy::Policy;
use crate::store::{Batch, Ledger};

/// Opening and entering a file costs as much as reading so many bytes.
const LEAST: u64 = 16 << 10;

/// The engines' config directories.
pub type Accounts = BTreeSet<(EngineName, PathBuf)>;

pub struct Meter {
    ledger: Ledger,
    /// Files with something unread, the next one last.
    queue: Vec<Unread>,
    /// What the last round has read, while it is left for the next to enter.
    unentered: Vec<Batch>,
    /// The fingerprints of the conversations that have had a reply entered since `periods` was last called.
    touched: HashSet<u64>,
    /// All that it has read, with any repeats.
    entered: Spend,
    /// Why each of these could not be read when it was last tried.
    unreadable: BTreeMap<PathBuf, io::Error>,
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
        let (queue, unentered, touched, entered, unreadable) = Default::default();
        Meter { ledger, queue, unentered, touched, entered, unreadable }
    }

    /// Says that some spend is missing from every count, if any is.
    pub fn gap(&self) -> Option<String> {
        let (path, error) = self.unreadable.first_key_value()?;
        let others = if self.unreadable.len() > 1 { ", and in other files," } else { "" };
        Some(format!("the spend in {}{others} is not counted: {error}", path.display()))
    }

    /// Queues every file of these accounts that has changed, the newest to be read first.
    pub fn sweep(&mut self, accounts: &Accounts) -> Result<()> {
        // Only fingerprints are held: of each path, and of the version that has been read.
        let mut unmet = HashMap::new();
        self.ledger.places(|path, place| {
            unmet.insert(fingerprint(path), reading::finished(place).map(fingerprint));
        })?;
        let mut has_changed = |path: &Path| {
            let finished = unmet.remove(&fingerprint(path.to_string_lossy())).flatten();
            finished.is_none()
                || finished != path.metadata().ok().map(|it| fingerprint(Stamp::of(&it)))
        };
        let changed =
            |(name, dir): &(_, PathBuf)| engine::named(*name).metered(dir, None, &mut has_changed);
        let files = accounts.iter().flat_map(changed).collect();
        self.queue.clear();
        self.hurry(files)?;
        self.queue.sort_by_key(|it| it.changed_at);
        let queued: HashSet<&PathBuf> = self.queue.iter().map(|it| &it.file.path).collect();
        self.unreadable.retain(|path, _| queued.contains(path));
        if unmet.is_empty() {
            return Ok(());
        }
        let mut gone = Vec::new();
        self.ledger.places(|path, _| {
            let is_gone = unmet.contains_key(&fingerprint(path))
                && std::fs::exists(path).is_ok_and(|exists| !exists);
            gone.extend(is_gone.then(|| path.to_owned()));
        })?;
        self.ledger.forget_files(gone.iter())
    }

    /// Puts those of these files that have changed at the head of the queue.
    pub fn hurry(&mut self, files: Vec<Metered>) -> Result<()> {
        let mut changed = Vec::new();
        for file in files {
            changed.extend(unread(self.ledger.place(&file.path.to_string_lossy())?, file));
        }
        self.queue.shrink_to(2 * self.queue.len());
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

    /// Reads a slice's worth, and enters it in one transaction. With several threads a round is many
    /// slices, and each but the last is entered while the next is being read.
    pub fn advance(&mut self, threads: usize, policy: &Policy) -> Result<()> {
        let mut budget = SLICE * (16 * threads as u64 - 15);
        let mut round = Vec::new();
        while let Some(unread) = self.queue.pop_if(|_| budget > 0) {
            budget = budget.saturating_sub(unread.left().clamp(LEAST, SLICE));
            round.push(unread);
        }
        let round = Mutex::new(round);
        let work = || {
            let next = || round.lock().ok()?.pop();
            let read = |unread: Unread| (unread.file.path.clone(), read(unread, policy));
            std::iter::from_fn(next).map(read).collect::<Vec<_>>()
        };
        let (entered, results) = std::thread::scope(|scope| {
            let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
            let helped = helpers.into_iter().flat_map(|it| it.join().unwrap_or_default());
            (self.enter(policy), Vec::from_iter(work().into_iter().chain(helped)))
        });
        entered?;

        for (path, result) in results {
            self.unreadable.remove(&path);
            match result {
                Ok((batch, rest)) => {
                    self.unentered.push(batch);
                    self.queue.extend(rest);
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => drop(self.unreadable.insert(path, error)),
            }
        }
        if threads == 1 || self.queue.is_empty() { self.enter(policy) } else { Ok(()) }
    }

    fn enter(&mut self, policy: &Policy) -> Result<()> {
        let batches = std::mem::take(&mut self.unentered);
        if batches.is_empty() {
            return Ok(());
        }
        self.ledger.enter(&batches)?;
        let mut rates = HashMap::new();
        for Charge { tariff, usage, .. } in batches.iter().flat_map(|batch| &batch.charges) {
            self.entered +=
                rates.entry(tariff).or_insert_with(|| policy.prices.rates(tariff)).apply(*usage);
        }
        self.touched.extend(batches.into_iter().map(|batch| fingerprint(batch.conversation.id)));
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
            let is_same = !period.conversations.iter().any(|id| touched.contains(&fingerprint(id)));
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
