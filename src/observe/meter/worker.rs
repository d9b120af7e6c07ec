//! Runs the meter on a thread beside the loop, so that gigabytes of old transcripts delay nothing.
//! The files of sessions that are at work always go first.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};

use super::{Accounts, Meter};
use crate::engine;
use crate::model::{EngineName, Stint, Stints, Tallies};
use crate::policy::Policy;
use crate::store::Ledger;

/// How often every file is looked at, for spend by sessions that no pass has seen.
const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// After a failure, how long a copy in memory is used before the file is tried again.
const ON_COPY_FOR: Duration = Duration::from_secs(300);

/// What the loop wants counted.
pub struct Brief {
    pub policy: Arc<Policy>,
    pub accounts: Accounts,
    /// The times from which some budget counts.
    pub starts: BTreeSet<Timestamp>,
    pub stints: Vec<Stint>,
    /// Transcripts that may have grown, or whose subagents' may have, each after its account.
    pub active: Vec<(EngineName, PathBuf, PathBuf)>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Count {
    pub tallies: Arc<Tallies>,
    pub stints: Arc<Stints>,
    /// There is more to read.
    pub partial: bool,
    pub problem: Option<String>,
}

pub struct Worker {
    briefs: mpsc::Sender<Brief>,
    count: watch::Receiver<Count>,
}

struct Desk {
    path: PathBuf,
    dry_run: bool,
    meter: Option<Meter>,
    /// Why, and since when, it works on a copy.
    failure: Option<(String, Instant)>,
    swept: Option<(Accounts, Instant)>,
    /// What the last tallies were made from.
    counted: Option<(BTreeSet<Timestamp>, [u8; 32], i64)>,
}

impl Worker {
    pub fn start(path: PathBuf, dry_run: bool, wake: Arc<Notify>) -> Worker {
        let ((briefs, inbox), (publish, count)) =
            (mpsc::channel(), watch::channel(Count::default()));
        let mut desk =
            Desk { path, dry_run, meter: None, failure: None, swept: None, counted: None };
        std::thread::spawn(move || desk.run(&inbox, &publish, &wake));
        Worker { briefs, count }
    }

    pub fn brief(&self, brief: Brief) {
        // If the thread has gone, `count` says so.
        let _ = self.briefs.send(brief);
    }

    pub fn count(&self) -> Count {
        let count = self.count.borrow().clone();
        let died =
            self.count.has_changed().is_err().then(|| {
                "the meter has stopped, so no budget is enforced; restart the daemon".into()
            });
        Count { problem: died.or(count.problem), ..count }
    }
}

impl Desk {
    fn run(
        &mut self,
        inbox: &mpsc::Receiver<Brief>,
        publish: &watch::Sender<Count>,
        wake: &Notify,
    ) -> Option<()> {
        let mut brief = inbox.recv().ok()?;
        loop {
            let mut count = publish.borrow().clone();
            if let Err(error) = self.work(&mut brief, &mut count) {
                self.fall_back(&error);
            }
            count.problem = self
                .failure
                .as_ref()
                .map(|(why, _)| format!("spend is counted in memory only: {why}"));
            let has_backlog = self.meter.as_ref().is_some_and(|meter| meter.backlog() > 0);
            count.partial = has_backlog;
            if *publish.borrow() != count {
                publish.send_replace(count);
                wake.notify_one();
            }
            let first =
                match inbox.recv_timeout(if has_backlog { Duration::ZERO } else { SWEEP_EVERY }) {
                    Err(RecvTimeoutError::Disconnected) => return None,
                    first => first.ok(),
                };
            for mut later in first.into_iter().chain(inbox.try_iter()) {
                later.active.append(&mut brief.active);
                brief = later;
            }
        }
    }

    fn work(&mut self, brief: &mut Brief, count: &mut Count) -> Result<()> {
        if self.failure.take_if(|(_, since)| since.elapsed() > ON_COPY_FOR).is_some() {
            (self.meter, self.swept, self.counted) = (None, None, None);
        }
        let meter = match &mut self.meter {
            Some(meter) => meter,
            None if self.dry_run => self.meter.insert(Meter::new(Ledger::copy_of(&self.path)?)),
            None => self.meter.insert(Meter::new(Ledger::open(&self.path)?)),
        };
        let is_fresh = |(accounts, at): &(Accounts, Instant)| {
            *accounts == brief.accounts && at.elapsed() < SWEEP_EVERY
        };
        if !self.swept.as_ref().is_some_and(is_fresh) {
            meter.sweep(&brief.accounts)?;
            self.swept = Some((brief.accounts.clone(), Instant::now()));
        }
        for (engine, account, transcript) in brief.active.drain(..) {
            meter.hurry(engine::named(engine).metered(&account, Some(&transcript)))?;
        }
        let advanced = meter.backlog() > 0;
        if advanced {
            meter.advance(1, &brief.policy)?;
        }
        let basis = Some((brief.starts.clone(), brief.policy.digest(), meter.ledger.version()?));
        let is_rebased = std::mem::replace(&mut self.counted, basis) != self.counted;
        if is_rebased || advanced {
            count.tallies = Arc::new(meter.tallies(&brief.starts, &brief.policy)?);
        }
        let known = if is_rebased { Arc::default() } else { count.stints.clone() };
        count.stints = Arc::new(meter.stints(&brief.stints, &known, &brief.policy)?);
        Ok(())
    }

    /// A full disk or a damaged file must not lift the ceilings. What the copy learns is read
    /// again from the transcripts once the file works.
    fn fall_back(&mut self, error: &anyhow::Error) {
        let copy = Ledger::copy_of(&self.path).ok().filter(|_| self.failure.is_none());
        self.meter = copy.or_else(|| Ledger::copy_of("".as_ref()).ok()).map(Meter::new);
        self.failure.get_or_insert_with(|| (format!("{error:#}"), Instant::now()));
        (self.swept, self.counted) = (None, None);
    }
}
