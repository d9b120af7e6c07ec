//! Asks again after a gap in listening, in which the service may have dropped a tap. The person
//! would otherwise believe that they had answered.

use jiff::Timestamp;

use super::push;
use crate::decide::needs::thread;
use crate::decide::pass::Pass;
use crate::model::{ChannelId, Inbox, Memory, NeedId, Presentation, Span};
use crate::policy::Channel;

/// A listener reports a silent network only when a long poll and the next one have both timed out.
const NOTICED_WITHIN: Span = Span::secs(90);
/// The taps that the service has kept come in first.
const BACKLOG: Span = Span::secs(5);
const NOTE: &str = "If you pressed a button while this machine was offline, please press it again.";

/// Nothing has been fetched from any channel since then, as after a sleep or a stop of the daemon.
pub fn unheard_since(pass: &Pass, memory: &mut Memory, since: Timestamp) {
    for (channel, _) in channels(pass) {
        widen(memory, &channel, since.min(pass.now));
    }
}

pub fn listening(pass: &Pass, memory: &mut Memory, channel: &ChannelId, is_heard: bool) {
    let kept_for = pass.policy.channel(channel).and_then(Channel::keeps_taps_for);
    let inbox = memory.notify.inboxes.get_mut(channel);
    let Some((kept_for, Inbox { gap, .. })) = kept_for.zip(inbox) else { return };
    if is_heard {
        let unheard = gap.unheard.take().into_iter().flatten();
        let lost = unheard.filter(|&(_, since)| since + kept_for < pass.now);
        gap.to_repeat.extend(lost.map(|(id, _)| (id, pass.now)));
    } else if gap.unheard.is_none() {
        widen(memory, channel, pass.now - NOTICED_WITHIN);
    }
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let is_hushed = memory.person.quiet_until.is_some() || memory.person.present;
    for (channel, kept_for) in channels(pass) {
        let Some(inbox) = memory.notify.inboxes.get_mut(&channel) else { continue };
        let mut to_repeat = std::mem::take(&mut inbox.gap.to_repeat);
        let is_deaf = inbox.gap.unheard.is_some();
        if is_deaf {
            widen(memory, &channel, pass.now);
        }
        to_repeat.retain(|&id, ended_at| {
            *ended_at = pass.now.min(*ended_at);
            let Ok(need) = thread::open(memory, id) else { return false };
            // A reminder does as well, if a tap on that would have been kept.
            let pushed_at = memory.threads.get(&id).and_then(|thread| thread.pushed_at);
            if pushed_at > Some(*ended_at - kept_for) {
                return false;
            }
            let may_ring = !is_deaf && (!is_hushed || push::is_urgent(pass.policy, need));
            let is_due = may_ring && pass.reached(*ended_at + BACKLOG);
            if is_due {
                push::send(pass, memory, id, &channel, Presentation::again(Some(NOTE.into())));
            }
            !is_due
        });
        memory.notify.inboxes.entry(channel).and_modify(|inbox| inbox.gap.to_repeat = to_repeat);
    }
}

/// Those that drop a tap, and after how long.
fn channels(pass: &Pass) -> Vec<(ChannelId, Span)> {
    pass.policy.channels().filter_map(|it| Some((it.id(), it.keeps_taps_for()?))).collect()
}

/// Opens the channel's gap, and adds to it the needs whose buttons have arrived there.
fn widen(memory: &mut Memory, channel: &ChannelId, since: Timestamp) {
    let Some(inbox) = memory.notify.inboxes.get_mut(channel) else { return };
    let has_buttons = |id: &&NeedId| {
        memory.threads.get(id).is_some_and(|thread| {
            thread.messages.contains_key(channel)
                && thread.buttons.values().any(|it| it.channel == *channel && !it.used)
        })
    };
    let unheard = inbox.gap.unheard.get_or_insert_default();
    unheard.retain(|id, _| memory.needs.contains_key(id));
    for &id in memory.needs.keys().filter(has_buttons) {
        unheard.entry(id).and_modify(|at| *at = since.min(*at)).or_insert(since);
    }
}
