//! Makes a message's buttons, each with a token that works once, and takes a tap on one.

use super::{Pass, answer, outbox, push, thread};
use crate::model::{
    Button, Caller, ChannelId, Choice, Denial, Exit, Label, Manner, Memory, NeedFields, NeedId,
    Thread,
};
use crate::policy::Channel;

/// Spent buttons of one need that are remembered.
const MOST: usize = 200;

/// The buttons for the question that is next. One that is still unused keeps its token.
pub fn offer(
    pass: &mut Pass,
    thread: &mut Thread,
    need: &NeedFields,
    channel: &Channel,
) -> Vec<Label> {
    let (index, parts) = (thread.draft.len(), need.parts());
    let Some((room, part)) = channel.room().zip(parts.get(index)) else { return Vec::new() };
    let may_offer = |option: &usize| *option > 0 || !need.is_approval() || need.fits(room);
    let options = (0..part.options.len()).filter(may_offer).map(|option| {
        let tick = if thread.ticked.contains(&option) { "✓ " } else { "" };
        (Some(option), format!("{tick}{}", part.options[option]))
    });
    let send = part.multi.then(|| (None, "Done".to_owned()));
    let wanted: Vec<_> = options.chain(send).collect();
    if thread.buttons.len() > MOST {
        thread.buttons.retain(|_, button| !button.used);
    }
    let label = |(option, text)| {
        let button =
            Button { channel: channel.id(), part: index, option, used: false, told: false };
        let known = thread.buttons.iter().find(|(_, each)| **each == button);
        let token = known.map(|(token, _)| token.clone()).or_else(|| pass.token())?;
        thread.buttons.insert(token.clone(), button);
        Some(Label { text, token })
    };
    wanted.into_iter().filter_map(label).collect()
}

/// False if the token is none of this channel's.
pub fn tap(pass: &mut Pass, memory: &mut Memory, channel: &ChannelId, token: &str) -> bool {
    let found = memory.threads.iter_mut().find_map(|(&id, thread)| {
        let button = thread.buttons.get_mut(token).filter(|button| button.channel == *channel)?;
        Some((id, std::mem::replace(button, Button { used: true, ..button.clone() })))
    });
    let Some((id, button)) = found else { return false };
    if let Err(denial) = press(pass, memory, id, &button)
        && !button.told
    {
        thread::of(memory, id).buttons.entry(token.into()).and_modify(|button| button.told = true);
        pass.log(None, "phone", format!("a tap: {}", denial.message));
        outbox::reply(pass, memory, channel, &denial.message);
    }
    true
}

fn press(pass: &mut Pass, memory: &mut Memory, id: NeedId, button: &Button) -> Result<(), Denial> {
    let need = thread::open(memory, id)?.fields.clone();
    let (parts, thread) = (need.parts(), thread::of(memory, id));
    let part = parts.get(button.part).filter(|_| !button.used && button.part == thread.draft.len());
    let spent = || {
        Exit::Missing.because(format!("that button of {id} has been used; try its latest message"))
    };
    let choice = match (button.option, part.ok_or_else(spent)?.multi) {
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
        let why =
            format!("{} has not been shown here whole, so approve it at the terminal", need.id);
        return Err(Exit::Refused.because(why));
    }
    let thread = thread::of(memory, need.id);
    if !choices.is_empty() {
        thread.ticked.clear();
    }
    thread.draft.extend(choices);
    if thread.draft.len() >= need.parts().len() {
        let choices = std::mem::take(&mut thread.draft);
        answer::begin(pass, memory, Caller::Phone, need, choices)?;
        thread::of(memory, need.id)
            .attempt
            .iter_mut()
            .for_each(|it| it.origin = Some(channel.clone()));
        return Ok(());
    }
    // Every message about it has to show the question that a reply would now answer.
    let shown = memory.needs[&need.id].pushed.iter().chain([channel]);
    let shown = shown.filter(|id| pass.policy.channel(id).is_some_and(|it| it.room().is_some()));
    for id in shown.cloned().collect::<std::collections::BTreeSet<_>>() {
        push::send(pass, memory, need.id, &id, Manner::Quiet, None);
    }
    Ok(())
}
