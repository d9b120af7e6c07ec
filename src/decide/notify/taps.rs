//! Takes a tap on a button, or a phone's words for one, towards an answer or a remedy.

use super::{outbox, push};
use crate::decide::command::remedy;
use crate::decide::needs::{answer, thread};
use crate::decide::pass::Pass;
use crate::decide::queue::item;
use crate::model::{
    Button, Caller, ChannelId, Choice, Denial, Effect, Event, Exit, MailId, Memory, NeedFields,
    NeedId, Presentation, PushKind, Remedy, turn_down,
};

/// False if the token is none of this channel's. `is_trusted` is whether text would have been taken.
pub fn tap(
    pass: &mut Pass,
    memory: &mut Memory,
    channel: &ChannelId,
    token: &str,
    is_trusted: bool,
) -> bool {
    let found = memory.threads.iter_mut().find_map(|(&id, thread)| {
        let button = thread.buttons.get_mut(token).filter(|button| button.channel == *channel)?;
        Some((id, std::mem::replace(button, Button { used: true, ..button.clone() })))
    });
    let Some((id, button)) = found else { return false };
    let pressed = match button.remedy {
        Some(remedy) => apply(pass, memory, (id, remedy), &button, is_trusted),
        None => press(pass, memory, id, &button),
    };
    if let Err(denial) = pressed
        && !button.told
    {
        thread::of(memory, id).buttons.entry(token.into()).and_modify(|button| button.told = true);
        pass.log(None, Event::TapRefused(&denial));
        outbox::reply(pass, memory, channel, &denial.message);
    }
    true
}

fn spent(id: NeedId) -> Denial {
    Exit::Missing.because(format!("that button of {id} has been used; try its latest message"))
}

fn apply(
    pass: &mut Pass,
    memory: &mut Memory,
    (id, remedy): (NeedId, Remedy),
    Button { channel, used, .. }: &Button,
    is_trusted: bool,
) -> Result<(), Denial> {
    if *used {
        return Err(spent(id));
    }
    if remedy.raises_ceiling() && !is_trusted {
        turn_down!(
            Refused,
            "nothing was raised, since a stranger could have pressed that button here"
        );
    }
    // The channel is told of a send when that has arrived.
    if let Effect::Done(done) =
        remedy::take(pass, memory, Caller::Phone, (id, remedy), Some(channel))?
    {
        outbox::reply(pass, memory, channel, &done.message);
    }
    Ok(())
}

/// Answers a need that has no dialog.
pub fn in_words(
    pass: &mut Pass,
    memory: &mut Memory,
    need: &NeedFields,
    channel: &ChannelId,
    words: &str,
) -> Result<(), Denial> {
    if item::of(memory, need.id).is_some() {
        return item::answer(pass, memory, Caller::Phone, need.id, words, Some(channel));
    }
    answer::by_message(pass, memory, Caller::Phone, need, words)
        .map(|it| follow(memory, it, channel))
}

/// The channel will be told how the mail went.
pub fn follow(memory: &mut Memory, mail: MailId, channel: &ChannelId) {
    memory.mailbox.get_mut(&mail).into_iter().for_each(|mail| mail.origin = Some(channel.clone()));
}

fn press(pass: &mut Pass, memory: &mut Memory, id: NeedId, button: &Button) -> Result<(), Denial> {
    let need = thread::open(memory, id)?.fields.clone();
    if let Some(reply) =
        button.option.and_then(|it| need.replies().get(it)).filter(|_| !button.used)
    {
        return in_words(pass, memory, &need, &button.channel, reply);
    }
    let (parts, thread) = (need.parts(), thread::of(memory, id));
    let part = parts.get(button.part).filter(|_| !button.used && button.part == thread.draft.len());
    let part = part.ok_or_else(|| spent(id))?;
    let choice = match (button.option, part.multi) {
        (Some(option), false) => Some(Choice::of(option)),
        (Some(option), true) => {
            if thread.ticked.extract_if(.., |ticked| *ticked == option).count() == 0 {
                thread.ticked.push(option);
                thread.ticked.sort_unstable();
            }
            None
        }
        (None, _) => Some(Choice { picks: thread.ticked.clone(), text: None })
            .filter(|it| !it.picks.is_empty()),
    };
    advance(pass, memory, &need, &button.channel, Vec::from_iter(choice))
}

/// Adds answers from a phone to a need's draft, and sends that once it is complete.
pub fn advance(
    pass: &mut Pass,
    memory: &mut Memory,
    need: &NeedFields,
    channel: &ChannelId,
    choices: Vec<Choice>,
) -> Result<(), Denial> {
    let is_shown = pass.policy.channel(channel).is_some_and(|it| {
        it.room().is_some_and(|room| it.view(need).fits(room))
            && memory.needs[&need.id].pushed.contains(channel)
    });
    if need.is_approval() && choices.iter().any(Choice::approves) && !is_shown {
        let id = need.id;
        turn_down!(Refused, "{id} has not been shown here whole, so approve it at the terminal");
    }
    let thread = thread::of(memory, need.id);
    if !choices.is_empty() {
        thread.ticked.clear();
    }
    thread.draft.extend(choices);
    if thread.draft.len() >= need.parts().len() {
        let choices = std::mem::take(&mut thread.draft);
        answer::begin(pass, memory, Caller::Phone, need, choices)?;
        let attempt = &mut thread::of(memory, need.id).attempt;
        attempt.iter_mut().for_each(|it| it.origin = Some(channel.clone()));
        return Ok(());
    }
    // Every message about it has to show the question that a reply would now answer.
    let shown = memory.needs[&need.id].pushed.iter().chain([channel]);
    let shown = shown.filter(|id| pass.policy.channel(id).is_some_and(|it| it.room().is_some()));
    for id in shown.cloned().collect::<std::collections::BTreeSet<_>>() {
        let how = Presentation { kind: PushKind::Quiet, ..Presentation::default() };
        push::send(pass, memory, need.id, &id, how);
    }
    Ok(())
}
