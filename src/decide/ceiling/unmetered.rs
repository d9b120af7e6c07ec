//! Finds the sessions that work under a budget while their meter stays at zero.

use std::collections::BTreeSet;

use super::{Spending, covered};
use crate::decide::Pass;
use crate::model::{Ceiling, Gauge, Memory, Metering, Session, SessionKey, Span, State};

/// The meter has found any reply by then, and a short run with no transcript is over.
const PATIENCE: Span = Span::secs(10);
/// The end of a turn can be on record this long after its last reply.
const SLACK: Span = Span::mins(1);

pub fn find(
    pass: &Pass,
    memory: &Memory,
    spending: &Spending,
    ceilings: &[(Ceiling, Option<Gauge>)],
) -> BTreeSet<SessionKey> {
    let mut silent = BTreeSet::new();
    for (Ceiling { scope, since, .. }, _) in ceilings.iter().filter(|(_, gauge)| gauge.is_some()) {
        let is_silent = |it: &&Session| {
            let seen = &it.seen;
            let has_answered = (seen.prompted_at > Some(*since)
                && seen.output_at > seen.prompted_at)
                || seen.output_at > Some(*since + SLACK);
            match seen.unrecorded {
                _ if it.ignored => false,
                true => it.state == State::Working || it.metering != Metering::Counted,
                false => {
                    (has_answered || it.metering != Metering::Counted)
                        && spending.is_blank(it, *since)
                }
            }
        };
        silent.extend(
            covered(scope, memory, pass.policy).into_iter().filter(is_silent).map(|it| it.key),
        );
    }
    silent
}

pub fn update(
    pass: &mut Pass,
    memory: &mut Memory,
    silent: &BTreeSet<SessionKey>,
    is_counting: bool,
) {
    for session in memory.sessions.values_mut().filter(|_| !is_counting) {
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
