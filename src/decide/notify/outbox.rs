//! Retries each delivery until it lands or is moot.

use std::collections::BTreeSet;

use crate::decide::pass::{Pass, next_id};
use crate::model::{
    Action, Alert, ChannelId, Delivery, DeliveryId, Event, HubEvent, Memory, NeedId, Posted,
    Presentation, PushKind, Span, text,
};

/// The waits after failed attempts; the last repeats.
const RETRY: [Span; 6] =
    [Span::secs(2), Span::secs(5), Span::secs(15), Span::secs(30), Span::mins(1), Span::mins(2)];
/// Then a delivery is dropped, unless it announces a need that is still open.
const GIVE_UP: Span = Span::hours(24);
const LONGEST_RETRY_AFTER: Span = Span::hours(1);

/// Each result costs a turn, so a channel that takes several at once gets one for so many that wait.
const BACKLOG: usize = 16;

/// A reply that is this late would only puzzle.
const REPLY_WITHIN: Span = Span::hours(1);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let channels: BTreeSet<ChannelId> = pass.policy.channels().map(|c| c.id()).collect();
    memory.outbox.retain(|_, delivery| {
        let is_moot = !delivery.busy && delivery.expires.is_some_and(|at| at <= pass.now);
        channels.contains(&delivery.channel) && !is_moot
    });
    memory.notify.channels.retain(|channel, _| channels.contains(channel));
    channels.iter().for_each(|channel| post_next(pass, memory, channel));
}

pub fn enqueue<'a>(
    pass: &Pass,
    memory: &'a mut Memory,
    channel: &ChannelId,
    alert: Alert,
) -> &'a mut Delivery {
    let id = DeliveryId(next_id(&mut memory.last.delivery));
    memory.outbox.entry(id).or_insert(Delivery {
        message_id: format!("msg_{}_{}", memory.install.nonce, id.0),
        channel: channel.clone(),
        alert,
        at: pass.now,
        attempts: 0,
        due: pass.now,
        presentation: Presentation::default(),
        expires: None,
        topic: None,
        in_doubt: false,
        busy: false,
    })
}

/// For a person who has just used their phone, so it makes no sound.
pub fn reply(pass: &Pass, memory: &mut Memory, channel: &ChannelId, words: &str) {
    reply_with(pass, memory, channel, String::new(), &text::sentence(words));
}

/// The same under a title, with the text as it is written.
pub fn reply_with(pass: &Pass, memory: &mut Memory, to: &ChannelId, title: String, text: &str) {
    let text = pass.policy.redactor.redact(text);
    let delivery = enqueue(pass, memory, to, Alert::Reply { title, text });
    (delivery.presentation.kind, delivery.expires) =
        (PushKind::Quiet, Some(pass.now + REPLY_WITHIN));
}

/// Takes back what has yet to be said on a channel about an open need. True if that was its first
/// message, which has surely not arrived.
pub fn recall(memory: &mut Memory, channel: &ChannelId, id: NeedId) -> bool {
    let is_meant = |_: &DeliveryId, delivery: &mut Delivery| {
        let is_about = matches!(&delivery.alert, Alert::Opened(need) if need.id == id);
        is_about && delivery.channel == *channel && !delivery.busy
    };
    let recalled = Vec::from_iter(memory.outbox.extract_if(.., is_meant));
    recalled.iter().any(|(_, it)| it.presentation.kind == PushKind::First && !it.in_doubt)
}

/// A channel has one attempt under way at a time, unless it takes more, works, and is far behind.
/// A message that it keeps refusing holds up only the later ones about the same need. Of those that
/// are due, urgent ones go first.
fn post_next(pass: &mut Pass, memory: &mut Memory, channel: &ChannelId) {
    let health = memory.notify.channels.get(channel);
    let mut queue: Vec<_> =
        memory.outbox.iter_mut().filter(|(_, d)| d.channel == *channel).collect();
    let works = health.is_some_and(|it| it.delivered_at.is_some() && it.failing.is_none());
    let takes = pass.policy.channel(channel).filter(|_| works).map_or(1, |it| it.most_at_once());
    let most = (queue.len() / BACKLOG).clamp(1, takes);
    let places = most.saturating_sub(queue.iter().filter(|(_, d)| d.busy).count());
    if places == 0 || health.and_then(|it| it.quiet_until).is_some_and(|at| !pass.reached(at)) {
        return;
    }
    let mut earlier = BTreeSet::new();
    queue.retain(|(_, it)| it.alert.need().is_none_or(|need| earlier.insert(need.id)) && !it.busy);
    let now = pass.now;
    queue.sort_by_key(|(_, it)| (!(it.presentation.is_urgent && it.due <= now), it.due));
    for (id, delivery) in queue.into_iter().take(places) {
        if !pass.reached(delivery.due) {
            break;
        }
        let thread = delivery.alert.need().and_then(|need| memory.threads.get(&need.id));
        let earlier = thread.and_then(|thread| thread.messages.get(channel));
        delivery.presentation.earlier = earlier.cloned().unwrap_or_default();
        (delivery.busy, delivery.in_doubt) = (true, true);
        pass.act(Action::Push(*id));
    }
}

/// Takes the result of a test, which has gone past the outbox.
pub fn tested(pass: &mut Pass, memory: &mut Memory, channel: &ChannelId, result: &Posted) {
    if *result == Posted::Skipped {
        return;
    }
    let health = memory.notify.channels.entry(channel.clone()).or_default();
    health.failing = result.failure().map(str::to_owned);
    if let Some(why) = &health.failing {
        return pass.log(None, Event::TestDropped(channel, why));
    }
    pass.log(None, Event::TestPushed(channel));
    // The channel works again, so what waits for it need wait no longer.
    health.delivered_at = Some(pass.now);
    health.quiet_until = pass.policy.channel(channel).and_then(|it| Some(pass.now + it.pace()?));
    for delivery in memory.outbox.values_mut().filter(|it| it.channel == *channel) {
        delivery.due = delivery.due.min(pass.now);
    }
}

/// Keeps the record from which `status` and the fallback tell where an open need has not arrived.
fn note_fate(memory: &mut Memory, delivery: &Delivery, result: &Posted) {
    let Alert::Opened(need) = &delivery.alert else { return };
    let Some(thread) = memory.threads.get_mut(&need.id) else { return };
    match result {
        Posted::Delivered | Posted::Placed(_) => drop(thread.missed.remove(&delivery.channel)),
        Posted::Rejected(why) if delivery.presentation.kind == PushKind::First => {
            thread.missed.insert(delivery.channel.clone(), why.clone());
        }
        Posted::Skipped | Posted::Elsewhere => {
            thread.fallbacks.remove(&delivery.channel);
        }
        Posted::Rejected(_) | Posted::Failed { .. } => {}
    }
}

/// Takes the result of one attempt.
pub fn posted(pass: &mut Pass, memory: &mut Memory, id: DeliveryId, result: Posted) {
    let Some(mut delivery) = memory.outbox.remove(&id) else { return };
    note_fate(memory, &delivery, &result);

    let session = delivery.alert.need().and_then(|need| memory.sessions.get(&need.key?));
    let health = memory.notify.channels.entry(delivery.channel.clone()).or_default();
    let still_open = delivery.alert.need().is_some_and(|need| memory.needs.contains_key(&need.id));
    let need = delivery.alert.need().map(|need| need.id);
    match result {
        Posted::Delivered | Posted::Placed(_) => {
            (health.delivered_at, health.failing) = (Some(pass.now), None);
            let pace = pass.policy.channel(&delivery.channel).and_then(|channel| channel.pace());
            health.quiet_until = pace.map(|pace| pass.now + pace);
            pass.log(session, Event::Pushed(&delivery.alert, &delivery.channel));
            let thread = need.and_then(|need| memory.threads.get_mut(&need));
            if let (Posted::Placed(message), Some(thread)) = (result, thread) {
                thread.messages.entry(delivery.channel).or_default().push(message);
            }
        }
        // The need closed during the attempt, so neither it nor its closing is news.
        Posted::Failed { reason, .. }
            if matches!(delivery.alert, Alert::Opened(_)) && !still_open =>
        {
            health.failing = Some(reason);
            memory.outbox.retain(|_, later| {
                let is_closing =
                    later.channel == delivery.channel && later.alert.need().map(|it| it.id) == need;
                !(is_closing && delivery.presentation.kind == PushKind::First)
            });
        }
        Posted::Skipped => {}
        // That host also reminds of it, and tells of its closing.
        Posted::Elsewhere => {
            pass.log(
                session,
                Event::Hub(HubEvent::ToldElsewhere(&delivery.alert, &delivery.channel)),
            );
            if let Some(open) = need.and_then(|id| memory.needs.get_mut(&id)) {
                open.quiet = true;
                open.pushed.remove(&delivery.channel);
            }
            memory.outbox.retain(|_, later| {
                need.is_none()
                    || later.channel != delivery.channel
                    || later.alert.need().map(|it| it.id) != need
            });
        }
        Posted::Failed { reason, retry_after }
            if still_open || pass.now < delivery.at + GIVE_UP =>
        {
            if delivery.attempts == 0 || health.failing.as_ref() != Some(&reason) {
                pass.log(session, Event::PushFailed(&delivery.alert, &delivery.channel, &reason));
            }
            health.failing = Some(reason);
            health.quiet_until = retry_after.map(|wait| pass.now + wait.min(LONGEST_RETRY_AFTER));
            delivery.due = pass.now + RETRY[(delivery.attempts as usize).min(RETRY.len() - 1)];
            (delivery.busy, delivery.in_doubt) = (false, false);
            delivery.attempts += 1;
            memory.outbox.insert(id, delivery);
        }
        Posted::Failed { reason, .. } | Posted::Rejected(reason) => {
            pass.log(session, Event::PushDropped(&delivery.alert, &delivery.channel, &reason));
            health.failing = Some(reason);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn only_a_working_webhook_that_is_far_behind_gets_several_at_once() {
        let webhook = "kind = 'webhook'\nurl = 'https://example.org/'";
        let failed = Posted::Failed { reason: "down".into(), retry_after: None };
        for (entry, waiting, first, next) in [
            (webhook, 20, Posted::Delivered, 1),
            (webhook, 70, Posted::Delivered, 4),
            (webhook, 1000, Posted::Delivered, 16),
            (webhook, 1000, failed, 1),
            ("kind = 'ntfy'\ntopic = 'out'", 1000, Posted::Delivered, 1),
        ] {
            let (policy, memory) = (policy(&format!("[[channel]]\n{entry}")), &mut memory([]));
            let channel = policy.channels().next().unwrap().id();
            let pass = &mut Pass::new(&policy, at(0));
            (0..waiting)
                .for_each(|_| _ = enqueue(pass, memory, &channel, Alert::Notice("x".into())));
            update(pass, memory);
            let [Action::Push(id)] = pass.out.actions[..] else { panic!("not one attempt") };
            posted(pass, memory, id, first);
            (0..2).for_each(|_| update(pass, memory));
            assert_eq!(pass.out.actions.len() - 1, next, "{entry} with {waiting}");
        }
    }
}
