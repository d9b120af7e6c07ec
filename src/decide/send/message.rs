//! Takes a person's or an agent's text for a session.

use super::mailbox;
use crate::decide::pass::Pass;
use crate::model::{
    Ability, Caller, Denial, Event, MailId, Memory, Purpose, SessionKey, text, turn_down,
};

const LONGEST_TEXT: usize = 100_000;

/// Messages that may wait for one session.
const MAILBOX_SIZE: usize = 50;

/// The name that goes in front of a caller's text.
pub fn sender(memory: &Memory, caller: Caller) -> String {
    match caller {
        Caller::Person => "person".into(),
        Caller::Phone => "phone".into(),
        Caller::AgentElsewhere { key, is_brain } => {
            let role = if is_brain { "brain" } else { "agent" };
            format!("{role} {} on {}", key.id, key.host.unwrap_or_default())
        }
        Caller::Agent(key) if let Some(name) = memory.brain_name(key) => format!("brain {name}"),
        Caller::Agent(key) => {
            format!("agent {}", memory.session(key).map_or("", |it| &it.seen.name))
        }
    }
}

/// Puts text in a session's mailbox.
pub fn post(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    key: SessionKey,
    written: &str,
    raw: bool,
) -> Result<MailId, Denial> {
    let session = &memory.sessions[&key];
    let name = &session.seen.name;
    if written.len() > LONGEST_TEXT {
        let advice = "put it in a file and send the file's name";
        turn_down!(Usage, "the text is over {LONGEST_TEXT} bytes; {advice}");
    }
    if text::squeezed(written).is_empty() {
        turn_down!(Usage, "the text is empty");
    }
    if session.ignored {
        turn_down!(Refused, "a [[rule]] in the policy ignores {name}");
    }
    if !session.is_live() {
        turn_down!(Missing, "not delivered: {name} has exited");
    }
    if let Err(reason) = session.seen.routes.able(Ability::Send) {
        turn_down!(Missing, "not delivered to {name}, since {reason}");
    }
    if caller.is_agent() && session.seen.activity.failure().is_some() {
        turn_down!(Refused, "not sent to {name}: {}", mailbox::IN_ERROR);
    }
    if memory.mail_for(key).count() >= MAILBOX_SIZE {
        turn_down!(
            Missing,
            "not delivered: {MAILBOX_SIZE} messages are already waiting for {name}"
        );
    }
    let purpose = if caller.is_agent() { Purpose::Agent } else { Purpose::Person };
    let sender = sender(memory, caller);
    let text = if raw { text::typeable(written) } else { text::relayed(&sender, written) };
    pass.log(Some(session), Event::Queued { sender: &sender });
    Ok(mailbox::queue(pass, memory, key, text, purpose))
}
