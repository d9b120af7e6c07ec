//! Tells a person, once, about what the daemon cannot see.

use std::collections::btree_map::Entry;

use super::Pass;
use crate::model::{Memory, Notice, Observation, Span};

/// A problem that is gone by then was a hiccup.
const PROBLEM_STANDS: Span = Span::secs(20);
/// One that comes and goes gets a notice no more often than this.
const REPEAT_AFTER: Span = Span::hours(6);

/// Queues a notice that goes out whether or not the person is present.
pub fn notice(pass: &mut Pass, memory: &mut Memory, text: String) {
    pass.log(None, "notice", &text);
    memory.fleet.notices.push(Notice { text, waits_until: None });
}

pub fn blind_spots(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    let fleet = &mut memory.fleet;
    fleet.problems.retain(|problem, _| {
        let stands = observation.problems.contains(problem);
        if !stands {
            pass.log(None, "problem-over", problem);
        }
        stands
    });
    fleet.noticed.retain(|subject, at| match subject.strip_prefix("problem ") {
        Some(problem) => fleet.problems.contains_key(problem) || pass.now < *at + REPEAT_AFTER,
        None => true,
    });

    let mut news = Vec::new();
    for problem in &observation.problems {
        let since = *fleet.problems.entry(problem.clone()).or_insert_with(|| {
            pass.log(None, "problem", problem);
            pass.now
        });
        if pass.reached(since + PROBLEM_STANDS) {
            news.push((
                format!("problem {problem}"),
                format!("fleet-atc has a problem: {problem}"),
            ));
        }
    }
    for session in memory.sessions.values().filter(|s| s.is_supervised() && s.seen.strange_layout) {
        let (engine, name) = (session.seen.engine, &session.seen.name);
        let version = session.seen.version.as_deref().unwrap_or("of an unknown version");
        news.push((
            format!("layout {engine} {version}"),
            format!("The idle prompt of {engine} {version} is not recognised (seen in {name}), so such sessions will be reported but not continued. Update fleet-atc, or add a [[layout]] to the policy."),
        ));
    }
    for (subject, text) in news {
        if let Entry::Vacant(untold) = memory.fleet.noticed.entry(subject) {
            untold.insert(pass.now);
            notice(pass, memory, text);
        }
    }
}
