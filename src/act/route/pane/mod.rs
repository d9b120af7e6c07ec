//! Reaches a session by keys, through a tmux pane whose screen is recognised.

mod answer;
mod inspect;
mod interrupt;
pub mod keyboard;
mod typing;

use async_trait::async_trait;
pub use inspect::Pane;
use jiff::Timestamp;

use super::driver::{Draft, Driver, Permit, Unsent};
use crate::engine::{self, Input, View};
use crate::host::tmux;
use crate::model::{AnswerOrder, Obstacle, SendStep};

/// A box with more rows than this may be scrolling without a sign.
const SURELY_WHOLE: usize = 5;

#[async_trait]
impl Driver for Pane<'_> {
    async fn check(&self) -> Result<(), Obstacle> {
        let checked = self.inspect().await?;
        self.hands_off(&checked).await?;
        match checked.view {
            View::Prompt { input: Input::Empty, .. } => Ok(()),
            View::LimitMenu { .. } if self.to.may_dismiss => Ok(()),
            other => Err(inspect::in_the_way(&other)),
        }
    }

    async fn send(&self, text: &str, permit: &Permit) -> Result<SendStep, Unsent> {
        self.type_text(text, permit).await
    }

    async fn finish(&self, text: &str, permit: &Permit) -> Result<SendStep, Unsent> {
        self.finish_typing(text, permit).await
    }

    async fn answer(&self, order: &AnswerOrder, permit: &Permit) -> Result<(), String> {
        self.press_answer(order, None, permit).await
    }

    async fn interrupt(&self) -> Result<(), String> {
        self.escape().await
    }

    async fn wait_for_pause(&self, until: Timestamp) {
        self.until_pause(until).await;
    }

    async fn draft(&self) -> Option<Draft> {
        let Pane { to, pane, policy } = *self;
        let (screen, dialect) = (tmux::capture(pane).await.ok()?.screen, policy.dialect(to.engine));
        let View::Prompt { rows, input } = engine::named(to.engine).view(&screen, dialect) else {
            return None;
        };
        let is_partial = match &input {
            Input::Empty => return Some(Draft::default()),
            Input::Tail(_) | Input::Pasted => true,
            Input::Text(text) => rows.len() > SURELY_WHOLE || dialect.has_pasted_token(text),
        };
        let rows = screen.rows.get(rows)?.iter();
        let rows =
            rows.map(|row| row.text.chars().skip(2).collect::<String>().trim_end().to_owned());
        Some(Draft { rows: rows.collect(), is_partial })
    }
}
