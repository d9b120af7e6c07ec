//! Whether a session is ready for its goal's check, or for the next step of a sequence.

use super::lined_up;
use crate::decide::pass::Pass;
use crate::decide::send::mailbox::IN_OVERAGE;
use crate::decide::session::liveness;
use crate::model::prose::LastWords;
use crate::model::{
    Activity, Cause, Failure, Fault, Halt, Memory, Purpose, Rest, Revival, Sequence, Session, Span,
    State, StepStage, text,
};

/// An interrupt is also how a hung turn is restarted, and how a revived session first looks.
const INTERRUPT_STANDS: Span = Span::secs(5);
/// A revived session that has not appeared by then will not.
const REVIVAL_SHOWS: Span = Span::secs(60);

/// Why a goal may neither run its check nor send a round now.
pub fn goal_hindrance(memory: &Memory, session: &Session) -> Option<&'static str> {
    // The needs are those of the last pass, and one that came of an earlier state is about to close.
    let is_asking = || {
        let mut own = memory.needs.values().filter(|it| it.fields.key == Some(session.key));
        own.any(|it| {
            it.fields.kind.is_question() && !matches!(it.cause, Cause::State(..) | Cause::Call(..))
        })
    };
    Some(match &session.seen.activity {
        _ if !session.is_live() => "the session is not running",
        _ if session.ignored => "a rule ignores the session",
        _ if session.is_held() || session.is_ending() => {
            "a ceiling holds the session, or it is stopped"
        }
        _ if memory.is_paused(session) => "the session is paused",
        _ if session.in_overage => IN_OVERAGE,
        _ if session.state == State::Looping => "the session is looping",
        Activity::Failed(_) => "the session has an error",
        Activity::Idle(Rest::Fresh) => "the session has finished no turn yet",
        Activity::Idle(Rest::Interrupted) => "the session's last turn was interrupted",
        Activity::Idle(Rest::Finished { words: LastWords::Statement(_), .. }) if !is_asking() => {
            return has_background_work(memory, session)
                .then_some("background work is still running");
        }
        Activity::Idle(Rest::Finished { .. }) | Activity::Asking(_) => {
            "the session has a question open"
        }
        _ => "the session's turn has not finished",
    })
}

/// Its turn has finished, and a command, a teammate or a run that it started goes on.
pub fn has_background_work(memory: &Memory, session: &Session) -> bool {
    let Activity::Idle(Rest::Finished { background, .. }) = session.seen.activity else {
        return false;
    };
    let mut owned = memory.family(session.key).into_iter().skip(1);
    background || owned.any(|it| matches!(it.seen.activity, Activity::Working(_)))
}

/// What a session's state means for its sequence.
pub enum Standing {
    AtRest,
    /// The step's time runs.
    Busy,
    /// The step's time stands still, for this reason.
    HeldUp(&'static str),
    Halted(Halt),
}

pub fn for_steps(
    pass: &mut Pass,
    memory: &Memory,
    session: &Session,
    steps: &Sequence,
) -> Standing {
    let halted = |why: &str| Standing::Halted(Halt::Because(why.into()));
    match &session.seen.activity {
        _ if session.awaits_reset.is_some()
            || (session.is_held_by_reserve() && session.is_live()) =>
        {
            Standing::HeldUp("it waits for its quota to reset")
        }
        Activity::Idle(_) | Activity::Failed(_) if session.in_overage && !session.is_held() => {
            Standing::HeldUp(IN_OVERAGE)
        }
        _ if session.is_held() => halted("a ceiling holds it"),
        Activity::Lost(_) if is_being_revived(pass, session) => {
            Standing::HeldUp("it is being revived")
        }
        Activity::Lost(_) | Activity::Ended(_) => halted("it has exited"),
        _ if session.is_closing() => halted("it is being stopped"),
        _ if session.ignored => halted("a rule ignores it"),
        _ if session.state == State::Looping => halted("it is looping"),
        Activity::Working(_) | Activity::Unknown => Standing::Busy,
        Activity::Asking(question) => quoting("it asks", &question.text),
        Activity::Failed(failure) => in_error(memory, session, steps, failure),
        Activity::Idle(rest) => at_rest(pass, memory, session, steps, rest),
    }
}

fn quoting(why: &str, words: &str) -> Standing {
    Standing::Halted(Halt::Quoting(why.into(), text::clip(&text::one_line(words), 200)))
}

fn is_being_revived(pass: &mut Pass, session: &Session) -> bool {
    match liveness::revival(session) {
        None => pass.terms(session).revive && !session.ignored,
        Some(&Revival::Started(at)) => !pass.reached(at.min(pass.now) + REVIVAL_SHOWS),
        Some(Revival::Refused(_)) => false,
    }
}

/// It waits for as long as the daemon has the error in hand.
fn in_error(memory: &Memory, session: &Session, steps: &Sequence, failure: &Failure) -> Standing {
    let (Some(incident), Some(plan)) = (&session.incident, &session.plan) else {
        return Standing::Busy;
    };
    let is_probed =
        failure.fault == Fault::Transient && memory.outages.contains_key(&session.seen.provider);
    let is_given_up = incident.alarm.is_some() && plan.at.is_none() && !is_probed;
    if is_given_up || (plan.listed && !steps_are_paused(memory, session, steps)) {
        quoting("it has an error", &failure.text)
    } else if session.state == State::Limited {
        Standing::HeldUp("it is at its usage limit")
    } else {
        Standing::HeldUp("it is recovering from an error")
    }
}

pub fn steps_are_paused(memory: &Memory, session: &Session, steps: &Sequence) -> bool {
    memory.is_paused(session) && !steps.despite_pause
}

fn at_rest(
    pass: &mut Pass,
    memory: &Memory,
    session: &Session,
    steps: &Sequence,
    rest: &Rest,
) -> Standing {
    let mut mail = memory.mail_for(session.key);
    if mail.any(|it| it.purpose.is_recovery() || it.purpose == Purpose::GoOn) {
        return Standing::HeldUp("the daemon is about to continue it");
    }
    // Whoever began the sequence in this rest has seen how the turn before it ended.
    if session.since == steps.rest {
        return Standing::AtRest;
    }
    let error = session.incident.as_deref().map(|it| &it.error);
    let has_failed = matches!(steps.stage, StepStage::Sent(_))
        && error.is_some()
        && error != steps.earlier_error.as_ref();
    let settled_at = session.since.max(session.seen.attached_at) + INTERRUPT_STANDS;
    match rest {
        // A conversation that is compacted after an error rests before its turn is tried again.
        Rest::Fresh | Rest::Interrupted if has_failed => Standing::Busy,
        Rest::Fresh | Rest::Finished { words: LastWords::Statement(_), .. } => Standing::AtRest,
        _ if lined_up::may_be_starting(pass, session) => Standing::Busy,
        Rest::Interrupted if session.since <= pass.now && !pass.reached(settled_at) => {
            Standing::Busy
        }
        Rest::Interrupted => Standing::Halted(Halt::Because("its turn was interrupted".into())),
        Rest::Finished { words: LastWords::Question(it) | LastWords::Waiting(it), .. } => {
            quoting("it asks", it)
        }
    }
}
