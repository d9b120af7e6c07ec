//! Sends text through a pane: paste it into an empty box, see it there, and press Enter.

use std::time::{Duration, Instant};

use super::inspect::{self, CheckedPane, Pane};
use crate::act::route::driver::{Permit, Unsent};
use crate::engine::{Input, Purpose, View};
use crate::host::key::Stroke;
use crate::host::tmux::{self, Guard, Key};
use crate::model::{Obstacle, SendStep, text};

/// How long a CLI on a busy machine may take to draw what a key has done.
const REDRAW: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(25);
const ONLY_TAB: &str = "its key bindings leave only Tab to submit with, which would complete a command and not run it; restart it with another key bound";
const NOT_ITS_PROMPT: &str = "its input box holds text that cannot be shown to be exactly its prompt, as after a long paste; if it is, press Enter there";

impl Pane<'_> {
    pub async fn type_text(&self, text: &str, permit: &Permit) -> Result<SendStep, Unsent> {
        let checked = self.inspect_untouched(text).await?;
        match (&checked.view, checked.guard()) {
            (View::Prompt { input: Input::Empty, .. }, Some(guard)) => {
                let key = self.key_for(Purpose::Submit).map_err(Obstacle::Unusable)?;
                if key == Key::Tab && text.starts_with('/') {
                    return Err(Obstacle::Unusable(ONLY_TAB.into()).into());
                }
                let guard = match ignores_paste(&checked) {
                    true => self.start_inserting(&guard).await?,
                    false => guard,
                };
                let pasted = &format!("{text}{}", self.ending(text, key));
                permit.ask(SendStep::Ready).await?;
                // After an error the text may be there or not, and the box will tell.
                if tmux::paste(self.pane, pasted, &guard).await == Ok(false) {
                    return Ok(SendStep::Untyped);
                }
                self.after_paste().await;
                match self.submit(text, key, permit, true).await? {
                    SendStep::Stuck(_) if self.paste_again(pasted, permit).await? => {
                        self.submit(text, key, permit, true).await
                    }
                    step => Ok(step),
                }
            }
            (view, Some(guard)) if self.holds_returned_prompt(view) => {
                let key = self.key_for(Purpose::Submit).map_err(Obstacle::Unusable)?;
                permit.ask(SendStep::Ready).await?;
                self.resubmit(key, &guard, permit).await
            }
            (View::LimitMenu { .. }, Some(guard)) if self.to.may_dismiss => {
                let key = self.key_for(Purpose::Menu(Key::Escape)).map_err(Obstacle::Unusable)?;
                permit.ask(SendStep::Dismissing).await?;
                let _ = tmux::press(self.pane, key, &guard).await;
                Ok(SendStep::Dismissed)
            }
            (View::Prompt { .. }, _) if self.to.returned_prompt.is_some() => {
                Err(Obstacle::Blocked(NOT_ITS_PROMPT.into()).into())
            }
            (view, _) => Err(inspect::in_the_way(view).into()),
        }
    }

    /// For a CLI that can drop a paste, if its box has stayed empty. Returns whether it was done.
    async fn paste_again(&self, text: &str, permit: &Permit) -> Result<bool, Unsent> {
        if !self.policy.dialect(self.to.engine).drops_pastes {
            return Ok(false);
        }
        let Ok(checked) = self.inspect_untouched(text).await else { return Ok(false) };
        let is_empty = matches!(checked.view, View::Prompt { input: Input::Empty, .. });
        let Some(guard) = checked.guard().filter(|_| is_empty) else { return Ok(false) };
        permit.ask(SendStep::Ready).await?;
        let is_pasted = tmux::paste(self.pane, text, &guard).await != Ok(false);
        self.after_paste().await;
        Ok(is_pasted)
    }

    /// What has to follow this text, so that the key runs it and picks nothing from a list of commands.
    fn ending(&self, text: &str, key: Key) -> &str {
        match &self.policy.dialect(self.to.engine).command_ending {
            _ if !text.starts_with('/') => "",
            Some(ending) => ending,
            // With nothing after it, it opens a list in which only Enter picks.
            None if key != Key::Enter && !text.contains(char::is_whitespace) => " ",
            None => "",
        }
    }

    pub async fn finish_typing(&self, text: &str, permit: &Permit) -> Result<SendStep, Unsent> {
        let checked = self.inspect_untouched(text).await?;
        let returned = checked.guard().filter(|_| self.holds_returned_prompt(&checked.view));
        match (self.key_for(Purpose::Submit), returned) {
            (Ok(key), Some(guard)) => self.resubmit(key, &guard, permit).await,
            (Ok(key), None) => self.submit(text, key, permit, false).await,
            (Err(why), _) => Ok(SendStep::Stuck(why)),
        }
    }

    /// Leaves this text in the box, where an earlier attempt may have put it already. That needs no
    /// record, since it sends nothing.
    pub async fn paste_ahead(&self, text: &str) -> Result<(), Obstacle> {
        let checked = self.inspect_untouched(text).await?;
        self.key_for(Purpose::Submit).map_err(Obstacle::Unusable)?;
        match (&checked.view, checked.guard()) {
            (view, _) if holds(view, text, false) => return Ok(()),
            (View::Prompt { input: Input::Empty, .. }, Some(guard)) => {
                let _ = tmux::paste(self.pane, text, &guard).await;
            }
            (view, _) => return Err(inspect::in_the_way(view)),
        }
        let deadline = Instant::now() + REDRAW;
        while !holds(&self.inspect().await?.view, text, false) {
            if Instant::now() > deadline {
                return inspect::blocked("its input box does not show the retry");
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    fn holds_returned_prompt(&self, view: &View) -> bool {
        let View::Prompt { input: Input::Text(shown), .. } = view else { return false };
        self.to.returned_prompt == Some(text::digest(shown))
    }

    async fn resubmit(&self, key: Key, guard: &Guard, permit: &Permit) -> Result<SendStep, Unsent> {
        permit.ask(SendStep::Pasted).await?;
        let is_pressed = tmux::press(self.pane, key, guard).await != Ok(false);
        Ok(if is_pressed { SendStep::Resubmitted } else { SendStep::Untyped })
    }

    /// Leaves vim's normal mode. That needs no record: it sends nothing, and is done only while the
    /// screen shows that it has not been. Gives the guard for the box that then takes a paste.
    async fn start_inserting(&self, guard: &Guard) -> Result<Guard, Obstacle> {
        let _ = tmux::press(self.pane, Key::Chord(Stroke::plain('i'), None), guard).await;
        let deadline = Instant::now() + REDRAW;
        while Instant::now() < deadline {
            let checked = self.inspect().await?;
            let is_empty = matches!(checked.view, View::Prompt { input: Input::Empty, .. });
            if let Some(guard) = checked.guard().filter(|_| is_empty && !ignores_paste(&checked)) {
                return Ok(guard);
            }
            tokio::time::sleep(POLL).await;
        }
        inspect::blocked("its input box is in vim's normal mode, in which it takes no text")
    }

    /// The wait that the CLI needs between a paste and Enter.
    pub async fn after_paste(&self) {
        tokio::time::sleep(self.policy.dialect(self.to.engine).enter_after.std()).await;
    }

    async fn inspect_untouched(&self, text: &str) -> Result<CheckedPane<'_>, Obstacle> {
        let checked = self.inspect().await?;
        if !holds(&checked.view, text, false) {
            self.hands_off(&checked).await?;
        }
        Ok(checked)
    }

    /// `just_pasted` is set if this very attempt saw the box empty and pasted into it.
    async fn submit(
        &self,
        text: &str,
        key: Key,
        permit: &Permit,
        just_pasted: bool,
    ) -> Result<SendStep, Unsent> {
        let (deadline, mut is_behind) = (Instant::now() + REDRAW, false);
        loop {
            let checked = self.inspect().await?;
            let ours = holds(&checked.view, text, just_pasted);
            // A CLI that is slow to draw the paste has only now taken it, and needs its wait from here.
            if std::mem::replace(&mut is_behind, !ours) && ours {
                self.after_paste().await;
                continue;
            }
            if let Some(guard) = checked.guard().filter(|_| ours) {
                permit.ask(SendStep::Pasted).await?;
                if tmux::press(self.pane, key, &guard).await != Ok(false) {
                    return Ok(SendStep::Submitted);
                }
            }
            if Instant::now() > deadline || !(just_pasted || ours) {
                let reason = if ours {
                    "its screen keeps changing"
                } else {
                    "its input box does not hold exactly that text, which may have been left in the pane; Enter was not pressed"
                };
                return Ok(SendStep::Stuck(reason.into()));
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

fn ignores_paste(checked: &CheckedPane) -> bool {
    checked.signs(|layout| &layout.ignores_paste) > Some(0)
}

/// A token or a tail could be anyone's text, unless we have only just put ours there.
fn holds(view: &View, ours: &str, just_pasted: bool) -> bool {
    let View::Prompt { input, rows } = view else { return false };
    let is_tail = |shown: &str| {
        just_pasted && !shown.is_empty() && text::squeezed(ours).ends_with(&text::squeezed(shown))
    };
    match input {
        Input::Empty => false,
        // Some boxes scroll with no sign of it.
        Input::Text(shown) => {
            text::squeezed(shown) == text::squeezed(ours) || (rows.len() > 1 && is_tail(shown))
        }
        Input::Tail(shown) => is_tail(shown),
        Input::Pasted => just_pasted,
    }
}
