//! Brings the meter up to date for a verb, and words what it has counted.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Context;
use super::state::{self, View};
use crate::model::{
    Billing, Conversation, Particulars, QueueKind, Session, SessionId, SessionKey, Span, Spend,
    dollars, text,
};
use crate::observe::meter::{Item, Meter};
use crate::policy::Policy;
use crate::store::{Ledger, Store};
use crate::{engine, queue};

/// A read that is over by then needs no progress bar.
const PATIENCE: Duration = Duration::from_millis(400);

/// With all that every transcript holds by now.
pub fn of_everything(context: &Context, policy: &Policy, store: &Store) -> Result<Meter> {
    context.dirs.create_state()?;
    let mut meter = Meter::new(Ledger::open(&context.dirs.ledger())?);
    meter.sweep(&state::observer(context, store).accounts(policy))?;
    catch_up(meter, policy)
}

/// What each session has spent in all. A meter that fails must not hide the sessions, so then this
/// says why and is empty. It makes no state where there is none.
pub fn by_session(
    context: &Context,
    view: &View,
    sessions: &[&Session],
) -> HashMap<SessionKey, Spend> {
    let count = || {
        let (path, policy) = (
            context.dirs.ledger(),
            view.policy(context).unwrap_or_else(|_| context.source.defaults()),
        );
        let mut meter =
            Meter::new(if path.exists() { Ledger::open(&path) } else { Ledger::copy_of(&path) }?);
        for seen in sessions.iter().map(|session| &session.seen) {
            if let Some(transcript) = &seen.transcript {
                meter.hurry(
                    engine::named(seen.engine).metered(&seen.account.dir, Some(transcript)),
                )?;
            }
        }
        let mut by_id: HashMap<SessionId, Spend> = HashMap::new();
        catch_up(meter, &policy)?.itemise(Timestamp::UNIX_EPOCH, &policy, |item| {
            *by_id.entry(item.conversation.id.clone()).or_default() += item.spend;
        })?;
        let total = |session: &Session| {
            session.conversations.iter().filter_map(|id| by_id.get(id)).copied().sum()
        };
        anyhow::Ok(sessions.iter().map(|session| (session.key, total(session))).collect())
    };
    count()
        .inspect_err(|error| context.out.note(&format!("Spend is not shown: {error:#}")))
        .unwrap_or_default()
}

/// Gives `each` the orders in Barkpark's ledgers that no transcript covers. Its runner gives each
/// order a directory of its own, by which a transcript is known.
pub fn of_queues(
    context: &Context,
    meter: &mut Meter,
    since: Timestamp,
    policy: &Policy,
    mut each: impl FnMut(Item),
) -> Result<()> {
    if policy.settings.queues.iter().all(|it| it.kind != QueueKind::Barkpark) {
        return Ok(());
    }
    let mut metered = HashSet::new();
    meter.itemise(since - Span::hours(24), policy, |item| {
        metered.extend(
            item.particulars
                .cwd
                .as_ref()
                .and_then(|cwd| cwd.file_name())
                .map(|it| it.to_string_lossy().into_owned()),
        );
    })?;
    let (rows, unread) = queue::spent(&policy.home);
    if unread > 0 {
        let lines = text::counted(unread, "line", "lines");
        context.out.note(&format!(
            "{lines} in Barkpark's spend.jsonl cannot be read, so the total may be too low."
        ));
    }
    for row in rows.into_iter().filter(|row| row.ts >= since && !metered.contains(&row.folder())) {
        let id = SessionId(format!("barkpark {}", row.worker));
        let estimate = if row.agent == "claude" { "" } else { ", Barkpark's estimate" };
        each(Item {
            at: row.ts,
            conversation: &Conversation { engine: engine::ALL[0], account: "barkpark".into(), id },
            particulars: &Particulars::default(),
            model: &format!("({}{estimate})", row.agent),
            billing: Billing::Unknown,
            spend: Spend {
                usd: row.cost_usd.unwrap_or_default(),
                tokens: row.tokens.unwrap_or(0),
                unpriced_tokens: 0,
            },
        });
    }
    Ok(())
}

fn catch_up(mut meter: Meter, policy: &Policy) -> Result<Meter> {
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let (total, started) = (meter.backlog(), Instant::now());
    let style =
        ProgressStyle::with_template("Reading transcripts {wide_bar} {bytes}/{total_bytes}")?;
    let bar = ProgressBar::new(total).with_style(style);
    while meter.backlog() > 0 {
        meter.advance(threads, policy)?;
        if started.elapsed() > PATIENCE {
            bar.set_position(total.saturating_sub(meter.backlog()));
        }
    }
    bar.finish_and_clear();
    Ok(meter)
}

/// A decimal of up to fifteen digits goes through a float unchanged.
pub fn number(usd: rust_decimal::Decimal) -> Value {
    json!(usd.normalize().to_string().parse::<f64>().ok())
}

pub fn json(spend: Spend) -> Value {
    json!({"usd": number(spend.usd), "tokens": spend.tokens})
}

/// A star marks an amount that holds an unpriced model's tokens.
pub fn amount(spend: Spend) -> String {
    format!("${}{}", dollars(spend.usd), if spend.unpriced_tokens > 0 { "*" } else { "" })
}
