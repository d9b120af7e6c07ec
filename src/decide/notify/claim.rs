//! Whose a message from the phone is, when one chat serves several hosts.

use super::chat::{FOR_ALL_HOSTS, NAMING, verb_and_rest};
use crate::model::{Body, ChannelId, ChatList, Claim, HostName, Incoming, Memory, NeedId, OnHost};

pub fn of(memory: &Memory, channel: &ChannelId, incoming: &Incoming) -> Claim {
    let mut threads = memory.threads.values();
    let is_own = match &incoming.body {
        Body::Tap(token) => threads.any(|it| it.buttons.contains_key(token)),
        Body::Text { reply_to, .. } => reply_to.as_ref().is_some_and(|id| {
            threads.any(|it| it.messages.get(channel).is_some_and(|ids| ids.contains(id)))
        }),
    };
    if memory.notify.inboxes.get(channel).is_some_and(|it| it.seen.contains(&incoming.id)) {
        Claim::Seen
    } else if is_own {
        Claim::Own
    } else if matches!(incoming.body, Body::Text { .. }) && !memory.brains.is_empty() {
        Claim::Brain
    } else {
        Claim::Nothing
    }
}

pub enum Addressee<'a> {
    AllHosts,
    Host(HostName),
    /// A need, with no word on whose.
    Need(NeedId),
    /// The session that has the first of these names, if any has one.
    Session(Vec<&'a str>),
}

/// As `chat` will read it.
pub fn addressee(written: &str) -> Addressee<'_> {
    let written = written.trim();
    let (verb, rest) = verb_and_rest(written);
    let first = written.split_once([':', ' ', '\n']).map(|it| it.0.parse::<OnHost<NeedId>>());
    match first {
        Some(Ok(OnHost { host: Some(host), .. })) => Addressee::Host(host),
        Some(Ok(OnHost { id, .. })) => Addressee::Need(id),
        _ if rest.is_empty() && FOR_ALL_HOSTS.contains(&verb.as_str()) => Addressee::AllHosts,
        _ => {
            let named = NAMING.contains(&verb.as_str()).then_some(rest);
            let line = written.lines().next().unwrap_or_default();
            let colons =
                Vec::from_iter(line.match_indices(':').take(4).map(|(at, _)| &written[..at]));
            Addressee::Session(named.into_iter().chain(colons.into_iter().rev()).collect())
        }
    }
}

/// Whether it only asks for one of the lists.
pub fn is_list(written: &str) -> bool {
    let (verb, rest) = verb_and_rest(written.trim());
    rest.is_empty() && ChatList::try_from(verb).is_ok()
}
