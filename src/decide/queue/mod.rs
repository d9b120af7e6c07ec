//! Looks after the sessions that are workers of a queue.

mod lease;
pub mod matter;
mod wake;

use super::Pass;
use crate::model::{
    Board, Handed, Memory, Observation, Post, QueueJob, QueueState, Session, Site, Span,
};

/// A task's losses are forgotten after this.
const REMEMBERED_FOR: Span = Span::hours(7 * 24);

pub fn update(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    take_boards(pass, memory, observation);
    tie(pass, memory, observation);
    lease::update(pass, memory);
    wake::update(pass, memory);
    matter::update(pass, memory);
}

/// Takes the result of a job.
pub fn done(
    pass: &mut Pass,
    memory: &mut Memory,
    site: &Site,
    job: QueueJob,
    result: Result<Handed, String>,
) {
    match job {
        QueueJob::HandBack { key, .. } => drop(lease::handed(pass, memory, key, result)),
        QueueJob::Answer { need, .. } => matter::posted(pass, memory, site, need, result.map(drop)),
    }
}

pub fn state<'a>(states: &'a [QueueState], site: &Site) -> Option<&'a QueueState> {
    states.iter().find(|state| state.site == *site)
}

/// What a session is told after an error, if it is a worker.
pub fn retry_text(pass: &Pass, session: &Session) -> Option<String> {
    let post = session.post.as_ref()?;
    Some(pass.policy.queue(&post.site)?.retry_text(&post.worker))
}

fn take_boards(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    let states = &mut memory.fleet.queues;
    let is_watched = |site: &Site| {
        observation.boards.is_empty() || observation.boards.iter().any(|(it, _)| it == site)
    };
    states.retain(|state| pass.policy.queue(&state.site).is_some() && is_watched(&state.site));
    for (site, result) in &observation.boards {
        if state(states, site).is_none() {
            let (board, losses, comments) = Default::default();
            let error = Some("it has not been read yet".into());
            states.push(QueueState { site: site.clone(), board, error, losses, comments });
        }
        let Some(state) = states.iter_mut().find(|state| state.site == *site) else { continue };
        state.losses.retain(|_, (_, at)| pass.now < *at + REMEMBERED_FOR);
        match result {
            Some(Ok(board)) => {
                (state.board, state.error) = (fit_to_store(pass, board.clone()), None)
            }
            Some(Err(error)) => {
                let error = Some(pass.policy.redactor.excerpt(error));
                if state.error != error {
                    pass.log(
                        None,
                        "queue-unknown",
                        format!("{site}: {}", error.as_deref().unwrap_or_default()),
                    );
                }
                state.error = error;
            }
            None => {}
        }
    }
}

fn fit_to_store(pass: &Pass, mut board: Board) -> Board {
    let titles = board.workers.values_mut().filter_map(|desk| desk.title.as_mut());
    for text in titles.chain(board.matters.iter_mut().map(|matter| &mut matter.text)) {
        *text = pass.policy.redactor.excerpt(text);
    }
    board
}

fn tie(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    for session in memory.sessions.values_mut() {
        session.post.take_if(|post| pass.policy.queue(&post.site).is_none());
        if observation.boards.is_empty() {
            continue;
        }
        // A claim file names no project, so of several entries the one whose board has it is meant.
        let ties =
            observation.ties.iter().filter(|tie| session.conversations.contains(&tie.session));
        let found = ties.min_by_key(|tie| {
            let is_listed = state(&memory.fleet.queues, &tie.site)
                .is_some_and(|it| it.board.workers.contains_key(&tie.worker));
            (!is_listed, session.post.as_ref().is_none_or(|post| post.site != tie.site))
        });
        let ruled = || {
            let terms = pass.policy.terms(&session.seen);
            let entry = pass.policy.queue_of_rule(terms.queue).filter(|_| session.is_live())?;
            Some((pass.policy.site(entry), terms.worker?.to_owned()))
        };
        if let Some((site, worker)) =
            found.map(|tie| (tie.site.clone(), tie.worker.clone())).or_else(ruled)
            && session
                .post
                .as_ref()
                .is_none_or(|post| (&post.site, &post.worker) != (&site, &worker))
        {
            pass.log(Some(session), "worker", format!("{worker} of {site}"));
            let (task, wakes, offered, handing) = Default::default();
            session.post = Some(Post { site, worker, task, wakes, offered, handing });
        }
        // Its name has gone to another session.
        let is_taken = |post: &mut Post| {
            found.is_none()
                && observation
                    .ties
                    .iter()
                    .any(|it| (&it.site, &it.worker) == (&post.site, &post.worker))
        };
        if pass.policy.terms(&session.seen).worker.is_none() {
            session.post.take_if(is_taken);
        }
        if let Some(post) = &mut session.post {
            post.task = found.and_then(|tie| tie.task.clone());
        }
    }
}
