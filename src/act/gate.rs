//! The one way in which text reaches a session, whoever it is from.
//!
//! The gate checks what only the machine can tell: the process, the pane and the screen. Before
//! each step that sends a key it asks the loop for leave, and the loop grants that only after it has
//! read the engine's files again and recorded the step.

use std::future::Future;

use super::{broker, direct, inspect, keyboard, socket, typing};
use crate::engine::{Input, View};
use crate::model::{Job, Obstacle, Report, Route};
use crate::policy::Policy;

/// The loop, as the gate sees it.
pub trait Recorder {
    /// Whether the next step may be taken.
    fn ask(&self, report: Report) -> impl Future<Output = bool>;
}

/// Returns the last step's report, or `None` if leave was refused.
pub async fn send(job: &Job, policy: &Policy, recorder: &impl Recorder) -> Option<Report> {
    match &job.route {
        Route::Pane(pane) => typing::send(job, pane, policy, recorder).await,
        Route::Socket(path) => socket::send(job, path, recorder).await,
        Route::Broker { port, peer } => broker::send(job, *port, peer, recorder).await,
        Route::Server(_) | Route::Queue(_) => direct::send(job, recorder).await,
        Route::None(reason) => Some(Report::Refused(Obstacle::Blocked(reason.clone()))),
    }
}

/// Completes a send that an earlier attempt, or an earlier daemon, left half done.
pub async fn finish(job: &Job, policy: &Policy, recorder: &impl Recorder) -> Option<Report> {
    match &job.route {
        Route::Pane(pane) => typing::finish(job, pane, policy, recorder).await,
        _ => Some(Report::Stuck("its transcript does not show it".into())),
    }
}

/// Makes the checks of `send`, and sends nothing.
pub async fn rehearse(job: &Job, policy: &Policy) -> Result<(), Obstacle> {
    let pane = match &job.route {
        Route::Pane(pane) => pane,
        Route::Server(_) | Route::Queue(_) => return direct::check(job).await,
        _ => return inspect::process(job).map(drop),
    };
    let sight = inspect::pane(job, pane, policy).await?;
    keyboard::hands_off(job, pane, &sight, policy).await?;
    match sight.view {
        View::Prompt { input: Input::Empty, .. } => Ok(()),
        View::LimitMenu { .. } if job.may_dismiss => Ok(()),
        other => Err(inspect::in_the_way(&other)),
    }
}
