//! Sends text through a pane: paste it into an empty box, see it there, and press Enter.

use std::time::{Duration, Instant};

use super::gate::Recorder;
use super::inspect::{self, Sight};
use super::keyboard;
use crate::engine::{Input, View};
use crate::host::tmux::{self, Key};
use crate::model::{Job, Obstacle, PaneRef, Report, text};
use crate::policy::Policy;

/// How long a CLI on a busy machine may take to draw what a key has done.
const REDRAW: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(25);

pub async fn send(
    job: &Job,
    pane: &PaneRef,
    policy: &Policy,
    recorder: &impl Recorder,
) -> Option<Report> {
    let sight = match clear_sight(job, pane, policy).await {
        Ok(sight) => sight,
        Err(obstacle) => return Some(Report::Refused(obstacle)),
    };
    match (&sight.view, sight.guard(job, policy)) {
        (View::Prompt { input: Input::Empty, .. }, Some(guard)) => {
            recorder.ask(Report::Ready).await.then_some(())?;
            match tmux::paste(pane, &job.text, &guard).await {
                Ok(false) => Some(Report::Untyped),
                // After an error the text may be there or not, and the box will tell.
                Ok(true) | Err(_) => {
                    tokio::time::sleep(policy.dialect(job.engine).enter_after.std()).await;
                    submit(job, pane, policy, recorder, true).await
                }
            }
        }
        (View::LimitMenu { .. }, Some(guard)) if job.may_dismiss => {
            recorder.ask(Report::Dismissing).await.then_some(())?;
            let _ = tmux::press(pane, Key::Escape, &guard).await;
            Some(Report::Dismissed)
        }
        (view, _) => Some(Report::Refused(inspect::in_the_way(view))),
    }
}

pub async fn finish(
    job: &Job,
    pane: &PaneRef,
    policy: &Policy,
    recorder: &impl Recorder,
) -> Option<Report> {
    match clear_sight(job, pane, policy).await {
        Ok(_) => submit(job, pane, policy, recorder, false).await,
        Err(obstacle) => Some(Report::Refused(obstacle)),
    }
}

async fn clear_sight(job: &Job, pane: &PaneRef, policy: &Policy) -> Result<Sight, Obstacle> {
    let sight = inspect::pane(job, pane, policy).await?;
    if !holds(&sight.view, &job.text, false) {
        keyboard::hands_off(job, pane, &sight, policy).await?;
    }
    Ok(sight)
}

/// `just_pasted` is set if this very attempt saw the box empty and pasted into it.
async fn submit(
    job: &Job,
    pane: &PaneRef,
    policy: &Policy,
    recorder: &impl Recorder,
    just_pasted: bool,
) -> Option<Report> {
    let deadline = Instant::now() + REDRAW;
    loop {
        let sight = match inspect::pane(job, pane, policy).await {
            Ok(sight) => sight,
            Err(obstacle) => return Some(Report::Refused(obstacle)),
        };
        let ours = holds(&sight.view, &job.text, just_pasted);
        if let Some(guard) = sight.guard(job, policy).filter(|_| ours) {
            recorder.ask(Report::Pasted).await.then_some(())?;
            if tmux::press(pane, Key::Enter, &guard).await != Ok(false) {
                return Some(Report::Submitted);
            }
        }
        if Instant::now() > deadline || !(just_pasted || ours) {
            let reason = if ours {
                "its screen keeps changing"
            } else {
                "its input box does not hold exactly that text, which may have been left in the pane; Enter was not pressed"
            };
            return Some(Report::Stuck(reason.into()));
        }
        tokio::time::sleep(POLL).await;
    }
}

/// A token or a tail could be anyone's text, unless we have only just put ours there.
fn holds(view: &View, ours: &str, just_pasted: bool) -> bool {
    let View::Prompt { input, .. } = view else { return false };
    match input {
        Input::Empty => false,
        Input::Text(shown) => text::squeezed(shown) == text::squeezed(ours),
        Input::Tail(shown) => {
            just_pasted
                && !shown.is_empty()
                && text::squeezed(ours).ends_with(&text::squeezed(shown))
        }
        Input::Pasted => just_pasted,
    }
}
