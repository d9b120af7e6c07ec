//! What is kept of a look at a session's screen, and when the next one is due.

use jiff::Timestamp;

use crate::engine::View;
use crate::model::Span;

/// Looks in a row that must fail before a layout counts as strange, and not as a redraw.
pub const MISSES: u8 = 3;
/// The screen follows the files by a moment.
pub const REDRAW: Span = Span::millis(300);
/// After a change in one of a session's files, its others and its screen follow within this time.
pub const SETTLE: Span = Span::secs(2);

#[derive(Debug)]
pub struct Snapshot {
    pub at: Timestamp,
    /// Since when it has shown a view of this kind, with these signs.
    pub since: Timestamp,
    pub view: View,
    pub title: String,
    /// That says that it is at work.
    pub has_busy_title: bool,
    pub signs: Signs,
    pub misses: u8,
    /// What it says of a request that is under way.
    pub slow_request: Option<String>,
}

/// What a screen shows beside its view, as far as its engine looks for that.
#[derive(Debug, Default, PartialEq)]
pub struct Signs {
    pub banners: Vec<String>,
    pub is_working: bool,
    pub waits_for_lead: bool,
    pub offers_plan: bool,
    pub is_in_overage: bool,
}

impl Snapshot {
    /// It shows the input box, and no sign of a turn.
    pub fn is_calm(&self) -> bool {
        matches!(self.view, View::Prompt { .. }) && !self.signs.is_working
    }

    pub fn dialog(&self) -> Option<&str> {
        if let View::Dialog(words) = &self.view { Some(words) } else { None }
    }
}

#[derive(Clone, Copy)]
pub enum Schedule {
    Never,
    /// Once, when the screen has been redrawn after a change at this time.
    After(Timestamp),
    Every(Span),
    AfterAndEvery(Timestamp, Span),
    /// But not before this time.
    EveryFrom(Span, Timestamp),
}

impl Schedule {
    /// When the next look is due, given the last.
    pub fn next(self, last: Option<&Snapshot>) -> Option<Timestamp> {
        let after =
            |at: Timestamp| Some(at + REDRAW).filter(|&at| last.is_none_or(|it| it.at < at));
        let every = |span: Span| last.map_or(Timestamp::MIN, |it| it.at + span);
        match self {
            Schedule::Never => None,
            Schedule::After(at) => after(at),
            Schedule::Every(span) => Some(every(span)),
            Schedule::AfterAndEvery(at, span) => after(at).into_iter().chain([every(span)]).min(),
            Schedule::EveryFrom(span, at) => Some(every(span).max(at)),
        }
    }

    pub fn is_due(self, last: Option<&Snapshot>, now: Timestamp) -> bool {
        self.next(last).is_some_and(|at| at <= now)
    }
}
