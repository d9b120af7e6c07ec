//! Words how the queues and their workers stand.

use serde_json::{Value, json};

use super::output;
use super::state::View;
use crate::decide::queue;
use crate::model::{Desk, NeedKind, Post, QueueState, Session};

/// `None` for its waiting work, while the queue cannot be read.
fn standing<'a>(view: &'a View, post: &Post) -> (Option<&'a Desk>, Option<usize>) {
    let state = queue::state(&view.memory.fleet.queues, &post.site).filter(|it| it.error.is_none());
    let desk = state.and_then(|it| it.board.workers.get(&post.worker));
    (desk, state.map(|it| it.board.waiting_for(&post.worker).len()))
}

pub fn worker_json(view: &View, session: &Session) -> Option<Value> {
    let post = session.post.as_ref()?;
    let (desk, waiting) = standing(view, post);
    Some(json!({
        "queue": post.site.to_string(),
        "name": post.worker,
        "task": post.task.as_ref().or(desk.and_then(|it| it.task.as_ref())),
        "lease_ends": desk.and_then(|it| it.lease_ends).map(output::stamp),
        "waiting": waiting,
        "parked": session.seen.tags.is_parked,
    }))
}

pub fn worker(view: &View, session: &Session) -> Option<String> {
    let post = session.post.as_ref()?;
    let (desk, waiting) = standing(view, post);
    let task = post.task.as_ref().or(desk.and_then(|it| it.task.as_ref()));
    let lease = desk.and_then(|it| it.lease_ends).map(|at| match at > view.now {
        true => format!("lease ends {}", output::countdown(at, view.now)),
        false => "lease expired".into(),
    });
    let parts = [
        task.map(|task| format!("task {task}")),
        lease,
        session.seen.tags.is_parked.then(|| "parked".into()),
        Some(waiting.map_or("queue unknown".into(), |count| format!("{count} waiting"))),
    ];
    Some(format!("{}: {}", post.worker, parts.into_iter().flatten().collect::<Vec<_>>().join(", ")))
}

fn reviews(state: &QueueState) -> impl Iterator<Item = &str> {
    state.board.matters.iter().filter(|it| it.kind == NeedKind::Idle).map(|it| it.task.as_str())
}

pub fn json(state: &QueueState) -> Value {
    let startable = state.error.is_none().then_some(&state.board.startable);
    json!({"name": state.site.to_string(), "error": state.error, "startable": startable, "review": Vec::from_iter(reviews(state))})
}

pub fn line(state: &QueueState) -> Option<String> {
    let (site, reviews) = (&state.site, Vec::from_iter(reviews(state)));
    match &state.error {
        Some(error) => Some(format!("The queue {site} is unknown: {error}")),
        None => (!reviews.is_empty())
            .then(|| format!("In {site}, these wait for review: {}.", reviews.join(", "))),
    }
}
