//! Brings the meter up to date for a verb.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::Context;
use super::look::Look;
use crate::daemon::Local;
use crate::engine;
use crate::model::{Span, State};
use crate::observe::meter::Meter;
use crate::policy::Policy;
use crate::store::Ledger;
use crate::view::{SessionView, cost::total};

/// A read that is over by then needs no progress bar.
const PATIENCE: Duration = Duration::from_millis(400);

/// With all that every transcript holds by now.
pub fn of_everything(context: &Context, local: &Local) -> Result<Meter> {
    context.dirs.create_state()?;
    let mut meter = Meter::new(Ledger::open(&context.dirs.ledger())?);
    meter.sweep(&local.accounts())?;
    catch_up(context, meter, local.policy())
}

/// With all that these sessions' transcripts hold by now. It makes no state where there is none.
pub fn of_sessions(context: &Context, view: &Look, policy: &Policy) -> Result<Meter> {
    let path = context.dirs.ledger();
    let mut meter =
        Meter::new(if path.exists() { Ledger::open(&path) } else { Ledger::copy_of(&path) }?);
    // The daemon's meter has read all that was written some time ago, unless it says otherwise.
    let is_metered = view.health().is_some_and(|health| health.is_metered);
    let may_be_unread = |it: &&SessionView| {
        it.key.host.is_none()
            && (!is_metered || it.state != State::Idle || view.now < it.since + Span::secs(30))
    };
    for seen in view.sessions.iter().filter(may_be_unread) {
        if let Some(transcript) = &seen.transcript {
            meter.hurry(engine::named(seen.engine).metered_with(&seen.account.dir, transcript))?;
        }
    }
    catch_up(context, meter, policy)
}

/// Gives each session what it has spent in all. A meter that fails must not hide the sessions, so
/// then this says why.
pub fn add_to(context: &Context, view: &mut Look) {
    let policy = view.policy(context).unwrap_or_else(|_| context.source.defaults());
    let meter = of_sessions(context, view, &policy);
    if let Err(error) = meter.and_then(|meter| total(&meter, &policy, &mut view.seen.sessions)) {
        context.out.note(&format!("Spend is not shown: {error:#}"));
    }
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
