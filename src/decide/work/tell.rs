//! Tells the person how a sequence has ended, unless the command that started it was there to see.

use std::collections::{BTreeMap, BTreeSet};

use super::lined_up;
use crate::decide::pass::{Pass, notice};
use crate::model::{Caller, Memory, Sequence, SequenceId, SessionKey, Span, StepStage, text};

/// A command that has not collected an end by then has gone with its terminal.
const COLLECTED_WITHIN: Span = Span::secs(10);
/// An end is kept for `status`, and for a command that was only suspended.
const KEPT_FOR: Span = Span::hours(24);
/// Ended sequences that are kept for one session.
const MOST_KEPT: usize = 20;

/// An agent may end only what it has begun.
pub fn is_callers(sequence: &Sequence, caller: Caller) -> bool {
    !caller.is_agent() || sequence.by.map(Caller::Agent) == Some(caller)
}

pub fn collect(memory: &mut Memory, caller: Caller, id: SequenceId, keys: &[SessionKey]) -> String {
    let is_meant = |it: &Sequence| it.id == id && it.end().is_some() && is_callers(it, caller);
    for &key in keys {
        lined_up::change(memory, key, |_, work| work.sequences.retain(|it| !is_meant(it)));
    }
    "Its end is noted.".into()
}

/// A stop is told at once. The sessions that finish are told of together, when the last has ended.
pub fn update(pass: &mut Pass, memory: &mut Memory, keys: &[SessionKey]) {
    let works = keys.iter().filter_map(|&key| memory.session(key)?.work.as_deref());
    let all = works.flat_map(|work| &work.sequences);
    let running = BTreeSet::from_iter(all.filter(|it| it.end().is_none()).map(|it| it.id));
    // By the sequence, and what is said of its sessions.
    let mut news: BTreeMap<(SequenceId, String), Vec<String>> = BTreeMap::new();
    for &key in keys {
        lined_up::change(memory, key, |memory, work| {
            for sequence in &mut work.sequences {
                if let Some(words) = news_of(pass, sequence, &running) {
                    let name = memory.sessions[&key].seen.name.clone();
                    news.entry((sequence.id, words)).or_default().push(name);
                }
            }
            let mut ended = work.sequences.iter().filter(|it| it.end().is_some()).count();
            work.sequences.retain(|it| {
                let Some(end) = it.end().filter(|end| end.is_told) else { return true };
                let is_due = ended > MOST_KEPT || pass.now >= end.at + KEPT_FOR;
                ended -= usize::from(is_due);
                !is_due
            });
        });
    }
    for ((_, words), names) in news {
        notice(pass, memory, format!("{}: {words}", text::clip(&names.join(", "), 500)));
    }
}

/// Marks it as told, if that is due.
fn news_of(
    pass: &mut Pass,
    sequence: &mut Sequence,
    running: &BTreeSet<SequenceId>,
) -> Option<String> {
    sequence.end().filter(|end| !end.is_told)?;
    let (place, steps) = (sequence.place(), text::counted(sequence.total, "step", "steps"));
    let StepStage::Over(end) = &mut sequence.stage else { return None };
    end.at = end.at.min(pass.now);
    end.is_told = (sequence.is_detached || pass.reached(end.at + COLLECTED_WITHIN))
        && (end.halt.is_some() || !running.contains(&sequence.id));
    end.is_told.then(|| match &end.halt {
        Some(halt) => format!("the sequence has stopped at {place}: {}.", halt.without_quote()),
        None => format!("the sequence of {steps} is finished."),
    })
}
