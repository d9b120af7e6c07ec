//! Puts an answer into a dialog, one guarded key at a time. No key is ever repeated: the next one
//! is chosen only once the screen shows what the last one did.

use std::time::{Duration, Instant};

use super::gate::Recorder;
use super::{direct, inspect, keyboard};
use crate::engine::{Course, Done, Request, Stroke};
use crate::host::tmux;
use crate::model::{Errand, Form, Obstacle, Report, Route};
use crate::policy::Policy;

/// How long the screen may take to show the dialog, or what a key has done to it.
const REDRAW: Duration = Duration::from_secs(4);
/// A CLI ignores keys for a moment after it draws a dialog, as they were meant for something else.
const DEAF: Duration = Duration::from_millis(300);
const POLL: Duration = Duration::from_millis(20);
/// More than four questions of five options can take.
const MOST_KEYS: usize = 80;
const CHANGED: &str = "its dialog has changed, or the step could not be recorded";

/// The error is why the answer was not sent. Leave is asked with `Ready` for each key but the one
/// that sends the answer, and with `Submitted` for that.
pub async fn run(errand: &Errand, policy: &Policy, recorder: &impl Recorder) -> Result<(), String> {
    let Errand { job, dialog, choices, .. } = errand;
    let (viewer, thread) = match &job.route {
        // Only a viewer knows of the menu that follows a plan.
        Route::Server(address) if dialog.form == Form::Plan => (job.at_viewer(), Some(&address.id)),
        Route::Server(_) if recorder.ask(Report::Submitted).await => {
            return direct::request(job, Request::Answer(dialog.clone().into(), choices.clone()))
                .await;
        }
        Route::Server(_) => return Err(CHANGED.into()),
        _ => (None, None),
    };
    let job = viewer.as_ref().unwrap_or(job);
    let Route::Pane(pane) = &job.route else { return Err("it is in no tmux pane".into()) };
    let worded = Obstacle::into_words;
    let (mut done, mut before, mut keys) = (Done::default(), None, 0);
    let mut deadline = Instant::now() + REDRAW;
    let mut is_new = errand.is_new;
    while keys < MOST_KEYS {
        let sight = inspect::pane(job, pane, policy).await.map_err(worded)?;
        if thread.is_some_and(|id| !sight.shows(job, id)) {
            return Err("its pane shows another session".into());
        }
        if keys == 0 {
            keyboard::hands_off(job, pane, &sight, policy).await.map_err(worded)?;
        }
        let trouble = match sight.steer(job, Course { dialog, choices, done }, policy) {
            Err(trouble) => trouble,
            Ok((.., shown)) if before.as_ref() == Some(&shown) => "its dialog did not take a key",
            Ok((next, ..)) if next.stroke == Stroke::Nothing => return Ok(()),
            Ok(_) if std::mem::take(&mut is_new) => {
                tokio::time::sleep(DEAF).await;
                continue;
            }
            Ok((next, guard, shown)) => {
                let step = next.then.map_or(Report::Submitted, |_| Report::Ready);
                if !recorder.ask(step).await {
                    return Err(CHANGED.into());
                }
                let sent = match &next.stroke {
                    Stroke::Press(key) => tmux::press(pane, *key, &guard).await,
                    Stroke::Paste(text) => tmux::paste(pane, text, &guard).await,
                    Stroke::Nothing => Ok(true),
                };
                match (sent, next.then) {
                    (Ok(false), _) => "its screen keeps changing",
                    // After an error the key may have gone or not, and the transcript will tell.
                    (_, None) => return Ok(()),
                    (Err(error), _) => return Err(error.to_string()),
                    (Ok(true), Some(then)) => {
                        if then.pasted && !done.pasted {
                            tokio::time::sleep(policy.dialect(job.engine).enter_after.std()).await;
                        }
                        (done, before, keys) = (then, Some(shown), keys + 1);
                        deadline = Instant::now() + REDRAW;
                        continue;
                    }
                }
            }
        };
        if Instant::now() > deadline {
            return Err(trouble.into());
        }
        tokio::time::sleep(POLL).await;
    }
    Err("its dialog does not respond as expected".into())
}
