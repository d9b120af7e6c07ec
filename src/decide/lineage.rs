//! Says who owns a session, and makes one session of the runs of a restart loop.

use std::collections::BTreeSet;

use super::Pass;
use super::escalate::{Wanted, Wants};
use crate::model::{
    Activity, Ancestor, AncestorKind, End, EndReason, Failure, Fault, Memory, NeedKind,
    Observation, Origin, Runs, Session, SessionKey, Sighting, Span, Stop, StopStage,
};

/// A shell is back at its prompt this soon after its command has ended.
const PROMPT_RETURNS: Span = Span::millis(250);

fn launcher<'a>(pass: &Pass, earlier: &Session, origin: &'a Origin) -> Option<&'a Ancestor> {
    let runs =
        earlier.runs.as_ref().filter(|runs| !runs.is_over && runs.origin.owner == origin.owner)?;
    origin.launcher_shared_with(&runs.origin).filter(|it| !is_late(pass, earlier, it.kind))
}

/// A loop that we hold back, and the runs of one agent's tools, may pause for any time.
fn is_late(pass: &Pass, session: &Session, kind: AncestorKind) -> bool {
    let is_script = matches!(kind, AncestorKind::Shell | AncestorKind::Script);
    let is_waiting = session.stop.as_ref().is_some_and(|stop| {
        matches!(stop.end(), Some(End::LoopHeld(_)))
            || (is_script && (stop.hold.is_some() || stop.is_by_hand()))
    });
    let gap = if session.owner.is_some() { Span::hours(1) } else { kind.longest_gap() };
    !is_waiting && !session.is_live() && pass.now > session.since + gap
}

/// The session of which this new run is the next.
pub fn predecessor(
    pass: &Pass,
    memory: &Memory,
    seen: &Sighting,
    origin: &Origin,
) -> Option<SessionKey> {
    let fits = |it: &&Session| {
        !it.is_live()
            && (it.seen.engine, &it.seen.cwd, &it.seen.account.dir) == (seen.engine, &seen.cwd, &seen.account.dir)
            // The next run is another member, perhaps of another fleet.
            && !it.hold().is_some_and(|hold| hold.scope.is_fleet())
            && launcher(pass, it, origin).is_some()
    };
    let is_held_run =
        |it: &Session| it.stop.as_ref().is_some_and(|stop| stop.held_runs.contains(&seen.process));
    memory
        .sessions
        .values()
        .filter(fits)
        .max_by_key(|it| (is_held_run(it), it.since))
        .map(|it| it.key)
}

/// Makes a session ready for another process, before its sighting is replaced.
pub fn hand_over(pass: &Pass, session: &mut Session, seen: &Sighting, origin: Option<&Origin>) {
    let launcher = origin.and_then(|origin| launcher(pass, session, origin)).cloned();
    let is_next_run = launcher.is_some();
    match (session.runs.as_mut().zip(origin), launcher) {
        (Some((runs, origin)), launcher @ Some(_)) => {
            runs.waits_on = launcher.as_ref().map_or(runs.waits_on, |it| it.kind);
            (runs.count, runs.origin, runs.launcher) = (runs.count + 1, origin.clone(), launcher);
            // A run that the model never answered has no spend to keep track of.
            if let Some(id) = session.seen.id.as_ref().filter(|_| {
                session.seen.output_at.is_none()
                    && matches!(session.seen.activity, Activity::Ended(Some(_)))
            }) {
                session.conversations.remove(id);
            }
            session.incident = None;
        }
        _ => {
            session.runs = None;
            // Somebody has started it afresh.
            if origin.is_some_and(|origin| origin.owner.is_none()) {
                session.attended_at = Some(seen.attached_at);
            }
        }
    }

    let Some(stop) = &mut session.stop else { return };
    stop.stage = match &stop.stage {
        StopStage::Ended { at, why, .. } if stop.held_runs.contains(&seen.process) => {
            StopStage::Ended { at: *at, why: why.clone(), how: End::LoopHeld(seen.process) }
        }
        _ if is_next_run && stop.is_by_hand() => {
            StopStage::Ending { since: pass.now, why: EndReason::ByHand }
        }
        _ => StopStage::AT_REST,
    };
}

pub fn update(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    let is_concerned = |it: &&Session| {
        it.may_go_on() && (it.seen.one_shot || (it.seen.tags.lead.is_some() && it.owner.is_none()))
    };
    for key in Vec::from_iter(memory.sessions.values().filter(is_concerned).map(|it| it.key)) {
        let session = &memory.sessions[&key];
        let origin =
            observation.origins.get(&session.seen.process).filter(|_| session.runs.is_none());
        let owner = find_owner(memory, session, origin);
        let deadline = origin.and_then(|origin| {
            let is_sibling = |it: &&Session| {
                launcher(pass, it, origin).is_some_and(|it| it.kind != AncestorKind::Manager)
            };
            let mut holds = memory.sessions.values().filter(is_sibling).filter_map(Session::hold);
            holds.rfind(|hold| hold.lasts_from.is_some()).cloned()
        });
        if let Some(owner) = owner.and_then(|owner| memory.sessions.get_mut(&owner)) {
            owner.owned.insert(key);
        }
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        session.owner = session.owner.or(owner);
        if let Some(origin) = origin.cloned() {
            let since = session.seen.attached_at;
            let waits_on = origin.ancestors.first().map_or(AncestorKind::Manager, |it| it.kind);
            session.runs = Some(Runs {
                count: 1,
                since,
                origin,
                waits_on,
                launcher: None,
                is_over: false,
                failing: None,
            });
        }
        // What was running at a deadline stays under it, in whichever directory it goes on.
        if let Some(hold) = deadline.filter(|_| session.stop.is_none()) {
            pass.log(Some(session), hold.kind.into(), &hold.reason);
            session.stop = Some(Stop::held(hold));
        }
        follow(pass, session, observation);
    }
    let ignored = |it: &&Session| !it.ignored && memory.owners(it).any(|owner| owner.ignored);
    for key in Vec::from_iter(memory.sessions.values().filter(ignored).map(|it| it.key)) {
        memory.sessions.entry(key).and_modify(|session| session.ignored = true);
    }
}

fn find_owner(memory: &Memory, session: &Session, origin: Option<&Origin>) -> Option<SessionKey> {
    let (process, lead) = (origin.and_then(|origin| origin.owner), session.seen.tags.lead.as_ref());
    if session.owner.is_some() || (process.is_none() && lead.is_none()) {
        return None;
    }
    let family: BTreeSet<SessionKey> = memory.family(session.key).iter().map(|it| it.key).collect();
    let is_it = |it: &&Session| {
        Some(it.seen.process) == process || lead.is_some_and(|id| it.conversations.contains(id))
    };
    memory
        .sessions
        .values()
        .rev()
        .filter(|it| !family.contains(&it.key))
        .find(is_it)
        .map(|it| it.key)
}

/// Notes how the latest run went, and whether another can follow.
fn follow(pass: &mut Pass, session: &mut Session, observation: &Observation) {
    let is_over = !session.is_live()
        && observation.launchers.get(&session.key).is_some_and(|launcher| {
            launcher.as_ref().is_none_or(|it| is_late(pass, session, it.kind))
        });
    let Some(runs) = &mut session.runs else { return };
    runs.is_over |= is_over;
    if let Some(Some(launcher)) = observation.launchers.get(&session.key) {
        runs.waits_on = launcher.kind;
    }
    let since = runs
        .failing
        .as_ref()
        .filter(|(_, last)| session.seen.output_at < Some(last.at))
        .map(|(at, _)| *at);
    runs.failing = match &session.seen.activity {
        Activity::Ended(Some(failure)) => {
            let is_same = |(_, last): &&(_, Failure)| last.id == failure.id;
            let known = runs.failing.as_ref().filter(is_same).map(|(at, _)| *at);
            // A run that got some replies before it failed has shown that the API works.
            let since = since.filter(|_| session.seen.output_at.is_none());
            Some((known.or(since).unwrap_or(failure.at), failure.clone()))
        }
        Activity::Ended(None) if session.stop.is_none() => None,
        _ => runs.failing.take().filter(|_| since.is_some()),
    };
    if !session.is_live() && !is_over {
        pass.reached(session.since + PROMPT_RETURNS);
    }
}

/// One need for the runs that fail in one directory. A loop that retries a transient error is left
/// to it for as long as our own retries would take.
pub fn wants(pass: &mut Pass, session: &Session, wants: &mut Wants) {
    let exit = match &session.seen.activity {
        Activity::Ended(Some(failure)) => Some((failure.at, failure)),
        _ => None,
    };
    let runs = session.runs.as_ref();
    let Some((since, failure)) =
        runs.and_then(|it| it.failing.as_ref()).map(|(at, it)| (*at, it)).or(exit)
    else {
        return;
    };
    let is_retried = session.may_go_on() && failure.fault == Fault::Transient;
    let patience = match runs.filter(|_| is_retried) {
        Some(runs) if runs.is_loop() => {
            let terms = pass.policy.terms(&session.seen);
            let waits = (0..terms.max_retries.min(100)).map(|retries| terms.backoff.after(retries));
            Span::between(since, waits.fold(since, |at, wait| at + wait))
        }
        // Whether its launcher will try again shows only when it does.
        Some(runs) if runs.waits_on != AncestorKind::Manager => Span::mins(2),
        Some(_) => Span::secs(15),
        None => Span::ZERO,
    };
    if !pass.reached(since + patience) {
        return;
    }
    let what = match session.is_loop() && session.may_go_on() {
        true => format!("every run of its loop has failed since {}", pass.clock(since)),
        false => "it exited on an error, and cannot be continued".into(),
    };
    // The agent whose tool started it has seen the error.
    let is_quiet = failure.inherited || session.owner.is_some();
    wants.insert(
        format!("exit {} {}", session.seen.cwd.display(), failure.fault),
        Wanted::about(session, NeedKind::Err, format!("{what}: {}", failure.text), is_quiet),
    );
}
