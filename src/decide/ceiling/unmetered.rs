//! Finds the sessions that work under a budget while their meter stays at zero.

use std::collections::BTreeSet;

use super::scope::Spending;
use crate::decide::pass::Pass;
use crate::model::{Ceiling, Gauged, Memory, Metering, Session, SessionKey, Span};

/// The meter has found any reply by then, and a short run with no transcript is over.
const PATIENCE: Span = Span::secs(10);
/// The end of a turn can be on record this long after its last reply.
const SLACK: Span = Span::mins(1);

pub fn find(spending: &Spending, ceilings: &[Gauged]) -> BTreeSet<SessionKey> {
    let mut silent = BTreeSet::new();
    for (Ceiling { scope, since, .. }, _) in ceilings.iter().filter(|(_, gauge)| gauge.is_some()) {
        let is_silent = |it: &&Session| {
            let (seen, is_doubted) = (&it.seen, it.metering != Metering::Counted);
            let has_answered = (seen.prompted_at > Some(*since)
                && seen.output_at > seen.prompted_at)
                || seen.output_at > Some(*since + SLACK);
            match seen.transcript.is_off() {
                _ if it.ignored => false,
                true => it.is_working() || is_doubted,
                false => (has_answered || is_doubted) && spending.is_blank(it, *since),
            }
        };
        silent.extend(spending.covered(scope).into_iter().filter(is_silent).map(|it| it.key));
    }
    silent
}

pub fn update(pass: &mut Pass, memory: &mut Memory, silent: &BTreeSet<SessionKey>) {
    let is_counted = !pass.observation.counting;
    silent.iter().for_each(|&key| memory.sessions.wake(key));
    for session in memory.sessions.awake_mut().filter(|_| is_counted) {
        session.metering = match session.metering {
            _ if !silent.contains(&session.key) => Metering::Counted,
            Metering::Counted => Metering::Doubted(pass.now),
            doubted => doubted,
        };
        if matches!(session.metering, Metering::Doubted(at) if session.is_live() && pass.reached(at + PATIENCE))
        {
            session.metering = Metering::Blind;
        }
    }
}
