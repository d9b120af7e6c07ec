//! Says when a need or a notice goes to a channel: after its hold, while the person is away and
//! awake, and again a few times while an agent still waits.

use std::collections::BTreeSet;

use super::{Pass, brain, buttons, outbox, thread};
use crate::model::{Alert, ChannelId, Manner, Memory, Need, NeedId, NeedKind, Thread, text};
use crate::policy::{Channel, Policy};

/// Notices that may wait for the morning. The latest are kept.
const HELD_NOTICES: usize = 20;

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let policy = pass.policy;
    let channels: Vec<(ChannelId, &Channel)> = policy.channels().map(|it| (it.id(), it)).collect();
    let hours = policy.settings.notify.quiet_hours;
    memory.fleet.quiet_until =
        hours.and_then(|it| it.end(pass.now, &policy.zone)).filter(|&end| !pass.reached(end));
    let is_night = memory.fleet.quiet_until.is_some();
    let is_hushed = is_night || memory.fleet.present;

    let (deferred, mut due) = (defer(pass, memory), Vec::new());
    for (&id, need) in &mut memory.needs {
        need.pushed.retain(|pushed| channels.iter().any(|(each, _)| each == pushed));
        let kind = need.fields.kind;
        let is_answered = memory.threads.get(&id).is_some_and(|thread| thread.answered);
        let may_ring = !need.quiet
            && !is_answered
            && !deferred.contains(&id)
            && (!is_hushed || is_urgent(policy, need));
        let session = need.fields.key.and_then(|key| memory.sessions.get(&key));
        let awaited = session.and_then(|session| session.awaited.as_ref());
        let thread = memory.threads.get(&id);
        let reminds = may_ring && thread.is_some_and(|thread| is_reminder_due(pass, need, thread));
        let is_fallback = |id| thread.is_some_and(|thread| thread.fallbacks.contains(id));
        for (each, channel) in
            channels.iter().filter(|(id, it)| policy.pushes(it, kind) || is_fallback(id))
        {
            // Someone who waits for a session's reply wants its question too, at any hour.
            let is_awaited = kind == NeedKind::Ask && awaited.is_some_and(|(by, _)| by == each);
            if need.pushed.contains(each) {
                due.extend((reminds && channel.takes_reminders()).then_some((
                    id,
                    each,
                    Manner::Again,
                )));
            } else if is_awaited || (may_ring && has_been_held(pass, need)) {
                due.push((id, each, Manner::First));
            }
        }
        if let Some(thread) = memory.threads.get_mut(&id).filter(|_| reminds) {
            (thread.pushed_at, thread.reminders) = (Some(pass.now), thread.reminders + 1);
        }
    }
    for (id, channel, manner) in due {
        let note = (manner == Manner::Again).then(|| {
            format!("Still waiting, since {}.", pass.clock(memory.needs[&id].fields.since))
        });
        send(pass, memory, id, channel, manner, note);
    }
    notices(pass, memory, &channels, is_night);
}

/// Whether it is pushed in quiet hours, and to a person who is present.
pub fn is_urgent(policy: &Policy, need: &Need) -> bool {
    !need.can_wait && policy.settings.notify.urgent.contains(&need.fields.kind)
}

/// The questions that a brain still has time to deal with.
fn defer(pass: &mut Pass, memory: &mut Memory) -> BTreeSet<NeedId> {
    if brain::on_duty(memory).is_none() {
        return BTreeSet::new();
    }
    let asked = memory
        .needs
        .values()
        .filter(|need| need.pushed.is_empty() && brain::is_asked(memory, &need.fields));
    let mut ids: BTreeSet<NeedId> = asked.map(|need| need.fields.id).collect();
    ids.retain(|&id| {
        let since = *thread::of(memory, id).deferred_at.get_or_insert(pass.now);
        !pass.reached(since + pass.policy.settings.brain.patience)
    });
    ids
}

fn has_been_held(pass: &mut Pass, need: &Need) -> bool {
    need.fields.note.is_some()
        || !need.fields.kind.takes_reply()
        || pass.reached(need.fields.since + pass.policy.settings.notify.hold)
}

/// What has been lost or stopped gets no worse by waiting.
fn is_reminder_due(pass: &mut Pass, need: &Need, thread: &Thread) -> bool {
    use NeedKind::{Ask, Err, Stall, Wait};
    let wait = pass.policy.settings.notify.remind.get(thread.reminders);
    matches!(need.fields.kind, Ask | Wait | Err | Stall)
        && thread.attempt.is_none()
        && thread.pushed_at.zip(wait).is_some_and(|(at, &wait)| pass.reached(at + wait))
}

fn notices(
    pass: &mut Pass,
    memory: &mut Memory,
    channels: &[(ChannelId, &Channel)],
    is_night: bool,
) {
    for notice in std::mem::take(&mut memory.fleet.notices) {
        if is_night || (memory.fleet.present && notice.waits_until.is_some()) {
            let is_moot = notice.waits_until.is_some_and(|until| pass.reached(until));
            memory.fleet.notices.extend((!is_moot).then_some(notice));
            continue;
        }
        let text = text::excerpt(&notice.text);
        for (id, _) in channels.iter().filter(|(_, channel)| channel.notices) {
            let expires = notice.waits_until.filter(|&until| until > pass.now);
            outbox::enqueue(pass, memory, id, Alert::Notice(text.clone())).expires = expires;
        }
    }
    let held = &mut memory.fleet.notices;
    held.drain(..held.len().saturating_sub(HELD_NOTICES));
}

/// For a need that has been escalated after it was pushed.
pub fn repeat(pass: &mut Pass, memory: &mut Memory, id: NeedId) {
    let pushed = memory.needs.get(&id).map(|need| need.pushed.clone()).unwrap_or_default();
    for channel in &pushed {
        if memory.fleet.quiet_until.is_none()
            && pass.policy.channel(channel).is_some_and(Channel::takes_reminders)
        {
            again(pass, memory, id, channel, None);
        }
    }
}

/// Puts an open need on a channel once more, where it is seen.
pub fn again(
    pass: &mut Pass,
    memory: &mut Memory,
    id: NeedId,
    channel: &ChannelId,
    note: Option<String>,
) {
    send(pass, memory, id, channel, Manner::Again, note);
}

pub fn send(
    pass: &mut Pass,
    memory: &mut Memory,
    id: NeedId,
    to: &ChannelId,
    manner: Manner,
    note: Option<String>,
) {
    let Some((channel, need)) = pass.policy.channel(to).zip(memory.needs.get_mut(&id)) else {
        return;
    };
    let (fields, is_new) = (channel.view(&need.fields), need.pushed.insert(to.clone()));
    let is_urgent = is_urgent(pass.policy, need);
    let is_first = outbox::recall(memory, to, id) || is_new;
    let thread = thread::of(memory, id);
    thread.pushed_at.get_or_insert(pass.now);
    let (part, buttons) = (thread.draft.len(), buttons::offer(pass, thread, &fields, channel));
    let dress = &mut outbox::enqueue(pass, memory, to, Alert::Opened(fields)).dress;
    dress.manner = if is_first { Manner::First } else { manner };
    (dress.part, dress.buttons, dress.note, dress.is_urgent) = (part, buttons, note, is_urgent);
}

/// Tells the channels that have shown a need that it has closed.
pub fn withdraw(pass: &Pass, memory: &mut Memory, need: Need) {
    for id in &need.pushed {
        if let Some(channel) = pass.policy.channel(id)
            && !outbox::recall(memory, id, need.fields.id)
        {
            outbox::enqueue(pass, memory, id, Alert::Closed(channel.view(&need.fields)));
        }
    }
}
