//! Loops. An agent that repeats itself is told so once. If it goes on it is `looping`, and stays
//! that until a person takes it up or it does something new.

mod interrupt;
mod need;
#[cfg(test)]
mod tests;

pub use need::{cost_starts, wants};

use crate::decide::pass::Pass;
use crate::decide::send::mailbox;
use crate::model::{
    Ability, Activity, Event, FoundLoop, LoopEvent, Looping, Memory, Purpose, Repetition, Session,
    Span, Stage, State,
};
use crate::policy::LoopAction;

/// What an interrupt leaves in a transcript is there by then, so anything later is new work.
const SETTLES: Span = Span::secs(5);
/// The shortest wait between two looks at a session that repeats itself fast.
const SOONEST: Span = Span::millis(30);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let is_concerned = |it: &Session| it.looping.is_some() || it.seen.details.repetition.is_some();
    for key in memory.awake_where(is_concerned) {
        let is_paused = memory.is_paused(&memory.sessions[&key]);
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        let notice = follow(pass, session, is_paused);
        // A notice that has been held up is of no use once its repetition is over.
        if !session.looping.as_deref().is_some_and(|it| it.is_told) {
            memory.mailbox.retain(|_, mail| {
                (mail.session, mail.purpose, mail.stage) != (key, Purpose::Loop, Stage::Waiting)
                    || mail.busy
            });
        }
        if let Some(text) = notice {
            mailbox::queue(pass, memory, key, text, Purpose::Loop);
        }
    }
}

/// Returns what the agent is to be told now.
fn follow(pass: &mut Pass, session: &mut Session, is_paused: bool) -> Option<String> {
    let mut notice = None;
    if session.ignored || pass.policy.settings.loops.action == LoopAction::Off {
        session.looping = None;
    } else if session.seen.activity != Activity::Unknown {
        let mut looping = session.looping.take().unwrap_or_default();
        let has_grown = compare(pass, session, &mut looping);
        if is_going(session, &looping.last, has_grown) {
            notice = respond(pass, session, &mut looping, is_paused);
        }
        let is_current = looping.last.count > 0 && session.is_live();
        if is_current && looping.found.is_none() {
            look_ahead(pass, &looping);
        }
        session.looping = (is_current || looping.found.is_some()).then_some(looping);
    }
    if session.is_looping() {
        session.state = State::Looping;
    } else if session.state == State::Looping {
        session.state = session.seen.activity.state();
        let evidence = "it is no longer in a loop";
        pass.log(Some(session), Event::Verdict { state: session.state, evidence });
    }
    notice
}

/// Brings what is remembered up to what is seen. Returns whether it has repeated itself since the
/// last pass.
fn compare(pass: &Pass, session: &Session, looping: &mut Looping) -> bool {
    let seen = session.seen.details.repetition.as_deref().cloned().unwrap_or_default();
    let is_same = seen.count > 0 && looping.last.count > 0 && seen.since == looping.last.since;
    let has_grown = is_same && seen.count > looping.last.count;
    if !is_same {
        (looping.excused, looping.is_told) = (0, false);
    }
    // A person who approves the call has seen it, and wants it.
    if session.contact.attended_at != looping.attended_at {
        if is_same {
            (looping.excused, looping.is_told, looping.found) = (seen.count, false, None);
        }
        looping.attended_at = session.contact.attended_at;
    }
    if let Some(found) = &mut looping.found {
        // The clock may have been set back.
        found.at = found.at.min(pass.now);
        found.interrupted_at = found.interrupted_at.map(|at| at.min(pass.now));
        let is_unbroken = seen.count > 0 && seen.since == found.repetition.since;
        if is_unbroken {
            found.repetition.clone_from(&seen);
        }
        let is_over = match session.is_live() {
            true => !is_unbroken && has_moved_on(session, found),
            // The need of a run that we have ended is all that tells of that.
            false => !(found.interrupts > 0 && interrupt::is_by_ending(session)),
        };
        looping.found.take_if(|_| is_over);
    }
    looping.found.iter_mut().for_each(|found| need::count_cost(pass, session, found));
    looping.last = seen;
    has_grown
}

/// For a session whose repetition is over. An interrupt can be all that has ended that.
fn has_moved_on(session: &Session, found: &FoundLoop) -> bool {
    let is_taken_up = session.person_at() > Some(found.at);
    let has_worked = |at| session.seen.progress_at > Some(at + SETTLES);
    // Once it has been interrupted, only a person's tap has the daemon send it anything.
    let is_retried = found.interrupted_at.is_some_and(|at| {
        session.contact.own_prompt_at > Some(at) && session.seen.output_at > Some(at)
    });
    is_taken_up || is_retried || found.interrupted_at.is_none_or(has_worked)
}

/// A transcript still ends in an old loop for a moment after the next turn has begun, so only a
/// repeat in the present turn counts, or one that has just been made.
fn is_going(session: &Session, repetition: &Repetition, has_grown: bool) -> bool {
    let seen = &session.seen;
    let is_of_this_turn = repetition.count > 0 && repetition.at >= seen.since.max(seen.attached_at);
    match seen.activity {
        _ if seen.details.is_suspended || seen.activity.waits_for_work() => false,
        Activity::Working(_) => has_grown || is_of_this_turn,
        Activity::Idle(_) => has_grown && repetition.in_subagent,
        _ => false,
    }
}

fn respond(
    pass: &mut Pass,
    session: &mut Session,
    looping: &mut Looping,
    is_paused: bool,
) -> Option<String> {
    let settings = &pass.policy.settings.loops;
    let (repetition, seen) = (&looping.last, &session.seen);
    let (count, limit) = (repetition.count.saturating_sub(looping.excused), settings.repeats.0);
    // A session that is under a stop is the stop machine's.
    let may_act = !is_paused && !session.is_held() && !session.is_closing();
    if count >= limit.saturating_mul(2) {
        looping.found.take_if(|it| it.repetition.since != repetition.since);
        let found = looping.found.get_or_insert_with(|| {
            pass.log(Some(session), Event::Loop(LoopEvent::Found(repetition)));
            FoundLoop { at: pass.now, repetition: repetition.clone(), ..FoundLoop::default() }
        });
        if may_act && settings.action == LoopAction::Interrupt {
            interrupt::attempt(pass, session, found);
        }
        return None;
    }
    // A text that cannot reach the turn that loops would start another after it.
    let can_hear = seen.routes.can(Ability::Send)
        && !(seen.is_one_shot() || seen.details.queues_text)
        && (!repetition.in_subagent || repetition.is_out_of_reach);
    if count < limit || looping.is_told || !may_act || !can_hear {
        return None;
    }
    looping.is_told = true;
    pass.log(Some(session), Event::Loop(LoopEvent::Told(repetition)));
    Some(notice(repetition, count))
}

/// The calls are not quoted: the agent knows them, and their text is not ours to type.
fn notice(repetition: &Repetition, count: u32) -> String {
    let what = match repetition.calls.is_empty() {
        true => format!("{count} turns with nothing done"),
        false => format!("the same call with the same result, {count} times"),
    };
    let advice = match repetition.in_subagent {
        true => "This is one of your background subagents. Stop it, and try another way.",
        false => {
            "Try another way, or stop and say what blocks you. If you are waiting, sleep between checks."
        }
    };
    format!("{}: {what}. {advice}", Repetition::NOTICE)
}

/// New lines may bring on no pass, so the next is timed for well before the next thing to do. That
/// is later than the next scan unless the repeats come fast.
fn look_ahead(pass: &mut Pass, Looping { last, excused, .. }: &Looping) {
    let (count, limit) =
        (last.count.saturating_sub(*excused), pass.policy.settings.loops.repeats.0);
    let next = if count < limit { limit } else { limit.saturating_mul(2) };
    let pace = Span::between(last.since, last.at).times(1.0 / f64::from(last.count));
    let is_lively = pass.now < last.at + pace.times(4.0) + Span::secs(2);
    if is_lively && count < next {
        let wait = pace.min(Span::secs(10)).times(f64::from((next - count).min(100)) / 3.0);
        pass.reached(pass.now + wait.max(SOONEST));
    }
}
