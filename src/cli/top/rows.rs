//! What the view lists: one row for each session, and one for each need that has no session.

use std::collections::HashMap;
use std::path::Path;

use crate::cli::state::View;
use crate::cli::{output, status};
use crate::model::{
    Entry, NeedFields, NeedId, PaneRef, Session, SessionKey, Span, Spend, State, text,
};

pub const SPARKS: usize = 6;
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Default)]
pub struct Board {
    pub summary: String,
    pub warnings: Vec<String>,
    pub rows: Vec<Row>,
    /// The time that a sparkline covers.
    pub window: Span,
    pub is_paused: bool,
    /// The latest last.
    pub deeds: Vec<Entry>,
}

#[derive(Default)]
pub struct Trend {
    pub totals: HashMap<SessionKey, Spend>,
    /// Millionths of a dollar in each step.
    pub sparks: HashMap<SessionKey, [u64; SPARKS]>,
    pub window: Span,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Id {
    Session(SessionKey),
    Need(NeedId),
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

pub fn of(view: &View, trend: &Trend, home: &Path) -> Vec<Row> {
    let needs = view.memory.pressing_by_session();
    let peak = trend.sparks.values().flatten().copied().max().unwrap_or(0).max(1);
    let bar = |&amount: &u64| BARS[(amount * 8).div_ceil(peak) as usize];
    let listed = view.memory.sessions.values().filter(|it| it.is_listed(view.now));
    let sessions = listed.map(|it| Row {
        spend: trend.totals.get(&it.key).map(Spend::to_string).unwrap_or_default(),
        spark: trend.sparks.get(&it.key).into_iter().flatten().map(bar).collect(),
        ..of_session(view, it, needs.get(&it.key).copied(), home)
    });
    let is_listed = |key| view.memory.sessions.get(&key).is_some_and(|it| it.is_listed(view.now));
    let loose = view.memory.pressing().filter(|need| !need.key.is_some_and(is_listed));
    let mut rows: Vec<Row> = loose.map(|need| of_need(view, need)).chain(sessions).collect();
    rows.sort_by_key(rank);
    rows
}

/// Questions come first, since an agent waits on each.
fn rank(row: &Row) -> (u8, Option<NeedId>) {
    let rank = match (&row.need, row.state) {
        (Some(need), _) if need.kind.is_question() => 0,
        (Some(_), _) => 1,
        (None, Some(State::Working)) => 3,
        (None, Some(State::Idle)) => 4,
        (None, Some(State::Ended)) => 5,
        (None, _) => 2,
    };
    (rank, row.need.as_ref().map(|need| need.id))
}

fn of_need(view: &View, need: &NeedFields) -> Row {
    Row {
        id: Id::Need(need.id),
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

fn of_session(view: &View, session: &Session, need: Option<&NeedFields>, home: &Path) -> Row {
    let seen = &session.seen;
    let ceilings = || view.ceilings.iter().filter(|it| it.covers(session.key));
    let gauges = ceilings().filter_map(|it| Some((it.gauge.as_ref()?, it.sessions.len() > 1)));
    let (gauge, is_shared) = gauges.max_by_key(|(gauge, _)| gauge.percent()).unzip();
    let shared = if is_shared == Some(true) { "a shared " } else { "" };
    let deadline = ceilings().filter_map(|it| it.deadline).min().filter(|&at| at > view.now);
    let left = deadline.map(|at| Span::between(view.now, at).rough());
    let title = [
        Some(format!("{} ({})", seen.name, session.key)),
        gauge.map(|gauge| format!("{} of {shared}{}", gauge.used(), gauge.budget)),
        left.as_ref().map(|left| format!("stops in {left}")),
        Some(output::short_path(&seen.cwd, home)),
    ];
    let mut note = status::remark(view, session, need);
    if note.is_empty() && session.state == State::Idle {
        note = seen.last_words.as_deref().map(|words| text::clip(words, 200)).unwrap_or_default();
    }
    Row {
        id: Id::Session(session.key),
        name: text::one_line(&seen.name),
        state: Some(session.state),
        age: Span::between(session.since, view.now).rough(),
        spend: String::new(),
        ceiling: gauge
            .map(|gauge| format!("{}%", gauge.percent().min(999)))
            .or(left)
            .unwrap_or_default(),
        is_near_ceiling: gauge.is_some_and(|gauge| gauge.is_reached(80)),
        spark: String::new(),
        note: text::one_line(&note),
        need: need.cloned(),
        is_paused: view.memory.is_paused(session),
        pane: seen.pane.clone().filter(|_| session.is_live()),
        title: text::one_line(&title.into_iter().flatten().collect::<Vec<_>>().join(" · ")),
        last_words: text::printable(seen.last_words.as_deref().unwrap_or_default()),
    }
}
