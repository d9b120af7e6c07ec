//! Runs the meter on a thread beside the loop, so that gigabytes of old transcripts delay nothing.
//! The files of sessions that are at work always go first.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Notify, watch};

use super::bursts::Bursts;
use super::{Accounts, Meter};
use crate::engine::{self, Metered};
use crate::model::{
    EngineName, Reply, Span, Spend, SpendByPeriod, SpendPeriod, Tallies, fingerprint,
};
use crate::policy::Policy;
use crate::store::{self, Ledger};

/// How often every file is looked at, for spend by sessions that no pass has seen.
const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// Under a budget it is as often as this, if each moment of it can be paid for with so many of rest.
const EAGER_SWEEP: (Duration, u32) = (Duration::from_secs(3), 300);
/// With none it is as seldom as this, since a verb that shows spend looks for itself.
const LAZY_SWEEP: (Duration, u32) = (Duration::from_secs(3600), 10_000);
/// After a failure, how long a copy in memory is used before the file is tried again.
const ON_COPY_FOR: Duration = Duration::from_secs(300);

/// A reading that a file event brings on is paid for with this many times as much rest, up to so long.
const REST: (u32, Duration) = (40, Duration::from_millis(150));
/// A year, and a month to compare with.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(400 * 24);

enum Message {
    Request(CountRequest),
    Grew(PathBuf),
}

/// What the loop wants counted.
pub struct CountRequest {
    pub number: u64,
    pub policy: Arc<Policy>,
    pub accounts: Accounts,
    /// The times from which some budget counts.
    pub starts: BTreeSet<Timestamp>,
    pub periods: Vec<SpendPeriod>,
    /// Set if the replies of this last stretch of time are wanted one by one.
    pub window: Option<Span>,
    /// The loop is woken when `Count::entered` gets to this, in dollars or in tokens.
    pub alarm: Option<Spend>,
    /// Transcripts that may have grown, or whose subagents' may have, each after its account.
    pub active: Vec<(EngineName, PathBuf, PathBuf)>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Count {
    pub tallies: Arc<Tallies>,
    pub periods: Arc<SpendByPeriod>,
    pub replies: Arc<Vec<Reply>>,
    /// It grows by at least as much as any tally does.
    pub entered: Spend,
    /// The number of the last request that it answers.
    pub answers: u64,
    /// There is more to read.
    pub partial: bool,
    has_begun: bool,
    pub problem: Option<String>,
}

impl Count {
    /// Whether the file has all that was written before the last request.
    pub fn is_whole(&self) -> bool {
        self.has_begun && !self.partial && self.problem.is_none()
    }
}

pub struct Worker {
    /// Whether a budget is being kept, without which the next request is soon enough.
    is_alert: Arc<AtomicBool>,
    requests: mpsc::Sender<Message>,
    count: watch::Receiver<Count>,
    bursts: Arc<Mutex<Bursts>>,
    wake: Arc<Notify>,
}

#[derive(Default)]
struct WorkerThread {
    path: PathBuf,
    dry_run: bool,
    meter: Option<Meter>,
    /// Why, and since when, it works on a copy.
    failure: Option<(String, Instant)>,
    swept: Option<(Accounts, Instant)>,
    /// How long that took.
    sweep_took: Duration,
    /// What the last tallies were made from.
    counted: Option<(BTreeSet<Timestamp>, [u8; 32], i64)>,
    /// The files of the sessions that were last said to be active.
    followed: HashMap<OsString, Metered>,
    pruned_at: Option<Timestamp>,
}

impl Worker {
    pub fn start(path: PathBuf, dry_run: bool, wake: Arc<Notify>) -> Worker {
        let (requests, inbox) = mpsc::channel();
        let (publish, count) = watch::channel(Count::default());
        let mut thread = WorkerThread { path, dry_run, ..WorkerThread::default() };
        let told = wake.clone();
        std::thread::spawn(move || thread.run(&inbox, &publish, &told));
        Worker { requests, count, is_alert: Arc::default(), bursts: Arc::default(), wake }
    }

    pub fn request(&self, request: CountRequest) {
        self.is_alert.store(request.alarm.is_some(), Ordering::Relaxed);
        self.bursts.lock().iter_mut().for_each(|bursts| bursts.after_pass());
        // If the thread has gone, `count` says so.
        let _ = self.requests.send(Message::Request(request));
    }

    /// Takes the news that a file has grown, from any thread, and whether that brings on no pass by itself.
    pub fn growth_listener(&self) -> impl Fn(&Path, bool) + use<> {
        let (requests, is_alert) = (self.requests.clone(), self.is_alert.clone());
        let (bursts, wake) = (self.bursts.clone(), self.wake.clone());
        move |path, is_routine| {
            if is_routine && bursts.lock().is_ok_and(|mut bursts| bursts.note(path, Instant::now()))
            {
                wake.notify_one();
            }
            if is_alert.load(Ordering::Relaxed) {
                let _ = requests.send(Message::Grew(path.into()));
            }
        }
    }

    pub fn count(&self) -> Count {
        let count = self.count.borrow().clone();
        let why = "the meter has stopped, so no budget is enforced; restart the daemon";
        let died = self.count.has_changed().is_err().then(|| why.into());
        Count { problem: died.or(count.problem), ..count }
    }
}

impl WorkerThread {
    fn run(
        &mut self,
        inbox: &mpsc::Receiver<Message>,
        publish: &watch::Sender<Count>,
        wake: &Notify,
    ) -> Option<()> {
        let mut request = inbox.iter().find_map(|message| match message {
            Message::Request(request) => Some(request),
            Message::Grew(_) => None,
        })?;
        let (mut is_requested, mut grown) = (true, HashSet::new());
        loop {
            let (mut count, began) = (publish.borrow().clone(), Instant::now());
            let standing = (count.partial, count.problem.clone());
            let worked = self.work(&mut request, is_requested, grown.drain(), &mut count);
            let is_news = worked.inspect_err(|error| self.fall_back(error)).unwrap_or(true);
            let in_memory = |(why, _): &(_, _)| format!("spend is counted in memory only: {why}");
            count.problem =
                self.failure.as_ref().map(in_memory).or_else(|| self.meter.as_ref()?.gap());
            count.partial = self.meter.as_ref().is_some_and(|meter| meter.backlog() > 0);
            (count.has_begun, count.answers) = (true, request.number);
            let is_news = is_news || standing != (count.partial, count.problem.clone());
            let patience = if count.partial { Duration::ZERO } else { self.sweep_every(&request) };
            publish.send_replace(count);
            if is_news {
                wake.notify_one();
            } else if !is_requested {
                std::thread::sleep((began.elapsed() * REST.0).min(REST.1).min(patience));
            }

            let first = match inbox.recv_timeout(patience) {
                Err(RecvTimeoutError::Disconnected) => return None,
                first => first.ok(),
            };
            is_requested = false;
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Request(mut later) => {
                        later.active.append(&mut request.active);
                        (request, is_requested) = (later, true);
                    }
                    Message::Grew(path) => drop(grown.insert(path.into_os_string())),
                }
            }
        }
    }

    fn sweep_every(&self, request: &CountRequest) -> Duration {
        let (shortest, rest) = EAGER_SWEEP;
        match request.starts.is_empty() && request.window.is_none() {
            true if request.periods.is_empty() => {
                (self.sweep_took * LAZY_SWEEP.1).clamp(SWEEP_EVERY, LAZY_SWEEP.0)
            }
            true => SWEEP_EVERY,
            false => (self.sweep_took * rest).clamp(shortest, SWEEP_EVERY),
        }
    }

    /// Returns whether the loop should see the count at once.
    fn work(
        &mut self,
        request: &mut CountRequest,
        is_requested: bool,
        grown: impl Iterator<Item = OsString>,
        count: &mut Count,
    ) -> Result<bool> {
        if self.failure.take_if(|(_, since)| since.elapsed() > ON_COPY_FOR).is_some() {
            (self.meter, self.swept, self.counted) = (None, None, None);
        }
        let sweep_every = self.sweep_every(request);
        let meter = match &mut self.meter {
            Some(meter) => meter,
            None if self.dry_run => self.meter.insert(Meter::new(Ledger::copy_of(&self.path)?)),
            None => self.meter.insert(Meter::new(Ledger::open_frugally(&self.path)?)),
        };
        let swept = self.swept.as_ref().filter(|(accounts, _)| *accounts == request.accounts);
        if swept.is_none_or(|(_, at)| at.elapsed() >= sweep_every) {
            let began = Instant::now();
            meter.sweep(&request.accounts)?;
            self.sweep_took = began.elapsed();
            self.swept = Some((request.accounts.clone(), Instant::now()));
        }
        let now = Timestamp::now();
        if *self.pruned_at.get_or_insert(now - Span::hours(23)) + Span::hours(24) < now {
            meter.ledger.forget_before(now - KEPT_FOR)?;
            self.pruned_at = Some(now);
        }
        if is_requested {
            let files = |(engine, account, transcript): (_, PathBuf, PathBuf)| {
                engine::named(engine).metered_with(&account, &transcript)
            };
            // Requests that have piled up name the same sessions.
            let active =
                request.active.drain(..).unique_by(|(.., path)| fingerprint(path.as_os_str()));
            let files = active.flat_map(files);
            self.followed = files.map(|file| (file.path.clone().into(), file)).collect();
            meter.hurry(self.followed.values().cloned().collect())?;
        } else {
            meter.hurry(grown.filter_map(|path| self.followed.get(&path).cloned()).collect())?;
        }
        if meter.backlog() > 0 {
            meter.advance(1, &request.policy)?;
        }

        let Spend { usd, tokens, .. } = meter.entered;
        let rings = request.alarm.take_if(|at| usd >= at.usd || tokens >= at.tokens).is_some();
        let basis =
            Some((request.starts.clone(), request.policy.digest(), meter.ledger.version()?));
        let is_rebased = std::mem::replace(&mut self.counted, basis) != self.counted;
        // The end of a backlog is news, and has to come with the whole count.
        if !(is_requested || rings || is_rebased || (count.partial && meter.backlog() == 0)) {
            return Ok(false);
        }
        if is_rebased || count.entered != meter.entered {
            count.tallies = Arc::new(meter.tallies(&request.starts, &request.policy)?);
        }
        count.replies = match request.window {
            Some(_) if !is_rebased && count.entered == meter.entered => count.replies.clone(),
            Some(window) => Arc::new(meter.replies(now - window, &request.policy)?),
            None => Arc::default(),
        };
        let is_new = request.periods.iter().any(|period| !count.periods.contains_key(period));
        let known = if is_rebased { Arc::default() } else { count.periods.clone() };
        count.periods = Arc::new(meter.periods(&request.periods, &known, &request.policy)?);
        count.entered = meter.entered;
        Ok(rings || is_rebased || is_new)
    }

    /// A full disk or a damaged file must not lift the ceilings. What the copy learns is read
    /// again from the transcripts once the file works.
    fn fall_back(&mut self, error: &anyhow::Error) {
        (self.swept, self.counted) = (None, None);
        if !self.dry_run && self.failure.is_none() && store::is_damage(error) {
            self.meter = None;
            if let Ok(aside) = store::set_aside(&self.path) {
                return tracing::warn!(
                    "the meter's database was damaged, and is now {}; spend is being read again from the transcripts",
                    aside.display()
                );
            }
        }
        let copy = Ledger::copy_of(&self.path).ok().filter(|_| self.failure.is_none());
        self.meter = copy.or_else(|| Ledger::copy_of("".as_ref()).ok()).map(Meter::new);
        self.failure.get_or_insert_with(|| (format!("{error:#}"), Instant::now()));
    }
}
