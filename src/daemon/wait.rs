//! What the loop does between two turns: it answers reads, and waits for a reason to turn.

use std::pin::pin;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};

use super::message::{Message, Read, Reading};

use super::{Daemon, Inbox};
use crate::host;
use crate::model::Span;

/// Time for the tasks beside the loop to run, even if one turn after another is wanted.
const AFTER_WAKING: Duration = Duration::from_millis(5);

/// Events come in bursts, so a turn waits a moment for the rest.
#[derive(Clone, Copy, PartialEq)]
enum Burst {
    None,
    Woken,
    Files,
    /// So many file events that their turn is put off.
    Flood,
}

impl Daemon {
    /// A read waits for a turn that is about to come, or that is owed to a change which made no
    /// event. The wait is never longer than a scan, since a timer stands still while the machine sleeps.
    pub(super) async fn wait(&mut self, inbox: &mut Inbox, due: Option<Timestamp>) -> Vec<Message> {
        let waiting = (0..inbox.reads.len()).filter_map(|_| inbox.reads.try_recv().ok());
        inbox.held.take().into_iter().chain(waiting).for_each(|it| self.read(it));
        let until = |at| Span::between(host::now(), at).max(Span::millis(1)).std();
        let until_due = || due.map_or(Duration::MAX, until);
        let until_scan = |daemon: &Daemon| daemon.waking.calm.until_scan(daemon.scan_every());
        let (wake, stir) = (self.waking.wake.clone(), self.waking.stir.clone());
        let (mut messages, mut burst, mut ends) = (Vec::new(), Burst::None, Instant::now());
        let mut is_scan = until_due() > until_scan(self);
        let mut timer = pin!(sleep(until_due().min(until_scan(self))));
        loop {
            let is_at_leisure = matches!(burst, Burst::None | Burst::Flood);
            tokio::select! {
                biased;
                _ = inbox.messages.recv_many(&mut messages, 256) => break,
                Some(ask) = inbox.asks.recv() => {
                    if self.take_ask(ask) {
                        break;
                    }
                }
                () = wake.notified(), if is_at_leisure => match burst {
                    Burst::Flood => break,
                    _ => (burst, ends) = (Burst::Woken, Instant::now() + AFTER_WAKING),
                },
                () = stir.notified(), if burst == Burst::None && !timer.is_elapsed() => {
                    let (at, is_flood) = self.waking.pace.turn();
                    (burst, ends) = (if is_flood { Burst::Flood } else { Burst::Files }, at);
                }
                () = sleep_until(ends), if burst != Burst::None => {
                    self.waking.pace.begin(burst != Burst::Woken);
                    if burst == Burst::Woken || self.are_events_news() {
                        return messages;
                    }
                    self.waking.pace.end_skim();
                    burst = Burst::None;
                    // Events may never pause for long enough to let a read in.
                    while let Ok(read) = inbox.reads.try_recv() {
                        if self.read_or_hold(read, inbox) {
                            return messages;
                        }
                    }
                }
                () = &mut timer => {
                    // The allocator gives back what a burst has left only when it is next busy.
                    mimalloc::collect(false);
                    if burst == Burst::Woken || !is_scan || !self.is_still_calm() {
                        break;
                    }
                    self.runner.last_scan = Some(host::now());
                    self.supervisor.scanned();
                    is_scan = until_due() > until_scan(self);
                    timer.set(sleep(until_due().min(until_scan(self))));
                }
                Some(read) = inbox.reads.recv(), if is_at_leisure => {
                    if self.read_or_hold(read, inbox) {
                        break;
                    }
                }
            }
        }
        self.waking.pace.begin(false);
        messages
    }

    /// Returns whether it has to wait for a turn.
    fn read_or_hold(&mut self, read: Read, inbox: &mut Inbox) -> bool {
        match matches!(read.0, Reading::Overview(_)) && self.has_news() {
            true => inbox.held = Some(read),
            false => self.read(read),
        }
        inbox.held.is_some()
    }
}
