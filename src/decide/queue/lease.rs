//! Hands back the lease of a worker that is lost, or that we have stopped.

use super::state;
use crate::decide::{Pass, liveness, notice};
use crate::model::{
    Action, Handed, Handing, Holder, Memory, QueueJob, QueueKind, Session, SessionKey, Span, State,
    StopStage,
};

const TRIES: u32 = 5;
const RETRY: Span = Span::secs(15);

/// Why it will not finish its task.
fn fate(session: &Session) -> Option<&'static str> {
    let is_halted = session.stop.as_ref().is_some_and(|stop| {
        stop.hold.is_some()
            && matches!(
                stop.stage,
                StopStage::Held { interrupted_at: Some(_), .. } | StopStage::Ended { .. }
            )
    });
    match session.state {
        _ if session.ignored => None,
        State::Lost => Some("was lost"),
        State::Ended if session.is_ending() => Some("was stopped"),
        State::Idle if is_halted => Some("was stopped at a ceiling"),
        _ => None,
    }
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let at_work: Vec<_> = (memory.sessions.values())
        .filter(|it| it.is_live() && fate(it).is_none())
        .filter_map(|it| it.post.as_ref().map(|post| (post.site.clone(), post.worker.clone())))
        .collect();
    for session in memory.sessions.values_mut().filter(|it| it.post.is_some()) {
        let (fate, key, is_lost) = (fate(session), session.key, session.state == State::Lost);
        let due = session.since
            + if is_lost && session.seen.stop_command.is_some() {
                liveness::RESPAWN
            } else {
                Span::ZERO
            };
        let Some(post) = &mut session.post else { continue };
        let Some(fate) = fate else {
            post.handing.take_if(|handing| !handing.busy && session.state == State::Working);
            continue;
        };
        let Some((entry, queue)) =
            pass.policy.queue(&post.site).zip(state(&memory.fleet.queues, &post.site))
        else {
            continue;
        };
        let handing =
            post.handing.get_or_insert(Handing { tries: 0, next_try: Some(due), busy: false });
        if handing.busy || handing.next_try.is_none_or(|at| !pass.reached(at)) {
            continue;
        }
        // With no claim file, a name is all that ties an order to it. A runner releases its own.
        let is_shared = at_work.contains(&(post.site.clone(), post.worker.clone()));
        let has_runner = session.seen.one_shot && entry.kind != QueueKind::Kraken;
        if post.task.is_none() && (has_runner || is_shared) {
            handing.next_try = None;
            continue;
        }
        let task =
            post.task.as_ref().or_else(|| queue.board.workers.get(&post.worker)?.task.as_ref());
        let losses = task.and_then(|task| queue.losses.get(task)).map_or(0, |(count, _)| *count);
        // A release is no expiry, so the queue itself would hand a deadly task out for ever.
        let release =
            entry.releases() && !(is_lost && losses + 1 >= entry.max_losses && task.is_some());
        (handing.busy, handing.tries) = (true, handing.tries + 1);
        let is_named = pass.policy.terms(&session.seen).worker == Some(post.worker.as_str());
        let job = QueueJob::HandBack {
            key,
            holder: Holder {
                worker: post.worker.clone(),
                sessions: session.conversations.clone(),
                owns_name: is_named && !is_shared,
            },
            reason: format!("fleet-atc: its session {fate}"),
            release,
        };
        pass.out.actions.push(Action::Queue(post.site.clone(), job));
    }
}

pub fn handed(
    pass: &mut Pass,
    memory: &mut Memory,
    key: SessionKey,
    result: Result<Handed, String>,
) -> Option<()> {
    let session = memory.sessions.get_mut(&key)?;
    let (fate, is_lost) = (fate(session).unwrap_or("was lost"), session.state == State::Lost);
    let post = session.post.as_mut()?;
    let handing = post.handing.as_mut()?;
    let (site, worker, tries) = (post.site.clone(), post.worker.clone(), handing.tries);
    let task = post.task.clone();
    handing.busy = false;
    handing.next_try = (result.is_err() && tries < TRIES)
        .then(|| pass.now + RETRY.times(f64::from(tries * tries)));
    let queue = memory.fleet.queues.iter_mut().find(|state| state.site == site)?;
    if let (Ok(Handed::Released(task) | Handed::Kept(task)), true) = (&result, is_lost) {
        let count = queue.losses.get(task).map_or(0, |(count, _)| *count);
        queue.losses.insert(task.clone(), (count + 1, pass.now));
    }
    let may_quote = pass.policy.channels().all(|channel| channel.excerpts);
    let titled = |task: &String| {
        let desk =
            queue.board.workers.values().find(|desk| desk.task.as_ref() == Some(task) && may_quote);
        desk.and_then(|desk| desk.title.as_ref())
            .map_or(task.clone(), |title| format!("{task} ({title})"))
    };
    let (action, what) = match &result {
        Ok(Handed::Nothing) if tries == 1 => {
            pass.log(
                Some(session),
                "not-released",
                format!("{worker} of {site} no longer holds task {}", task?),
            );
            return None;
        }
        Ok(Handed::Nothing) => (
            "release-failed",
            "Its claim has gone since a release failed, so see whether its task is free".into(),
        ),
        Ok(Handed::Released(task)) => (
            "released",
            format!(
                "Task {} has gone back to the queue, so if you resume the session, tell it not to go on with that",
                titled(task)
            ),
        ),
        Ok(Handed::Kept(task)) => {
            ("kept", format!("It still holds task {}, until its lease runs out", titled(task)))
        }
        Ok(Handed::Left) => ("released", "It has been signed off, and its mail waits".into()),
        Err(error) => {
            let next = if tries < TRIES {
                "That will be tried again"
            } else {
                "It is held until it runs out"
            };
            let task = task.as_ref().or_else(|| queue.board.workers.get(&worker)?.task.as_ref());
            let on = task.map_or(String::new(), |task| format!(" on task {task}"));
            ("release-failed", format!("Its lease{on} could not be handed back: {error}. {next}"))
        }
    };
    let text = format!("{} {fate}, as worker {worker} of {site}. {what}.", session.seen.name);
    pass.log(Some(session), action, &text);
    if result.is_ok() || [1, TRIES].contains(&tries) {
        notice(pass, memory, pass.policy.redactor.excerpt(&text));
    }
    Some(())
}
