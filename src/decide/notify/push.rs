//! Says when a need or a notice goes to a channel: after its hold, while the person is away and
//! awake, and again a few times while an agent still waits.

use std::collections::BTreeSet;

use super::{buttons, outbox, topic};
use crate::decide::brain::duty;
use crate::decide::needs::thread;
use crate::decide::pass::{Pass, Tell};
use crate::model::{
    Alert, ChannelId, Memory, Need, NeedFields, NeedId, NeedKind, Presentation, PushKind, Thread,
    text,
};
use crate::policy::{Channel, Policy};

/// Notices that may wait for the morning. The latest are kept.
const HELD_NOTICES: usize = 20;

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let policy = pass.policy;
    let channels: Vec<(ChannelId, &Channel)> = policy.channels().map(|it| (it.id(), it)).collect();
    let hours = policy.settings.notify.quiet_hours;
    memory.person.quiet_until =
        hours.and_then(|it| it.end(pass.now, &policy.zone)).filter(|&end| !pass.reached(end));
    let is_hushed = memory.person.quiet_until.is_some() || memory.person.present;

    let (deferred, mut due) = (defer(pass, memory), Vec::new());
    let takes_idle = channels.iter().any(|(_, it)| policy.pushes(it, NeedKind::Idle));
    let is_of_concern =
        |it: &Need| takes_idle || it.fields.kind != NeedKind::Idle || !it.pushed.is_empty();
    for (&id, need) in memory.needs.iter_mut().filter(|(_, need)| is_of_concern(need)) {
        need.pushed.retain(|pushed| channels.iter().any(|(each, _)| each == pushed));
        let kind = need.fields.kind;
        let thread = memory.threads.get(&id);
        let is_answered = thread.is_some_and(|thread| thread.answered);
        let is_kept_back = need.quiet || is_answered || deferred.contains(&id);
        let may_ring = !is_kept_back && (!is_hushed || is_urgent(policy, need));
        let session = need.fields.key.and_then(|key| memory.sessions.get(&key));
        let awaited = session.and_then(|session| session.contact.awaited.as_ref());
        let reminds = may_ring && thread.is_some_and(|thread| is_reminder_due(pass, need, thread));
        let is_fallback = |id| thread.is_some_and(|thread| thread.fallbacks.contains(id));
        for (each, channel) in
            channels.iter().filter(|(id, it)| policy.pushes(it, kind) || is_fallback(id))
        {
            // Someone who waits for a session's reply wants its question too, at any hour.
            let is_awaited = kind == NeedKind::Ask && awaited.is_some_and(|(by, _)| by == each);
            let is_pushed = need.pushed.contains(each);
            if is_pushed && reminds && channel.takes_reminders() {
                let note = format!("Still waiting, since {}.", pass.clock(need.fields.since));
                due.push((id, each, Presentation::again(Some(note))));
            } else if !is_pushed && (is_awaited || (may_ring && has_been_held(pass, need))) {
                due.push((id, each, Presentation::default()));
            }
        }
        if let Some(thread) = memory.threads.get_mut(&id).filter(|_| reminds) {
            (thread.pushed_at, thread.reminders) = (Some(pass.now), thread.reminders + 1);
        }
    }
    for (id, channel, how) in due {
        send(pass, memory, id, channel, how);
    }
    notices(pass, memory);
}

/// Whether it is pushed in quiet hours, and to a person who is present.
pub fn is_urgent(policy: &Policy, need: &Need) -> bool {
    !need.can_wait && policy.settings.notify.urgent.contains(&need.fields.kind)
}

/// The questions that a brain still has time to deal with.
fn defer(pass: &mut Pass, memory: &mut Memory) -> BTreeSet<NeedId> {
    if duty::on_duty(memory).is_none() {
        return BTreeSet::new();
    }
    let unpushed = memory.needs.values().filter(|need| need.pushed.is_empty());
    let asked = unpushed.filter(|need| duty::is_asked(memory, &need.fields));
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

fn notices(pass: &mut Pass, memory: &mut Memory) {
    let is_night = memory.person.quiet_until.is_some();
    for notice in std::mem::take(&mut memory.notify.notices) {
        if is_night || (memory.person.present && notice.waits_until.is_some()) {
            let is_moot = notice.waits_until.is_some_and(|until| pass.reached(until));
            memory.notify.notices.extend((!is_moot).then_some(notice));
            continue;
        }
        let text = text::excerpt(&notice.text);
        for id in pass.policy.channels().filter(|it| it.notices).map(Channel::id) {
            let expires = notice.waits_until.filter(|&until| until > pass.now);
            let delivery = outbox::enqueue(pass, memory, &id, Alert::Notice(text.clone()));
            (delivery.expires, delivery.topic) = (expires, notice.topic.clone());
        }
    }
    let held = &mut memory.notify.notices;
    held.drain(..held.len().saturating_sub(HELD_NOTICES));
}

/// Passes on what the other rules have to tell.
pub fn tell(pass: &mut Pass, memory: &mut Memory) {
    for each in std::mem::take(&mut pass.to_tell) {
        match each {
            Tell::Reply(channel, words) => outbox::reply(pass, memory, &channel, &words),
            Tell::Again(id, channel, why) => {
                send(pass, memory, id, &channel, Presentation::again(Some(why)))
            }
            Tell::Escalated(id) => repeat(pass, memory, id),
            Tell::Closed(need) => withdraw(pass, memory, *need),
        }
    }
}

/// For a need that has been escalated after it was pushed.
fn repeat(pass: &mut Pass, memory: &mut Memory, id: NeedId) {
    let pushed = memory.needs.get(&id).map(|need| need.pushed.clone()).unwrap_or_default();
    for channel in &pushed {
        let takes_it = pass.policy.channel(channel).is_some_and(Channel::takes_reminders);
        if takes_it && memory.person.quiet_until.is_none() {
            send(pass, memory, id, channel, Presentation::again(None));
        }
    }
}

/// Puts an open need on a channel. Of `how`, the kind and the note count.
pub fn send(pass: &mut Pass, memory: &mut Memory, id: NeedId, to: &ChannelId, how: Presentation) {
    let Some((channel, need)) = pass.policy.channel(to).zip(memory.needs.get_mut(&id)) else {
        return;
    };
    let host = memory.hub.is_joined().then_some(memory.hub.name);
    let (fields, is_new) =
        (NeedFields { host, ..channel.view(&need.fields) }, need.pushed.insert(to.clone()));
    let (is_urgent, cause) = (is_urgent(pass.policy, need), need.cause.clone());
    let topic = topic::of(memory, &cause).filter(|_| how.kind == PushKind::First);
    let is_first = outbox::recall(memory, to, id) || is_new;
    let thread = thread::of(memory, id);
    thread.pushed_at.get_or_insert(pass.now);
    let (part, buttons) = (thread.draft.len(), buttons::offer(pass, thread, &fields, channel));
    let kind = if is_first { PushKind::First } else { how.kind };
    let delivery = outbox::enqueue(pass, memory, to, Alert::Opened(fields));
    delivery.presentation = Presentation { kind, is_urgent, part, buttons, ..how };
    delivery.topic = topic;
}

/// Tells the channels that have shown a need that it has closed.
fn withdraw(pass: &Pass, memory: &mut Memory, need: Need) {
    for id in &need.pushed {
        if let Some(channel) = pass.policy.channel(id)
            && !outbox::recall(memory, id, need.fields.id)
        {
            let host = memory.hub.is_joined().then_some(memory.hub.name);
            let fields = NeedFields { host, ..channel.view(&need.fields) };
            outbox::enqueue(pass, memory, id, Alert::Closed(fields));
        }
    }
}
