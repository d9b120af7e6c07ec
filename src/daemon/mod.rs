//! The turn, and the loop that takes it again and again. It holds no rule of its own.

mod awake;
mod calm;
mod channel_test;
mod claim;
mod guard;
mod hub;
mod leave;
mod listen;
mod local;
mod message;
mod metering;
mod pace;
mod perform;
mod reads;
mod requests;
mod runner;
mod server;
mod step;
mod supervisor;
mod tasks;
mod wait;
mod work;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub use local::Local;
use message::{Message, Read};
use runner::{Record, Runner};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, timeout_at};

use crate::decide::{Input, Scan};
use crate::host::dirs::Dirs;
use crate::host::watch::Watch;
use crate::model::{Memory, Stamp, text};
use crate::observe::meter;
use crate::observe::queues::Queues;
use crate::policy::Source;
use crate::store::Store;

/// How long a send or a push that is under way may delay the exit.
const DRAIN: Duration = Duration::from_secs(3);

struct Daemon {
    runner: Runner,
    mode: Mode,
    phase: Phase,
    source: Source,
    meter: metering::Metering,
    queues: Queues,
    waking: Waking,
    lines: server::Lines,
    tasks: tasks::Tasks,
    callers: requests::Callers,
    asks: leave::Asks,
    listeners: listen::Listeners,
    hub: Option<hub::Joined>,
    /// How many saves had changed anything, as of the last turn.
    saves: u64,
    supervisor: supervisor::Supervisor,
    stay_awake: watch::Sender<bool>,
    /// Its executable as it was at the start.
    binary: Option<Stamp>,
    troubles: Troubles,
}

enum Mode {
    /// It works on a copy of the state, beside any real daemon, and only says what it would do.
    DryRun,
    Real(claim::Claim),
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    FirstTurn,
    Running,
    Stopping,
}

/// What brings on a turn, beside a message.
struct Waking {
    watch: Watch,
    /// Told when a turn is wanted at once.
    wake: Arc<Notify>,
    /// Told of file events.
    stir: Arc<Notify>,
    pace: pace::Pace,
    calm: calm::Calm,
}

#[derive(Default)]
struct Troubles {
    /// Why a line could not be added to a fleet's ledger in the last turn.
    ledger: Option<String>,
    sleep: Option<String>,
    reload: Option<String>,
}

struct Inbox {
    messages: mpsc::UnboundedReceiver<Message>,
    reads: mpsc::UnboundedReceiver<Read>,
    asks: mpsc::UnboundedReceiver<leave::Ask>,
    /// A read that is answered after the turn.
    held: Option<message::Read>,
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(dirs: &Dirs, source: Source, is_dry_run: bool) -> Result<()> {
    let (mut daemon, mut inbox) = Daemon::start(dirs, source, is_dry_run).await?;
    let mut next = daemon.step(Vec::new()).await;
    daemon.introduce();
    while daemon.phase != Phase::Stopping {
        let messages = daemon.wait(&mut inbox, next).await;
        daemon.keep_claim().await?;
        let began = Instant::now();
        next = daemon.step(messages).await;
        daemon.tasks.give_way_to_stops(began.elapsed()).await;
    }
    daemon.drain(&mut inbox).await;
    Ok(())
}

impl Daemon {
    async fn start(dirs: &Dirs, source: Source, is_dry_run: bool) -> Result<(Daemon, Inbox)> {
        let policy = source.load()?.into();
        let ((sender, messages), (reader, reads), (asker, asks)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let changes = watch::Sender::new(0);
        let lines = server::Lines { messages: sender, reads: reader, asks: asker, changes };
        message::forward_signals(lines.messages.clone())?;
        let ((mut store, damaged), mode) = if is_dry_run {
            ((Store::copy_of(&dirs.database())?, None), Mode::DryRun)
        } else {
            let lock = claim::lock(dirs).await?;
            let opened = Store::open_or_replace(&dirs.database())?;
            (opened, Mode::Real(claim::Claim::new(dirs, lock, &lines)?))
        };
        let (wake, stir) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
        let meter = meter::Worker::start(dirs.ledger(), is_dry_run, wake.clone());
        let (stay_awake, wanted) = watch::channel(false);
        tokio::spawn(awake::hold(wanted, lines.messages.clone()));
        let mut runner =
            Runner::new(dirs, policy, store.latest(), Record::Everything(store), wake.clone());
        let last_scan = runner.last_scan.take();
        runner.note(Input::Started { is_dry_run, nonce: fastrand::u64(..), last_scan });
        if let Some(damaged) = damaged {
            runner.note(Input::Replaced(damaged.path, damaged.memory.map(Box::new)));
        }
        let watch = Watch::new(stir.clone(), meter.growth_listener());
        let binary = std::env::current_exe().and_then(|path| path.metadata()).ok();
        let daemon = Daemon {
            runner,
            mode,
            phase: Phase::FirstTurn,
            source,
            meter: metering::Metering::new(meter),
            queues: Queues::default(),
            waking: Waking { watch, wake, stir, pace: pace::Pace::new(), calm: calm::Calm::new() },
            tasks: tasks::Tasks::new(lines.messages.clone()),
            lines,
            callers: Default::default(),
            asks: Default::default(),
            listeners: Default::default(),
            hub: None,
            saves: 0,
            supervisor: supervisor::Supervisor::new(),
            stay_awake,
            binary: binary.map(|file| Stamp::of(&file)),
            troubles: Troubles::default(),
        };
        Ok((daemon, Inbox { messages, reads, asks, held: None }))
    }

    fn memory(&self) -> &Memory {
        self.runner.core.memory()
    }

    fn is_dry_run(&self) -> bool {
        matches!(self.mode, Mode::DryRun)
    }

    /// Why nothing may be typed.
    fn record_error(&self) -> Option<String> {
        let error = self.runner.record_error.as_ref()?;
        Some(format!("its state cannot be recorded ({error}), so nothing is typed"))
    }

    fn introduce(&self) {
        match self.memory().live().count() {
            0 => tracing::info!("no sessions yet; any that starts will be found"),
            count => tracing::info!("watching {}", text::counted(count, "session", "sessions")),
        }
        if !self.runner.policy.reaches_beyond_the_desktop() {
            let path = self.source.path.display();
            tracing::info!("no alert leaves this machine, since {path} has no [[channel]]");
        }
    }

    async fn drain(&mut self, inbox: &mut Inbox) {
        self.supervisor.stopping();
        self.tasks.call_off_stops(self.runner.core.memory(), true);
        self.tasks.end_checks(|_| true);
        let deadline = Instant::now() + DRAIN;
        while !(self.tasks.all.is_empty() && inbox.messages.is_empty()) {
            let mut messages = Vec::new();
            let something = async {
                tokio::select! {
                    _ = inbox.messages.recv_many(&mut messages, 256) => {}
                    Some(_) = self.tasks.all.join_next() => {}
                }
            };
            if timeout_at(deadline, something).await.is_err() {
                break;
            }
            self.step(messages).await;
        }
        self.runner.turn(Scan::None, vec![Input::Exiting], Vec::new());
        if let Some(joined) = self.hub.take() {
            joined.link.close(false).await;
        }
    }
}
