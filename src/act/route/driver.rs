//! What a route has to do. It needs only the methods for the abilities that `Route::can` gives it.

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::oneshot;

use crate::host::process::{self, Facts};
use crate::model::{Ability, AnswerOrder, Obstacle, Recipient, SendStep, Unreachable};

pub const CHANGED: &str = "its dialog has changed, or the step could not be recorded";

/// The line on which a route asks the loop for leave.
pub struct Permit(pub Box<dyn Fn(SendStep, oneshot::Sender<bool>) + Send + Sync>);

impl Permit {
    pub async fn ask(&self, step: SendStep) -> Result<(), Unsent> {
        let (leave, answer) = oneshot::channel();
        (self.0)(step, leave);
        answer.await.unwrap_or(false).then_some(()).ok_or(Unsent::NoLeave)
    }
}

/// Why a send went no further.
pub enum Unsent {
    Refused(Obstacle),
    NoLeave,
}

impl From<Obstacle> for Unsent {
    fn from(obstacle: Obstacle) -> Unsent {
        Unsent::Refused(obstacle)
    }
}

/// What a person has typed and not sent.
#[derive(Default)]
pub struct Draft {
    /// The rows that can be seen.
    pub rows: Vec<String>,
    /// There may be more to it than those.
    pub is_partial: bool,
}

/// Where a session is left once its route has ended its work.
pub enum Halted {
    /// Its own process has to go.
    NotYet,
    /// It stays in a process that serves others too. With the CLI that surely shows it.
    InServer(Option<Box<Recipient>>),
}

#[async_trait]
pub trait Driver: Send + Sync {
    /// Makes the checks of `send`, and sends nothing.
    async fn check(&self) -> Result<(), Obstacle>;

    /// Returns the last step.
    async fn send(&self, text: &str, permit: &Permit) -> Result<SendStep, Unsent>;

    /// Completes a send that was left half done.
    async fn finish(&self, _text: &str, _permit: &Permit) -> Result<SendStep, Unsent> {
        Ok(SendStep::Stuck("its transcript does not show it".into()))
    }

    /// Whether it knows of this very dialog.
    fn can_answer(&self, _order: &AnswerOrder) -> bool {
        true
    }

    /// Leave is asked with `Submitted` for the step that sends the answer, and `Ready` for any other.
    async fn answer(&self, _order: &AnswerOrder, _permit: &Permit) -> Result<(), String> {
        Err(Unreachable::Unable(Ability::Answer).to_string())
    }

    async fn interrupt(&self) -> Result<(), String> {
        Err(Unreachable::Unable(Ability::Interrupt).to_string())
    }

    /// Makes sure that a retry could follow an interrupt. A route with an input box puts this text there.
    async fn prepare_retry(&self, _text: Option<&str>) -> Result<(), Obstacle> {
        self.check().await
    }

    /// Ends only a turn's wait for the model, where a route can tell that from an interrupt.
    async fn unstick(&self) -> Result<(), String> {
        self.interrupt().await
    }

    /// Ends what a signal to the session's process would not.
    async fn halt(&self) -> Result<Halted, String> {
        Ok(Halted::NotYet)
    }

    async fn draft(&self) -> Option<Draft> {
        None
    }

    /// Returns once no draft is growing, or at `until`.
    async fn wait_for_pause(&self, _until: Timestamp) {}
}

/// Every route's check that the session is still the process that it was.
pub fn running(to: &Recipient) -> Result<Facts, Obstacle> {
    Err(Obstacle::Blocked(match process::same(to.process) {
        Ok(Some(facts)) if facts.stopped => "its process is suspended".into(),
        Ok(Some(facts)) => return Ok(facts),
        Ok(None) => "its process has exited".into(),
        Err(error) => format!("its process cannot be examined ({error})"),
    }))
}
