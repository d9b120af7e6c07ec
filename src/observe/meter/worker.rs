//! Runs the meter on a thread beside the loop, so that gigabytes of old transcripts delay nothing.
//! The files of sessions that are at work always go first.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Notify, watch};

use super::{Accounts, Meter};
use crate::engine::{self, Metered};
use crate::model::{EngineName, Reply, Span, Spend, Stint, Stints, Tallies, Tally};
use crate::policy::Policy;
use crate::store::{self, Ledger};

/// How often every file is looked at, for spend by sessions that no pass has seen.
const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// Under a budget it is as often as this, if each moment of it can be paid for with so many of rest.
const EAGER_SWEEP: (Duration, u32) = (Duration::from_secs(3), 300);
/// After a failure, how long a copy in memory is used before the file is tried again.
const ON_COPY_FOR: Duration = Duration::from_secs(300);

/// Between two readings that file events bring on.
const AT_MOST: Duration = Duration::from_millis(150);
/// A year, and a month to compare with.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(400 * 24);

enum Word {
    Brief(Brief),
    Grew(PathBuf),
}

/// What the loop wants counted.
pub struct Brief {
    pub policy: Arc<Policy>,
    pub accounts: Accounts,
    /// The times from which some budget counts.
    pub starts: BTreeSet<Timestamp>,
    pub stints: Vec<Stint>,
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
    pub stints: Arc<Stints>,
    pub replies: Arc<Vec<Reply>>,
    /// It grows by at least as much as any tally does.
    pub entered: Spend,
    /// There is more to read.
    pub partial: bool,
    has_begun: bool,
    pub problem: Option<String>,
}

impl Count {
    /// Whether the file has all that was written before the last brief.
    pub fn is_whole(&self) -> bool {
        self.has_begun && !self.partial && self.problem.is_none()
    }
}

pub struct Worker {
    /// Whether a budget is being kept, without which the next brief is soon enough.
    is_alert: Arc<AtomicBool>,
    briefs: mpsc::Sender<Word>,
    count: watch::Receiver<Count>,
}

struct Desk {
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
        let ((briefs, inbox), (publish, count)) =
            (mpsc::channel(), watch::channel(Count::default()));
        let mut desk = Desk {
            path,
            dry_run,
            meter: None,
            failure: None,
            swept: None,
            sweep_took: Duration::ZERO,
            counted: None,
            followed: HashMap::new(),
            pruned_at: None,
        };
        std::thread::spawn(move || desk.run(&inbox, &publish, &wake));
        Worker { briefs, count, is_alert: Arc::default() }
    }

    pub fn brief(&self, brief: Brief) {
        self.is_alert.store(brief.alarm.is_some(), Ordering::Relaxed);
        // If the thread has gone, `count` says so.
        let _ = self.briefs.send(Word::Brief(brief));
    }

    /// Takes the news that a file has grown, from any thread.
    pub fn ear(&self) -> impl Fn(PathBuf) + use<> {
        let (briefs, is_alert) = (self.briefs.clone(), self.is_alert.clone());
        move |path| {
            if is_alert.load(Ordering::Relaxed) {
                let _ = briefs.send(Word::Grew(path));
            }
        }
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
        inbox: &mpsc::Receiver<Word>,
        publish: &watch::Sender<Count>,
        wake: &Notify,
    ) -> Option<()> {
        let mut brief = inbox.iter().find_map(|word| match word {
            Word::Brief(brief) => Some(brief),
            Word::Grew(_) => None,
        })?;
        let (mut is_briefed, mut grown) = (true, HashSet::new());
        loop {
            let mut count = publish.borrow().clone();
            let standing = (count.partial, count.problem.clone());
            let is_news = self
                .work(&mut brief, is_briefed, grown.drain(), &mut count)
                .unwrap_or_else(|error| {
                    self.fall_back(&error);
                    true
                });
            count.problem = self
                .failure
                .as_ref()
                .map(|(why, _)| format!("spend is counted in memory only: {why}"))
                .or_else(|| self.meter.as_ref()?.gap());
            count.partial = self.meter.as_ref().is_some_and(|meter| meter.backlog() > 0);
            count.has_begun = true;
            let is_news = is_news || standing != (count.partial, count.problem.clone());
            let patience = if count.partial { Duration::ZERO } else { self.sweep_every(&brief) };
            publish.send_replace(count);
            if is_news {
                wake.notify_one();
            } else if !is_briefed {
                std::thread::sleep(AT_MOST.min(patience));
            }

            let first = match inbox.recv_timeout(patience) {
                Err(RecvTimeoutError::Disconnected) => return None,
                first => first.ok(),
            };
            is_briefed = false;
            for word in first.into_iter().chain(inbox.try_iter()) {
                match word {
                    Word::Brief(mut later) => {
                        later.active.append(&mut brief.active);
                        (brief, is_briefed) = (later, true);
                    }
                    Word::Grew(path) => drop(grown.insert(path.into_os_string())),
                }
            }
        }
    }

    fn sweep_every(&self, brief: &Brief) -> Duration {
        let (shortest, rest) = EAGER_SWEEP;
        match brief.starts.is_empty() && brief.window.is_none() {
            true => SWEEP_EVERY,
            false => (self.sweep_took * rest).clamp(shortest, SWEEP_EVERY),
        }
    }

    /// Returns whether the loop should see the count at once.
    fn work(
        &mut self,
        brief: &mut Brief,
        is_briefed: bool,
        grown: impl Iterator<Item = OsString>,
        count: &mut Count,
    ) -> Result<bool> {
        if self.failure.take_if(|(_, since)| since.elapsed() > ON_COPY_FOR).is_some() {
            (self.meter, self.swept, self.counted) = (None, None, None);
        }
        let sweep_every = self.sweep_every(brief);
        let meter = match &mut self.meter {
            Some(meter) => meter,
            None if self.dry_run => self.meter.insert(Meter::new(Ledger::copy_of(&self.path)?)),
            None => self.meter.insert(Meter::new(Ledger::open_frugally(&self.path)?)),
        };
        let is_fresh = |(accounts, at): &(Accounts, Instant)| {
            *accounts == brief.accounts && at.elapsed() < sweep_every
        };
        if !self.swept.as_ref().is_some_and(is_fresh) {
            let began = Instant::now();
            meter.sweep(&brief.accounts)?;
            (self.swept, self.sweep_took) =
                (Some((brief.accounts.clone(), Instant::now())), began.elapsed());
        }
        let now = Timestamp::now();
        if *self.pruned_at.get_or_insert(now - Span::hours(23)) + Span::hours(24) < now {
            meter.ledger.forget_before(now - KEPT_FOR)?;
            self.pruned_at = Some(now);
        }
        if is_briefed {
            let files = |(engine, account, transcript): (_, PathBuf, PathBuf)| {
                engine::named(engine).metered(&account, Some(&transcript))
            };
            let files = brief.active.drain(..).flat_map(files);
            self.followed = files.map(|file| (file.path.clone().into(), file)).collect();
            meter.hurry(self.followed.values().cloned().collect())?;
        } else {
            meter.hurry(grown.filter_map(|path| self.followed.get(&path).cloned()).collect())?;
        }
        if meter.backlog() > 0 {
            meter.advance(1, &brief.policy)?;
        }

        let is_due = |alarm: &mut Spend| {
            meter.entered.usd >= alarm.usd || meter.entered.tokens >= alarm.tokens
        };
        let rings = brief.alarm.take_if(is_due).is_some();
        let basis = Some((brief.starts.clone(), brief.policy.digest(), meter.ledger.version()?));
        let is_rebased = std::mem::replace(&mut self.counted, basis) != self.counted;
        // The end of a backlog is news, and has to come with the whole count.
        if !(is_briefed || rings || is_rebased || (count.partial && meter.backlog() == 0)) {
            return Ok(false);
        }
        if is_rebased || count.entered != meter.entered {
            count.tallies = Arc::new(meter.tallies(&brief.starts, &brief.policy)?);
        }
        count.replies = match brief.window {
            Some(_) if !is_rebased && count.entered == meter.entered => count.replies.clone(),
            Some(window) => Arc::new(meter.replies(now - window, &brief.policy)?),
            None => Arc::default(),
        };
        let is_new = brief.stints.iter().any(|stint| !count.stints.contains_key(stint));
        let known = if is_rebased { Arc::default() } else { count.stints.clone() };
        count.stints = Arc::new(meter.stints(&brief.stints, &known, &brief.policy)?);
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

impl Meter {
    /// Oldest first.
    fn replies(&mut self, since: Timestamp, policy: &Policy) -> Result<Vec<Reply>> {
        let mut replies = Vec::new();
        self.trace(since, Span::ZERO, policy, |item| {
            let (conversation, cwd) =
                (item.conversation.clone(), item.particulars.cwd.clone().unwrap_or_default());
            replies
                .push(Reply { at: item.at, tally: Tally { conversation, cwd, spend: item.spend } });
        })?;
        replies.sort_by_key(|reply| reply.at);
        Ok(replies)
    }
}
