//! The loop that owns the state: observe, decide, record, act. It holds no rule of its own.

mod awake;
mod caller;
mod calm;
mod claim;
mod event;
mod guard;
mod listen;
mod metering;
mod pace;
mod perform;
mod record;
mod requests;
mod server;
mod step;
mod supervisor;
mod trial;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub use caller::identify;
use claim::Claim;
use event::Event;
use jiff::Timestamp;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout_at};

use crate::control::Reply;
use crate::decide::{self, Pass};
use crate::host;
use crate::host::dirs::Dirs;
use crate::host::watch::Watch;
use crate::model::{
    Ceiling, Entry, Gauge, MailId, Memory, NeedId, SessionKey, Span, Stamp, StopStep, text,
};
use crate::observe::queues::Queues;
use crate::observe::{Observer, meter};
use crate::policy::{Policy, Source};
use crate::store::{Store, Wreck};

/// How long a send or a push that is under way may delay the exit.
const DRAIN: Duration = Duration::from_secs(3);

struct Daemon {
    dirs: Dirs,
    /// Unset in a dry run.
    claim: Option<Claim>,
    meter: meter::Worker,
    marks: metering::Marks,
    source: Source,
    policy: Arc<Policy>,
    dry_run: bool,
    store: Store,
    memory: Memory,
    observer: Observer,
    queues: Queues,
    watch: Watch,
    /// Told when a pass is wanted at once.
    wake: Arc<Notify>,
    /// Told of file events.
    stir: Arc<Notify>,
    pace: pace::Pace,
    calm: calm::Calm,
    events: mpsc::UnboundedSender<Event>,
    tasks: JoinSet<()>,
    /// Those of the tasks that are steps of stops.
    stops: Vec<(SessionKey, StopStep, AbortHandle)>,
    /// The callers of `send` who wait to hear what became of their text.
    senders: BTreeMap<MailId, (SessionKey, oneshot::Sender<Reply>)>,
    /// The same for the callers of `answer`.
    answerers: BTreeMap<NeedId, oneshot::Sender<Reply>>,
    listeners: listen::Listeners,
    /// Log entries that the database does not have yet.
    unrecorded: Vec<Entry>,
    /// Why the last save failed.
    record_error: Option<String>,
    /// Why a line could not be added to a fleet's ledger in the last turn.
    ledger_error: Option<String>,
    last_scan: Option<Timestamp>,
    /// As the last turn found them.
    ceilings: Vec<(Ceiling, Option<Gauge>)>,
    stopping: bool,
    supervisor: supervisor::Supervisor,
    binary: Option<Stamp>,
    stay_awake: watch::Sender<bool>,
    sleep_refusal: Option<String>,
    reload_error: Option<String>,
}

/// Runs until SIGTERM or SIGINT. A dry run works on a copy of the state, beside any real daemon.
pub async fn run(dirs: &Dirs, source: Source, dry_run: bool) -> Result<()> {
    let policy = source.load()?;
    let (events, mut inbox) = mpsc::unbounded_channel();
    event::forward_signals(events.clone())?;
    let ((store, wreck), claim) = if dry_run {
        ((Store::copy_of(&dirs.database())?, None), None)
    } else {
        let lock = claim::lock(dirs).await?;
        (Store::open_or_replace(&dirs.database())?, Some(Claim::new(dirs, lock, &events)?))
    };
    let (wake, stir) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let meter = meter::Worker::start(dirs.ledger(), dry_run, wake.clone());
    let (stay_awake, wanted) = watch::channel(false);
    tokio::spawn(awake::hold(wanted, events.clone()));
    let mut daemon = Daemon {
        dirs: dirs.clone(),
        claim,
        marks: Default::default(),
        queues: Queues::default(),
        source,
        policy: Arc::new(policy),
        dry_run,
        memory: store.latest().clone(),
        observer: Observer::new(dirs, &store.saved().bookmarks, wake.clone()),
        store,
        watch: Watch::new(stir.clone(), meter.ear()),
        meter,
        stir,
        pace: pace::Pace::new(),
        calm: Default::default(),
        wake,
        events,
        tasks: JoinSet::new(),
        stops: Vec::new(),
        senders: BTreeMap::new(),
        answerers: BTreeMap::new(),
        listeners: Default::default(),
        unrecorded: Vec::new(),
        record_error: None,
        ledger_error: None,
        last_scan: None,
        ceilings: Vec::new(),
        stopping: false,
        supervisor: supervisor::Supervisor::new(),
        binary: std::env::current_exe()
            .and_then(|path| path.metadata())
            .ok()
            .map(|file| Stamp::of(&file)),
        stay_awake,
        sleep_refusal: None,
        reload_error: None,
    };
    daemon.start(wreck);
    let mut next = daemon.step(Vec::new()).await;
    daemon.introduce();
    while !daemon.stopping {
        let events = daemon.wait(&mut inbox, next).await;
        daemon.keep_claim().await?;
        let began = Instant::now();
        next = daemon.step(events).await;
        daemon.give_way_to_stops(began.elapsed()).await;
    }
    daemon.drain(&mut inbox).await;
    Ok(())
}

impl Daemon {
    fn start(&mut self, wreck: Option<Wreck>) {
        let mut pass = Pass::new(&self.policy, host::now());
        let spare = || crate::store::read_spare(&self.dirs.database());
        decide::after_bad_rows(&mut pass, &mut self.memory, &self.store.saved().bad_rows, spare);
        self.memory.fleet.starts += 1;
        self.memory.fleet.started_at = Some(host::now());
        self.memory.fleet.first_started_at.get_or_insert(host::now());
        if self.memory.fleet.nonce.is_empty() {
            self.memory.fleet.nonce = format!("{:016x}", fastrand::u64(..));
        }
        let mode =
            if self.dry_run { ", as a dry run: nothing is typed, sent or stored" } else { "" };
        let version = format!("fleet-atc {}{mode}", env!("CARGO_PKG_VERSION"));
        pass.log_since(self.store.saved().last_scan, None, "started", version);
        self.policy.warnings().iter().for_each(|warning| pass.log(None, "warning", warning));
        if let Some(last_scan) = self.store.saved().last_scan {
            decide::after_downtime(&mut pass, &mut self.memory, last_scan);
            decide::unheard_since(&pass, &mut self.memory, last_scan);
        }
        if let Some(Wreck { path, memory: before }) = wreck {
            decide::after_damage(&mut pass, &mut self.memory, &path, before);
        }
        let log = pass.finish().log;
        self.note(log);
    }

    fn introduce(&self) {
        match self.memory.sessions.values().filter(|session| session.is_live()).count() {
            0 => tracing::info!("no sessions yet; any that starts will be found"),
            count => tracing::info!("watching {}", text::counted(count, "session", "sessions")),
        }
        if !self.policy.reaches_beyond_the_desktop() {
            let path = self.source.path.display();
            tracing::info!("no alert leaves this machine, since {path} has no [[channel]]");
        }
    }

    /// The wait is never longer than a scan, since a timer stands still while the machine sleeps.
    async fn wait(
        &mut self,
        inbox: &mut mpsc::UnboundedReceiver<Event>,
        wake: Option<Timestamp>,
    ) -> Vec<Event> {
        let (interval, mut events) = (self.policy.settings.scan.interval.0, Vec::new());
        let longest = interval.std().min(self.supervisor.feed_every.unwrap_or(Duration::MAX));
        loop {
            let until_wake =
                wake.map(|at| Span::between(host::now(), at).max(Span::millis(1)).std());
            let is_scan = until_wake.is_none_or(|until| until > longest);
            let mut timer = pin!(sleep(until_wake.unwrap_or(longest).min(longest)));
            let (gather, is_stirred) = tokio::select! {
                _ = inbox.recv_many(&mut events, 256) => return events,
                () = self.wake.notified() => (pace::GATHER, false),
                () = self.stir.notified() => (self.pace.delay(), true),
                () = &mut timer => {
                    if is_scan && self.is_still_calm() {
                        self.supervisor.scanned(&self.memory);
                        continue;
                    }
                    return events;
                }
            };
            tokio::select! {
                _ = inbox.recv_many(&mut events, 256) => {}
                () = self.wake.notified(), if gather > pace::GATHER => {}
                () = timer => {}
                () = sleep(gather) => self.pace.begin(is_stirred),
            }
            return events;
        }
    }

    async fn drain(&mut self, inbox: &mut mpsc::UnboundedReceiver<Event>) {
        self.supervisor.stopping();
        self.call_off_stops();
        let deadline = Instant::now() + DRAIN;
        while !(self.tasks.is_empty() && inbox.is_empty()) {
            let mut events = Vec::new();
            let something = async {
                tokio::select! {
                    _ = inbox.recv_many(&mut events, 256) => {}
                    Some(_) = self.tasks.join_next() => {}
                }
            };
            if timeout_at(deadline, something).await.is_err() {
                break;
            }
            self.step(events).await;
        }
        let mut pass = Pass::new(&self.policy, host::now());
        pass.log(None, "stopped", "a signal asked for it");
        let log = pass.finish().log;
        self.record(log);
    }
}
