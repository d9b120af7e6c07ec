//! Keeps the record of the other hosts. A hub that has lost its data forgets none of them for us.

use crate::decide::pass::Pass;
use crate::model::{Event, HubEvent, HubSighting, KnownHost, Memory, Reach};

pub fn update(pass: &mut Pass, memory: &mut Memory, seen: &HubSighting) {
    let hub = &mut memory.hub;
    let is_connected = matches!(seen.reach, Reach::Connected(_));
    if !std::mem::replace(&mut hub.is_connected, is_connected) && is_connected {
        pass.log(None, Event::Hub(HubEvent::Connected));
    }
    for (&name, peer) in &seen.peers {
        let Some(state) = peer.state.clone() else {
            hub.hosts.remove(&name).inspect(|_| pass.log(None, Event::Hub(HubEvent::Left(name))));
            continue;
        };
        let new = || KnownHost { silent_since: Some(peer.heard_at), ..KnownHost::default() };
        let known = hub.hosts.entry(name).or_insert_with(new);
        (known.state, known.skew) = (state, peer.skew);
    }
    for (&name, known) in &mut hub.hosts {
        let peer = seen.peers.get(&name);
        let is_heard =
            is_connected && peer.is_some_and(|it| it.is_heard) && !known.state.is_stopped;
        let heard_at = peer.map(|it| it.heard_at.min(pass.now));
        let news = match (known.silent_since, is_heard) {
            (Some(_), true) => Some(HubEvent::Heard(name)),
            (None, false) if known.state.is_stopped => Some(HubEvent::Stopped(name)),
            (None, false) if is_connected => Some(HubEvent::Unheard(name)),
            _ => None,
        };
        news.inspect(|&news| pass.log(None, Event::Hub(news)));
        let since = known.silent_since.max(heard_at).unwrap_or(pass.now).min(pass.now);
        known.silent_since = (!is_heard).then_some(since);
    }
    // A host that has changed its name has not gone silent under the old one.
    let present = Vec::from_iter(hub.heard().map(|(_, it)| it.state.install.clone()));
    hub.hosts.retain(|_, it| {
        let install = &it.state.install;
        it.silent_since.is_none()
            || (*install != memory.install.nonce && !present.contains(install))
    });
    for problem in seen.problems.iter().filter(|it| !hub.problems.contains(it)) {
        pass.log(None, Event::Problem(problem));
    }
    hub.problems.clone_from(&seen.problems);
}
