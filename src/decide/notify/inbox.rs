//! Lets each message from a phone in once, and only if it is fresh and its sender can be trusted.

use itertools::Itertools;

use super::{chat, lost_taps, outbox, taps};
use crate::decide::needs::thread::Late;
use crate::decide::pass::Pass;
use crate::model::{Body, ChannelId, Event, Inbox, Incoming, Memory, Role, Span};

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
    memory.notify.inboxes.retain(|id, _| ids.contains(id));
    for (_, health) in memory.notify.channels.iter_mut().filter(|(id, _)| !ids.contains(id)) {
        health.deaf = None;
    }
    for id in ids {
        let new = Inbox { opened_at: pass.now - SKEW, latest: pass.now - SKEW, ..Inbox::default() };
        memory.notify.inboxes.entry(id).or_insert(new);
    }
}

/// Takes the news that a channel's replies can be fetched, or why they cannot.
pub fn listening(pass: &mut Pass, memory: &mut Memory, channel: ChannelId, deaf: Option<String>) {
    lost_taps::listening(pass, memory, &channel, deaf.is_none());
    let health = memory.notify.channels.entry(channel.clone()).or_default();
    match (&health.deaf, &deaf) {
        (None, Some(why)) => pass.log(None, Event::Deaf(&channel, why)),
        (Some(_), None) => pass.log(None, Event::Listening(&channel)),
        _ => {}
    }
    health.deaf = deaf;
}

pub fn received(
    pass: &mut Pass,
    memory: &mut Memory,
    channel: &ChannelId,
    incoming: Incoming,
    role: Role,
) {
    let Incoming { id, at, authenticated, body } = incoming;
    let inbox = memory.notify.inboxes.get_mut(channel);
    let Some(inbox) = inbox.filter(|inbox| !inbox.seen.contains(&id)) else { return };
    inbox.seen.push_back(id);
    inbox.seen.drain(..inbox.seen.len().saturating_sub(SEEN));
    inbox.latest = inbox.latest.max(at.min(pass.now));
    let age = Some(Span::between(at, pass.now)).filter(|&age| age > FRESH_FOR);
    match body {
        Body::Text { text, .. } if role == Role::Follow && authenticated && age.is_none() => {
            chat::follow(pass, memory, channel, &text)
        }
        _ if role != Role::Lead => {}
        Body::Tap(token) => {
            if !taps::tap(pass, memory, channel, &token, authenticated) && authenticated {
                let words = match memory.hub.unheard().join(" or ") {
                    hosts if hosts.is_empty() => format!("That is {}.", Late::Withdrawn),
                    hosts => format!(
                        "That is {}, or else it is for {hosts}, which is out of reach; press it again later.",
                        Late::Withdrawn
                    ),
                };
                outbox::reply(pass, memory, channel, &words);
            }
        }
        Body::Text { .. } if at < inbox.opened_at => {}
        Body::Text { .. } if !authenticated => {
            if inbox.refused_at.is_none_or(|last| pass.now > last + REFUSE_EVERY) {
                inbox.refused_at = Some(pass.now);
                pass.log(None, Event::OpenTopicText(channel));
                outbox::reply(pass, memory, channel, OPEN_TOPIC);
            }
        }
        Body::Text { text, reply_to } => {
            chat::take(pass, memory, channel, &text, reply_to.as_deref(), age);
        }
    }
}
