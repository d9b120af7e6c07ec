//! Heartbeats, which tell who is there and whose clock is off. Our own comes back to us, and so also
//! shows that the hub is there.

use std::convert::Infallible;
use std::time::Duration;

use async_nats::{Message, Subscriber};
use futures_util::StreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::connect::{Connection, unreachable};
use super::keys::BEATS;
use super::shared::{Pulse, Shared};
use crate::model::{HostName, HostState, HubTrouble, Load, Span, text};

const AT_REST: u8 = 10;
/// While a budget is being spent, a host that is cut off has to have its share set aside at once.
const UNDER_A_BUDGET: u8 = 1;
const GRACE: Span = Span::secs(2);
/// Without our own for this much longer, the connection is given up.
const LOST_AFTER: Span = Span::secs(5);

/// The sender's run, its time in milliseconds, the seconds until its next, and whether it is new
/// here and so wants one from everybody.
#[derive(Serialize, Deserialize)]
struct Beat(u32, i64, u8, bool);

pub async fn keep(
    shared: &Shared,
    connection: &Connection,
    mut beats: Subscriber,
) -> Result<Infallible, HubTrouble> {
    let (mut wanted, mut stirred) = (shared.wanted.subscribe(), shared.stirred.subscribe());
    let began = Timestamp::now();
    let (mut sent, mut is_owed, mut heard) = (None::<(Timestamp, u8)>, false, 0);
    loop {
        let (now, every) = (Timestamp::now(), interval(shared));
        let is_due = |(at, promised): (Timestamp, u8)| {
            !(at..at + Span::secs(promised.into())).contains(&now) || every < promised
        };
        if sent.is_none_or(is_due) || std::mem::take(&mut is_owed) {
            let beat = Beat(shared.run, now.as_millisecond(), every, sent.is_none());
            let payload = serde_json::to_vec(&beat).map_err(unreachable)?;
            connection
                .client
                .publish(format!("{BEATS}.{}", shared.name), payload.into())
                .await
                .map_err(unreachable)?;
            let echo = &mut shared.seen().echo;
            echo.until = echo.until.min(now + Span::secs(every.into()) + GRACE);
            sent = Some((now, every));
        }
        let (fresh, echo) = {
            let seen = shared.seen();
            let pulses = seen.hosts.values().map(|it| it.pulse).chain([seen.echo]);
            (Vec::from_iter(pulses.filter(|it| it.is_fresh(now)).map(|it| it.until)), seen.echo)
        };
        if std::mem::replace(&mut heard, fresh.len()) != fresh.len() {
            shared.changed();
        }
        let lost_at = echo.until.max(began) + LOST_AFTER;
        if !(echo.at.max(began) - LOST_AFTER..lost_at).contains(&now) {
            return Err(unreachable("it has stopped answering"));
        }
        let due = sent.map(|(at, every)| at + Span::secs(every.into()));
        let next = fresh.into_iter().chain(due).fold(lost_at, Timestamp::min);
        tokio::select! {
            biased;
            beat = beats.next() => is_owed = take(shared, beat.ok_or(unreachable("it has hung up"))?)?,
            _ = wanted.changed() => {}
            _ = stirred.changed() => {}
            () = tokio::time::sleep(Span::between(now, next).std() + Duration::from_millis(1)) => {}
        }
    }
}

fn interval(shared: &Shared) -> u8 {
    let (own, now) = (shared.wanted.borrow().state.clone().unwrap_or_default(), Timestamp::now());
    let is_at_work = |state: &HostState| state.load == Load::AtWork;
    let is_any_at_work = || {
        let seen = shared.seen();
        let mut others = seen.hosts.values().filter(|it| it.pulse.is_fresh(now));
        is_at_work(&own) || others.any(|it| it.state.as_deref().is_some_and(is_at_work))
    };
    let has_budget = own.terms.as_ref().is_some_and(|it| it.budget.is_some());
    if has_budget && is_any_at_work() { UNDER_A_BUDGET } else { AT_REST }
}

/// Returns whether it wants one in return.
fn take(shared: &Shared, message: Message) -> Result<bool, HubTrouble> {
    let sender = message.subject.rsplit('.').next().and_then(|it| it.parse::<HostName>().ok());
    let Some((host, Beat(run, at, next, is_new))) =
        sender.zip(serde_json::from_slice(&message.payload).ok())
    else {
        shared.complain(format!("under {} is no heartbeat", text::clip(&message.subject, 60)));
        return Ok(false);
    };
    let (now, mut seen) = (Timestamp::now(), shared.seen());
    let pulse = Pulse { at: now, until: now + Span::secs(next.into()) + GRACE };
    if host == shared.name {
        // Two that connect at the same instant have not found each other by a call.
        return match run.cmp(&shared.run) {
            std::cmp::Ordering::Equal => {
                seen.echo = pulse;
                Ok(false)
            }
            std::cmp::Ordering::Less => Err(super::link::duplicate(host)),
            std::cmp::Ordering::Greater => Ok(true),
        };
    }
    let other = seen.hosts.entry(host).or_default();
    let before = other.skew();
    other.hear(Timestamp::from_millisecond(at).unwrap_or(now), pulse, is_new);
    let has_moved = (other.skew() - before).abs().as_secs() > 1;
    drop(seen);
    has_moved.then(|| shared.changed());
    Ok(is_new)
}
