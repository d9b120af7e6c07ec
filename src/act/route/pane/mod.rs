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
use crate::engine::{self, Input, Purpose, View};
use crate::host::tmux::{self, Key};
use crate::model::{AnswerOrder, Obstacle, SendStep};

/// A box with more rows than this may be scrolling without a sign.
const SURELY_WHOLE: usize = 5;

impl Pane<'_> {
    /// The error says what in the CLI's key bindings is in the way.
    fn key_for(&self, purpose: Purpose) -> Result<Key, String> {
        engine::named(self.to.engine).key_for(self.to.process, purpose)
    }
}

#[async_trait]
impl Driver for Pane<'_> {
    async fn check(&self) -> Result<(), Obstacle> {
        let checked = self.inspect().await?;
        self.hands_off(&checked).await?;
        let purpose = match checked.view {
            View::Prompt { input: Input::Empty, .. } => Purpose::Submit,
            View::LimitMenu { .. } if self.to.may_dismiss => Purpose::Menu(Key::Escape),
            other => return Err(inspect::in_the_way(&other)),
        };
        self.key_for(purpose).map(drop).map_err(Obstacle::Unusable)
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

    async fn prepare_retry(&self, text: Option<&str>) -> Result<(), Obstacle> {
        match text {
            Some(text) => self.paste_ahead(text).await,
            None => self.check().await,
        }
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
        let found = engine::input_box(&screen, dialect)?;
        let is_partial = match &found.input {
            Input::Empty => return Some(Draft::default()),
            Input::Tail(_) | Input::Pasted => true,
            Input::Text(text) => found.rows.len() > SURELY_WHOLE || dialect.has_pasted_token(text),
        };
        Some(Draft { rows: found.lines, is_partial })
    }
}
