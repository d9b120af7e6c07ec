//! A session that does the same thing again and again.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Activity, EventKind, Purpose, Rest, Sighting, Span, Spend, State};

const BETWEEN_TURNS: Span = Span::secs(2);

/// What its engine sees it repeat, with nothing new in between.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Repetition {
    /// With their secrets blanked. There are none if it only begins turn after turn.
    pub calls: Vec<String>,
    pub count: u32,
    /// When it last did something new, which also tells this repetition from any other.
    pub since: Timestamp,
    /// That of the last repeat.
    pub at: Timestamp,
    /// A hook or a goal starts its turns.
    pub restarts: bool,
    pub in_subagent: bool,
    /// That subagent runs in the background, where no interrupt of this session would reach it.
    pub is_out_of_reach: bool,
}

/// What has been done about that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Looping {
    /// As the last pass saw it.
    pub last: Repetition,
    /// The repeats up to a person's last answer to it, which do not count.
    pub excused: u32,
    /// When that answer was given.
    pub attended_at: Option<Timestamp>,
    pub is_told: bool,
    pub found: Option<FoundLoop>,
}

/// A repetition that has gone on for long enough to be a loop.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FoundLoop {
    pub at: Timestamp,
    pub repetition: Repetition,
    pub cost: Option<Spend>,
    pub interrupts: u32,
    pub interrupted_at: Option<Timestamp>,
}

impl Repetition {
    /// How the text begins that tells an agent of it.
    pub const NOTICE: &str = "[fleet-atc] You are repeating yourself";

    /// What it has done, to follow "it has".
    pub fn describe(&self) -> String {
        let (count, calls) = (self.count, self.calls.join("\n"));
        match self.calls.len() {
            0 => format!("begun {count} turns in a row by itself, and done nothing in them."),
            1 => format!("made the same call {count} times, with the same result:\n{calls}"),
            _ => format!("made the same calls {count} times, with the same results:\n{calls}"),
        }
    }
}

impl super::Session {
    pub fn found_loop(&self) -> Option<&FoundLoop> {
        self.looping.as_deref()?.found.as_ref()
    }

    /// Until when its rest counts as no more than the gap between two turns of a repetition.
    pub fn restarts_by(&self) -> Option<Timestamp> {
        let Sighting { activity, details, since, .. } = &*self.seen;
        let restarts = details.repetition.as_deref().is_some_and(|it| it.restarts);
        (restarts && matches!(activity, Activity::Idle(Rest::Finished { .. })))
            .then(|| *since + BETWEEN_TURNS)
    }

    /// A dialog, an error or an exit says more about it than its loop does.
    pub fn is_looping(&self) -> bool {
        self.found_loop().is_some()
            && matches!(self.seen.activity, Activity::Working(_) | Activity::Idle(_))
    }
}

#[derive(Clone, Copy)]
pub enum LoopEvent<'a> {
    Told(&'a Repetition),
    Found(&'a Repetition),
    Interrupting,
    EndingRun,
}

impl LoopEvent<'_> {
    pub fn render(self) -> (EventKind, String) {
        let words = |it: &Repetition| {
            let who = if it.in_subagent { "a subagent" } else { "it" };
            format!("{who} has {}", it.describe().replace('\n', " "))
        };
        match self {
            LoopEvent::Told(it) => (EventKind::Send(Purpose::Loop), words(it)),
            LoopEvent::Found(it) => (EventKind::State(State::Looping), words(it)),
            LoopEvent::Interrupting => (EventKind::Interrupted, "it is in a loop".into()),
            LoopEvent::EndingRun => {
                (EventKind::Stop, "it is in a loop, and a one-shot run takes no interrupt".into())
            }
        }
    }
}
