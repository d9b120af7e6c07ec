//! What the rules share while they reach one decision.

use jiff::Timestamp;

use crate::model::{Decision, Entry, Session};
use crate::policy::Policy;

pub struct Pass<'a> {
    pub(super) policy: &'a Policy,
    pub(super) now: Timestamp,
    pub(super) out: Decision,
}

impl<'a> Pass<'a> {
    pub fn new(policy: &'a Policy, now: Timestamp) -> Pass<'a> {
        Pass { policy, now, out: Decision::default() }
    }

    pub fn finish(self) -> Decision {
        self.out
    }

    pub fn log(&mut self, session: Option<&Session>, action: &str, reason: impl AsRef<str>) {
        self.out.log.push(Entry {
            at: self.now,
            key: session.map(|session| session.key),
            name: session.map(|session| session.seen.name.clone()),
            action: action.to_owned(),
            reason: self.policy.redactor.excerpt(reason.as_ref()),
        });
    }

    /// Whether `at` has come. If it has not, the daemon will be woken for it.
    pub(super) fn reached(&mut self, at: Timestamp) -> bool {
        if at > self.now {
            self.out.wake = Some(self.out.wake.map_or(at, |wake| wake.min(at)));
        }
        at <= self.now
    }

    pub(super) fn clock(&self, at: Timestamp) -> String {
        self.policy.clock(at, self.now)
    }
}
