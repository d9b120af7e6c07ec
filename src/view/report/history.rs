//! Folds the log into what each session went through, and the times when nobody watched.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    EventKind, HostName, LogEntry, NeedKind, OnHost, Purpose, Session, SessionKey, Span, State,
    words,
};
use crate::view::source::Source;

/// A restart that is quicker than this has missed nothing worth telling.
const SHORTEST_GAP: Span = Span::secs(2);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub goals: Vec<GoalEnd>,
    pub finished: Vec<Finish>,
    pub recovered: Vec<Recovery>,
    pub stopped: Vec<Stop>,
    pub gaps: Vec<Gap>,
    pub timelines: Vec<Timeline>,
    /// How many texts from the daemon reached a session, its own and those that it passed on.
    pub sends: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Who {
    pub key: OnHost<SessionKey>,
    pub name: String,
    pub title: Option<String>,
    pub cwd: Option<PathBuf>,
}

impl Who {
    pub fn of(Session { key, seen, .. }: &Session) -> Who {
        let (title, cwd) = (seen.details.title.clone(), Some(seen.cwd.clone()));
        Who { key: (*key).into(), name: seen.name.clone(), title, cwd }
    }
}

/// How a goal or a sequence has ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct GoalEnd {
    #[serde(flatten)]
    pub who: Who,
    pub at: Timestamp,
    pub is_sequence: bool,
    pub is_met: bool,
    pub text: String,
}

/// A session's last finished turn.
#[derive(Debug, Serialize, Deserialize)]
pub struct Finish {
    #[serde(flatten)]
    pub who: Who,
    pub at: Timestamp,
    pub last_words: String,
    /// How many it has finished in this time.
    pub turns: usize,
    /// Each of those was a run: a process that exits after its one turn.
    pub is_one_shot: bool,
    /// How much of its quota was used by then, if that was nearly all.
    pub near_limit: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Recovery {
    #[serde(flatten)]
    pub who: Who,
    /// `Error`, `Limited`, or `Stalled` for a turn that was restarted.
    pub from: State,
    pub compacted: bool,
    pub at: Timestamp,
    pub stuck_seconds: usize,
    /// The texts that were sent to it meanwhile.
    pub sends: usize,
}

#[derive(Debug, Serialize, Deserialize)]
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

#[derive(Debug, Serialize, Deserialize)]
pub struct Gap {
    /// Set for another host's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<HostName>,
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

#[derive(Debug, Serialize, Deserialize)]
pub struct Timeline {
    #[serde(flatten)]
    pub who: Who,
    pub stretches: Vec<Stretch>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Stretch {
    pub state: State,
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Source<'_> {
    /// `down` is when the daemon stopped, if none runs now.
    pub fn history(self, since: Timestamp, log: &[LogEntry], down: Option<Timestamp>) -> History {
        let gaps = gaps(since, log, down, self.now);
        let mut history = History { gaps, ..History::default() };
        let mut by_session: BTreeMap<SessionKey, Vec<&LogEntry>> = BTreeMap::new();
        for entry in log {
            entry.key.inspect(|&key| by_session.entry(key).or_default().push(entry));
        }
        let waiting = self.memory.pressing_by_session();
        for (key, entries) in by_session {
            let session = self.memory.sessions.get(&key);
            let forgotten = || Who {
                key: key.into(),
                name: entries.last().and_then(|entry| entry.name.clone()).unwrap_or_default(),
                title: None,
                cwd: entries.iter().rev().find_map(|entry| entry.cwd.clone()),
            };
            let who = session.map_or_else(forgotten, Who::of);
            let mut stretches = stretches(&entries, self.now);
            let news = &entries[entries.partition_point(|entry| entry.at < since)..];

            history.sends += news.iter().filter(|entry| entry.kind == EventKind::Confirmed).count();
            history.goals.extend(news.iter().filter_map(|entry| goal_end(&who, entry)));
            history.recovered.extend(recoveries(&who, news, &stretches));
            history.stopped.extend(stop(&who, news, session));
            // A turn that ends in a question is among the needs, and a brain's turns are no work.
            if !waiting.contains_key(&key) && session.is_none_or(|it| it.brain.is_none()) {
                history
                    .finished
                    .extend(finish(&who, news, session, since).filter(|it| it.at >= since));
            }

            stretches.retain_mut(|it| {
                it.from = it.from.max(since);
                it.from < it.to && it.state != State::Ended
            });
            if stretches.iter().any(|it| it.state != State::Lost || it.from > since) {
                history.timelines.push(Timeline { who, stretches });
            }
        }
        history.sort();
        history
    }
}

impl History {
    pub fn sort(&mut self) {
        self.goals.sort_by_key(|it| it.at);
        self.finished.sort_by_key(|it| it.at);
        self.recovered.sort_by_key(|it| it.at);
        self.stopped.sort_by_key(|it| it.at);
    }
}

fn gaps(since: Timestamp, log: &[LogEntry], down: Option<Timestamp>, now: Timestamp) -> Vec<Gap> {
    let logged = log.iter().filter_map(|entry| match entry.kind {
        // The first start of all has no last scan before it.
        EventKind::Started => Some((Absence::Down, entry.since?, entry.at)),
        EventKind::Woke => Some((Absence::Asleep, entry.since?, entry.at)),
        _ => None,
    });
    let open = down.map(|from| (Absence::Down, from, now));
    let gaps = logged.chain(open).map(|(why, from, to)| Gap {
        host: None,
        why,
        from: from.max(since),
        to,
    });
    gaps.filter(|gap| gap.from + SHORTEST_GAP <= gap.to).collect()
}

fn stretches(entries: &[&LogEntry], now: Timestamp) -> Vec<Stretch> {
    let mut stretches: Vec<Stretch> = Vec::new();
    for entry in entries {
        let (earliest, before) =
            stretches.last().map_or((Timestamp::MIN, None), |it| (it.from, Some(it.state)));
        let state = match entry.kind {
            EventKind::State(state) => state,
            // A question in prose leaves its session at the prompt.
            EventKind::NeedOpened(Some(NeedKind::Ask)) if before == Some(State::Idle) => {
                State::Asking
            }
            _ => continue,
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

fn goal_end(who: &Who, entry: &LogEntry) -> Option<GoalEnd> {
    let (is_sequence, is_met) = match entry.kind {
        EventKind::GoalMet => (false, true),
        EventKind::GoalMissed => (false, false),
        EventKind::SequenceDone => (true, true),
        EventKind::SequenceStopped => (true, false),
        _ => return None,
    };
    Some(GoalEnd {
        who: who.clone(),
        at: entry.at,
        is_sequence,
        is_met,
        text: entry.reason.clone(),
    })
}

fn finish(
    who: &Who,
    entries: &[&LogEntry],
    session: Option<&Session>,
    since: Timestamp,
) -> Option<Finish> {
    let last = entries.iter().rfind(|entry| entry.kind == EventKind::Finished)?;
    let at = last.since.unwrap_or(last.at);
    let near = entries.iter().rfind(|it| it.kind == EventKind::NearLimit && it.since == last.since);
    let near_limit = near.map(|it| it.reason.clone());
    let finished = entries
        .iter()
        .filter(|it| it.kind == EventKind::Finished && it.since.unwrap_or(it.at) >= since);
    let turns = finished.unique_by(|it| it.since).count();
    // A run goes from work straight to its end, and its session is soon forgotten.
    let has_rested =
        entries.iter().any(|it| it.kind == EventKind::State(State::Idle) && it.at >= last.at);
    let is_one_shot = session.map_or(!has_rested, |it| it.seen.is_one_shot());
    Some(Finish {
        who: who.clone(),
        at,
        last_words: last.reason.clone(),
        turns,
        is_one_shot,
        near_limit,
    })
}

fn recoveries(who: &Who, entries: &[&LogEntry], stretches: &[Stretch]) -> Vec<Recovery> {
    let is_stuck = |it: &&Stretch| matches!(it.state, State::Error | State::Limited);
    let incidents = entries.split_inclusive(|entry| entry.kind == EventKind::Recovered);
    let recovery = |entries: &[&LogEntry]| {
        let end = entries.last().filter(|entry| entry.kind == EventKind::Recovered)?;
        let (opened, before) = (end.since?, stretches.partition_point(|it| it.from <= end.at));
        let last = stretches[..before].iter().rfind(is_stuck).filter(|it| it.to >= opened);
        let at = last.map_or(end.at, |it| it.to.min(end.at));
        let sends = entries.iter().filter(|it| it.kind == EventKind::Confirmed && it.at >= opened);
        let had = |kind| entries.iter().any(|it| it.kind == kind && it.at >= opened);
        let from = last.map_or(State::Error, |it| it.state);
        Some(Recovery {
            who: who.clone(),
            from: if had(EventKind::Unstick) { State::Stalled } else { from },
            compacted: had(EventKind::Send(Purpose::Compact)),
            at,
            stuck_seconds: Span::between(opened, at).steps(Span::secs(1)),
            sends: sends.count(),
        })
    };
    incidents.filter_map(recovery).collect()
}

/// The last one. A stop's reason is its ceiling, where it has one.
fn stop(who: &Who, entries: &[&LogEntry], session: Option<&Session>) -> Option<Stop> {
    let (mut last, mut ceiling, mut order) = (None, None, None);
    for entry in entries {
        let mut stopped = |how| {
            let cause = ceiling.or(order.take()).filter(|_| how == How::Stopped);
            last = Some((how, entry.at, cause.unwrap_or(&entry.reason).clone()));
        };
        match entry.kind {
            EventKind::Interrupted => stopped(How::Interrupted),
            EventKind::Stopped => stopped(How::Stopped),
            EventKind::State(State::Lost) => stopped(How::Lost),
            EventKind::Budget | EventKind::Deadline => ceiling = Some(&entry.reason),
            EventKind::Lifted => ceiling = None,
            EventKind::Stop => order = Some(&entry.reason),
            _ => {}
        }
    }
    let (how, at, reason) = last?;
    let is_purged = |it: &Session| it.brain.is_some() && !it.seen.cwd.exists();
    let gone = session.filter(|it| !it.is_live() && !is_purged(it));
    let resume = gone.and_then(|it| it.seen.resume_line.clone());
    Some(Stop { who: who.clone(), how, at, reason, resume, state: session.map(|it| it.state) })
}
