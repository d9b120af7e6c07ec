//! Keeps the view supplied: the sessions once a second, and the chosen pane twice.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::app::News;
use super::rows::{self, Board, SPARKS, Trend};
use super::{Context, beside};
use crate::cli::state::{self, View};
use crate::cli::{spend, status};
use crate::host::tmux;
use crate::model::{PaneRef, Session, Span, float, text};
use crate::store::{self, Query};

const BOARD_EVERY: Duration = Duration::from_secs(1);
const SPEND_EVERY: Duration = Duration::from_secs(2);
const PREVIEW_EVERY: Duration = Duration::from_millis(500);
/// What the daemon did, as against what it saw or how a send went along.
const DEEDS: [&str; 9] = [
    "sent",
    "recovered",
    "interrupted",
    "stopped",
    "lost",
    "pushed",
    "answer",
    "revive",
    "wrap-up",
];

/// A word on the channel that this returns brings the next one at once.
pub fn board(context: &Context, post: &Sender<News>) -> Sender<()> {
    let (context, (hurry, hurried)) = (context.clone(), mpsc::channel());
    beside(post, async move |post| {
        let (mut trend, mut counted_at) = (Ok(Trend::default()), None::<Instant>);
        loop {
            let board = state::look(&context).await.map(|view| {
                if counted_at.is_none_or(|at| at.elapsed() >= SPEND_EVERY) {
                    (trend, counted_at) = (count(&context, &view), Some(Instant::now()));
                }
                assemble(&context, &view, &trend)
            });
            let blind = |error| Board { warnings: vec![format!("{error:#}")], ..Board::default() };
            post.send(News::Board(board.unwrap_or_else(blind))).ok()?;
            (hurried.recv_timeout(BOARD_EVERY) != Err(RecvTimeoutError::Disconnected))
                .then_some(())?;
        }
    });
    hurry
}

fn assemble(context: &Context, view: &View, trend: &Result<Trend>) -> Board {
    let query = Query { limit: Some(200), ..Query::default() };
    let log = store::read_log(&context.dirs.database(), &query).unwrap_or_default();
    let deeds = log
        .into_iter()
        .map(|row| row.1)
        .filter(|it| it.key.is_some() && DEEDS.contains(&it.action.as_str()));
    let uncounted = trend.as_ref().err().map(|error| format!("Spend is not shown: {error:#}"));
    Board {
        summary: view.memory.summary(view.now),
        warnings: view
            .absence
            .iter()
            .cloned()
            .chain(status::warnings(view))
            .chain(uncounted)
            .collect(),
        rows: rows::of(view, trend.as_ref().unwrap_or(&Trend::default()), &context.dirs.home),
        window: trend.as_ref().map_or(Span::ZERO, |trend| trend.window),
        is_paused: view.memory.fleet.pause.is_some(),
        deeds: deeds.collect(),
    }
}

/// The sparklines cover the daemon's time so far, up to an hour.
fn count(context: &Context, view: &View) -> Result<Trend> {
    let policy = view.policy(context).unwrap_or_else(|_| context.source.defaults());
    let sessions: Vec<&Session> =
        view.memory.sessions.values().filter(|it| it.is_listed(view.now)).collect();
    let mut meter = spend::of_sessions(context, view, &policy, &sessions)?;
    let age = Span::between(view.memory.fleet.started_at.unwrap_or_default(), view.now);
    let window = [Span::mins(1), Span::mins(10)].into_iter().find(|window| age < window.times(2.0));
    let window = window.unwrap_or(Span::hours(1));
    let (since, step) = (view.now - window, window.times(1.0 / SPARKS as f64));
    let (holders, mut sparks) = (view.memory.holders(), HashMap::<_, [u64; SPARKS]>::new());
    meter.trace(since, step, &policy, |item| {
        if let Some(holder) = holders.get(&item.conversation.id) {
            let index = Span::between(since, item.at).steps(step).min(SPARKS - 1);
            sparks.entry(holder.key).or_default()[index] += (float(item.spend.usd) * 1e6) as u64;
        }
    })?;
    Ok(Trend { totals: spend::totals(&meter, &policy, &sessions)?, sparks, window })
}

/// It shows the pane that was last named on the channel that this returns.
pub fn preview(post: &Sender<News>) -> Sender<Option<PaneRef>> {
    let (watch, named) = mpsc::channel();
    beside(post, async move |post| {
        let mut chosen: Option<PaneRef> = None;
        loop {
            match named.recv_timeout(PREVIEW_EVERY) {
                Ok(pane) => chosen = named.try_iter().last().unwrap_or(pane),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return None,
            }
            let Some(pane) = &chosen else { continue };
            let lines = match tmux::look(pane).await {
                Ok(look) => look
                    .screen
                    .lines()
                    .map(|line| text::printable(line.trim_end()))
                    .filter(|line| !line.is_empty())
                    .collect(),
                Err(error) => vec![error.to_string()],
            };
            post.send(News::Preview(pane.clone(), lines)).ok()?;
        }
    });
    watch
}
