//! Makes a message's buttons, each with a token that works once.

use crate::decide::pass::Pass;
use crate::model::{Button, Label, NeedFields, Thread};
use crate::policy::Channel;

/// Spent buttons of one need that are remembered.
const MOST: usize = 200;

/// The buttons for the question that is next. One that is still unused keeps its token.
pub fn offer(pass: &mut Pass, thread: &mut Thread, need: &NeedFields, to: &Channel) -> Vec<Label> {
    let (index, parts) = (thread.draft.len(), need.parts());
    let Some((room, part)) = to.room().zip(parts.get(index)) else { return Vec::new() };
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
        let button = Button { channel: to.id(), part: index, option, used: false, told: false };
        let known = thread.buttons.iter().find(|(_, each)| **each == button);
        let token = known.map(|(token, _)| token.clone()).or_else(|| pass.token())?;
        thread.buttons.insert(token.clone(), button);
        Some(Label { text, token })
    };
    wanted.into_iter().filter_map(label).collect()
}
