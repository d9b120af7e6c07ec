//! Puts an answer into a dialog, one guarded key at a time. No key is ever repeated: the next one
//! is chosen only once the screen shows what the last one did.

use std::time::{Duration, Instant};

use super::inspect::Pane;
use crate::act::route::driver::{CHANGED, Permit};
use crate::engine::{AnswerProgress, Answering, Keystroke, Purpose};
use crate::host::tmux::{self, Key};
use crate::model::{AnswerOrder, SendStep};

/// How long the screen may take to show the dialog, or what a key has done to it.
const REDRAW: Duration = Duration::from_secs(4);
/// A CLI ignores keys for a moment after it draws a dialog, as they were meant for something else.
const DEAF: Duration = Duration::from_millis(300);
const POLL: Duration = Duration::from_millis(20);
/// More than four questions of five options can take.
const MOST_KEYS: usize = 80;

impl Pane<'_> {
    /// The step under the CLI's key bindings. Text is pasted only if it can then be submitted.
    fn as_bound(&self, stroke: Keystroke, done: AnswerProgress) -> Result<Keystroke, String> {
        match stroke {
            Keystroke::Press(Key::Enter) if done.pasted => {
                self.key_for(Purpose::SubmitAnswer).map(Keystroke::Press)
            }
            Keystroke::Press(key) => self.key_for(Purpose::Menu(key)).map(Keystroke::Press),
            Keystroke::Paste(_) => self.key_for(Purpose::SubmitAnswer).and(Ok(stroke)),
            Keystroke::Nothing => Ok(stroke),
        }
    }

    /// `thread` is the conversation that the pane has to show, if it is only a viewer.
    pub async fn press_answer(
        &self,
        order: &AnswerOrder,
        thread: Option<&str>,
        permit: &Permit,
    ) -> Result<(), String> {
        let AnswerOrder { dialog, choices, .. } = order;
        let (mut done, mut before, mut keys) = (AnswerProgress::default(), None, 0);
        let mut deadline = Instant::now() + REDRAW;
        let mut is_new = order.is_new;
        while keys < MOST_KEYS {
            let checked = self.inspect().await.map_err(|it| it.to_string())?;
            if thread.is_some_and(|id| !checked.shows(id)) {
                return Err("its pane shows another session".into());
            }
            if keys == 0 {
                self.hands_off(&checked).await.map_err(|it| it.to_string())?;
            }
            let trouble = match checked.steer(Answering { dialog, choices, done }) {
                Err(trouble) => trouble,
                Ok((.., shown)) if before.as_ref() == Some(&shown) => {
                    "its dialog did not take a key"
                }
                Ok((next, ..)) if next.stroke == Keystroke::Nothing => return Ok(()),
                Ok(_) if std::mem::take(&mut is_new) => {
                    tokio::time::sleep(DEAF).await;
                    continue;
                }
                Ok((next, guard, shown)) => {
                    let stroke = self.as_bound(next.stroke, done)?;
                    let step = next.then.map_or(SendStep::Submitted, |_| SendStep::Ready);
                    permit.ask(step).await.map_err(|_| CHANGED)?;
                    let sent = match &stroke {
                        Keystroke::Press(key) => tmux::press(self.pane, *key, &guard).await,
                        Keystroke::Paste(text) => tmux::paste(self.pane, text, &guard).await,
                        Keystroke::Nothing => Ok(true),
                    };
                    match (sent, next.then) {
                        (Ok(false), _) => "its screen keeps changing",
                        // After an error the key may have gone or not, and the transcript will tell.
                        (_, None) => return Ok(()),
                        (Err(error), _) => return Err(error.to_string()),
                        (Ok(true), Some(then)) => {
                            if then.pasted && !done.pasted {
                                self.after_paste().await;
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
}
