//! Says when a need or a notice is pushed, and retries each delivery until it lands.

use std::collections::BTreeSet;

use super::Pass;
use crate::model::{
    Action, Alert, ChannelId, Delivery, DeliveryId, Memory, Need, NeedKind, Posted, Span,
};

/// The waits after failed attempts; the last repeats.
const RETRY: [Span; 6] =
    [Span::secs(2), Span::secs(5), Span::secs(15), Span::secs(30), Span::mins(1), Span::mins(2)];
/// Then a delivery is dropped, unless it announces a need that is still open.
const GIVE_UP: Span = Span::hours(24);
const LONGEST_RETRY_AFTER: Span = Span::hours(1);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let channels: BTreeSet<ChannelId> = pass.policy.channels().map(|c| c.id()).collect();
    memory.outbox.retain(|_, delivery| channels.contains(&delivery.channel));
    memory.fleet.channels.retain(|channel, _| channels.contains(channel));

    let present = memory.fleet.present;
    let mut alerts = Vec::new();
    for need in memory.needs.values_mut() {
        need.pushed.retain(|channel| channels.contains(channel));
        if need.pushed.len() < channels.len() && is_due(pass, need, present) {
            let new = channels.iter().filter(|&channel| need.pushed.insert(channel.clone()));
            alerts.extend(new.map(|channel| (channel.clone(), Alert::Opened(need.fields.clone()))));
        }
    }
    memory.fleet.notices.retain(|notice| {
        if let Some(until) = notice.waits_until.filter(|_| present) {
            return !pass.reached(until);
        }
        let text = pass.policy.redactor.excerpt(&notice.text);
        alerts
            .extend(channels.iter().map(|channel| (channel.clone(), Alert::Notice(text.clone()))));
        false
    });
    for (channel, alert) in alerts {
        enqueue(pass, memory, channel, alert);
    }
    for channel in &channels {
        post_next(pass, memory, channel);
    }
}

fn is_due(pass: &mut Pass, need: &Need, present: bool) -> bool {
    let (notify, kind) = (&pass.policy.settings.notify, need.fields.kind);
    let answerable = matches!(kind, NeedKind::Ask | NeedKind::Wait | NeedKind::Idle);
    !need.quiet
        && notify.push.contains(&kind)
        && (!present || notify.urgent.contains(&kind))
        && (!answerable || pass.reached(need.fields.since + notify.hold))
}

/// Tells the channels that were given a need that it has closed.
pub fn withdraw(pass: &Pass, memory: &mut Memory, need: Need) {
    for channel in need.pushed {
        enqueue(pass, memory, channel, Alert::Closed(need.fields.clone()));
    }
}

fn enqueue(pass: &Pass, memory: &mut Memory, channel: ChannelId, alert: Alert) {
    memory.fleet.last_delivery += 1;
    let id = DeliveryId(memory.fleet.last_delivery);
    let delivery = Delivery {
        message_id: format!("msg_{}_{}", memory.fleet.nonce, id.0),
        channel,
        alert,
        at: pass.now,
        attempts: 0,
        due: pass.now,
        busy: false,
    };
    memory.outbox.insert(id, delivery);
}

/// A channel has one attempt under way at a time. A message that it keeps refusing holds up only
/// the later ones about the same need.
fn post_next(pass: &mut Pass, memory: &mut Memory, channel: &ChannelId) {
    let quiet_until = memory.fleet.channels.get(channel).and_then(|health| health.quiet_until);
    let mut queue: Vec<_> =
        memory.outbox.iter_mut().filter(|(_, d)| d.channel == *channel).collect();
    if queue.iter().any(|(_, d)| d.busy) || quiet_until.is_some_and(|at| !pass.reached(at)) {
        return;
    }
    let mut earlier = BTreeSet::new();
    queue.retain(|(_, delivery)| delivery.alert.need().is_none_or(|need| earlier.insert(need.id)));
    if let Some((id, delivery)) = queue.into_iter().min_by_key(|(_, delivery)| delivery.due)
        && pass.reached(delivery.due)
    {
        delivery.busy = true;
        pass.out.actions.push(Action::Post(*id));
    }
}

/// Takes the result of one attempt.
pub fn posted(pass: &mut Pass, memory: &mut Memory, id: DeliveryId, result: Posted) {
    let Some(mut delivery) = memory.outbox.remove(&id) else { return };
    let what = format!("{} to {}", delivery.alert, delivery.channel.0);
    let session = delivery.alert.need().and_then(|need| memory.sessions.get(&need.key?));
    let health = memory.fleet.channels.entry(delivery.channel.clone()).or_default();
    let still_open = delivery.alert.need().is_some_and(|need| memory.needs.contains_key(&need.id));
    match result {
        Posted::Delivered => {
            (health.delivered_at, health.failing) = (Some(pass.now), None);
            pass.log(session, "pushed", what);
        }
        Posted::Skipped => {}
        Posted::Failed { reason, retry_after }
            if still_open || pass.now < delivery.at + GIVE_UP =>
        {
            if delivery.attempts == 0 || health.failing.as_ref() != Some(&reason) {
                pass.log(session, "push-failed", format!("{what}: {reason}; it will be retried"));
            }
            health.failing = Some(reason);
            health.quiet_until = retry_after.map(|wait| pass.now + wait.min(LONGEST_RETRY_AFTER));
            delivery.due = pass.now + RETRY[(delivery.attempts as usize).min(RETRY.len() - 1)];
            (delivery.attempts, delivery.busy) = (delivery.attempts + 1, false);
            memory.outbox.insert(id, delivery);
        }
        Posted::Failed { reason, .. } | Posted::Rejected(reason) => {
            pass.log(session, "push-dropped", format!("{what}: {reason}"));
            health.failing = Some(reason);
        }
    }
}
