//! Makes a message's buttons, each with a token that works once.

use crate::decide::pass::Pass;
use crate::model::{Button, Label, NeedFields, Remedy, Thread};
use crate::policy::Channel;

/// Spent buttons of one need that are remembered.
const MOST: usize = 200;

/// What a button stands for: an option, or a remedy, and its words.
type Meaning = (Option<usize>, Option<Remedy>, String);

/// The buttons for the question that is next, and for the remedies. One that is still unused keeps
/// its token.
pub fn offer(pass: &mut Pass, thread: &mut Thread, need: &NeedFields, to: &Channel) -> Vec<Label> {
    let Some(room) = to.room() else { return Vec::new() };
    let (part, mut wanted) = (thread.draft.len(), of_dialog(thread, need, room));
    let replies = need.replies().iter().enumerate();
    wanted.extend(replies.map(|(option, label)| (Some(option), None, label.clone())));
    wanted.extend(need.actions.iter().map(|it| (None, Some(it.action), it.label.clone())));
    if thread.buttons.len() > MOST {
        thread.buttons.retain(|_, button| !button.used);
    }
    let label = |(option, remedy, text)| {
        let button = Button { channel: to.id(), part, option, remedy, used: false, told: false };
        let known = thread.buttons.iter().find(|(_, each)| **each == button);
        let token = known.map(|(token, _)| token.clone()).or_else(|| pass.token())?;
        thread.buttons.insert(token.clone(), button);
        Some(Label { text, token, remedy })
    };
    wanted.into_iter().filter_map(label).collect()
}

fn of_dialog(thread: &Thread, need: &NeedFields, room: usize) -> Vec<Meaning> {
    let parts = need.parts();
    let Some(part) = parts.get(thread.draft.len()) else { return Vec::new() };
    let may_offer = |option: &usize| *option > 0 || !need.is_approval() || need.fits(room);
    let options = (0..part.options.len()).filter(may_offer).map(|option| {
        let tick = if thread.ticked.contains(&option) { "✓ " } else { "" };
        (Some(option), None, format!("{tick}{}", part.options[option]))
    });
    options.chain(part.multi.then(|| (None, None, "Done".to_owned()))).collect()
}
