//! Every decision. A [`Core`] owns the memory, and only its [`Core::turn`] changes that: an
//! observation, results and requests go in; actions, log entries and the next wake-up come out.
//! Nothing here reads a clock, a file or a socket, so a test can play a night in milliseconds.

mod brain;
mod ceiling;
mod command;
mod hub;
mod input;
mod needs;
mod notify;
mod openfleet;
mod pass;
mod query;
mod queue;
mod recovery;
mod restore;
mod scan;
mod send;
mod session;
#[cfg(test)]
mod testing;
mod want;
mod work;

use std::collections::BTreeSet;

pub use input::{Input, Request};
use jiff::Timestamp;
pub use query::*;
pub use recovery::loops::cost_starts as loop_starts;

use crate::model::{Decision, Gauged, Memory, Observation, Session, State};
use crate::policy::Policy;
use notify::push;
use pass::Pass;
use session::rest::Resting;

pub struct Core {
    memory: Memory,
    /// As the last turn found them.
    ceilings: Vec<Gauged>,
    resting: Resting,
}

/// All that one turn takes in.
pub struct Turn<'a> {
    pub policy: &'a Policy,
    pub now: Timestamp,
    /// Random, so that a turn which makes buttons is still a function of what it takes in.
    pub seed: Option<[u8; 32]>,
    pub inputs: Vec<Input>,
    pub scan: Scan<'a>,
    /// They are judged after the scan.
    pub requests: Vec<Request>,
}

#[derive(Clone, Copy)]
pub enum Scan<'a> {
    None,
    /// Only find out which sessions there are. What the daemon does about an error depends on when
    /// it first saw it, so a verb leaves errors for the daemon to find.
    Sessions(&'a Observation),
    All(&'a Observation),
}

impl<'a> Turn<'a> {
    pub fn new(policy: &'a Policy, now: Timestamp, scan: Scan<'a>) -> Turn<'a> {
        Turn { policy, now, seed: None, inputs: Vec::new(), scan, requests: Vec::new() }
    }
}

impl Core {
    pub fn new(memory: Memory) -> Core {
        Core { memory, ceilings: Vec::new(), resting: Resting::default() }
    }

    pub fn turn(&mut self, Turn { policy, now, seed, inputs, scan, requests }: Turn) -> Decision {
        let (pass, memory) = (&mut Pass { seed, ..Pass::new(policy, now) }, &mut self.memory);
        inputs.into_iter().for_each(|each| input::take(pass, memory, each));
        if let Scan::Sessions(observation) | Scan::All(observation) = scan {
            pass.observation = observation;
        }
        match scan {
            Scan::None => {}
            Scan::Sessions(seen) => scan::identify(pass, memory, &seen.sightings),
            Scan::All(seen) => {
                self.ceilings = scan::all(pass, memory, &mut self.resting, &seen.heard)
            }
        }
        for request in requests {
            let verdict = input::judge(pass, memory, request);
            pass.out.verdicts.push(verdict);
        }
        // What the requests have changed is acted on at once.
        if matches!(scan, Scan::All(_)) && !pass.out.verdicts.is_empty() {
            self.ceilings = scan::all(pass, memory, &mut self.resting, &[]);
        }
        push::tell(pass, memory);
        std::mem::take(&mut pass.out)
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn ceilings(&self) -> &[Gauged] {
        &self.ceilings
    }

    /// The sessions that are being typed into, answered or stopped.
    pub fn at_hand(&self) -> impl Iterator<Item = &Session> {
        let Memory { threads, mailbox, sessions, .. } = &self.memory;
        let attempts = threads.values().filter(|it| it.attempt.is_some()).filter_map(|it| it.key);
        let sends = mailbox.values().filter(|it| it.has_begun()).map(|it| it.session);
        let is_stopped = |it: &&Session| {
            it.is_live() && (it.is_unstopped() || it.is_ending() || it.restart.is_some())
        };
        sends
            .chain(attempts)
            .filter_map(|key| sessions.get(&key))
            .chain(sessions.awake().filter(is_stopped))
    }

    /// The sessions whose next lines some rule waits for, even in the middle of a turn.
    pub fn awaited(&self) -> impl Iterator<Item = &Session> {
        let Memory { threads, mailbox, sessions, .. } = &self.memory;
        let attempts = threads.values().filter(|it| it.attempt.is_some()).filter_map(|it| it.key);
        let addressed: BTreeSet<_> =
            mailbox.values().map(|it| it.session).chain(attempts).collect();
        let is_concerned =
            |it: &Session| it.incident.is_some() || it.stop.is_some() || it.state != State::Working;
        sessions.awake().filter(move |it| addressed.contains(&it.key) || is_concerned(it))
    }
}
