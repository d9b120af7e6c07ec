//! Stops the turns of held sessions, by the gentlest means that works: Escape first, and the end of
//! the process only if that fails or the session starts again by itself.

use super::{Pass, notice, stopped};
use crate::model::{
    Action, Activity, Ending, Enforced, Job, MailId, Memory, Notice, Order, Session, SessionKey,
    Span,
};

/// In vim mode the first Escape only leaves insert mode, and a queued message starts a new turn.
const TRIES: u8 = 3;
/// Two Escapes closer than this would clear a draft or open the rewind menu.
const BETWEEN_TRIES: Span = Span::millis(1200);
/// A turn that begins this soon after an interrupt is a queued message, and no fresh start.
const SAME_STRUGGLE: Span = Span::secs(3);
/// A turn shows as begun before its transcript says who began it.
const PROMPT_LANDS: Span = Span::millis(700);
pub const RETRY_ENDING: Span = Span::secs(30);
pub const HALTED: &str = "has had its turn and its commands ended; it stays open, since its process serves other sessions and its own pane is not known";
pub const DEFERRED: &str = "a person is typing in its pane, or it is suspended";

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    for session in memory.sessions.values_mut() {
        if !session.is_live() {
            // The daemon that signalled it may have died before it saw the result.
            session.ending.iter_mut().for_each(|ending| ending.done |= !ending.busy);
            continue;
        }
        // An ending that failed is tried again only while there is still a reason for it.
        let taken_up = session
            .restraint
            .as_ref()
            .is_none_or(|held| held.tried_at.is_some_and(|at| session.person_at() > Some(at)));
        let moot = taken_up || session.seen.activity.is_at_prompt();
        session.ending.take_if(|ending| moot && !(ending.by_hand || ending.busy || ending.done));
        if session.ending.is_none() && !session.is_expelled() {
            restrain(pass, session);
        }
        end(pass, session);
    }
}

/// Subagents can go on spending behind a dialog.
pub fn is_spending(session: &Session) -> bool {
    let seen = &session.seen;
    match seen.activity {
        Activity::Working { .. } => true,
        Activity::Asking(_) => {
            let since =
                session.restraint.as_ref().map_or(seen.since, |held| held.at.max(seen.since));
            seen.progress_at > Some(since + SAME_STRUGGLE)
        }
        _ => false,
    }
}

fn restrain(pass: &mut Pass, session: &mut Session) {
    let (spending, person_at) = (is_spending(session), session.person_at());
    let (seen, Some(held)) = (&session.seen, &mut session.restraint) else { return };
    if person_at > held.tried_at {
        (held.tries, held.tried_at, held.rested) = (0, None, false);
    }
    if !spending {
        held.rested |= held.tried_at.is_some() && seen.activity != Activity::Unknown;
        return;
    }
    let began_later = seen.since > held.at;
    let waits = [
        held.deferred_until,
        held.tried_at.map(|at| at + BETWEEN_TRIES),
        began_later.then(|| seen.since + PROMPT_LANDS),
    ];
    if held.busy || waits.into_iter().flatten().max().is_some_and(|at| !pass.reached(at)) {
        return;
    }
    held.affected = true;
    let why_end = if held.rested && held.tried_at.is_some_and(|at| seen.since > at + SAME_STRUGGLE)
    {
        Some("it started again by itself".to_owned())
    } else if !seen.route.has_controls() || matches!(seen.activity, Activity::Asking(_)) {
        Some("it cannot be interrupted".into())
    } else if held.tries < TRIES {
        None
    } else if let Some(obstacle) = &held.obstacle {
        Some(format!("it could not be interrupted ({obstacle})"))
    } else {
        Some("it went on after being interrupted".into())
    };
    match why_end {
        Some(reason) => session.ending = Some(Ending::new(reason, false, pass.now)),
        None => {
            held.busy = true;
            pass.out.actions.push(Action::Interrupt(order(pass, session, false)));
        }
    }
}

/// Starts the next try at an ending that has been decided on.
pub fn end(pass: &mut Pass, session: &mut Session) {
    let Some(ending) = session.ending.as_mut().filter(|ending| !ending.busy && !ending.done) else {
        return;
    };
    if pass.reached(ending.next_try) {
        ending.busy = true;
        let (by_hand, reason) = (ending.by_hand, ending.reason.clone());
        pass.log(Some(session), "stop", reason);
        pass.out.actions.push(Action::End(order(pass, session, by_hand)));
    }
}

pub fn order(pass: &Pass, session: &Session, by_hand: bool) -> Order {
    let grace = if by_hand { Span::ZERO } else { pass.policy.terms(&session.seen).human_grace };
    Order {
        key: session.key,
        job: Job::new(MailId(0), String::new(), session, grace),
        stop_command: session.seen.stop_command.clone(),
        by_hand,
        kill_after: pass.policy.settings.ceiling.kill_after,
    }
}

pub fn interrupted(pass: &mut Pass, memory: &mut Memory, key: SessionKey, result: Enforced) {
    let Some(session) = memory.sessions.get_mut(&key) else { return };
    let Some(held) = &mut session.restraint else { return };
    held.busy = false;
    let (action, reason) = match result {
        Enforced::Deferred { until } => {
            let first = held
                .deferred_until
                .replace(until)
                .is_none_or(|before| pass.now > before + SAME_STRUGGLE);
            if !first {
                return;
            }
            return pass.log(Some(session), "deferred", DEFERRED);
        }
        Enforced::Failed(reason) => {
            ("held", format!("it cannot be interrupted: {}", held.obstacle.insert(reason)))
        }
        Enforced::Interrupted | Enforced::Ended { .. } => {
            (session.touched_at, held.obstacle) = (Some(pass.now), None);
            ("interrupted", held.reason.clone())
        }
    };
    (held.tries, held.tried_at, held.rested) = (held.tries + 1, Some(pass.now), false);
    let is_news =
        held.tries == 1 && held.obstacle.is_none() && stopped::is_told(&memory.needs, held);
    let text = format!("{} was interrupted. {}", session.seen.name, held.reason);
    pass.log(Some(session), action, reason);
    if is_news {
        // A person who is present has just watched it happen.
        memory.fleet.notices.push(Notice { text, waits_until: Some(pass.now) });
    }
}

pub fn ended(pass: &mut Pass, memory: &mut Memory, key: SessionKey, result: Enforced) {
    let Some(session) = memory.sessions.get_mut(&key) else { return };
    let Some(ending) = &mut session.ending else { return };
    ending.busy = false;
    match result {
        // The work may be that person's own, such as a slash command that no prompt line shows, so
        // after their grace it starts again from an interrupt.
        Enforced::Deferred { until } => {
            session.ending.take_if(|ending| !ending.by_hand);
            if let Some(held) = &mut session.restraint {
                (held.tries, held.tried_at, held.rested) = (0, None, false);
                held.deferred_until = Some(until);
            }
            pass.log(Some(session), "deferred", DEFERRED);
        }
        Enforced::Failed(reason) => {
            (ending.failure, ending.next_try) = (Some(reason.clone()), pass.now + RETRY_ENDING);
            pass.log(Some(session), "stop-failed", reason);
        }
        Enforced::Interrupted => {
            (session.ending, session.halted_at) = (None, Some(pass.now));
            if let Some(held) = &mut session.restraint {
                (held.tries, held.tried_at, held.rested) = (0, Some(pass.now), false);
            }
            pass.log(Some(session), "stopped", format!("{} {HALTED}.", session.seen.name));
        }
        Enforced::Ended { draft } => {
            (ending.done, ending.failure, ending.draft) = (true, None, draft);
            let text = format!("{} {}.", session.seen.name, stopped::fate(session));
            pass.log(Some(session), "stopped", &text);
            // A script that starts one run after another must not ring the phone for each.
            if !session.seen.one_shot
                && session
                    .restraint
                    .as_ref()
                    .is_some_and(|held| stopped::is_told(&memory.needs, held))
            {
                notice(pass, memory, text);
            }
        }
    }
}
