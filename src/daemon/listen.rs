//! Keeps one listener running beside the loop for each two-way channel.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use super::guard::guarded;
use super::hub::Heard;
use super::message::{Message, Messages};
use crate::channel::{self, Disconnect, ReplySink};
use crate::decide::{Input, Request};
use crate::hub::{Link, Listening};
use crate::model::{ChannelId, Incoming, Memory, Role};
use crate::policy::Policy;

/// A connection that has lasted this long is a good one.
const STEADY: Duration = Duration::from_secs(30);
/// So many in a row that did not last are a fault, which only one that lasts can end.
const BRIEF: usize = 4;
/// Ids that are remembered: more than a service would replay.
const HEARD: usize = 256;

#[derive(Default)]
pub struct Listeners {
    tasks: JoinSet<()>,
    basis: Option<Basis>,
}

/// The policy that they follow, the last waking, after which a connection is dead, and this host's
/// part in each channel.
type Basis = (Arc<Policy>, Option<Timestamp>, Vec<Option<Listening>>);

struct Line {
    channel: ChannelId,
    /// Unset on a host that has no other to think of.
    listening: Option<Listening>,
    messages: Messages,
    latest: Mutex<Timestamp>,
    heard: Mutex<VecDeque<String>>,
    is_connected: watch::Sender<bool>,
}

/// How the latest attempts have gone.
#[derive(Default)]
struct Streak {
    /// Lapses since the last connection.
    refused: usize,
    /// Connections in a row that did not last.
    brief: usize,
}

impl Streak {
    /// Returns how many like it came before.
    fn lapse(&mut self, was_connected: bool) -> usize {
        if was_connected {
            (self.refused, self.brief) = (1, self.brief + 1);
            self.brief - 1
        } else {
            self.refused += 1;
            self.refused - 1
        }
    }

    fn is_flapping(&self) -> bool {
        self.brief >= BRIEF
    }
}

impl Listeners {
    pub fn follow(
        &mut self,
        policy: &Arc<Policy>,
        memory: &Memory,
        link: Option<&Link>,
        messages: &Messages,
    ) {
        let (woke_at, link) = (memory.clock.woke_at, link.filter(|_| !memory.hub.hosts.is_empty()));
        let part = |channel| link.map(|link| link.listening(channel, Timestamp::now()));
        let parts = Vec::from_iter(memory.notify.inboxes.keys().map(part));
        let is_same = |(old, at, its): &(_, _, _)| {
            Arc::ptr_eq(old, policy) && *at == woke_at && *its == parts
        };
        if self.basis.as_ref().is_some_and(is_same) {
            return;
        }
        *self = Listeners {
            tasks: JoinSet::new(),
            basis: Some((policy.clone(), woke_at, parts.clone())),
        };
        for ((channel, inbox), listening) in memory.notify.inboxes.iter().zip(parts) {
            if listening == Some(Listening::Not) {
                let _ = messages.send(Message::Input(Input::Listening(channel.clone(), None)));
                continue;
            }
            let line = Line {
                channel: channel.clone(),
                listening,
                messages: messages.clone(),
                latest: inbox.latest.into(),
                heard: Mutex::new(inbox.seen.iter().rev().cloned().collect()),
                is_connected: watch::Sender::new(false),
            };
            let policy = policy.clone();
            self.tasks.spawn(async move {
                let Some(channel) = policy.channel(&line.channel) else { return };
                match line.keep(|since| channel::listen(channel, since, &policy, &line)).await {}
            });
        }
    }
}

impl Line {
    async fn keep<F: Future<Output = Disconnect>>(
        &self,
        listen: impl Fn(Timestamp) -> F,
    ) -> Infallible {
        let mut streak = Streak::default();
        loop {
            let since = self.latest.lock().map_or_else(|_| Timestamp::now(), |latest| *latest);
            let lapse = tokio::select! {
                biased;
                lapse = guarded(listen(since)) => lapse.unwrap_or_else(Disconnect::from),
                never = self.see_it_last(&mut streak) => match never {},
            };
            let was_connected = self.is_connected.send_replace(false);
            let earlier = streak.lapse(was_connected);
            // A connection that had been working and breaks is no fault.
            if !was_connected || streak.is_flapping() {
                self.tell(Some(lapse.why.clone()));
            }
            tokio::time::sleep(lapse.wait(earlier)).await;
        }
    }

    async fn see_it_last(&self, streak: &mut Streak) -> Infallible {
        let _ = self.is_connected.subscribe().wait_for(|it| *it).await.map(drop);
        if !streak.is_flapping() {
            self.tell(None);
        }
        tokio::time::sleep(STEADY).await;
        if streak.is_flapping() {
            self.tell(None);
        }
        streak.brief = 0;
        std::future::pending().await
    }

    fn tell(&self, trouble: Option<String>) {
        let _ = self.messages.send(Message::Input(Input::Listening(self.channel.clone(), trouble)));
    }
}

impl ReplySink for Line {
    fn connected(&self) {
        self.is_connected.send_replace(true);
    }

    fn is_sole(&self) -> bool {
        self.listening != Some(Listening::ForItself)
    }

    fn has_heard(&self, id: &str) -> bool {
        self.heard.lock().is_ok_and(|heard| heard.iter().any(|it| it == id))
    }

    async fn hear(&self, incoming: Incoming) -> Result<(), String> {
        let (id, at) = (incoming.id.clone(), incoming.at.min(Timestamp::now()));
        let (recorded, answer) = oneshot::channel();
        let channel = self.channel.clone();
        let _ = self.messages.send(match self.listening {
            None => Message::Ask(Request::Phone(channel, incoming.into(), Role::Lead), recorded),
            Some(listening) => Message::Heard(
                Heard { channel, incoming, listening, recorded, claims: None }.into(),
            ),
        });
        answer.await.map_err(|_| "the daemon is stopping")?;
        if let (Ok(mut latest), Ok(mut heard)) = (self.latest.lock(), self.heard.lock()) {
            *latest = at.max(*latest);
            heard.push_front(id);
            heard.truncate(HEARD);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Plays attempts that connect and break at once, but for any in which `fate` panics. Returns
    /// each change between deaf (true) and hearing.
    async fn changes(attempts: usize, fate: fn(usize)) -> Vec<bool> {
        let (messages, mut inbox) = tokio::sync::mpsc::unbounded_channel();
        let line = &Line {
            channel: ChannelId("ntfy".into()),
            listening: None,
            messages,
            latest: Default::default(),
            heard: Default::default(),
            is_connected: watch::Sender::new(false),
        };
        let made = &watch::Sender::new(0);
        let next = &Cell::new(0);
        let listen = |_| async move {
            fate(next.replace(next.get() + 1));
            line.connected();
            tokio::time::sleep(Duration::from_millis(1)).await;
            made.send_replace(next.get());
            Disconnect::from("closed".to_owned())
        };
        let mut count = made.subscribe();
        tokio::select! {
            never = line.keep(listen) => match never {},
            _ = count.wait_for(|&count| count == attempts) => {}
        }
        let mut changes = Vec::new();
        while let Ok(Message::Input(Input::Listening(_, trouble))) = inbox.try_recv() {
            changes.push(trouble.is_some());
        }
        changes.dedup();
        changes
    }

    #[tokio::test]
    async fn connections_that_keep_breaking_are_one_fault() {
        assert_eq!(changes(BRIEF + 1, |_| {}).await, [false, true]);
    }

    #[tokio::test]
    async fn a_listener_that_panics_is_reported_and_started_again() {
        assert_eq!(changes(2, |attempt| assert!(attempt > 0)).await, [true, false]);
    }
}
