//! Folds the log into what each session went through, and the times when nobody watched.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::Sources;
use crate::model::{Entry, Session, SessionKey, Span, State, words};

/// A restart that is quicker than this has missed nothing worth telling.
const SHORTEST_GAP: Span = Span::secs(2);

#[derive(Default, Serialize)]
pub struct Story {
    pub finished: Vec<Finish>,
    pub recovered: Vec<Recovery>,
    pub stopped: Vec<Stop>,
    pub gaps: Vec<Gap>,
    pub timelines: Vec<Timeline>,
    /// How many texts from the daemon reached a session, its own and those that it passed on.
    pub sends: usize,
}

#[derive(Clone, Serialize)]
pub struct Who {
    pub key: SessionKey,
    pub name: String,
}

/// A session's last finished turn.
#[derive(Serialize)]
pub struct Finish {
    #[serde(flatten)]
    pub who: Who,
    pub at: Timestamp,
    pub last_words: String,
}

#[derive(Serialize)]
pub struct Recovery {
    #[serde(flatten)]
    pub who: Who,
    /// `Error` or `Limited`.
    pub from: State,
    pub at: Timestamp,
    pub stuck_seconds: usize,
    /// The texts that were sent to it meanwhile.
    pub sends: usize,
}

#[derive(Serialize)]
pub struct Stop {
    #[serde(flatten)]
    pub who: Who,
    pub how: How,
    pub at: Timestamp,
    pub reason: String,
    /// Set while its process is gone.
    pub resume: Option<String>,
    pub state: Option<State>,
}

words! {
    How {
        Interrupted = "interrupted",
        Stopped = "stopped",
        Lost = "lost",
    }
}

#[derive(Serialize)]
pub struct Gap {
    pub why: Absence,
    pub from: Timestamp,
    pub to: Timestamp,
}

words! {
    Absence {
        Down = "down",
        Asleep = "asleep",
    }
}

#[derive(Serialize)]
pub struct Timeline {
    #[serde(flatten)]
    pub who: Who,
    pub stretches: Vec<Stretch>,
}

#[derive(Serialize)]
pub struct Stretch {
    pub state: State,
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Story {
    pub fn of(since: Timestamp, entries: &[Entry], sources: Sources) -> Story {
        let mut story = Story { gaps: gaps(since, entries, sources), ..Story::default() };
        let mut by_session: BTreeMap<SessionKey, Vec<&Entry>> = BTreeMap::new();
        for entry in entries {
            entry.key.inspect(|&key| by_session.entry(key).or_default().push(entry));
        }
        let waiting = sources.memory.pressing_by_session();
        for (key, entries) in by_session {
            let name = entries.last().and_then(|entry| entry.name.clone()).unwrap_or_default();
            let (who, session) = (Who { key, name }, sources.memory.sessions.get(&key));
            let mut stretches = stretches(&entries, sources.now);
            let news = &entries[entries.partition_point(|entry| entry.at < since)..];

            story.sends += news.iter().filter(|entry| entry.action == "confirmed").count();
            story.recovered.extend(recoveries(&who, news, &stretches));
            story.stopped.extend(stop(&who, news, session));
            // A turn that ends in a question is among the needs, and a brain's turns are no work.
            if !waiting.contains_key(&key) && session.is_none_or(|it| it.brain.is_none()) {
                story.finished.extend(finish(&who, news).filter(|it| it.at >= since));
            }

            stretches.retain_mut(|it| {
                it.from = it.from.max(since);
                it.from < it.to && it.state != State::Ended
            });
            if stretches.iter().any(|it| it.state != State::Lost || it.from > since) {
                story.timelines.push(Timeline { who, stretches });
            }
        }
        story.finished.sort_by_key(|it| it.at);
        story.recovered.sort_by_key(|it| it.at);
        story.stopped.sort_by_key(|it| it.at);
        story
    }
}

fn gaps(since: Timestamp, entries: &[Entry], sources: Sources) -> Vec<Gap> {
    let logged = entries.iter().filter_map(|entry| match entry.action.as_str() {
        // The first start of all has no last scan before it.
        "started" => Some((Absence::Down, entry.since?, entry.at)),
        "woke" => Some((Absence::Asleep, entry.since?, entry.at)),
        _ => None,
    });
    let open = sources.down_since.map(|from| (Absence::Down, from, sources.now));
    let gaps = logged.chain(open).map(|(why, from, to)| Gap { why, from: from.max(since), to });
    gaps.filter(|gap| gap.from + SHORTEST_GAP <= gap.to).collect()
}

fn stretches(entries: &[&Entry], now: Timestamp) -> Vec<Stretch> {
    let mut stretches: Vec<Stretch> = Vec::new();
    for entry in entries {
        let (earliest, before) =
            stretches.last().map_or((Timestamp::MIN, None), |it| (it.from, Some(it.state)));
        // A question in prose leaves its session at the prompt.
        let asks = before == Some(State::Idle)
            && entry.action == "need-opened"
            && entry.reason.split(' ').nth(1) == Some("ask:");
        let Some(state) =
            State::try_from(entry.action.clone()).ok().or(asks.then_some(State::Asking))
        else {
            continue;
        };
        // A probe that fails, or works again, gives a verdict that dates from long before.
        let from =
            entry.since.filter(|&at| state != State::Unknown && earliest < at && at < entry.at);
        let from = from.unwrap_or(entry.at).max(earliest);
        if let Some(last) = stretches.last_mut() {
            last.to = from;
        }
        stretches.push(Stretch { state, from, to: now.max(from) });
    }
    stretches
}

fn finish(who: &Who, entries: &[&Entry]) -> Option<Finish> {
    let last = entries.iter().rfind(|entry| entry.action == "finished")?;
    let at = last.since.unwrap_or(last.at);
    Some(Finish { who: who.clone(), at, last_words: last.reason.clone() })
}

fn recoveries(who: &Who, entries: &[&Entry], stretches: &[Stretch]) -> Vec<Recovery> {
    let is_stuck = |it: &&Stretch| matches!(it.state, State::Error | State::Limited);
    let incidents = entries.split_inclusive(|entry| entry.action == "recovered");
    let recovery = |entries: &[&Entry]| {
        let end = entries.last().filter(|entry| entry.action == "recovered")?;
        let (opened, before) = (end.since?, stretches.partition_point(|it| it.from <= end.at));
        let last = stretches[..before].iter().rfind(is_stuck).filter(|it| it.to >= opened);
        let at = last.map_or(end.at, |it| it.to.min(end.at));
        Some(Recovery {
            who: who.clone(),
            from: last.map_or(State::Error, |it| it.state),
            at,
            stuck_seconds: Span::between(opened, at).steps(Span::secs(1)),
            sends: entries.iter().filter(|it| it.action == "confirmed" && it.at >= opened).count(),
        })
    };
    incidents.filter_map(recovery).collect()
}

/// The last one. A stop's reason is its ceiling, where it has one.
fn stop(who: &Who, entries: &[&Entry], session: Option<&Session>) -> Option<Stop> {
    let (mut last, mut ceiling, mut order) = (None, None, None);
    for entry in entries {
        match entry.action.as_str() {
            "budget" | "deadline" => ceiling = Some(&entry.reason),
            "lifted" => ceiling = None,
            "stop" => order = Some(&entry.reason),
            action => {
                let Ok(how) = How::try_from(action.to_owned()) else { continue };
                let cause = ceiling.or(order.take()).filter(|_| how == How::Stopped);
                last = Some((how, entry.at, cause.unwrap_or(&entry.reason).clone()));
            }
        }
    }
    let (how, at, reason) = last?;
    let is_purged = |it: &Session| it.brain.is_some() && !it.seen.cwd.exists();
    let gone = session.filter(|it| !it.is_live() && !is_purged(it));
    let resume = gone.and_then(|it| it.seen.resume_line.clone());
    Some(Stop { who: who.clone(), how, at, reason, resume, state: session.map(|it| it.state) })
}
