//! Keeps one listener running beside the loop for each two-way channel.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::Event;
use crate::channel::{self, Ear};
use crate::model::{ChannelId, Incoming, Memory};
use crate::policy::Policy;

/// Seconds before each new connection; the last repeats.
const RETRY: [u64; 6] = [1, 1, 2, 5, 10, 20];

#[derive(Default)]
pub struct Listeners {
    tasks: JoinSet<()>,
    /// The policy that they follow, and the last waking, after which a connection is dead.
    basis: Option<(Arc<Policy>, Option<Timestamp>)>,
}

struct Line {
    channel: ChannelId,
    events: mpsc::UnboundedSender<Event>,
    latest: Mutex<Timestamp>,
    failures: AtomicUsize,
}

impl Listeners {
    pub fn follow(
        &mut self,
        policy: &Arc<Policy>,
        memory: &Memory,
        events: &mpsc::UnboundedSender<Event>,
    ) {
        let woke_at = memory.fleet.woke_at;
        if self.basis.as_ref().is_some_and(|(old, at)| Arc::ptr_eq(old, policy) && *at == woke_at) {
            return;
        }
        *self = Listeners { tasks: JoinSet::new(), basis: Some((policy.clone(), woke_at)) };
        for (channel, inbox) in &memory.fleet.inboxes {
            let (channel, events) = (channel.clone(), events.clone());
            // The first success is always news, since the stored health may be a failure.
            let line = Line { channel, events, latest: inbox.latest.into(), failures: 1.into() };
            self.tasks.spawn(line.run(policy.clone()));
        }
    }
}

impl Line {
    async fn run(self, policy: Arc<Policy>) {
        let Some(channel) = policy.channel(&self.channel) else { return };
        loop {
            let since = self.latest.lock().map_or_else(|_| Timestamp::now(), |latest| *latest);
            let why = channel::listen(channel, since, &policy, &self).await;
            let failures = self.failures.fetch_add(1, Ordering::Relaxed);
            // A connection that had been working and breaks once is no fault.
            if failures > 0 {
                let _ = self.events.send(Event::Listening(self.channel.clone(), Some(why)));
            }
            tokio::time::sleep(Duration::from_secs(RETRY[failures.min(RETRY.len() - 1)])).await;
        }
    }
}

impl Ear for Line {
    fn connected(&self) {
        if self.failures.swap(0, Ordering::Relaxed) > 0 {
            let _ = self.events.send(Event::Listening(self.channel.clone(), None));
        }
    }

    async fn hear(&self, incoming: Incoming) -> Result<(), String> {
        let (at, (recorded, answer)) = (incoming.at.min(Timestamp::now()), oneshot::channel());
        let _ = self.events.send(Event::Received(self.channel.clone(), incoming.into(), recorded));
        answer.await.map_err(|_| "the daemon is stopping")?;
        if let Ok(mut latest) = self.latest.lock() {
            *latest = at.max(*latest);
        }
        Ok(())
    }
}
