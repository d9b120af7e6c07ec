//! Wakes a worker that is idle while work waits for it.

use super::state;
use crate::decide::{Pass, mailbox};
use crate::model::prose::LastWords;
use crate::model::{
    Activity, Mail, Memory, Post, Purpose, QueueState, Rest, Route, Session, Span, Stage,
};
use crate::policy::Queue;

const DAY: Span = Span::hours(24);

/// Less any task that keeps killing its workers.
pub fn work(queue: &QueueState, entry: &Queue, post: &Post) -> Vec<String> {
    let is_deadly =
        |task: &String| queue.losses.get(task).is_some_and(|(count, _)| *count >= entry.max_losses);
    queue.board.waiting_for(&post.worker).into_iter().filter(|task| !is_deadly(task)).collect()
}

pub fn is_spent(entry: &Queue, post: &Post) -> bool {
    post.offered.1 >= entry.max_wakes || post.wakes.len() >= entry.max_wakes_per_day as usize
}

/// A person's interrupt, and a question to one, are not for us to talk over.
pub fn is_free(session: &Session) -> bool {
    let is_done = matches!(
        session.seen.activity,
        Activity::Idle(Rest::Fresh | Rest::Finished { words: LastWords::Statement(_), .. })
    );
    is_done
        && session.is_supervised()
        && !session.is_held()
        && !matches!(session.seen.route, Route::None(_))
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let workers: Vec<_> =
        memory.sessions.values().filter(|it| it.post.is_some()).map(|it| it.key).collect();
    for key in workers {
        let session = &memory.sessions[&key];
        let Some(mut post) = session.post.clone() else { continue };
        let Some((entry, queue)) =
            pass.policy.queue(&post.site).zip(state(&memory.fleet.queues, &post.site))
        else {
            continue;
        };
        let waiting = work(queue, entry, &post);
        let holds = post.task.is_some()
            || queue.board.workers.get(&post.worker).is_some_and(|it| it.task.is_some());
        post.wakes.retain(|at| pass.now < *at + DAY);
        let is_same_work =
            !waiting.is_empty() && waiting.iter().all(|task| post.offered.0.contains(task));
        if holds || (queue.error.is_none() && !is_same_work) {
            post.offered = Default::default();
        }
        let is_wanted = queue.error.is_none()
            && !waiting.is_empty()
            && !holds
            && is_free(session)
            && !memory.is_paused(session);
        // One task that anybody may take is worth one worker's turn.
        let is_coming = |other: &&Session| {
            let is_recent = |it: &Post| {
                it.site == post.site
                    && it.task.is_none()
                    && it.wakes.last().is_some_and(|at| pass.now < *at + entry.every.times(2.0))
            };
            other.key != key && other.is_live() && other.post.as_ref().is_some_and(is_recent)
        };
        let is_covered = !queue.board.startable.is_empty()
            && memory.sessions.values().filter(is_coming).count() >= waiting.len();
        let rested =
            post.wakes.last().map(|at| *at + entry.every.times(f64::from(post.offered.1.pow(2))));
        let is_due = is_wanted
            && !is_covered
            && !is_spent(entry, &post)
            && queue.board.at > session.since
            && memory.mail_for(key).next().is_none()
            && rested.is_none_or(|at| pass.reached(at));
        if is_due {
            pass.log(
                Some(session),
                "wake",
                format!("{} has work waiting: {}", post.site, waiting.join(", ")),
            );
            post.wakes.push(pass.now);
            post.offered = (waiting, post.offered.1 + 1);
            let since = session.since;
            let id =
                mailbox::queue(pass, memory, key, entry.wake_text(&post.worker), Purpose::Wake);
            memory.mailbox.entry(id).and_modify(|mail| mail.rest = Some(since));
        } else if !is_wanted {
            let is_unsent = |_: &_, it: &mut Mail| {
                (it.session, it.purpose, it.stage) == (key, Purpose::Wake, Stage::Waiting)
            };
            if memory.mailbox.extract_if(.., is_unsent).count() > 0 {
                post.wakes.pop();
                post.offered.1 = post.offered.1.saturating_sub(1);
            }
        }
        memory.sessions.entry(key).and_modify(|session| session.post = Some(post));
    }
}
