//! Says who owns a session, and makes one session of the runs of a restart loop.

use std::collections::BTreeSet;

use crate::decide::pass::Pass;
use crate::decide::want::{Wanted, Wants};
use crate::model::{
    Activity, Ancestor, AncestorKind, Cause, End, EndReason, Event, Failure, Fault, Memory,
    NeedKind, Origin, Runs, Session, SessionKey, Sighting, Span, Stop, StopStage,
};

/// A shell is back at its prompt this soon after its command has ended.
pub const PROMPT_RETURNS: Span = Span::millis(250);

fn launcher<'a>(pass: &Pass, earlier: &Session, origin: &'a Origin) -> Option<&'a Ancestor> {
    let runs = earlier
        .runs
        .as_deref()
        .filter(|runs| !runs.is_over && runs.origin.owner == origin.owner)?;
    origin.launcher_shared_with(&runs.origin).filter(|it| !is_late(pass, earlier, it.kind))
}

/// A loop that we hold back, and the runs of one agent's tools, may pause for any time.
fn is_late(pass: &Pass, session: &Session, kind: AncestorKind) -> bool {
    let is_script = matches!(kind, AncestorKind::Shell | AncestorKind::Script);
    let is_waiting = session.stop.as_deref().is_some_and(|stop| {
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
            && it.seen.shares_place_with(seen)
            // The next run is another member, perhaps of another fleet.
            && !it.is_held_by_fleet()
            && launcher(pass, it, origin).is_some()
    };
    let is_held_run = |it: &Session| {
        it.stop.as_deref().is_some_and(|stop| stop.held_runs.contains(&seen.process))
    };
    let fitting = memory.sessions.awake_or_between_runs().filter(fits);
    fitting.max_by_key(|it| (is_held_run(it), it.since)).map(|it| it.key)
}

/// Makes a session ready for another process, before its sighting is replaced.
pub fn hand_over(pass: &Pass, session: &mut Session, seen: &Sighting, origin: Option<&Origin>) {
    let launcher = origin.and_then(|origin| launcher(pass, session, origin)).cloned();
    let is_next_run = launcher.is_some();
    match (session.runs.as_deref_mut().zip(origin), launcher) {
        (Some((runs, origin)), launcher @ Some(_)) => {
            runs.waits_on = launcher.as_ref().map_or(runs.waits_on, |it| it.kind);
            (runs.count, runs.origin, runs.launcher) = (runs.count + 1, origin.clone(), launcher);
            // A run that the model never answered has no spend to keep track of.
            let last = &session.seen;
            let has_failed = matches!(last.activity, Activity::Ended(Some(_)));
            if let Some(id) = last.id.as_ref().filter(|_| has_failed && last.output_at.is_none()) {
                session.conversations.remove(id);
            }
            session.incident = None;
        }
        _ => {
            session.runs = None;
            // Somebody has started it afresh.
            if origin.is_some_and(|origin| origin.owner.is_none()) {
                session.contact.attended_at = Some(seen.attached_at);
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

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let is_concerned = |it: &Session| {
        it.may_go_on()
            && (it.seen.is_one_shot() || (it.seen.lead().is_some() && it.owner.is_none()))
    };
    for key in memory.awake_where(is_concerned) {
        let session = &memory.sessions[&key];
        let origin =
            pass.observation.origins.get(&session.seen.process).filter(|_| session.runs.is_none());
        let owner = find_owner(memory, session, origin);
        let deadline = origin.and_then(|origin| {
            let is_sibling = |it: &&Session| {
                launcher(pass, it, origin).is_some_and(|it| it.kind != AncestorKind::Manager)
            };
            let mut holds = memory.sessions.awake().filter(is_sibling).filter_map(Session::hold);
            holds.rfind(|hold| hold.lasts_from.is_some()).cloned()
        });
        if let Some(owner) = memory.session_mut(owner) {
            owner.owned.insert(key);
        }
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        session.owner = session.owner.or(owner);
        if let Some(origin) = origin.cloned() {
            let since = session.seen.attached_at;
            let waits_on = origin.ancestors.first().map_or(AncestorKind::Manager, |it| it.kind);
            session.runs =
                Some(Runs { count: 1, since, origin, waits_on, ..Runs::default() }.into());
        }
        // What was running at a deadline stays under it, in whichever directory it goes on.
        if let Some(hold) = deadline.filter(|_| session.stop.is_none()) {
            pass.log(Some(session), Event::Held(&hold));
            session.stop = Some(Stop::held(hold).into());
        }
        follow(pass, session);
    }
    let ignored = memory.sessions.awake().filter(|it| it.ignored && !it.owned.is_empty());
    let heirs = ignored.flat_map(|it| memory.family(it.key)).filter(|it| !it.ignored);
    for key in Vec::from_iter(heirs.map(|it| it.key)) {
        memory.sessions.change(key, |session| session.ignored = true);
    }
}

fn find_owner(memory: &Memory, session: &Session, origin: Option<&Origin>) -> Option<SessionKey> {
    let (process, lead) = (origin.and_then(|origin| origin.owner), session.seen.lead());
    if session.owner.is_some() || (process.is_none() && lead.is_none()) {
        return None;
    }
    let family: BTreeSet<SessionKey> = memory.family(session.key).iter().map(|it| it.key).collect();
    let is_it = |it: &&Session| {
        Some(it.seen.process) == process || lead.is_some_and(|id| it.conversations.contains(id))
    };
    let others = memory.sessions.values().filter(|it| !family.contains(&it.key));
    others.filter(is_it).last().map(|it| it.key)
}

/// Whether no run can follow the one that has exited.
fn is_over(pass: &Pass, session: &Session) -> bool {
    let launcher = pass.observation.launchers.get(&session.key).filter(|_| !session.is_live());
    launcher.is_some_and(|kind| kind.is_none_or(|kind| is_late(pass, session, kind)))
}

/// Whether what could start its next run is another than at the last scan, or nothing.
pub fn has_other_launcher(pass: &Pass, session: &Session) -> bool {
    let known = session.runs.as_deref().map(|runs| runs.waits_on);
    is_over(pass, session)
        || pass.observation.launchers.get(&session.key).is_some_and(|&kind| kind != known)
}

/// Notes how the latest run went, and whether another can follow.
fn follow(pass: &mut Pass, session: &mut Session) {
    let is_over = is_over(pass, session);
    let Some(runs) = &mut session.runs else { return };
    runs.is_over |= is_over;
    if let Some(&Some(kind)) = pass.observation.launchers.get(&session.key) {
        runs.waits_on = kind;
    }
    let unanswered =
        runs.failing.as_ref().filter(|(_, last)| session.seen.output_at < Some(last.at));
    let since = unanswered.map(|(at, _)| *at);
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
pub fn wants(pass: &mut Pass, memory: &Memory, wants: &mut Wants) {
    wants.extend(memory.reported(pass.now).filter_map(|it| failing(pass, it)));
}

fn failing(pass: &mut Pass, session: &Session) -> Option<(Cause, Wanted)> {
    let exit = match &session.seen.activity {
        Activity::Ended(Some(failure)) => Some((failure.at, failure)),
        _ => None,
    };
    let runs = session.runs.as_deref();
    let (since, failure) =
        runs.and_then(|it| it.failing.as_ref()).map(|(at, it)| (*at, it)).or(exit)?;
    let is_retried = session.may_go_on() && failure.fault == Fault::Transient;
    let patience = match runs.filter(|_| is_retried) {
        Some(runs) if runs.is_loop() => {
            let terms = pass.terms(session);
            let waits = (0..terms.max_retries.min(100)).map(|retries| terms.backoff.after(retries));
            Span::between(since, waits.fold(since, |at, wait| at + wait))
        }
        // Whether its launcher will try again shows only when it does.
        Some(runs) if runs.waits_on != AncestorKind::Manager => Span::mins(2),
        Some(_) => Span::secs(15),
        None => Span::ZERO,
    };
    pass.reached(since + patience).then_some(())?;
    let what = match session.is_loop() && session.may_go_on() {
        true => format!("every run of its loop has failed since {}", pass.clock(since)),
        false => "it exited on an error, and cannot be continued".into(),
    };
    // The agent whose tool started it has seen the error.
    let is_quiet = failure.inherited || session.owner.is_some();
    let need = Wanted::about(session, NeedKind::Err, format!("{what}: {}", failure.text));
    Some((Cause::Exit(session.seen.cwd.clone(), failure.fault), need.quiet(is_quiet)))
}
