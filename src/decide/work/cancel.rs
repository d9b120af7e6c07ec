//! Takes back what waits for a session. A turn that is under way is left to finish.

use super::{goal, lined_up, sequence, tell};
use crate::decide::pass::Pass;
use crate::model::{
    Caller, Denial, Event, Halt, Mail, MailId, Memory, Outcome, Purpose, QueuedParts, Sequence,
    SequenceId, SessionKey, Stage, text, turn_down,
};

pub fn abandon(pass: &mut Pass, memory: &mut Memory, caller: Caller, id: SequenceId) -> String {
    for key in memory.keys_where(|it| it.work.is_some()) {
        sequences(pass, memory, key, |it| it.id == id && tell::is_callers(it, caller));
    }
    "The sequence is cancelled.".into()
}

pub fn queued(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    wanted: Option<&str>,
    parts: QueuedParts,
) -> Result<String, Denial> {
    let keys = match wanted {
        Some(wanted) => vec![memory.find(wanted)?.key],
        None => memory
            .keys_where(|it| it.work.is_some() || memory.mail_for(it.key).any(is_waiting_message)),
    };
    let mut lines = Vec::new();
    for &key in &keys {
        let mut gone = Vec::new();
        let mut count =
            |count, one, many| gone.extend((count > 0).then(|| text::counted(count, one, many)));
        if parts.steps {
            let ended = sequences(pass, memory, key, |it| tell::is_callers(it, caller));
            count(ended, "sequence", "sequences");
        }
        if parts.messages && !caller.is_agent() {
            count(messages(pass, memory, key), "message", "messages");
        }
        if parts.goal && !caller.is_agent() {
            gone.extend(goal::remove(pass, memory, key).map(|check| format!("the goal `{check}`")));
        }
        let name = &memory.sessions[&key].seen.name;
        lines.extend(gone.first().map(|_| format!("Cancelled for {name}: {}.", gone.join(", "))));
    }
    let has_more = |&key: &SessionKey| {
        let work = memory.sessions[&key].work.as_deref();
        work.is_some_and(|it| it.has_steps() || it.goal.is_some())
            || memory.mail_for(key).any(is_waiting_message)
    };
    if lines.is_empty() && caller.is_agent() && keys.iter().any(has_more) {
        turn_down!(Refused, "an agent may cancel only the sequences that it has started");
    }
    Ok(if lines.is_empty() { "There is nothing to cancel.".into() } else { lines.join("\n") })
}

/// Returns how many there were. One that had stopped already is no longer shown.
fn sequences(
    pass: &mut Pass,
    memory: &mut Memory,
    key: SessionKey,
    is_meant: impl Fn(&Sequence) -> bool,
) -> usize {
    lined_up::change(memory, key, |memory, work| {
        let has_stopped = |it: &Sequence| it.halt().is_some_and(|halt| *halt != Halt::Cancelled);
        let mut count = work.sequences.extract_if(.., |it| is_meant(it) && has_stopped(it)).count();
        for it in work.sequences.iter_mut().filter(|it| is_meant(it) && it.end().is_none()) {
            sequence::finish(pass, memory, key, it, Some(Halt::Cancelled));
            count += 1;
        }
        count
    })
}

fn is_waiting_message(mail: &Mail) -> bool {
    mail.is_plain_message() && mail.stage == Stage::Waiting
}

fn messages(pass: &mut Pass, memory: &mut Memory, key: SessionKey) -> usize {
    let is_meant = |_: &MailId, mail: &mut Mail| mail.session == key && is_waiting_message(mail);
    let taken: Vec<(MailId, Purpose)> =
        memory.mailbox.extract(is_meant).into_iter().map(|(id, mail)| (id, mail.purpose)).collect();
    for &(id, purpose) in &taken {
        pass.log(memory.session(key), Event::Withdrawn(purpose));
        pass.out.settled.push((id, key, Outcome::Failed("it was cancelled".into())));
    }
    taken.len()
}
