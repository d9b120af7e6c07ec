//! Interrupts a turn with Escape.

use std::time::{Duration, Instant};

use super::inspect::{self, Pane};
use super::keyboard;
use crate::engine::{self, View};
use crate::host::tmux::{self, Key};

impl Pane<'_> {
    /// At the input box only: at a dialog it would be an answer.
    pub async fn escape(&self) -> Result<(), String> {
        // The screen of a working session moves, so the guard may need more than one try.
        for _ in 0..5 {
            let checked = self.inspect().await.map_err(|it| it.to_string())?;
            let guard = checked.guard().filter(|_| matches!(checked.view, View::Prompt { .. }));
            let guard = guard.ok_or_else(|| inspect::in_the_way(&checked.view).to_string())?;
            let key = match keyboard::has_draft(&checked.view) {
                true => engine::named(self.to.engine).escape_amid_typing(),
                false => Key::Escape,
            };
            if tmux::press(self.pane, key, &guard).await.map_err(|error| error.to_string())? {
                self.escape_again().await;
                return Ok(());
            }
        }
        Err("its screen keeps changing".into())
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
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Some(())
    }
}
