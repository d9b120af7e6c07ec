//! What the rules share while they reach one decision.

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use crate::model::{Decision, Entry, Session};
use crate::policy::Policy;

pub struct Pass<'a> {
    pub(super) policy: &'a Policy,
    pub(super) now: Timestamp,
    pub(super) out: Decision,
    /// Random, and the only source of tokens, so that a decision stays a function of its inputs.
    seed: Option<[u8; 32]>,
}

impl<'a> Pass<'a> {
    pub fn new(policy: &'a Policy, now: Timestamp) -> Pass<'a> {
        Pass { policy, now, out: Decision::default(), seed: None }
    }

    /// Without a seed it makes no buttons.
    pub fn seeded(self, seed: Option<[u8; 32]>) -> Pass<'a> {
        Pass { seed, ..self }
    }

    /// 128 bits that tell nothing about any other token.
    pub(super) fn token(&mut self) -> Option<String> {
        let seed = self.seed.as_mut()?;
        let token = Sha256::digest([&seed[..], b"token"].concat());
        *seed = Sha256::digest(*seed).into();
        Some(token[..16].iter().map(|byte| format!("{byte:02x}")).collect())
    }

    pub fn finish(self) -> Decision {
        self.out
    }

    pub fn log(&mut self, session: Option<&Session>, action: &str, reason: impl AsRef<str>) {
        self.log_since(None, session, action, reason);
    }

    /// For what began earlier.
    pub fn log_since(
        &mut self,
        since: Option<Timestamp>,
        session: Option<&Session>,
        action: &str,
        reason: impl AsRef<str>,
    ) {
        self.out.log.push(Entry {
            at: self.now,
            key: session.map(|session| session.key),
            name: session.map(|session| session.seen.name.clone()),
            action: action.to_owned(),
            // The errors of other programs come in here.
            reason: self.policy.redactor.excerpt(reason.as_ref()),
            since,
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
