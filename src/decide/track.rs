//! Ties each sighting to a session key, and gives the verdict on its state.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{Pass, lineage, liveness};
use crate::model::{
    Activity, Departure, Memory, Observation, Pause, ProcessId, Rest, Scope, Session, SessionKey,
    Sighting, Span, State, Stop, text,
};

/// How long the caps and the pause of an ended session wait for it to be resumed.
const REMEMBERED_FOR: Span = Span::hours(7 * 24);

/// An answer is in the transcript this soon after its last key.
const ANSWER_LANDS: Span = Span::secs(3);

/// Characters of a finished turn that the log keeps.
const LAST_WORDS: usize = 600;

pub fn track(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    let running: HashSet<ProcessId> = (observation.sightings.iter())
        .filter(|seen| seen.activity.is_live())
        .map(|seen| seen.process)
        .collect();
    let known: HashMap<ProcessId, SessionKey> = (memory.sessions.values())
        .filter(|session| session.is_live() || running.contains(&session.seen.process))
        .map(|session| (session.seen.process, session.key))
        .collect();

    // Exits come first, so that a process which resumes a conversation finds its key free.
    let exits: HashMap<ProcessId, &Sighting> =
        observation.sightings.iter().map(|seen| (seen.process, seen)).collect();
    for session in memory.sessions.values_mut() {
        if session.is_live() && !running.contains(&session.seen.process) {
            let last = exits.get(&session.seen.process).map(|&seen| seen.clone());
            let last = last.unwrap_or_else(|| out_of_sight(&session.seen, pass.now));
            depart(pass, session, last);
        }
    }
    liveness::group(pass, memory);
    for seen in observation.sightings.iter().filter(|seen| seen.activity.is_live()) {
        let (own, origin) =
            (known.get(&seen.process).copied(), observation.origins.get(&seen.process));
        let previous = origin
            .filter(|_| own.is_none())
            .and_then(|it| lineage::predecessor(pass, memory, seen, it));
        let key = previous.unwrap_or_else(|| key_for(memory, own, seen));
        let is_forgotten = memory.fleet.forgotten_before.is_some_and(|at| seen.attached_at < at);
        let session = memory.sessions.entry(key).or_insert_with(|| Session {
            pause: is_forgotten.then_some(Pause { until: None }),
            ..adopt(pass, key, seen)
        });
        if seen.process != session.seen.process {
            lineage::hand_over(pass, session, seen, origin);
            (session.departure, session.membership) = (None, None);
        }
        update(pass, session, seen.clone(), observation.woke_at);
    }
    lineage::update(pass, memory, observation);
    park(pass, memory, &observation.parked);
    memory.fleet.sources.clone_from(&observation.sources);
    forget(pass, memory);
}

/// What a session owns is kept for as long as it is, since that spend is its own.
fn forget(pass: &Pass, memory: &mut Memory) {
    let is_due = |it: &Session| {
        let kept_for = if it.seen.one_shot && !it.is_loop() { Span::ZERO } else { REMEMBERED_FOR };
        !it.is_listed(pass.now) && pass.now >= it.since + kept_for
    };
    let roots =
        memory.sessions.values().filter(|it| is_due(it) && memory.owners(it).next().is_none());
    let families =
        roots.map(|it| memory.family(it.key)).filter(|all| all.iter().all(|it| is_due(it)));
    for key in Vec::from_iter(families.flatten().map(|it| it.key)) {
        memory.sessions.remove(&key);
    }
}

/// A job that waits with no process is the session that held its conversation, or else a new one.
fn park(pass: &mut Pass, memory: &mut Memory, parked: &[Sighting]) {
    memory.sessions.values_mut().for_each(|session| session.seen.tags.parked = None);
    for seen in parked {
        let is_it = |held: &Sighting| held.id == seen.id && held.account.dir == seen.account.dir;
        match memory.sessions.values_mut().rev().find(|session| is_it(&session.seen)) {
            Some(session) if session.state != State::Ended || session.is_ending() => {}
            Some(session) => {
                session.seen.tags.parked.clone_from(&seen.tags.parked);
                session.seen.resume_line.clone_from(&seen.resume_line);
            }
            None => {
                memory.fleet.last_session += 1;
                let key = SessionKey(memory.fleet.last_session);
                let mut session = adopt(pass, key, seen);
                update(pass, &mut session, seen.clone(), None);
                memory.sessions.insert(key, session);
            }
        }
    }
}

/// A session that we set out to end has ended, however abruptly or late.
fn depart(pass: &mut Pass, session: &mut Session, mut last: Sighting) {
    if session.is_ending() {
        last.activity = Activity::Ended(None);
    }
    session.departure = matches!(last.activity, Activity::Lost(_))
        .then(|| Departure { cause: format!("lost {} {}", session.key, pass.now), revival: None });
    update(pass, session, Sighting { since: pass.now, ..last }, None);
}

fn out_of_sight(seen: &Sighting, now: Timestamp) -> Sighting {
    Sighting {
        activity: Activity::Ended(None),
        since: now,
        evidence: vec!["it is no longer among the engine's sessions".into()],
        ..seen.clone()
    }
}

/// The key of the same process, else that of an exited one which held the same conversation.
fn key_for(memory: &mut Memory, own: Option<SessionKey>, seen: &Sighting) -> SessionKey {
    if let Some(own) = own.filter(|own| memory.sessions[own].seen.id == seen.id) {
        return own;
    }
    let earlier = memory.sessions.values().rev().find(|session| {
        let held = &session.seen;
        !session.is_live()
            && (held.engine, &held.account.dir) == (seen.engine, &seen.account.dir)
            && held.id.is_some()
            && (held.id == seen.id || held.id == seen.continues)
    });
    match (own, earlier.map(|session| session.key)) {
        (Some(key), None) | (None, Some(key)) => key,
        (Some(own), Some(earlier)) => merge(memory, own, earlier),
        (None, None) => {
            memory.fleet.last_session += 1;
            SessionKey(memory.fleet.last_session)
        }
    }
}

/// A known process has taken up an exited session's conversation: the limits of both bind it.
fn merge(memory: &mut Memory, own: SessionKey, earlier: SessionKey) -> SessionKey {
    // A process that is seen while it starts has written nothing yet, so its key means nothing.
    let starting = memory.sessions[&own].seen.transcript.is_none();
    let (keep, fold) = if starting { (earlier, own) } else { (own, earlier) };
    if let (Some(folded), Some(kept)) =
        (memory.sessions.remove(&fold), memory.sessions.get_mut(&keep))
    {
        kept.pause = kept.pause.or(folded.pause);
        kept.sends.extend(folded.sends);
        kept.conversations.extend(folded.conversations);
        kept.stop = kept.stop.take().or(folded.stop.and_then(|stop| stop.hold).map(Stop::held));
        kept.owned.extend(folded.owned);
        kept.incident = kept.incident.take().or(folded.incident);
    }
    for session in memory.sessions.values_mut() {
        session.owned.remove(&fold);
        session.owned.remove(&session.key);
        if session.owner == Some(fold) {
            session.owner = Some(keep).filter(|&keep| keep != session.key);
        }
    }
    for mail in memory.mailbox.values_mut().filter(|mail| mail.session == own) {
        mail.session = keep;
    }
    for brain in memory.fleet.brains.values_mut().filter(|brain| brain.session == Some(fold)) {
        brain.session = Some(keep);
    }
    for limit in memory.fleet.limits.iter_mut().filter(|limit| limit.scope == Scope::Session(fold))
    {
        limit.scope = Scope::Session(keep);
    }
    keep
}

fn adopt(pass: &mut Pass, key: SessionKey, seen: &Sighting) -> Session {
    let session = Session {
        key,
        seen: seen.clone(),
        state: State::Unknown,
        since: seen.since,
        dated: is_dated(pass, seen),
        ignored: false,
        pause: None,
        exempt: false,
        incident: None,
        sends: Vec::new(),
        touched_at: None,
        undelivered: None,
        plan: None,
        conversations: Default::default(),
        attended_at: None,
        own_prompt_at: None,
        agent_answered_at: None,
        prompted_at: None,
        stop: None,
        replied_at: None,
        metering: Default::default(),
        owner: None,
        owned: Default::default(),
        runs: None,
        departure: None,
        revivals: Vec::new(),
        membership: None,
        post: None,
        awaited: None,
        summary_at: None,
        brain: None,
        failed_at: None,
        last_pane: None,
        was_working: false,
    };
    let (engine, pid, cwd) = (seen.engine, seen.process.pid, seen.cwd.display());
    pass.log(Some(&session), "found", format!("{engine}, pid {pid}, in {cwd}"));
    session
}

fn is_dated(pass: &Pass, seen: &Sighting) -> bool {
    Span::between(seen.since, pass.now) > pass.policy.settings.recover.max_age
}

fn update(pass: &mut Pass, session: &mut Session, mut seen: Sighting, woke_at: Option<Timestamp>) {
    let terms = pass.policy.terms(&seen);
    let (mut state, mut since) = (seen.activity.state(), seen.since);
    let mut reason = seen.evidence.last().cloned().unwrap_or_default();
    if let (Activity::Working { tool_running }, false) = (&seen.activity, seen.tags.is_parked) {
        let quiet_since = seen.progress_at.map_or(since, |at| at.max(since));
        let allowed = if *tool_running { terms.stall_tool } else { terms.stall_after };
        // Time asleep is no evidence of a stall, and no cure for one either.
        let still = session.state == State::Stalled && session.since == quiet_since;
        if still || pass.reached(woke_at.map_or(quiet_since, |at| at.max(quiet_since)) + allowed) {
            (state, since) = (State::Stalled, quiet_since);
            reason = format!("no new message in its transcripts for {allowed}");
        }
    }
    if seen.since != session.seen.since {
        session.dated = is_dated(pass, &seen);
    }
    if seen.tags.summary != session.seen.tags.summary || session.summary_at.is_none() {
        session.summary_at = seen.tags.summary.as_ref().map(|_| pass.now);
    }
    session.failed_at = seen.activity.failure().map(|failure| failure.at).or(session.failed_at);
    session.conversations.extend(seen.id.clone());
    // A run's prompt is its launcher's, and a teammate's is its lead's.
    let is_new = seen.prompted_at != session.seen.prompted_at || session.prompted_at.is_none();
    // Some CLIs log the reason for a refusal as a prompt.
    let is_answer = session
        .agent_answered_at
        .zip(seen.prompted_at)
        .is_some_and(|(key, at)| (key..key + ANSWER_LANDS).contains(&at));
    if is_new && !is_answer && !seen.one_shot && seen.tags.lead.is_none() {
        session.prompted_at = seen.prompted_at.map(|at| at.min(pass.now)).or(session.prompted_at);
    }
    if session.is_loop() && !seen.tags.is_named {
        seen.name.clone_from(&session.seen.name);
    }
    if session.state == State::Asking
        && state == State::Working
        && session.agent_answered_at < Some(session.since)
    {
        session.attended_at = Some(since);
    }
    if seen.activity.is_live() && state != State::Unknown {
        (session.last_pane, session.was_working) =
            (seen.pane.clone(), matches!(state, State::Working | State::Stalled));
    }
    let changed = state != session.state;
    // A short turn can begin and end between two passes.
    let has_finished = match seen.activity {
        Activity::Idle(Rest::Finished { .. }) => changed || since != session.since,
        Activity::Ended(None) => changed && seen.one_shot && !session.is_ending(),
        _ => false,
    };
    (session.state, session.since, session.ignored) = (state, since, terms.ignore);
    session.seen = seen;
    if changed && !session.ignored {
        pass.log_since(Some(since), Some(session), state.into(), reason);
    }
    if let Some(words) =
        session.seen.last_words.as_ref().filter(|_| has_finished && !session.ignored)
    {
        pass.log_since(Some(since), Some(session), "finished", text::clip(words, LAST_WORDS));
    }
}
