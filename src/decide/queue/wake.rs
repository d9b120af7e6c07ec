//! Wakes a worker that is idle while work waits for it.

use crate::decide::pass::Pass;
use crate::decide::send::mailbox;
use crate::model::prose::LastWords;
use crate::model::{
    Ability, Activity, Event, Mail, Memory, Purpose, QueueState, QueueWorker, Rest, Session, Span,
    Stage,
};
use crate::policy::Queue;

const DAY: Span = Span::hours(24);

/// Less any task that keeps killing its workers.
pub fn work(queue: &QueueState, entry: &Queue, worker: &QueueWorker) -> Vec<String> {
    let is_deadly =
        |task: &String| queue.losses.get(task).is_some_and(|(count, _)| *count >= entry.max_losses);
    queue.snapshot.waiting_for(&worker.name).into_iter().filter(|task| !is_deadly(task)).collect()
}

pub fn is_spent(entry: &Queue, worker: &QueueWorker) -> bool {
    worker.offered.1 >= entry.max_wakes || worker.wakes.len() >= entry.max_wakes_per_day as usize
}

/// A person's interrupt, and a question to one, are not for us to talk over.
pub fn is_free(session: &Session) -> bool {
    let is_done = matches!(
        session.seen.activity,
        Activity::Idle(Rest::Fresh | Rest::Finished { words: LastWords::Statement(_), .. })
    );
    let can_hear = session.seen.routes.can(Ability::Send);
    is_done && can_hear && session.is_supervised() && !session.is_held()
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    for key in memory.awake_where(|it| it.worker.is_some()) {
        let session = &memory.sessions[&key];
        let Some(mut worker) = session.worker.clone() else { continue };
        let Some(entry) = pass.policy.queue(&worker.queue_id) else { continue };
        let Some(queue) = memory.queue(&worker.queue_id) else { continue };
        let waiting = work(queue, entry, &worker);
        let holds = queue.task_of(&worker).is_some();
        worker.wakes.retain(|at| pass.now < *at + DAY);
        let is_same_work =
            !waiting.is_empty() && waiting.iter().all(|task| worker.offered.0.contains(task));
        if holds || (queue.error.is_none() && !is_same_work) {
            worker.offered = Default::default();
        }
        let has_work = queue.error.is_none() && !waiting.is_empty() && !holds;
        let is_wanted = has_work && is_free(session) && !memory.is_paused(session);
        // One task that anybody may take is worth one worker's turn.
        let is_coming = |other: &&Session| {
            let is_recent = |it: &QueueWorker| {
                it.queue_id == worker.queue_id
                    && it.task.is_none()
                    && it.wakes.last().is_some_and(|at| pass.now < *at + entry.every.times(2.0))
            };
            other.key != key && other.is_live() && other.worker.as_deref().is_some_and(is_recent)
        };
        let is_covered = !queue.snapshot.startable.is_empty()
            && memory.sessions.values().filter(is_coming).count() >= waiting.len();
        let rest = || entry.every.times(f64::from(worker.offered.1.pow(2)));
        let is_current = queue.snapshot.at > session.since && memory.mail_for(key).next().is_none();
        let is_due = is_wanted && is_current && !is_covered && !is_spent(entry, &worker);
        if is_due && worker.wakes.last().is_none_or(|&at| pass.reached(at + rest())) {
            pass.log(Some(session), Event::Wake(&worker.queue_id, &waiting));
            worker.wakes.push(pass.now);
            worker.offered = (waiting, worker.offered.1 + 1);
            let since = session.since;
            let id =
                mailbox::queue(pass, memory, key, entry.wake_text(&worker.name), Purpose::Wake);
            memory.mailbox.get_mut(&id).into_iter().for_each(|mail| mail.rest = Some(since));
        } else if !is_wanted {
            let is_unsent = |_: &_, it: &mut Mail| {
                (it.session, it.purpose, it.stage) == (key, Purpose::Wake, Stage::Waiting)
            };
            if !memory.mailbox.extract(is_unsent).is_empty() {
                worker.wakes.pop();
                worker.offered.1 = worker.offered.1.saturating_sub(1);
            }
        }
        memory.sessions.change(key, |session| session.worker = Some(worker));
    }
}
