//! Tells a person, once, about what the daemon cannot see.

use std::collections::btree_map::Entry;

use crate::decide::pass::{Pass, notice};
use crate::model::{Event, Memory, Notify, Span, Topic};

/// A problem that is gone by then was a hiccup.
const PROBLEM_STANDS: Span = Span::secs(20);
/// One that comes and goes gets a notice no more often than this.
const REPEAT_AFTER: Span = Span::hours(6);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let Notify { problems, noticed, .. } = &mut memory.notify;
    problems.retain(|problem, _| {
        let stands = pass.observation.problems.contains(problem);
        if !stands {
            pass.log(None, Event::ProblemOver(problem));
        }
        stands
    });
    noticed.retain(|subject, at| match subject {
        Topic::Problem(problem) => problems.contains_key(problem) || pass.now < *at + REPEAT_AFTER,
        _ => true,
    });

    let mut news = Vec::new();
    for problem in &pass.observation.problems {
        let since = *problems.entry(problem.clone()).or_insert_with(|| {
            pass.log(None, Event::Problem(problem));
            pass.now
        });
        if pass.reached(since + PROBLEM_STANDS) {
            let text = format!("fleet-atc has a problem: {problem}");
            news.push((Topic::Problem(problem.clone()), text));
        }
    }
    for session in memory.supervised().filter(|it| it.seen.details.strange_layout) {
        let (engine, name) = (session.seen.engine, &session.seen.name);
        let version = session.seen.version.as_deref().unwrap_or("of an unknown version");
        news.push((
            Topic::Layout(engine, version.into()),
            format!("The idle prompt of {engine} {version} is not recognised (seen in {name}), so such sessions will be reported but not continued. Update fleet-atc, or add a [[layout]] to the policy."),
        ));
    }
    for (subject, text) in news {
        if let Entry::Vacant(untold) = memory.notify.noticed.entry(subject) {
            untold.insert(pass.now);
            notice(pass, memory, text);
        }
    }
}
