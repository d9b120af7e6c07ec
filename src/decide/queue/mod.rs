//! Looks after the sessions that are workers of a queue.

pub mod item;
pub mod lease;
mod wake;

use crate::decide::pass::Pass;
use crate::model::{
    Event, Memory, QueueId, QueueSnapshot, QueueState, QueueWorker, Span, WorkerLink,
};

/// A task's losses are forgotten after this.
const REMEMBERED_FOR: Span = Span::hours(7 * 24);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    take_snapshots(pass, memory);
    link(pass, memory);
    lease::update(pass, memory);
    wake::update(pass, memory);
    item::update(pass, memory);
}

fn take_snapshots(pass: &mut Pass, memory: &mut Memory) {
    let states = &mut memory.queues;
    let snapshots = &pass.observation.snapshots;
    let is_watched = |id: &QueueId| snapshots.is_empty() || snapshots.iter().any(|it| it.0 == *id);
    states.retain(|it| pass.policy.queue(&it.queue_id).is_some() && is_watched(&it.queue_id));
    for (queue_id, result) in snapshots {
        if states.iter().all(|it| it.queue_id != *queue_id) {
            let (queue_id, error) = (queue_id.clone(), Some("it has not been read yet".into()));
            states.push(QueueState { queue_id, error, ..QueueState::default() });
        }
        let Some(state) = states.iter_mut().find(|it| it.queue_id == *queue_id) else {
            continue;
        };
        state.losses.retain(|_, (_, at)| pass.now < *at + REMEMBERED_FOR);
        match result {
            Some(Ok(snapshot)) => {
                (state.snapshot, state.error) = (fit_to_store(pass, snapshot.clone()), None)
            }
            Some(Err(error)) => {
                let error = pass.excerpt(error);
                if state.error.as_ref() != Some(&error) {
                    pass.log(None, Event::QueueUnknown(queue_id, &error));
                }
                state.error = Some(error);
            }
            None => {}
        }
    }
}

fn fit_to_store(pass: &Pass, mut snapshot: QueueSnapshot) -> QueueSnapshot {
    let titles = snapshot.workers.values_mut().filter_map(|status| status.title.as_mut());
    for text in titles.chain(snapshot.items.iter_mut().map(|item| &mut item.text)) {
        *text = pass.excerpt(text);
    }
    snapshot
}

fn link(pass: &mut Pass, memory: &mut Memory) {
    let observation = pass.observation;
    for session in memory.sessions.awake_mut() {
        session.worker.take_if(|worker| pass.policy.queue(&worker.queue_id).is_none());
        if observation.snapshots.is_empty() {
            continue;
        }
        // A claim file names no project, so of several entries the one whose snapshot has it is meant.
        let links =
            observation.links.iter().filter(|link| session.conversations.contains(&link.session));
        let found = links.min_by_key(|link| {
            let is_listed = memory.queues.iter().any(|it| {
                it.queue_id == link.queue_id && it.snapshot.workers.contains_key(&link.worker)
            });
            let is_its = session.worker.as_deref().is_some_and(|it| it.queue_id == link.queue_id);
            (!is_listed, !is_its)
        });
        let ruled = || {
            let terms = pass.terms(session);
            let entry = pass.policy.queue_of_rule(terms.queue).filter(|_| session.is_live())?;
            Some((pass.policy.queue_id(entry), terms.worker?.to_owned()))
        };
        let place = found.map(|link| (link.queue_id.clone(), link.worker.clone())).or_else(ruled);
        let before = session.worker.as_deref().map(|it| (it.queue_id.clone(), it.name.clone()));
        if let Some((queue_id, name)) = place.filter(|place| Some(place) != before.as_ref()) {
            pass.log(Some(session), Event::Worker(&name, &queue_id));
            session.worker = Some(QueueWorker { queue_id, name, ..Default::default() }.into());
        }
        // Its name has gone to another session.
        let is_taken = |worker: &mut QueueWorker| {
            let names_it =
                |it: &WorkerLink| it.queue_id == worker.queue_id && it.worker == worker.name;
            found.is_none() && observation.links.iter().any(names_it)
        };
        if pass.terms(session).worker.is_none() {
            session.worker.take_if(|worker| is_taken(worker));
        }
        if let Some(worker) = &mut session.worker {
            worker.task = found.and_then(|link| link.task.clone());
        }
    }
}
