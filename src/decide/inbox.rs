//! Lets each message from a phone in once, and only if it is fresh and its sender can be trusted.

use super::thread::NO_LONGER_ASKED;
use super::{Pass, buttons, chat, lost_taps, outbox};
use crate::model::{Body, ChannelId, Inbox, Incoming, Memory, Span};

/// Ids that are remembered: more than a service would replay.
const SEEN: usize = 256;
/// An older command was meant for a fleet that has moved on.
const FRESH_FOR: Span = Span::mins(10);
/// How far a service's clock may be behind ours.
const SKEW: Span = Span::secs(5);
/// A stranger must not be able to use up the channel's allowance.
const REFUSE_EVERY: Span = Span::hours(1);
const OPEN_TOPIC: &str = "Only buttons work here, since anyone who knows this topic's name could write to it. Text needs a topic that is protected by an access token.";

pub fn update(pass: &Pass, memory: &mut Memory) {
    let two_way = pass.policy.channels().filter(|channel| channel.room().is_some());
    let ids: Vec<ChannelId> = two_way.map(|channel| channel.id()).collect();
    memory.fleet.inboxes.retain(|id, _| ids.contains(id));
    for (_, health) in memory.fleet.channels.iter_mut().filter(|(id, _)| !ids.contains(id)) {
        health.deaf = None;
    }
    for id in ids {
        let (opened_at, latest, seen) = (pass.now - SKEW, pass.now - SKEW, Default::default());
        memory.fleet.inboxes.entry(id).or_insert(Inbox {
            opened_at,
            latest,
            seen,
            refused_at: None,
            gap: Default::default(),
        });
    }
}

/// Takes the news that a channel's replies can be fetched, or why they cannot.
pub fn listening(
    pass: &mut Pass,
    memory: &mut Memory,
    channel: ChannelId,
    trouble: Option<String>,
) {
    lost_taps::listening(pass, memory, &channel, trouble.is_none());
    let name = channel.0.clone();
    let health = memory.fleet.channels.entry(channel).or_default();
    match (&trouble, &health.deaf) {
        (Some(why), None) => pass.log(None, "problem", format!("{name} gets no replies: {why}")),
        (None, Some(_)) => pass.log(None, "problem-over", format!("{name} gets replies again")),
        _ => {}
    }
    health.deaf = trouble;
}

pub fn received(pass: &mut Pass, memory: &mut Memory, channel: &ChannelId, incoming: Incoming) {
    let Incoming { id, at, authenticated, body } = incoming;
    let inbox = memory.fleet.inboxes.get_mut(channel);
    let Some(inbox) = inbox.filter(|inbox| !inbox.seen.contains(&id)) else { return };
    inbox.seen.push_back(id);
    inbox.seen.drain(..inbox.seen.len().saturating_sub(SEEN));
    inbox.latest = inbox.latest.max(at.min(pass.now));
    match body {
        Body::Tap(token) => {
            if !buttons::tap(pass, memory, channel, &token) && authenticated {
                outbox::reply(pass, memory, channel, &format!("That is {NO_LONGER_ASKED}."));
            }
        }
        Body::Text { .. } if at < inbox.opened_at => {}
        Body::Text { .. } if !authenticated => {
            if inbox.refused_at.is_none_or(|last| pass.now > last + REFUSE_EVERY) {
                inbox.refused_at = Some(pass.now);
                pass.log(
                    None,
                    "refused",
                    format!("text on {}, which anyone can write to", channel.0),
                );
                outbox::reply(pass, memory, channel, OPEN_TOPIC);
            }
        }
        Body::Text { text, reply_to } => {
            let age = Some(Span::between(at, pass.now)).filter(|&age| age > FRESH_FOR);
            chat::take(pass, memory, channel, &text, reply_to.as_deref(), age);
        }
    }
}
