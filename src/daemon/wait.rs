//! What the loop does between two turns: it answers reads, and waits for a reason to turn.

use std::pin::pin;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until};

use super::message::{Message, Reading};
use super::pace::GATHER;
use super::{Daemon, Inbox};
use crate::host;
use crate::model::Span;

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
        let interval = self.runner.policy.settings.scan.interval.0.std();
        let longest = interval.min(self.supervisor.feed_every.unwrap_or(Duration::MAX));
        let until = |at| Span::between(host::now(), at).max(Span::millis(1)).std();
        let until_due = || due.map_or(Duration::MAX, until);
        let (wake, stir) = (self.waking.wake.clone(), self.waking.stir.clone());
        let (mut messages, mut burst, mut ends) = (Vec::new(), Burst::None, Instant::now());
        let (mut is_scan, mut timer) =
            (until_due() > longest, pin!(sleep(until_due().min(longest))));
        loop {
            let is_at_leisure = matches!(burst, Burst::None | Burst::Flood);
            tokio::select! {
                biased;
                _ = inbox.messages.recv_many(&mut messages, 256) => return messages,
                Some(ask) = inbox.asks.recv() => {
                    if self.take_ask(ask) {
                        return messages;
                    }
                }
                () = wake.notified(), if is_at_leisure => match burst {
                    Burst::Flood => return messages,
                    _ => (burst, ends) = (Burst::Woken, Instant::now() + GATHER),
                },
                () = stir.notified(), if burst == Burst::None => {
                    let delay = self.waking.pace.delay();
                    burst = if delay > GATHER { Burst::Flood } else { Burst::Files };
                    ends = Instant::now() + delay;
                }
                () = sleep_until(ends), if burst != Burst::None => {
                    self.waking.pace.begin(burst != Burst::Woken);
                    return messages;
                }
                () = &mut timer => {
                    if burst != Burst::None || !is_scan || !self.is_still_calm() {
                        return messages;
                    }
                    self.runner.last_scan = Some(host::now());
                    self.supervisor.scanned(self.runner.core.memory());
                    is_scan = until_due() > longest;
                    timer.set(sleep(until_due().min(longest)));
                }
                Some(read) = inbox.reads.recv(), if is_at_leisure => {
                    if matches!(read.0, Reading::Overview(_)) && self.has_news() {
                        inbox.held = Some(read);
                        return messages;
                    }
                    self.read(read);
                }
            }
        }
    }
}
