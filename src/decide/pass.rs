//! What the rules share while they reach one decision.

use std::sync::LazyLock;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::model::{
    Action, ChannelId, Decision, Event, LogEntry, Memory, Need, NeedId, Notice, Observation,
    QueueWorker, Seen, Session,
};
use crate::policy::{Policy, Terms};

pub struct Pass<'a> {
    pub policy: &'a Policy,
    pub now: Timestamp,
    /// Empty in a turn with no scan.
    pub observation: &'a Observation,
    pub out: Decision,
    /// For `notify` to pass on, since the rules below it cannot call it.
    pub to_tell: Vec<Tell>,
    /// Random, and the only source of tokens. Without it there are no buttons.
    pub seed: Option<[u8; 32]>,
    /// The sightings by which the sessions that are awake were last judged.
    pub tracked: Vec<Seen>,
}

pub enum Tell {
    Reply(ChannelId, String),
    /// A question once more, with why its answer failed.
    Again(NeedId, ChannelId, String),
    /// It has been escalated since it was pushed.
    Escalated(NeedId),
    Closed(Box<Need>),
}

/// Queues a notice that goes out whether or not the person is present.
pub fn notice(pass: &mut Pass, memory: &mut Memory, text: String) {
    notice_once(pass, memory, text, None);
}

/// The same for news that other hosts may have too, under a topic on which they agree.
pub fn notice_once(pass: &mut Pass, memory: &mut Memory, text: String, topic: Option<String>) {
    pass.log(None, Event::Notice(&text));
    memory.notify.notices.push(Notice { text, waits_until: None, topic });
}

pub fn next_id(last: &mut u64) -> u64 {
    *last += 1;
    *last
}

impl<'a> Pass<'a> {
    pub fn new(policy: &'a Policy, now: Timestamp) -> Pass<'a> {
        static NOTHING: LazyLock<Observation> = LazyLock::new(Observation::default);
        let (out, to_tell, tracked) = Default::default();
        Pass { policy, now, observation: &NOTHING, out, to_tell, seed: None, tracked }
    }

    /// 128 bits that tell nothing about any other token.
    pub fn token(&mut self) -> Option<String> {
        let seed = self.seed.as_mut()?;
        let token = Sha256::digest([&seed[..], b"token"].concat());
        *seed = Sha256::digest(*seed).into();
        Some(hex::encode(&token[..16]))
    }

    pub fn act(&mut self, action: Action) {
        self.out.actions.push(action);
    }

    pub fn terms(&self, session: &Session) -> Terms<'a> {
        self.policy.terms(&session.seen)
    }

    /// With its secrets blanked, and short enough to store.
    pub fn excerpt(&self, text: &str) -> String {
        self.policy.redactor.excerpt(text)
    }

    pub fn log(&mut self, session: Option<&Session>, event: Event) {
        self.log_since(None, session, event);
    }

    /// For what began earlier.
    pub fn log_since(&mut self, since: Option<Timestamp>, session: Option<&Session>, event: Event) {
        let (kind, reason) = event.render(|at| self.clock(at));
        let (key, name) = session.map(|it| (it.key, it.seen.name.clone())).unzip();
        // The errors of other programs come in here.
        let reason = self.policy.redactor.excerpt(&reason);
        let is_placed = matches!(event, Event::Found(_) | Event::Finished(_));
        let cwd = session.filter(|_| is_placed).map(|it| it.seen.cwd.clone());
        self.out.log.push(LogEntry { at: self.now, key, name, kind, reason, since, cwd });
    }

    /// What a session is told after an error.
    pub fn retry_text(&self, Session { seen, worker, .. }: &Session) -> String {
        let as_worker =
            |it: &QueueWorker| Some(self.policy.queue(&it.queue_id)?.retry_text(&it.name));
        let own = seen.details.retry_with.clone().or_else(|| as_worker(worker.as_ref()?));
        own.unwrap_or_else(|| self.policy.terms(seen).message.to_owned())
    }

    /// Whether `at` has come. If it has not, the daemon will be woken for it.
    pub fn reached(&mut self, at: Timestamp) -> bool {
        if at > self.now {
            self.out.wake = Some(self.out.wake.map_or(at, |wake| wake.min(at)));
        }
        at <= self.now
    }

    pub fn clock(&self, at: Timestamp) -> String {
        self.policy.clock(at, self.now)
    }
}
