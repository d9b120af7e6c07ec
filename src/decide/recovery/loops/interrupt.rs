//! Interrupts a loop, and again if that has not worked or it has started again by itself.

use crate::decide::pass::Pass;
use crate::model::{
    Ability, Action, EndReason, Event, FoundLoop, LoopEvent, Recipient, Session, Span, StopOrder,
    StopStep,
};

/// While it goes on repeating itself. After so many, it is tried only now and then.
const QUICK_TRIES: u32 = 8;
/// While it only seems to be at work.
const TRIES: u32 = 3;
/// A repeat that was under way at an interrupt is logged within this time.
pub const LANDS: Span = Span::millis(700);
/// Two Escapes closer than this would clear a draft or open the rewind menu.
const IF_IT_REPEATS: Span = Span::millis(1500);
const IF_IT_WORKS_ON: Span = Span::secs(5);
const NOW_AND_THEN: Span = Span::secs(30);

/// A one-shot run has no more than its one turn, so to end it is to interrupt that.
pub fn is_by_ending(session: &Session) -> bool {
    let seen = &session.seen;
    seen.is_one_shot() && seen.process.part.is_none() && !seen.routes.can(Ability::Interrupt)
}

/// For a session whose loop is going on.
pub fn attempt(pass: &mut Pass, session: &mut Session, found: &mut FoundLoop) {
    let by_ending = is_by_ending(session);
    let reaches = session.seen.routes.can(Ability::Interrupt) && !found.repetition.is_out_of_reach;
    if !(by_ending || reaches) || !is_due(pass, found) {
        return;
    }
    (found.interrupts, found.interrupted_at) = (found.interrupts + 1, Some(pass.now));
    let to = Recipient::new(session, pass.terms(session).human_grace);
    if by_ending {
        pass.log(Some(session), Event::Loop(LoopEvent::EndingRun));
        pass.act(Action::Stop(Box::new(StopOrder {
            key: session.key,
            step: StopStep::End(EndReason::NoControls),
            to,
            yields_until: None,
            stop_command: session.seen.stop_command.clone(),
            kill_after: pass.policy.settings.ceiling.kill_after,
        })));
    } else {
        pass.log(Some(session), Event::Loop(LoopEvent::Interrupting));
        session.contact.touched_at = Some(pass.now);
        pass.act(Action::Interrupt(session.key, to.into()));
    }
}

fn is_due(pass: &mut Pass, found: &FoundLoop) -> bool {
    let Some(at) = found.interrupted_at else { return true };
    match found.repetition.at > at + LANDS {
        true if found.interrupts < QUICK_TRIES => pass.reached(at + IF_IT_REPEATS),
        true => pass.reached(at + NOW_AND_THEN),
        false => found.interrupts < TRIES && pass.reached(at + IF_IT_WORKS_ON),
    }
}
