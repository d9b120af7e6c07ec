//! Keeps each need's remedies, and their buttons, in step with what would work, and keeps the needs
//! away that a person has dismissed.

use super::push;
use crate::decide::command::{remedy, revive};
use crate::decide::pass::Pass;
use crate::decide::want::Wants;
use crate::model::{
    Button, Cause, ChannelId, Dismissal, Memory, Need, NeedKind, Offer, Presentation, PushKind,
    State,
};

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    revive::update(pass, memory);
    let troubles =
        memory.open_needs().filter(|it| !it.kind.takes_reply() && it.kind != NeedKind::Daemon);
    for id in Vec::from_iter(troubles.map(|it| it.id)) {
        let offers = remedy::offers(pass, memory, &memory.needs[&id]);
        memory.needs.entry(id).and_modify(|need| need.fields.actions = offers);
        if pass.seed.is_none() {
            continue;
        }
        for channel in lacking(memory, &memory.needs[&id]) {
            let buttons = || memory.threads.get(&id).into_iter().flat_map(|it| it.buttons.values());
            let note = buttons().any(|it| it.used).then(|| "This is still open.".into());
            let how = Presentation { kind: PushKind::Quiet, note, ..Presentation::default() };
            push::send(pass, memory, id, &channel, how);
        }
    }
}

/// The channels that show the need with no unused button for one of its remedies: that has only
/// now become possible, or has been tried and is called for again.
fn lacking(memory: &Memory, need: &Need) -> Vec<ChannelId> {
    let buttons =
        || memory.threads.get(&need.fields.id).into_iter().flat_map(|it| it.buttons.values());
    let lacks = |channel: &&ChannelId| {
        let has = |offer: &Offer| {
            let is_it = |it: &Button| it.channel == **channel && it.remedy == Some(offer.action);
            buttons().any(|it| is_it(it) && !it.used)
        };
        memory.notify.inboxes.contains_key(channel) && !need.fields.actions.iter().all(has)
    };
    need.pushed.iter().filter(lacks).cloned().collect()
}

pub fn drop_dismissed(memory: &mut Memory, wants: &mut Wants) {
    let sessions = &memory.sessions;
    memory.dismissed.retain(|Dismissal { cause, key }| {
        let session = key.and_then(|key| sessions.get(&key));
        // A failed probe resolves nothing, and a question in prose is not wanted while the person is present.
        let may_stand = session.is_some_and(|it| {
            it.state == State::Unknown || matches!(cause, Cause::State(.., at) if *at == it.since)
        });
        wants.remove(cause).is_some() || may_stand
    });
}

#[cfg(test)]
mod tests;
