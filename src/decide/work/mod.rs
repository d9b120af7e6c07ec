//! Goals and sequences: work that goes on, turn after turn, with nobody at the terminal.

mod cancel;
mod check;
mod goal;
mod lined_up;
mod readiness;
mod sequence;
mod tell;
#[cfg(test)]
mod tests;

pub use check::result;
pub use goal::wants;

use crate::decide::pass::Pass;
use crate::model::{Caller, Denial, Effect, Mail, Memory, Outcome, WorkCommand};

pub fn command(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    command: WorkCommand,
) -> Result<Effect, Denial> {
    let message = match command {
        WorkCommand::SetGoal { session, check, max, timeout } => {
            goal::set(pass, memory, &session, check, max, timeout)?
        }
        WorkCommand::ClearGoal { session } => goal::clear(pass, memory, &session)?,
        WorkCommand::Start(order) => sequence::start(pass, memory, caller, &order)?,
        WorkCommand::Collect { id, keys } => tell::collect(memory, caller, id, &keys),
        WorkCommand::Abandon { id } => cancel::abandon(pass, memory, caller, id),
        WorkCommand::Cancel { session, parts } => {
            cancel::queued(pass, memory, caller, session.as_deref(), parts)?
        }
    };
    Ok(message.into())
}

/// For a mail that has just left the mailbox.
pub fn settled(pass: &mut Pass, memory: &mut Memory, mail: &Mail, outcome: &Outcome) {
    if memory.session(mail.session).is_some_and(|it| it.work.is_some()) {
        lined_up::change(memory, mail.session, |memory, work| {
            work.goal.iter_mut().for_each(|it| goal::settled(pass, memory, it, mail, outcome));
            work.sequences
                .iter_mut()
                .for_each(|it| sequence::settled(pass, memory, it, mail, outcome));
        });
    }
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let keys = memory.awake_where(|it| it.work.is_some());
    let mut places = check::free_places(memory, &keys);
    for &key in &keys {
        lined_up::change(memory, key, |memory, work| {
            sequence::update(pass, memory, key, &mut work.sequences);
            let has_steps = work.has_steps();
            work.goal.take_if(|it| !goal::update(pass, memory, key, it, has_steps, &mut places));
        });
    }
    tell::update(pass, memory, &keys);
}
