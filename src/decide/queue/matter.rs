//! Makes needs of what a queue holds for a person, and takes an answer back to it.

use super::{state, wake};
use crate::decide::escalate::{Wanted, Wants};
use crate::decide::{Pass, command, outbox, thread};
use crate::model::{
    Action, Caller, ChannelId, Comment, Denial, Exit, Matter, Memory, NeedId, NeedKind, QueueJob,
    QueueState, Site, Span, text,
};

/// GitHub takes 65,536 characters in a comment.
const LONGEST: usize = 60_000;
/// A deadly task is reported for this long after its last loss.
const REPORTED_FOR: Span = Span::hours(24);

fn cause(site: &Site, id: &str) -> String {
    format!("queue {} {:?} {id}", site.name, site.dir)
}

pub fn wants(pass: &Pass, memory: &Memory, wants: &mut Wants) {
    for QueueState { site, board, losses, .. } in &memory.fleet.queues {
        let Some(entry) = pass.policy.queue(site) else { continue };
        for Matter { id, kind, text, .. } in &board.matters {
            wants.insert(cause(site, id), Wanted::of_queue(site, *kind, text.clone()));
        }
        let is_deadly = |(_, (count, at)): &(_, &(u32, _))| {
            *count >= entry.max_losses && pass.now < *at + REPORTED_FOR
        };
        for (task, (count, _)) in losses.iter().filter(is_deadly) {
            let text = format!(
                "{count} workers have been lost on task {task}, so it is no longer released, and nobody is woken for it. Change or close the task."
            );
            wants.insert(
                cause(site, &format!("deadly {task}")),
                Wanted::of_queue(site, NeedKind::Err, text),
            );
        }
    }
    for session in memory.sessions.values().filter(|it| wake::is_free(it)) {
        let Some(post) = session.post.as_ref().filter(|it| !it.wakes.is_empty()) else { continue };
        let Some((entry, queue)) =
            pass.policy.queue(&post.site).zip(state(&memory.fleet.queues, &post.site))
        else {
            continue;
        };
        let is_current =
            queue.board.at > session.since && memory.mail_for(session.key).next().is_none();
        if is_current && wake::is_spent(entry, post) && !wake::work(queue, entry, post).is_empty() {
            let text = format!(
                "Work waits for it in {}, and it has been woken as often as the policy allows (max_wakes, max_wakes_per_day).",
                post.site
            );
            wants.insert(
                format!("unwoken {}", session.key),
                Wanted::about(session, NeedKind::Err, text, false),
            );
        }
    }
}

/// The queue and the matter that a need stands for.
pub fn of(memory: &Memory, id: NeedId) -> Option<(Site, Matter)> {
    let need = memory.needs.get(&id)?;
    memory.fleet.queues.iter().find_map(|QueueState { site, board, .. }| {
        let matter = board.matters.iter().find(|matter| cause(site, &matter.id) == need.cause)?;
        Some((site.clone(), matter.clone()))
    })
}

pub fn answer(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    need: NeedId,
    written: &str,
    origin: Option<&ChannelId>,
) -> Result<(), Denial> {
    let (site, matter) =
        of(memory, need).ok_or(Exit::Missing.because("it is no longer being asked"))?;
    if matches!(caller, Caller::Agent(_)) {
        return Err(Exit::Refused
            .because("that answer is posted in the person's name, so only they can give it"));
    } else if text::squeezed(written).is_empty() || written.len() > LONGEST {
        return Err(Exit::Usage.because(format!("an answer has from 1 to {LONGEST} bytes")));
    }
    let (summary, sender) =
        (text::clip(&pass.policy.redactor.excerpt(written), 200), command::sender(memory, caller));
    pass.log(None, "answer", format!("{need} from {sender}: {summary}"));
    let thread = thread::of(memory, need);
    (thread.answered, thread.answer) = (true, Some(format!("{summary} (from {sender})")));
    if let Some(queue) = memory.fleet.queues.iter_mut().find(|it| it.site == site) {
        queue.comments.push(Comment { need, origin: origin.cloned(), busy: true });
    }
    let text = text::typeable(written).trim().to_owned();
    pass.out.actions.push(Action::Queue(site, QueueJob::Answer { need, matter, text }));
    Ok(())
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let orphans = memory.fleet.queues.iter().flat_map(|it| {
        it.comments.iter().filter(|it| !it.busy).map(|comment| (it.site.clone(), comment.need))
    });
    for (site, need) in orphans.collect::<Vec<_>>() {
        posted(
            pass,
            memory,
            &site,
            need,
            Err("the daemon was restarted in the middle of it".into()),
        );
    }
}

/// After a failure it may be answered again, since the queue is asked first whether it still waits.
pub fn posted(
    pass: &mut Pass,
    memory: &mut Memory,
    site: &Site,
    need: NeedId,
    result: Result<(), String>,
) {
    let queue = memory.fleet.queues.iter_mut().find(|it| it.site == *site);
    let comment = queue.and_then(|it| it.comments.extract_if(.., |it| it.need == need).next());
    let (action, words) = match &result {
        Ok(()) => ("answered", format!("Delivered to {site}, as a comment on the task.")),
        Err(why) => ("unanswered", format!("not delivered to {site}: {why}")),
    };
    if let Some(thread) = memory.threads.get_mut(&need).filter(|_| result.is_err()) {
        (thread.answered, thread.answer) = (false, None);
    }
    pass.log(None, action, &words);
    if let Some(channel) = comment.and_then(|comment| comment.origin) {
        outbox::reply(pass, memory, &channel, &words);
    }
    pass.out
        .answered
        .push((need, if result.is_ok() { Ok(words) } else { Err(Exit::Missing.because(words)) }));
}
