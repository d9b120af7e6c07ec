//! Makes needs of what a queue holds for a person, and takes an answer back to it.

use super::wake;
use crate::decide::needs::thread;
use crate::decide::pass::{Pass, Tell};
use crate::decide::send::message;
use crate::decide::want::{Wanted, Wants};
use crate::model::{
    Action, Caller, Cause, ChannelId, Comment, Denial, Event, Exit, Memory, NeedId, NeedKind,
    QueueId, QueueItem, QueueJob, QueueState, Span, text, turn_down,
};

/// GitHub takes 65,536 characters in a comment.
const LONGEST: usize = 60_000;
/// A deadly task is reported for this long after its last loss.
const REPORTED_FOR: Span = Span::hours(24);

pub fn wants(pass: &Pass, memory: &Memory, wants: &mut Wants) {
    for QueueState { queue_id, snapshot, losses, .. } in &memory.queues {
        let Some(entry) = pass.policy.queue(queue_id) else { continue };
        for QueueItem { id, kind, text, .. } in &snapshot.items {
            let need = Wanted::named(queue_id, *kind, text.clone()).quiet(*kind == NeedKind::Idle);
            let need = Wanted { is_open: *kind == NeedKind::Ask, ..need };
            wants.insert(Cause::QueueItem(queue_id.clone(), id.clone()), need);
        }
        let is_deadly = |(_, (count, at)): &(_, &(u32, _))| {
            *count >= entry.max_losses && pass.now < *at + REPORTED_FOR
        };
        for (task, (count, _)) in losses.iter().filter(is_deadly) {
            let text = format!(
                "{count} workers have been lost on task {task}, so it is no longer released, and nobody is woken for it. Change or close the task."
            );
            let cause = Cause::DeadlyTask(queue_id.clone(), task.clone());
            wants.insert(cause, Wanted::named(queue_id, NeedKind::Err, text));
        }
    }
    for session in memory.sessions.awake().filter(|it| wake::is_free(it)) {
        let Some(worker) = session.worker.as_deref().filter(|it| !it.wakes.is_empty()) else {
            continue;
        };
        let Some(entry) = pass.policy.queue(&worker.queue_id) else { continue };
        let Some(queue) = memory.queue(&worker.queue_id) else { continue };
        let is_current =
            queue.snapshot.at > session.since && memory.mail_for(session.key).next().is_none();
        if is_current
            && wake::is_spent(entry, worker)
            && !wake::work(queue, entry, worker).is_empty()
        {
            let text = format!(
                "Work waits for it in {}, and it has been woken as often as the policy allows (max_wakes, max_wakes_per_day).",
                worker.queue_id
            );
            wants.insert(Cause::Unwoken(session.key), Wanted::about(session, NeedKind::Err, text));
        }
    }
}

/// The queue and the item that a need stands for.
pub fn of(memory: &Memory, id: NeedId) -> Option<(QueueId, QueueItem)> {
    let Cause::QueueItem(queue, item) = &memory.needs.get(&id)?.cause else { return None };
    let found = memory.queue(queue)?.snapshot.items.iter().find(|it| it.id == *item)?;
    Some((queue.clone(), found.clone()))
}

pub fn answer(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    need: NeedId,
    written: &str,
    origin: Option<&ChannelId>,
) -> Result<(), Denial> {
    let (queue_id, item) =
        of(memory, need).ok_or(Exit::Missing.because("it is no longer being asked"))?;
    if caller.is_agent() {
        turn_down!(Refused, "that answer is posted in the person's name, so only they can give it");
    } else if text::squeezed(written).is_empty() || written.len() > LONGEST {
        turn_down!(Usage, "an answer has from 1 to {LONGEST} bytes");
    }
    let (summary, sender) =
        (text::clip(&pass.excerpt(written), 200), message::sender(memory, caller));
    pass.log(None, Event::Answer { need, sender: &sender, summary: &summary });
    let thread = thread::of(memory, need);
    (thread.answered, thread.answer) = (true, Some(format!("{summary} (from {sender})")));
    if let Some(queue) = memory.queues.iter_mut().find(|it| it.queue_id == queue_id) {
        queue.comments.push(Comment { need, origin: origin.cloned(), busy: true });
    }
    let text = text::typeable(written).trim().to_owned();
    pass.act(Action::Queue(queue_id, QueueJob::Answer { need, item, text }));
    Ok(())
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let orphans = memory.queues.iter().flat_map(|it| {
        it.comments.iter().filter(|it| !it.busy).map(|comment| (it.queue_id.clone(), comment.need))
    });
    for (queue_id, need) in orphans.collect::<Vec<_>>() {
        let why = "the daemon was restarted in the middle of it";
        posted(pass, memory, &queue_id, need, Err(why.into()));
    }
}

/// After a failure it may be answered again, since the queue is asked first whether it still waits.
pub fn posted(
    pass: &mut Pass,
    memory: &mut Memory,
    queue_id: &QueueId,
    need: NeedId,
    result: Result<(), String>,
) {
    let queue = memory.queues.iter_mut().find(|it| it.queue_id == *queue_id);
    let comment = queue.and_then(|it| it.comments.extract_if(.., |it| it.need == need).next());
    let result = result
        .map(|()| format!("Delivered to {queue_id}, as a comment on the task."))
        .map_err(|why| format!("not delivered to {queue_id}: {why}"));
    if let Some(thread) = memory.threads.get_mut(&need).filter(|_| result.is_err()) {
        (thread.answered, thread.answer) = (false, None);
    }
    pass.log(None, Event::Answered(result.as_deref().map_err(String::as_str)));
    let (Ok(words) | Err(words)) = result.clone();
    pass.to_tell.extend(comment.and_then(|it| Some(Tell::Reply(it.origin?, words))));
    pass.out.answered.push((need, result.map_err(|words| Exit::Missing.because(words))));
}
