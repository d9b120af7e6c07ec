//! Hands back the lease of a worker that is lost, or that we have stopped.

use crate::decide::pass::{Pass, notice};
use crate::decide::session::liveness;
use crate::model::{
    Action, Event, LeaseHolder, LeaseResult, LeaseReturn, Memory, QueueJob, QueueKind, QueueWorker,
    Session, SessionKey, Span, State, StopStage,
};

const TRIES: u32 = 5;
const RETRY: Span = Span::secs(15);

/// Why it will not finish its task.
fn fate(session: &Session) -> Option<&'static str> {
    let is_halted = |stage: &StopStage| {
        matches!(stage, StopStage::Held { interrupted_at: Some(_), .. } | StopStage::Ended { .. })
    };
    let is_halted = session.is_held() && session.stop_stage().is_some_and(is_halted);
    match session.state {
        _ if session.ignored => None,
        State::Lost => Some("was lost"),
        State::Ended if session.is_ending() => Some("was stopped"),
        State::Idle if is_halted => Some("was stopped at a ceiling"),
        _ => None,
    }
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let at_work = memory
        .sessions
        .awake()
        .filter(|it| it.is_live() && fate(it).is_none())
        .flat_map(|it| &it.worker);
    let at_work = Vec::from_iter(at_work.map(|it| (it.queue_id.clone(), it.name.clone())));
    for session in memory.sessions.awake_mut().filter(|it| it.worker.is_some()) {
        let (fate, key, is_lost) = (fate(session), session.key, session.state == State::Lost);
        let may_respawn = is_lost && session.seen.stop_command.is_some();
        let due = session.since + if may_respawn { liveness::RESPAWN } else { Span::ZERO };
        let Some(worker) = &mut session.worker else { continue };
        let Some(fate) = fate else {
            worker.lease_return.take_if(|it| !it.busy && session.state == State::Working);
            continue;
        };
        let queue = memory.queues.iter().find(|it| it.queue_id == worker.queue_id);
        let Some((entry, queue)) = pass.policy.queue(&worker.queue_id).zip(queue) else { continue };
        let task = queue.task_of(worker).cloned();
        let first = LeaseReturn { tries: 0, next_try: Some(due), busy: false };
        let lease_return = worker.lease_return.get_or_insert(first);
        if lease_return.busy || lease_return.next_try.is_none_or(|at| !pass.reached(at)) {
            continue;
        }
        // With no claim file, a name is all that ties an order to it. A runner releases its own.
        let is_shared = at_work.contains(&(worker.queue_id.clone(), worker.name.clone()));
        let has_runner = session.seen.is_one_shot() && entry.kind != QueueKind::Kraken;
        if worker.task.is_none() && (has_runner || is_shared) {
            lease_return.next_try = None;
            continue;
        }
        let losses =
            task.as_ref().and_then(|task| queue.losses.get(task)).map_or(0, |(count, _)| *count);
        // A release is no expiry, so the queue itself would hand a deadly task out for ever.
        let release =
            entry.releases() && !(is_lost && losses + 1 >= entry.max_losses && task.is_some());
        (lease_return.busy, lease_return.tries) = (true, lease_return.tries + 1);
        let is_named = pass.policy.terms(&session.seen).worker == Some(worker.name.as_str());
        let (sessions, owns_name) = (session.conversations.clone(), is_named && !is_shared);
        let holder = LeaseHolder { worker: worker.name.clone(), sessions, owns_name };
        let reason = format!("fleet-atc: its session {fate}");
        let job = QueueJob::HandBack { key, holder, reason, release };
        pass.act(Action::Queue(worker.queue_id.clone(), job));
    }
}

pub fn returned(
    pass: &mut Pass,
    memory: &mut Memory,
    key: SessionKey,
    result: Result<LeaseResult, String>,
) -> Option<()> {
    let session = memory.sessions.get_mut(&key)?;
    let (fate, is_lost) = (fate(session).unwrap_or("was lost"), session.state == State::Lost);
    let worker = session.worker.as_deref_mut()?;
    let lease_return = worker.lease_return.as_mut()?;
    let tries = lease_return.tries;
    lease_return.busy = false;
    lease_return.next_try = (result.is_err() && tries < TRIES)
        .then(|| pass.now + RETRY.times(f64::from(tries * tries)));
    let worker @ QueueWorker { queue_id, name, .. } = session.worker.as_deref()?;
    let queue = memory.queues.iter_mut().find(|state| state.queue_id == *queue_id)?;
    if let (Ok(LeaseResult::Released(task) | LeaseResult::Kept(task)), true) = (&result, is_lost) {
        let count = queue.losses.get(task).map_or(0, |(count, _)| *count);
        queue.losses.insert(task.clone(), (count + 1, pass.now));
    }
    let may_quote = pass.policy.channels().all(|channel| channel.excerpts);
    let titled = |task: &String| {
        let status = queue.snapshot.workers.values().find(|it| it.task.as_ref() == Some(task));
        let title = status.and_then(|it| it.title.as_ref()).filter(|_| may_quote);
        title.map_or(task.clone(), |title| format!("{task} ({title})"))
    };
    let (event, what): (fn(_) -> _, _) = match &result {
        Ok(LeaseResult::Nothing) if tries == 1 => {
            let task = worker.task.as_ref()?;
            pass.log(Some(session), Event::LeaseGone { worker: name, queue: queue_id, task });
            return None;
        }
        Ok(LeaseResult::Nothing) => (
            Event::LeaseStuck,
            "Its claim has gone since a release failed, so see whether its task is free".into(),
        ),
        Ok(LeaseResult::Released(task)) => (
            Event::LeaseReturned,
            format!(
                "Task {} has gone back to the queue, so if you reopen the session, tell it not to go on with that",
                titled(task)
            ),
        ),
        Ok(LeaseResult::Kept(task)) => (
            Event::LeaseKept,
            format!("It still holds task {}, until its lease runs out", titled(task)),
        ),
        Ok(LeaseResult::Left) => {
            (Event::LeaseReturned, "It has been signed off, and its mail waits".into())
        }
        Err(error) => {
            let next = match tries < TRIES {
                true => "That will be tried again",
                false => "It is held until it runs out",
            };
            let on = queue.task_of(worker).map_or(String::new(), |task| format!(" on task {task}"));
            (Event::LeaseStuck, format!("Its lease{on} could not be handed back: {error}. {next}"))
        }
    };
    let text = format!("{} {fate}, as worker {name} of {queue_id}. {what}.", session.seen.name);
    pass.log(Some(session), event(&text));
    if result.is_ok() || [1, TRIES].contains(&tries) {
        notice(pass, memory, pass.excerpt(&text));
    }
    Some(())
}
