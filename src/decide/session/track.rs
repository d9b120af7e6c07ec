//! Ties each sighting to a session key, and gives the verdict on its state.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;

use super::{lineage, liveness, names};
use crate::decide::pass::{Pass, next_id};
use crate::model::{
    Activity, Cause, Doing, Event, LastKnown, LossReport, Memory, Pause, ProcessId, Rest, Scope,
    Seen, Session, SessionId, SessionKey, Sighting, Span, State, Stop, text,
};

/// How long the caps and the pause of an ended session wait for it to be resumed.
const REMEMBERED_FOR: Span = Span::hours(7 * 24);

/// An answer is in the transcript this soon after its last key.
const ANSWER_LANDS: Span = Span::secs(3);

/// Characters of a finished turn that the log keeps.
const LAST_WORDS: usize = 600;

pub fn track(pass: &mut Pass, memory: &mut Memory, sightings: &[Seen]) {
    let sightings = memory.sessions.news(sightings);
    // A daemon whose bookmarks are older than its memory looks once more for a process that was lost.
    let lost = memory.sessions.awake().filter(|it| it.state == State::Lost);
    let lost: HashSet<ProcessId> = lost.map(|it| it.seen.process).collect();
    let is_stale = |seen: &Seen| seen.activity == Activity::Unknown && lost.contains(&seen.process);
    let live = || sightings.iter().filter(|seen| seen.activity.is_live() && !is_stale(seen));
    let running: HashSet<ProcessId> = live().map(|seen| seen.process).collect();
    let known: HashMap<ProcessId, SessionKey> = (memory.sessions.awake())
        .filter(|session| session.is_live() || running.contains(&session.seen.process))
        .map(|session| (session.seen.process, session.key))
        .collect();

    // Exits come first, so that a process which resumes a conversation finds its key free.
    let exits: HashMap<ProcessId, &Seen> =
        sightings.iter().map(|seen| (seen.process, seen)).collect();
    for session in memory.sessions.awake_mut() {
        if session.is_live() && !running.contains(&session.seen.process) {
            let last = exits.get(&session.seen.process).map(|seen| seen.copy());
            let last = last.unwrap_or_else(|| out_of_sight(&session.seen));
            depart(pass, session, last);
        }
    }
    liveness::group(pass, memory);
    let (mut names, mut exited) = (names::Names::default(), None);
    for seen in live() {
        let (own, origin) =
            (known.get(&seen.process).copied(), pass.observation.origins.get(&seen.process));
        let new = origin.filter(|_| own.is_none());
        let previous = new.and_then(|it| lineage::predecessor(pass, memory, seen, it));
        let key = previous.unwrap_or_else(|| key_for(memory, &mut exited, own, seen));
        let is_forgotten = memory.forgotten_before.is_some_and(|at| seen.attached_at < at);
        let short_name = names.short(memory, key, seen);
        let session = memory.sessions.get_or_insert(key, || Session {
            pause: is_forgotten.then_some(Pause { until: None }),
            ..adopt(pass, key, seen, short_name.clone())
        });
        session.short_name = short_name;
        if seen.process != session.seen.process {
            lineage::hand_over(pass, session, seen, origin);
            (session.loss_report, session.membership) = (None, None);
        }
        update(pass, session, seen.clone(), pass.observation.woke_at);
    }
    lineage::update(pass, memory);
    detached(pass, memory, &pass.observation.detached);
    memory.sources.clone_from(&pass.observation.sources);
    forget(pass, memory);
    pass.tracked = sightings;
}

fn forgotten_at(session: &Session) -> Timestamp {
    let is_single_run = session.seen.is_one_shot() && !session.is_loop();
    session.since + if is_single_run { Span::ZERO } else { REMEMBERED_FOR }
}

/// When one that has exited is next to be looked at, to see whether it can be forgotten.
pub fn next_milestone(session: &Session, now: Timestamp) -> Option<Timestamp> {
    Some(forgotten_at(session).max(session.listed_until()))
        .filter(|&at| at > now && !session.is_live())
}

/// What a session owns is kept for as long as it is, since that spend is its own.
fn forget(pass: &Pass, memory: &mut Memory) {
    let is_due = |it: &Session| !it.is_listed(pass.now) && pass.now >= forgotten_at(it);
    let roots =
        memory.sessions.awake().filter(|it| is_due(it) && memory.owners(it).next().is_none());
    let families =
        roots.map(|it| memory.family(it.key)).filter(|all| all.iter().all(|it| is_due(it)));
    for key in Vec::from_iter(families.flatten().map(|it| it.key)) {
        memory.sessions.remove(&key);
    }
}

/// A job that waits with no process is the session that held its conversation, or else a new one.
fn detached(pass: &mut Pass, memory: &mut Memory, jobs: &[Sighting]) {
    let waiting = memory.sessions.awake_mut().filter(|it| it.seen.details.detached_wait.is_some());
    waiting.for_each(|session| session.seen.details.detached_wait = None);
    for seen in jobs {
        let is_it = |held: &Sighting| held.id == seen.id && held.account.dir == seen.account.dir;
        let holder = memory.sessions.values().filter(|it| is_it(&it.seen)).last();
        match memory.session_mut(holder.map(|it| it.key)) {
            Some(session) if session.state != State::Ended || session.is_ending() => {}
            Some(session) => {
                session.seen.details.detached_wait.clone_from(&seen.details.detached_wait);
                session.seen.resume_line.clone_from(&seen.resume_line);
            }
            None => {
                let key = SessionKey(next_id(&mut memory.last.session));
                let seen = Seen::from(seen.clone());
                let mut session = adopt(pass, key, &seen, None);
                update(pass, &mut session, seen, None);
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
    session.loss_report = matches!(last.activity, Activity::Lost(_))
        .then(|| LossReport { cause: Cause::Lost(session.key, pass.now), revival: None });
    update(pass, session, Sighting { since: pass.now, ..last }.into(), None);
}

fn out_of_sight(seen: &Sighting) -> Sighting {
    let evidence = vec!["it is no longer among the engine's sessions".into()];
    Sighting { activity: Activity::Ended(None), evidence, ..seen.clone() }
}

/// The sessions that have exited, by their conversations. Most passes have no need of them.
type Exited = HashMap<SessionId, Vec<SessionKey>>;

/// The key of the same process, else that of an exited one which held the same conversation.
fn key_for(
    memory: &mut Memory,
    exited: &mut Option<Exited>,
    own: Option<SessionKey>,
    seen: &Sighting,
) -> SessionKey {
    if let Some(own) = own.filter(|own| memory.sessions[own].seen.id == seen.id) {
        return own;
    }
    let exited = exited.get_or_insert_with(|| {
        let all = memory.sessions.values().filter(|it| !it.is_live());
        all.filter_map(|it| Some((it.seen.id.clone()?, it.key))).into_group_map()
    });
    let keys = seen.id.iter().chain(&seen.continues).filter_map(|id| exited.get(id)).flatten();
    let earlier = keys.filter_map(|key| memory.sessions.get(key)).filter(|it| {
        !it.is_live() && (it.seen.engine, &it.seen.account.dir) == (seen.engine, &seen.account.dir)
    });
    match (own, earlier.map(|session| session.key).max()) {
        (Some(key), None) | (None, Some(key)) => key,
        (Some(own), Some(earlier)) => merge(memory, own, earlier),
        (None, None) => SessionKey(next_id(&mut memory.last.session)),
    }
}

/// A known process has taken up an exited session's conversation: the limits of both bind it.
fn merge(memory: &mut Memory, own: SessionKey, earlier: SessionKey) -> SessionKey {
    // A process that is seen while it starts has written nothing yet, so its key means nothing.
    let starting = memory.sessions[&own].seen.transcript.path().is_none();
    let (keep, fold) = if starting { (earlier, own) } else { (own, earlier) };
    if let (Some(folded), Some(kept)) =
        (memory.sessions.remove(&fold), memory.sessions.get_mut(&keep))
    {
        kept.pause = kept.pause.or(folded.pause);
        kept.sends.extend(folded.sends);
        kept.conversations.extend(folded.conversations);
        kept.stop =
            kept.stop.take().or(folded.stop.and_then(|it| Some(Stop::held(it.hold?).into())));
        kept.owned.extend(folded.owned);
        kept.work = kept.work.take().or(folded.work);
        kept.incident = kept.incident.take().or(folded.incident);
    }
    for session in memory.sessions.values_mut() {
        session.owned.remove(&fold);
        session.owned.remove(&session.key);
        if session.owner == Some(fold) {
            session.owner = Some(keep).filter(|&keep| keep != session.key);
        }
    }
    memory.mailbox.readdress(own, keep);
    for brain in memory.brains.values_mut().filter(|brain| brain.session == Some(fold)) {
        brain.session = Some(keep);
    }
    for limit in memory.ceilings.limits.iter_mut().filter(|it| it.scope == Scope::Session(fold)) {
        limit.scope = Scope::Session(keep);
    }
    keep
}

fn adopt(pass: &mut Pass, key: SessionKey, seen: &Seen, name: Option<String>) -> Session {
    let mut session = Session { dated: is_dated(pass, seen), ..Session::new(key, seen.clone()) };
    name.into_iter().for_each(|name| session.seen.name = name);
    pass.log(Some(&session), Event::Found(seen));
    session
}

fn is_dated(pass: &Pass, seen: &Sighting) -> bool {
    Span::between(seen.since, pass.now) > pass.policy.settings.recover.max_age
}

fn update(pass: &mut Pass, session: &mut Session, mut seen: Seen, woke_at: Option<Timestamp>) {
    names::apply(session, &mut seen);
    let terms = pass.policy.terms(&seen);
    let (mut state, mut since) = (seen.activity.state(), seen.since);
    let mut stalled_for = None;
    if let Activity::Working(doing @ (Doing::Model | Doing::Tool)) = seen.activity {
        let quiet_since = seen.progress_at.map_or(since, |at| at.max(since));
        let allowed = if doing == Doing::Tool { terms.stall_tool } else { terms.stall_after };
        // Time asleep is no evidence of a stall, and no cure for one either.
        let still = session.state == State::Stalled && session.since == quiet_since;
        if still || pass.reached(woke_at.map_or(quiet_since, |at| at.max(quiet_since)) + allowed) {
            (state, since, stalled_for) = (State::Stalled, quiet_since, Some(allowed));
        }
    }
    if seen.since != session.seen.since {
        session.dated = is_dated(pass, &seen);
    }
    if seen.details.summary != session.seen.details.summary || session.summary_at.is_none() {
        session.summary_at = seen.details.summary.as_ref().map(|_| pass.now);
    }
    session
        .conversations
        .extend(seen.id.as_ref().filter(|id| !session.conversations.contains(id)).cloned());
    // A run's prompt is its launcher's, and a teammate's is its lead's.
    let is_new =
        seen.prompted_at != session.seen.prompted_at || session.contact.prompted_at.is_none();
    // Some CLIs log the reason for a refusal as a prompt.
    let times = session.contact.agent_answered_at.zip(seen.prompted_at);
    let is_answer = times.is_some_and(|(key, at)| (key..key + ANSWER_LANDS).contains(&at));
    if is_new && !is_answer && !seen.is_one_shot() && seen.lead().is_none() {
        session.contact.prompted_at =
            seen.prompted_at.map(|at| at.min(pass.now)).or(session.contact.prompted_at);
    }
    let is_answered = session.state == State::Asking && state == State::Working;
    if is_answered && session.contact.agent_answered_at < Some(session.since) {
        session.contact.attended_at = Some(since);
    }
    if seen.activity.is_live() && state != State::Unknown {
        let was_working = matches!(state, State::Working | State::Stalled);
        session.last_known = LastKnown { pane: seen.pane.clone(), was_working };
    }
    session.seen = seen;
    let restarts_by = session.restarts_by().filter(|_| session.seen.since <= pass.now);
    let is_between_turns = restarts_by.is_some_and(|at| !pass.reached(at));
    if session.is_looping() {
        (state, since, stalled_for) = (State::Looping, session.seen.since, None);
    } else if is_between_turns {
        state = State::Working;
    }
    let (seen, changed) = (&session.seen, state != session.state);
    // A short turn can begin and end between two passes.
    let has_finished = match seen.activity {
        // The turns of a loop achieve nothing.
        _ if is_between_turns => false,
        _ if session.found_loop().is_some_and(|it| session.person_at() <= Some(it.at)) => false,
        Activity::Idle(Rest::Finished { .. }) => changed || since != session.since,
        Activity::Ended(None) => changed && seen.is_one_shot() && !session.is_ending(),
        _ => false,
    };
    (session.state, session.since, session.ignored) = (state, since, terms.ignore);
    if changed && !session.ignored {
        let evidence = session.seen.evidence.last().map_or("", String::as_str);
        let event = stalled_for.map_or(Event::Verdict { state, evidence }, Event::Stalled);
        pass.log_since(Some(since), Some(session), event);
    }
    let words = session.seen.last_words.as_ref();
    if let Some(words) = words.filter(|_| has_finished && !session.ignored) {
        pass.log_since(Some(since), Some(session), Event::Finished(&text::clip(words, LAST_WORDS)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;
    use crate::model::Loss;

    #[test]
    fn a_lost_process_that_is_looked_for_again_stays_lost() {
        let (policy, mut memory) = (policy(""), memory([IDLE]));
        let (seen, loss) = (first(&mut memory).seen.copy(), Activity::Lost(Loss::Killed));
        for (activity, second) in [(loss.clone(), 5), (Activity::Unknown, 6), (loss, 7)] {
            let seen = Sighting { activity, ..seen.clone() };
            track(&mut Pass::new(&policy, at(second)), &mut memory, &[seen.into()]);
            assert_eq!((first(&mut memory).state, first(&mut memory).since), (State::Lost, at(5)));
        }
    }

    #[test]
    fn a_resumed_conversation_keeps_its_key_and_its_pause() {
        let (policy, mut memory) = (policy(""), memory([IDLE]));
        first(&mut memory).pause = Some(Pause { until: None });
        let seen = Sighting { process: ProcessId::new(9, 2), ..first(&mut memory).seen.copy() };

        track(&mut Pass::new(&policy, at(5)), &mut memory, &[seen.into()]);
        let (count, session) = (memory.sessions.len(), first(&mut memory));
        assert!(count == 1 && session.seen.process.pid == 9 && session.pause.is_some());
    }
}
