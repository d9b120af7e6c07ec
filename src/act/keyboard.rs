//! Whether a person is typing in a pane. The terminal's access time tells only that some input has
//! come, which may be the mouse or a change of focus, so the screen has to show it too.

use std::time::Duration;

use jiff::Timestamp;

use super::inspect::{self, Sight};
use crate::engine::{Input, View};
use crate::model::{Job, Obstacle, PaneRef, Route, Span};
use crate::policy::Policy;

/// The kernel moves a terminal's access time only when the clock has entered a new step.
const ATIME_STEP: i64 = 8;
/// The time that the CLI may take to read a key of ours.
const OWN_KEY: Span = Span::secs(1);
/// A person who has changed nothing for this long has stopped typing.
const PAUSE: Span = Span::millis(1200);
const POLL: Duration = Duration::from_millis(100);

/// The latest that a key can have come, by this access time.
fn step_ends(input_at: Timestamp) -> Timestamp {
    input_at + Span::secs(ATIME_STEP - input_at.as_second() % ATIME_STEP)
}

/// Whether our own keys, or a prompt that was submitted, account for it.
pub fn is_explained(job: &Job, input_at: Timestamp) -> bool {
    job.touched_at.is_some_and(|at| input_at <= at + OWN_KEY)
}

/// Set while input that nothing explains is within the person's grace.
pub fn grace_ends(job: &Job, input_at: Option<Timestamp>) -> Option<Timestamp> {
    let until = step_ends(input_at.filter(|&at| !is_explained(job, at))?) + job.human_grace;
    (job.human_grace > Span::ZERO && Timestamp::now() < until).then_some(until)
}

pub fn has_draft(view: &View) -> bool {
    matches!(view, View::Prompt { input, .. } if *input != Input::Empty)
}

/// Whether what keys would change does change before a pause has passed, or `until` has come.
async fn changes(
    job: &Job,
    pane: &PaneRef,
    from: &Sight,
    until: Timestamp,
    policy: &Policy,
) -> bool {
    let now = Timestamp::now();
    if from.input_at().is_none_or(|at| now > step_ends(at) + PAUSE) {
        return false;
    }
    while (now..until.min(now + PAUSE)).contains(&Timestamp::now()) {
        tokio::time::sleep(POLL).await;
        let Ok(sight) = inspect::pane(job, pane, policy).await else { return false };
        let is_same = match (&from.view, &sight.view) {
            (View::Prompt { input: before, .. }, View::Prompt { input, .. }) => before == input,
            (before, view) => before == view,
        };
        if !is_same {
            return true;
        }
    }
    false
}

/// Refuses while a person is typing, and for their grace after that.
pub async fn hands_off(
    job: &Job,
    pane: &PaneRef,
    sight: &Sight,
    policy: &Policy,
) -> Result<(), Obstacle> {
    if job.human_grace > Span::ZERO && sight.input_at().is_none() {
        return Err(Obstacle::Blocked(
            "its terminal does not tell when a person last typed".into(),
        ));
    }
    match grace_ends(job, sight.input_at()) {
        Some(until) if has_draft(&sight.view) || changes(job, pane, sight, until, policy).await => {
            Err(Obstacle::Typing { until })
        }
        _ => Ok(()),
    }
}

/// Returns once no draft is growing in its pane, or at `until`.
pub async fn wait_for_pause(job: &Job, until: Timestamp, policy: &Policy) {
    let Route::Pane(pane) = &job.route else { return };
    while let Ok(sight) = inspect::pane(job, pane, policy).await
        && has_draft(&sight.view)
        && changes(job, pane, &sight, until, policy).await
    {}
}
