//! Brings the meter up to date for a verb.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::Context;
use super::state::{self, View};
use crate::engine;
use crate::model::{Session, SessionKey, Span, Spend, State};
use crate::observe::meter::Meter;
use crate::policy::Policy;
use crate::store::{Ledger, Saved};

/// A read that is over by then needs no progress bar.
const PATIENCE: Duration = Duration::from_millis(400);

/// With all that every transcript holds by now.
pub fn of_everything(context: &Context, policy: &Policy, saved: &Saved) -> Result<Meter> {
    context.dirs.create_state()?;
    let mut meter = Meter::new(Ledger::open(&context.dirs.ledger())?);
    meter.sweep(&state::observer(context, &saved.bookmarks).accounts(policy))?;
    catch_up(context, meter, policy)
}

/// With all that these sessions' transcripts hold by now. It makes no state where there is none.
pub fn of_sessions(
    context: &Context,
    view: &View,
    policy: &Policy,
    sessions: &[&Session],
) -> Result<Meter> {
    let path = context.dirs.ledger();
    let mut meter =
        Meter::new(if path.exists() { Ledger::open(&path) } else { Ledger::copy_of(&path) }?);
    // The daemon's meter has read all that was written some time ago, unless it says otherwise.
    let is_metered = view.health.as_ref().is_some_and(|health| health.is_metered);
    let may_be_unread = |it: &&&Session| {
        !is_metered || it.state != State::Idle || view.now < it.since + Span::secs(30)
    };
    for seen in sessions.iter().filter(may_be_unread).map(|session| &session.seen) {
        if let Some(transcript) = &seen.transcript {
            meter.hurry(engine::named(seen.engine).metered(&seen.account.dir, Some(transcript)))?;
        }
    }
    catch_up(context, meter, policy)
}

/// What each session has spent in all.
pub fn totals(
    meter: &Meter,
    policy: &Policy,
    sessions: &[&Session],
) -> Result<HashMap<SessionKey, Spend>> {
    let by_id =
        meter.totals(&Vec::from_iter(sessions.iter().flat_map(|it| &it.conversations)), policy)?;
    let total = |session: &Session| {
        session.conversations.iter().filter_map(|id| by_id.get(id)).copied().sum()
    };
    Ok(sessions.iter().map(|session| (session.key, total(session))).collect())
}

/// The same. A meter that fails must not hide the sessions, so then this says why and is empty.
pub fn by_session(
    context: &Context,
    view: &View,
    sessions: &[&Session],
) -> HashMap<SessionKey, Spend> {
    let policy = view.policy(context).unwrap_or_else(|_| context.source.defaults());
    of_sessions(context, view, &policy, sessions)
        .and_then(|meter| totals(&meter, &policy, sessions))
        .inspect_err(|error| context.out.note(&format!("Spend is not shown: {error:#}")))
        .unwrap_or_default()
}

fn catch_up(context: &Context, mut meter: Meter, policy: &Policy) -> Result<Meter> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let (total, started) = (meter.backlog(), Instant::now());
    let style =
        ProgressStyle::with_template("Reading transcripts {wide_bar} {bytes}/{total_bytes}")?;
    let bar = ProgressBar::new(total).with_style(style);
    if context.out.muted {
        bar.set_draw_target(ProgressDrawTarget::hidden());
    }
    while meter.backlog() > 0 {
        meter.advance(threads, policy)?;
        if started.elapsed() > PATIENCE {
            bar.set_position(total.saturating_sub(meter.backlog()));
        }
    }
    bar.finish_and_clear();
    meter.gap().iter().for_each(|gap| context.out.note(&format!("Warning: {gap}")));
    Ok(meter)
}
