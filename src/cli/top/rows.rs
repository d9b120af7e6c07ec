//! What the view lists: one row for each session, and one for each need that has no session.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use itertools::Itertools;
use unicode_width::UnicodeWidthChar;

use crate::cli::look::Look;
use crate::cli::status;
use crate::model::{
    LogEntry, NeedFields, NeedId, OnHost, PaneRef, SessionKey, Span, Spend, State, text,
};
use crate::view::SessionView;

pub const SPARKS: usize = 6;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Default)]
pub struct Board {
    pub summary: String,
    pub warnings: Vec<String>,
    pub quota: Vec<String>,
    pub rows: Vec<Row>,
    /// The time that a sparkline covers.
    pub window: Span,
    pub is_paused: bool,
    /// The latest last.
    pub actions: Vec<LogEntry>,
}

#[derive(Default)]
pub struct Trend {
    /// Millionths of a dollar in each step.
    pub sparks: HashMap<OnHost<SessionKey>, [u64; SPARKS]>,
    pub window: Span,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Id {
    Session(OnHost<SessionKey>),
    Need(OnHost<NeedId>),
}

pub struct Row {
    pub id: Id,
    pub name: String,
    pub state: Option<State>,
    pub age: String,
    pub spend: String,
    /// The share of its fullest budget that is spent, or else the time to its deadline.
    pub ceiling: String,
    pub is_near_ceiling: bool,
    pub spark: String,
    pub note: String,
    pub need: Option<NeedFields>,
    pub is_paused: bool,
    pub pane: Option<PaneRef>,
    /// Where it runs, and under which ceilings.
    pub title: String,
    pub last_words: String,
}

pub fn of(view: &Look, trend: &Trend, home: &Path) -> Vec<Row> {
    let needs = view.pressing_by_session();
    let peak = trend.sparks.values().flatten().copied().max().unwrap_or(0).max(1);
    let bar = |&amount: &u64| BARS[(amount * 8).div_ceil(peak) as usize];
    let sessions = view.sessions.iter().map(|it| Row {
        spark: trend.sparks.get(&it.key).into_iter().flatten().map(bar).collect(),
        ..of_session(view, it, needs.get(&it.key).copied(), home)
    });
    let listed = HashSet::<_>::from_iter(view.sessions.iter().map(|it| it.key));
    let loose =
        view.pressing().filter(|need| !need.full_key().is_some_and(|key| listed.contains(&key)));
    let mut rows: Vec<Row> = loose.map(|need| of_need(view, need)).chain(sessions).collect();
    rows.sort_by_key(rank);
    rows
}

/// Questions come first, since an agent waits on each.
fn rank(row: &Row) -> (u8, Option<jiff::Timestamp>) {
    let rank = match (&row.need, row.state) {
        (Some(need), _) if need.kind.is_question() => 0,
        (Some(_), _) => 1,
        (None, Some(State::Working)) => 3,
        (None, Some(State::Idle)) => 4,
        (None, Some(State::Ended)) => 5,
        (None, _) => 2,
    };
    (rank, row.need.as_ref().map(|need| need.since))
}

fn of_need(view: &Look, need: &NeedFields) -> Row {
    Row {
        id: Id::Need(need.full_id()),
        name: text::one_line(&need.name),
        state: None,
        age: Span::between(need.since, view.now).rough(),
        spend: String::new(),
        ceiling: String::new(),
        is_near_ceiling: false,
        spark: String::new(),
        note: text::one_line(&need.text),
        need: Some(need.clone()),
        is_paused: false,
        pane: None,
        title: text::one_line(&need.name),
        last_words: String::new(),
    }
}

fn of_session(view: &Look, session: &SessionView, need: Option<&NeedFields>, home: &Path) -> Row {
    let (gauge, is_shared) = session.budget.as_ref().map(|(it, shared)| (it, *shared)).unzip();
    let shared = if is_shared == Some(true) { "a shared " } else { "" };
    let deadline = session.deadline.filter(|&at| at > view.now);
    let left = deadline.map(|at| Span::between(view.now, at).rough());
    let title = [
        Some(format!("{} ({})", session.name, session.key)),
        session.title.clone(),
        gauge.map(|gauge| format!("{} of {shared}{}", gauge.used(), gauge.budget)),
        left.as_ref().map(|left| format!("stops in {left}")),
        Some(text::short_path(&session.cwd, home)),
    ];
    let share = gauge.map(|gauge| format!("{}%", gauge.percent().min(999)));
    let mut note = status::remark(session, need, view);
    if note.is_empty() && session.state == State::Idle {
        note =
            session.last_words.as_deref().map(|words| text::clip(words, 200)).unwrap_or_default();
    }
    Row {
        id: Id::Session(session.key),
        name: text::one_line(&OnHost { host: session.key.host, id: &session.name }.to_string()),
        state: Some(session.state),
        age: Span::between(session.since, view.now).rough(),
        spend: session.spend.as_ref().map(Spend::to_string).unwrap_or_default(),
        ceiling: share.or(left).unwrap_or_default(),
        is_near_ceiling: gauge.is_some_and(|gauge| gauge.is_reached(80)),
        spark: String::new(),
        note: text::one_line(&note),
        need: need.cloned(),
        is_paused: session.paused,
        pane: session.pane.clone().filter(|_| session.is_live),
        title: text::one_line(&title.into_iter().flatten().join(" · ")),
        last_words: text::printable(session.last_words.as_deref().unwrap_or_default()),
    }
}

pub fn fit(words: &str, cells: usize) -> String {
    text::fit(words, cells, |c| c.width().unwrap_or(0))
}
