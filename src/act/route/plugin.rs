//! Reaches a session through our plugin inside its CLI, with no key pressed.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;

use super::driver::{CHANGED, Draft, Driver, Permit, Unsent, running};
use crate::engine::plugin::order::{Order, Reply};
use crate::host::{self, file};
use crate::model::{AnswerOrder, Obstacle, Recipient, SendStep, Span};
use crate::policy::Policy;

/// The plugin drops an order that it comes to later than this.
const EXPIRES: Span = Span::secs(4);
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(5);

pub struct Plugin<'a> {
    to: &'a Recipient,
    pipe: &'a Path,
    policy: &'a Policy,
}

#[derive(thiserror::Error, Debug)]
enum Failure {
    #[error("its plugin cannot be reached ({0})")]
    Unreachable(#[from] std::io::Error),
    #[error("its plugin does not reply")]
    Silent,
    #[error("its CLI has refused: {0}")]
    Refused(String),
}

impl<'a> Plugin<'a> {
    /// `None` if it has been turned off since it was last seen.
    pub fn open(to: &'a Recipient, pipe: &'a Path, policy: &'a Policy) -> Option<Plugin<'a>> {
        file::open_pipe(pipe).is_ok().then_some(Plugin { to, pipe, policy })
    }

    async fn give(&self, order: Order<'_>) -> Result<Reply, Failure> {
        let (line, path) = order.encode(self.pipe, host::now() + EXPIRES);
        let exchange = async {
            pipe::Sender::from_file(file::open_pipe(self.pipe)?)?
                .write_all(line.as_bytes())
                .await?;
            loop {
                tokio::time::sleep(POLL).await;
                if let Ok(reply) = serde_json::from_slice(&file::read(&path).unwrap_or_default()) {
                    return Ok::<Reply, Failure>(reply);
                }
            }
        };
        let mut reply =
            tokio::time::timeout(PATIENCE, exchange).await.or(Err(Failure::Silent))??;
        let _ = std::fs::remove_file(path);
        reply.error.take().map_or(Ok(reply), |error| Err(Failure::Refused(error)))
    }
}

#[async_trait]
impl Driver for Plugin<'_> {
    async fn check(&self) -> Result<(), Obstacle> {
        running(self.to)?;
        self.give(Order::Check).await.map(drop).map_err(|it| Obstacle::Unusable(it.to_string()))
    }

    async fn send(&self, text: &str, permit: &Permit) -> Result<SendStep, Unsent> {
        let no_shell = || Obstacle::Unusable("its plugin runs no shell command".into());
        let order = Order::send(text, self.to.may_join_turn).ok_or_else(no_shell)?;
        running(self.to)?;
        permit.ask(SendStep::Ready).await?;
        Ok(match self.give(order).await {
            Ok(Reply { is_late: true, .. }) => SendStep::Untyped,
            Ok(_) => SendStep::Arrived,
            // It may have gone in all the same, and the transcript will tell.
            Err(Failure::Silent) => SendStep::Submitted,
            Err(failure) => SendStep::Stuck(failure.to_string()),
        })
    }

    fn can_answer(&self, order: &AnswerOrder) -> bool {
        Order::answer(self.pipe, &order.dialog, &order.choices).is_some()
    }

    async fn answer(&self, order: &AnswerOrder, permit: &Permit) -> Result<(), String> {
        running(self.to).map_err(|it| it.to_string())?;
        let answer = Order::answer(self.pipe, &order.dialog, &order.choices).ok_or(CHANGED)?;
        permit.ask(SendStep::Submitted).await.map_err(|_| CHANGED)?;
        let reply = self.give(answer).await.map_err(|it| it.to_string())?;
        if reply.is_late { Err(CHANGED.into()) } else { Ok(()) }
    }

    async fn interrupt(&self) -> Result<(), String> {
        running(self.to).map_err(|it| it.to_string())?;
        self.give(Order::Interrupt).await.map(drop).map_err(|it| it.to_string())
    }

    async fn unstick(&self) -> Result<(), String> {
        let reply = self.give(Order::Unstick).await.map_err(|it| it.to_string())?;
        if reply.is_late { Err("it is not waiting for the model".into()) } else { Ok(()) }
    }

    async fn draft(&self) -> Option<Draft> {
        let text = self.give(Order::Draft).await.ok()?.text;
        // A long paste or an image is only a token in it.
        let dialect = self.policy.dialect(self.to.engine);
        let is_partial = dialect.has_pasted_token(&text);
        Some(Draft { rows: text.lines().map(String::from).collect(), is_partial })
    }
}
