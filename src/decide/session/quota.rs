//! Merges what the sessions have read of each subscription's windows. Within one period a window
//! only fills, so no reading can lower its figure, and one about a period that is over is dropped.

use jiff::Timestamp;

use crate::decide::pass::Pass;
use crate::decide::want::{Wanted, Wants};
use crate::model::{
    Activity, Cause, Event, Memory, NeedKind, Quota, QuotaWindow, Rest, Seen, Session, Sighting,
    Span, WindowUse, text,
};

/// A provider that works out a reset afresh for each reply gives times this close together.
const SAME_PERIOD: Span = Span::mins(10);
const SAMPLES: usize = 12;
/// A reading is taken as a reply begins, and that is on record this much later at most.
const REPLY_TAKES: Span = Span::mins(2);
/// As long as spend is.
const KEPT_FOR: Span = Span::hours(400 * 24);
const MOST_SPANS: usize = 500;
/// In percent.
const NEAR: f64 = 95.0;

pub fn update(pass: &mut Pass, memory: &mut Memory, sightings: &[Seen]) {
    for quota in &mut memory.quotas {
        quota.windows.retain(|_, it| !pass.reached(it.latest.ends()));
        // The clock may have been set back.
        quota
            .windows
            .values_mut()
            .for_each(|it| it.latest.seen_at = it.latest.seen_at.min(pass.now));
    }
    let has_news = |it: &&Seen| !it.details.quota.is_empty() || it.details.overage.is_some();
    for seen in sightings.iter().filter(has_news) {
        let known = memory.quotas.iter().position(|it| it.shares_place_with(seen));
        memory.quotas.extend(known.is_none().then(|| Quota::of(seen)));
        let index = known.unwrap_or(memory.quotas.len() - 1);
        take(pass, &mut memory.quotas[index], seen);
    }
    let is_telling =
        |it: &Quota| it.overage(pass.now).is_some() || it.readings().any(|it| it.used >= NEAR);
    let concerned = match memory.quotas.iter().any(is_telling) {
        true => memory.keys_where(|it| it.is_live() || it.in_overage),
        false => memory.awake_where(|it| it.in_overage),
    };
    for key in concerned {
        let session = &memory.sessions[&key];
        let quota = memory.quota_of(session);
        let in_overage =
            quota.and_then(|it| it.overage(pass.now)).is_some_and(|it| !pass.reached(it.1));
        let near = quota.and_then(|it| has_just_finished_near(session, it));
        if let Some(window) = near {
            pass.log_since(Some(session.since), Some(session), Event::NearLimit(window));
        }
        let near_limit_at = near.map(|_| session.since).or(session.near_limit_at);
        if (session.in_overage, session.near_limit_at) != (in_overage, near_limit_at) {
            memory.sessions.change(key, |it| {
                (it.in_overage, it.near_limit_at) = (in_overage, near_limit_at);
            });
        }
    }
}

/// Takes in what other hosts have read of the same subscriptions.
pub fn share(pass: &Pass, memory: &mut Memory) {
    for theirs in memory.hub.hosts.values().flat_map(|host| &host.state.quotas) {
        for ours in memory.quotas.iter_mut().filter(|it| it.is_same_as(theirs)) {
            for reading in theirs.readings().filter(|it| pass.now < it.ends()) {
                merge(
                    ours,
                    &QuotaWindow { seen_at: reading.seen_at.min(pass.now), ..reading.clone() },
                );
            }
        }
    }
}

fn take(pass: &mut Pass, quota: &mut Quota, seen: &Sighting) {
    let readings = seen.details.quota.iter().filter(|it| it.used >= 0.0);
    let current =
        |it: &QuotaWindow| QuotaWindow { seen_at: it.seen_at.min(pass.now), ..it.clone() };
    let readings = Vec::from_iter(readings.map(current));
    let with_room = quota.fullest().filter(|it| !it.is_full()).map(|it| it.seen_at);
    let mut is_news = false;
    for reading in readings.iter().filter(|it| !pass.reached(it.ends())) {
        is_news |= merge(quota, reading);
    }
    if let Some((from, at)) = seen.details.overage {
        note_overage(pass, quota, &readings, from, at.min(pass.now));
    }
    if is_news && !quota.readings().any(QuotaWindow::is_full) {
        quota.overages.last_mut().into_iter().for_each(|it| it.1 = it.1.min(readings[0].seen_at));
        note_within(quota, &readings);
    } else if let Some(((_, until), at)) =
        quota.within.last_mut().zip(with_room).filter(|_| is_news)
    {
        // It has filled at some time since that reading.
        *until = at.min(*until);
    }
    for spans in [&mut quota.overages, &mut quota.within] {
        spans.retain(|(_, until)| pass.now < *until + KEPT_FOR);
        spans.drain(..spans.len().saturating_sub(MOST_SPANS));
    }
}

/// Returns whether the reading has been taken.
fn merge(quota: &mut Quota, reading: &QuotaWindow) -> bool {
    let (latest, period) = (reading.clone(), reading.ends());
    let afresh = WindowUse { latest, period, samples: vec![(reading.seen_at, reading.used)] };
    let Some(known) = quota.windows.get_mut(&reading.window) else {
        return quota.windows.insert(reading.window.clone(), afresh).is_none();
    };
    let is_newer = reading.seen_at > known.latest.seen_at;
    // A provider can reset a window early, and a person can log in to another account.
    let ends = known.latest.ends();
    if is_newer && reading.resets_at.is_some() && period > ends + SAME_PERIOD {
        *known = afresh;
        return true;
    }
    let is_same_period = period > ends - SAME_PERIOD && period < ends + SAME_PERIOD;
    let has_risen = reading.used > known.latest.used && is_same_period;
    if !(has_risen || (is_newer && reading.used >= known.latest.used)) {
        return false;
    }
    let spacing = reading.length().unwrap_or(Span::hours(5)).times(1.0 / 60.0);
    if known.samples.last().is_none_or(|(at, _)| reading.seen_at >= *at + spacing) {
        known.samples.push((reading.seen_at, reading.used));
    }
    let oldest = reading.seen_at - spacing.times(SAMPLES as f64);
    let old = known.samples.iter().filter(|(at, _)| *at < oldest).count();
    known.samples.drain(..old.saturating_sub(1));
    let (seen_at, resets_at) = (known.latest.seen_at, known.latest.resets_at);
    known.latest = QuotaWindow {
        seen_at: reading.seen_at.max(seen_at),
        resets_at: reading.resets_at.or(resets_at),
        ..afresh.latest
    };
    true
}

/// It lasts until the windows that are full have reset. A screen does not say which those are.
fn note_overage(
    pass: &Pass,
    quota: &mut Quota,
    own: &[QuotaWindow],
    from: Timestamp,
    at: Timestamp,
) {
    let unnamed = QuotaWindow {
        window: QuotaWindow::UNNAMED.into(),
        used: 100.0,
        resets_at: None,
        seen_at: at,
    };
    let full = own.iter().chain(quota.readings()).filter(|it| it.is_full());
    let known_end = full.map(QuotaWindow::ends).max();
    let until = known_end.unwrap_or(unnamed.ends());
    match quota.overages.last() {
        Some((_, ends)) if at <= *ends => {}
        _ if until <= at => {}
        _ => {
            quota.overages.push((from, until));
            if known_end.is_none() && pass.now < until {
                merge(quota, &unnamed);
            }
        }
    }
}

/// A window that is not full has not been so since it began.
fn note_within(quota: &mut Quota, readings: &[QuotaWindow]) {
    let began =
        |it: &QuotaWindow| it.resets_at.zip(it.length()).map_or(it.seen_at, |(at, span)| at - span);
    let Some(from) = readings.iter().map(began).max() else { return };
    let until = readings[0].seen_at + REPLY_TAKES;
    match quota.within.last_mut() {
        Some((_, ends)) if from <= *ends => *ends = until.max(*ends),
        _ => quota.within.push((from, until)),
    }
}

/// The CLI may have told the model to wind down, and nothing shows whether it did.
fn has_just_finished_near<'a>(session: &Session, quota: &'a Quota) -> Option<&'a QuotaWindow> {
    let is_new = matches!(session.seen.activity, Activity::Idle(Rest::Finished { .. }))
        && session.near_limit_at != Some(session.since)
        && !session.ignored;
    let is_of_then = |it: &QuotaWindow| it.seen_at < session.since + Span::secs(5);
    let is_own = session.seen.details.quota.iter().any(|it| it.used >= NEAR);
    quota.fullest().filter(|it| is_new && it.used >= NEAR && (is_own || is_of_then(it)))
}

pub fn wants(pass: &Pass, memory: &Memory, wants: &mut Wants) {
    for quota in &memory.quotas {
        let Some((from, until)) = quota.overage(pass.now) else { continue };
        let (account, since) = (text::short_path(&quota.dir, &pass.policy.home), pass.clock(from));
        let is_named = quota.readings().any(|it| it.is_full() && it.resets_at.is_some());
        let end = if is_named { "its reset at" } else { "five hours have passed, at" };
        let has_reserve = memory.live().any(|it| it.in_overage && it.is_held_by_reserve());
        let advice = if has_reserve {
            ""
        } else {
            " Turns that are under way go on; `fleet-atc limit --keep 2%` holds them too."
        };
        let text = format!(
            "The subscription in {account} is used up, and has worked on paid usage since {since}: that is a bill. Nothing automatic is sent to its sessions until {end} {}.{advice}",
            pass.clock(until)
        );
        let need = Wanted::named(&account, NeedKind::Budget, text);
        wants.insert(Cause::Overage(quota.dir.clone(), from), need);
    }
}
