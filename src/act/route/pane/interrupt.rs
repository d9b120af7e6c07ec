//! Interrupts a turn with Escape, or with the key that the CLI's bindings have in its place.

use std::time::{Duration, Instant};

use super::inspect::{self, Pane};
use super::keyboard;
use crate::engine::{self, Purpose, View};
use crate::host::tmux::{self, Key};

/// How long a CLI may take to draw what an Escape has done.
const REDRAW: Duration = Duration::from_secs(2);
/// Two Escapes within this time are a command of their own, which clears the draft.
const DOUBLE_PRESS: Duration = Duration::from_millis(900);
const POLL: Duration = Duration::from_millis(20);

impl Pane<'_> {
    pub async fn escape(&self) -> Result<(), String> {
        let key = self.key_for(Purpose::Interrupt)?;
        let mut modes = self.press_at_box(key).await?;
        // An Escape that leaves a mode of the box, such as vim's insert mode, interrupts nothing.
        while key == Key::Escape && modes > 0 && self.leaves_a_mode(modes).await {
            tokio::time::sleep(DOUBLE_PRESS).await;
            modes = self.press_at_box(key).await?.min(modes - 1);
        }
        self.escape_again().await;
        Ok(())
    }

    /// At the input box only: at a dialog it would be an answer. Gives how many modes that was in.
    async fn press_at_box(&self, key: Key) -> Result<usize, String> {
        // The screen of a working session moves, so the guard may need more than one try.
        for _ in 0..5 {
            let checked = self.inspect().await.map_err(|it| it.to_string())?;
            let guard = checked.guard().filter(|_| matches!(checked.view, View::Prompt { .. }));
            let guard = guard.ok_or_else(|| inspect::in_the_way(&checked.view).to_string())?;
            let key = match key == Key::Escape && keyboard::has_draft(&checked.view) {
                true => engine::named(self.to.engine).escape_amid_typing(),
                false => key,
            };
            if tmux::press(self.pane, key, &guard).await.map_err(|error| error.to_string())? {
                return Ok(checked.signs(|layout| &layout.takes_escape).unwrap_or(0));
            }
        }
        Err("its screen keeps changing".into())
    }

    async fn leaves_a_mode(&self, before: usize) -> bool {
        let deadline = Instant::now() + REDRAW;
        while Instant::now() < deadline
            && let Ok(checked) = self.inspect().await
            && checked.guard_again().is_none()
        {
            if checked.signs(|layout| &layout.takes_escape).is_some_and(|modes| modes < before) {
                return true;
            }
            tokio::time::sleep(POLL).await;
        }
        false
    }

    /// Only while the CLI asks for it: at any other time it would open the rewind menu.
    async fn escape_again(&self) -> Option<()> {
        self.policy.dialect(self.to.engine).patterns(|layout| &layout.escape_again).next()?;
        let deadline = Instant::now() + Duration::from_secs(1);
        while Instant::now() < deadline {
            let guard = self.inspect().await.ok()?.guard_again();
            if let Some(guard) = guard
                && tmux::press(self.pane, Key::Escape, &guard).await != Ok(false)
            {
                break;
            }
            tokio::time::sleep(POLL).await;
        }
        Some(())
    }
}
