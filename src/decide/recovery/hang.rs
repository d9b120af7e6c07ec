//! A turn that has stalled while it waits for the model is interrupted, if a retry can follow. Any
//! other stall is a need.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::restart;
use crate::decide::pass::Pass;
use crate::decide::send::mailbox::IN_OVERAGE;
use crate::decide::session::sleep;
use crate::decide::want::{Wanted, Wants};
use crate::model::{
    Ability, Action, Activity, Cause, Doing, Event, Memory, NeedKind, Recipient, RestartStep,
    Session, SessionKey, Span, State, TurnRestart, text,
};

/// An interrupt has shown its effect by then.
const TAKES: Span = Span::secs(10);
const TRIES: u8 = 3;
/// The wait after something such as a draft was in the way.
const AFTER_OBSTACLE: Span = Span::secs(30);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    for key in memory.awake_where(|it| it.state == State::Stalled || it.restart.is_some()) {
        let session = &memory.sessions[&key];
        let due = may_restart(pass, memory, session).ok();
        let due = due.map(|at| at.max(sleep::earliest_send(memory)));
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        if follow(pass, session) && due.is_some_and(|at| pass.reached(at)) {
            interrupt(pass, session);
        }
    }
}

/// When it is to be restarted, or why it will not be. The time for which it has hung counts as the
/// wait before its retry.
fn may_restart(
    pass: &Pass,
    memory: &Memory,
    session: &Session,
) -> Result<Timestamp, Option<String>> {
    let (settings, terms) = (&pass.policy.settings, pass.terms(session));
    let is_hung = session.seen.activity == Activity::Working(Doing::Model);
    if !(settings.stall.restart && is_hung && session.state == State::Stalled) || session.ignored {
        return Err(None);
    }
    session.seen.routes.able(Ability::Interrupt).map_err(|why| why.to_string())?;
    let retries = session.incident.as_deref().map_or(0, |it| it.retries);
    let sends = session.sends.iter().filter(|&&at| pass.now < at + Span::hours(24)).count();
    let is_old = pass.now > session.since + terms.stall_after + settings.recover.max_age;
    let tries = text::counted(retries, "retry", "retries");
    let objections = [
        (memory.is_paused(session), "it is paused".to_owned()),
        (session.is_held() || session.is_closing(), "a ceiling holds it".into()),
        (session.in_overage, IN_OVERAGE.into()),
        (session.seen.details.is_suspended, "its process is suspended".into()),
        (terms.max_retries == 0, "retries are turned off (max_retries)".into()),
        (retries >= terms.max_retries, format!("it has had its {tries}")),
        (sends >= terms.max_per_day as usize, "it has had its continues for the day".into()),
        (session.dated && is_old, "it had hung for longer than max_age when first seen".into()),
    ];
    let objection = objections.into_iter().find(|(applies, _)| *applies);
    objection.map_or(Ok(session.since + terms.backoff.after(retries)), |(_, why)| Err(Some(why)))
}

/// Sees what has come of any earlier attempt. Returns whether another may be made now.
fn follow(pass: &mut Pass, session: &mut Session) -> bool {
    let Some(restart) = session.restart.as_deref_mut().filter(|it| it.rested_at.is_none()) else {
        return true;
    };
    let RestartStep::Interrupt { tries, tried_at, obstacle } = &mut restart.step else {
        return false;
    };
    if session.state == State::Unknown || (obstacle.is_none() && !pass.reached(*tried_at + TAKES)) {
        return false;
    }
    if session.state != State::Stalled || session.since != restart.since {
        session.restart = None;
        return true;
    }
    obstacle.get_or_insert("an interrupt has had no effect".into());
    *tries < TRIES && pass.reached(*tried_at + AFTER_OBSTACLE)
}

fn interrupt(pass: &mut Pass, session: &mut Session) {
    let to = Recipient::new(session, pass.terms(session).human_grace);
    let before = session.restart.take().filter(|it| it.rested_at.is_none()).map(|it| it.step);
    let tries = match &before {
        Some(RestartStep::Interrupt { tries, .. }) => tries + 1,
        _ => 1,
    };
    let quiet = Span::between(session.since, pass.now).rough();
    let why = format!("no reply from the model for {quiet}{}", shown(session));
    if before.is_none() {
        pass.log_since(Some(session.since), Some(session), Event::Unsticking(&why));
    }
    let step = RestartStep::Interrupt { tries, tried_at: pass.now, obstacle: None };
    restart::begin(session, step, session.since, format!("its turn was interrupted after {why}"));
    // A long prompt would come back as a token, which could not be shown to be that prompt.
    let can_keep = pass.policy.dialect(session.seen.engine).draft_keeps_prompt;
    let retry = (can_keep && session.seen.details.prompt_digest.is_none())
        .then(|| pass.retry_text(session));
    if let Some((restart, retry)) = session.restart.as_deref_mut().zip(retry.as_deref()) {
        restart.prompt_digest = Some(text::digest(retry));
    }
    pass.reached(pass.now + TAKES);
    pass.act(Action::Unstick(session.key, to.into(), retry));
}

/// Nothing was pressed, so it counts as no try.
pub fn refused(pass: &mut Pass, memory: &mut Memory, key: SessionKey, why: String) {
    let is_known = memory.open_needs().any(|it| it.key == Some(key) && it.kind == NeedKind::Stall);
    if !is_known {
        pass.log(memory.session(key), Event::NotInterrupted(&why));
    }
    let restart = memory.session_mut(key).and_then(|it| it.restart.as_deref_mut());
    if let Some(RestartStep::Interrupt { tries, obstacle, .. }) = restart.map(|it| &mut it.step) {
        (*tries, *obstacle) = (tries.saturating_sub(1), Some(pass.excerpt(&why)));
    }
}

fn shown(session: &Session) -> String {
    let words = session.seen.details.wait_shown.as_ref();
    words.map_or(String::new(), |words| format!("; its screen says \"{words}\""))
}

pub fn wants(pass: &Pass, memory: &Memory, open: &BTreeSet<&Cause>, wants: &mut Wants) {
    for session in memory.supervised().filter(|it| it.state == State::Stalled) {
        let cause = Cause::State(NeedKind::Stall, session.key, session.since);
        let why = match (may_restart(pass, memory, session), session.restart.as_deref()) {
            (Err(why), _) => why,
            (
                _,
                Some(TurnRestart {
                    step: RestartStep::Interrupt { obstacle: Some(why), .. }, ..
                }),
            ) => Some(why.clone()),
            // Each further attempt would otherwise close it, and have it pushed anew.
            _ if open.contains(&cause) => None,
            _ => continue,
        };
        let (doing, shown) = match session.seen.activity {
            Activity::Working(Doing::Model) => ("it seems to be working", shown(session)),
            _ => ("a tool is running", String::new()),
        };
        let why = why.map_or(String::new(), |why| format!(". It is not restarted, since {why}"));
        let since = pass.clock(session.since);
        let text = format!("{doing}, with no progress since {since}{shown}{why}");
        wants.insert(cause, Wanted::about(session, NeedKind::Stall, text));
    }
}
