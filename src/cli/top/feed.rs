//! Keeps the view supplied: the sessions when they change, and the chosen pane twice a second.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::app::News;
use super::rows::{self, Board, SPARKS, Trend};
use super::{Context, beside};
use crate::cli::hosts::Hosts;
use crate::cli::look::{self, Look};
use crate::cli::{client, spend, status};
use crate::control::Changes;
use crate::host::{self, tmux};
use crate::model::{EventKind, LogEntry, PaneRef, Purpose, Span, State, float, text};
use crate::store::{self, Query};
use crate::view::{Select, SessionView, cost};

const BOARD_EVERY: Duration = Duration::from_secs(1);
/// Spend grows with no change being told of, and a daemon that has frozen tells of none either.
const CHECK_EVERY: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_secs(60);
const PREVIEW_EVERY: Duration = Duration::from_millis(500);

/// What the daemon did, as against what it saw or how a send went along.
fn is_action(kind: EventKind) -> bool {
    use EventKind::{Answer, Interrupted, Pushed, Recovered, Revive, Send, Sent, Stopped};
    matches!(kind, Sent | Recovered | Interrupted | Stopped | Pushed | Answer | Revive)
        || matches!(kind, EventKind::State(State::Lost) | Send(Purpose::WrapUp))
}

/// A word on the channel that this returns brings the next one at once.
pub fn board(context: &Context, hosts: Hosts, post: &Sender<News>) -> Sender<()> {
    let (context, (hurry, hurried)) = (context.clone(), mpsc::channel());
    beside(post, async move |post| {
        let mut changes = Changes::new(&context.dirs.state);
        loop {
            let (mut seen, at) = (read(&context, hosts).await, Instant::now());
            let mut checked_at = at;
            loop {
                let blind =
                    |error: &_| Board { warnings: vec![format!("{error:#}")], ..Board::default() };
                let board = seen.as_mut().map(|seen| assemble(&context, seen));
                post.send(News::Board(board.unwrap_or_else(|error| blind(error)))).ok()?;
                let is_hurried = match hurried.recv_timeout(BOARD_EVERY) {
                    Err(RecvTimeoutError::Disconnected) => return None,
                    word => word.is_ok(),
                };
                let has_changed = changes.next(Duration::from_millis(10)).await;
                if has_changed || is_hurried || at.elapsed() > LOOK_EVERY {
                    break;
                }
                if checked_at.elapsed() > CHECK_EVERY {
                    match &mut seen {
                        Ok((view, trend, _)) if still_stands(&context, view).await => {
                            *trend = count(&context, view)
                        }
                        _ => break,
                    }
                    checked_at = Instant::now();
                }
            }
        }
    });
    hurry
}

type Seen = (Look, Result<Trend>, Vec<LogEntry>);

async fn read(context: &Context, hosts: Hosts) -> Result<Seen> {
    let mut view = look::at(context, Select::Listed).await?;
    let query = Query { limit: Some(200), ..Query::default() };
    let log = store::read_log(&context.dirs.database(), &query).unwrap_or_default();
    let actions =
        log.into_iter().map(|row| row.1).filter(|it| it.key.is_some() && is_action(it.kind));
    let trend = count(context, &mut view);
    hosts.add_to(context, &mut view).await?;
    Ok((view, trend, actions.collect()))
}

/// Whether the daemon is at work, and would have told of any change in this.
async fn still_stands(context: &Context, view: &Look) -> bool {
    let is_filling = |it: &SessionView| it.budget.is_some() && it.state == State::Working;
    view.health().is_some()
        && view.hosts.len() == 1
        && !view.sessions.iter().any(is_filling)
        && client::health(context).await.is_ok()
}

fn assemble(context: &Context, (view, trend, actions): &mut Seen) -> Board {
    view.now = host::now();
    let uncounted = trend.as_ref().err().map(|error| format!("Spend is not shown: {error:#}"));
    let warnings = view.absence().into_iter().chain(status::warnings(view)).chain(uncounted);
    Board {
        summary: view.summary.clone(),
        warnings: warnings.collect(),
        quota: status::quota(view).collect(),
        rows: rows::of(view, trend.as_ref().unwrap_or(&Trend::default()), &context.dirs.home),
        window: trend.as_ref().map_or(Span::ZERO, |trend| trend.window),
        is_paused: view.pause.is_some(),
        actions: actions.clone(),
    }
}

/// The sparklines cover the daemon's time so far, up to an hour.
fn count(context: &Context, view: &mut Look) -> Result<Trend> {
    let policy = view.policy(context).unwrap_or_else(|_| context.source.defaults());
    let mut meter = spend::of_sessions(context, view, &policy)?;
    cost::total(&meter, &policy, &mut view.seen.sessions)?;
    let age = Span::between(view.started_at.unwrap_or_default(), view.now);
    let window = [Span::mins(1), Span::mins(10)].into_iter().find(|window| age < window.times(2.0));
    let window = window.unwrap_or(Span::hours(1));
    let (since, step) = (view.now - window, window.times(1.0 / SPARKS as f64));
    let held = view.sessions.iter().flat_map(|it| it.conversations.iter().map(|id| (id, it.key)));
    let (holders, mut sparks) =
        (HashMap::<_, _>::from_iter(held), HashMap::<_, [u64; SPARKS]>::new());
    meter.itemise_by(since, step, &policy, |item| {
        if let Some(&key) = holders.get(&item.conversation.id) {
            let index = Span::between(since, item.at).steps(step).min(SPARKS - 1);
            sparks.entry(key).or_default()[index] += (float(item.spend.usd) * 1e6) as u64;
        }
    })?;
    Ok(Trend { sparks, window })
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
            let shown = |line: &str| text::printable(line.trim_end());
            let lines = match tmux::capture(pane).await {
                Ok(look) => look.screen.lines().map(shown).filter(|it| !it.is_empty()).collect(),
                Err(error) => vec![error.to_string()],
            };
            post.send(News::Preview(pane.clone(), lines)).ok()?;
        }
    });
    watch
}
