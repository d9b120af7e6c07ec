//! The ways to reach a person, one file each. A channel only formats and posts: holding, retrying
//! and redacting are done before it.

mod http;
mod secret;
mod webhook;

use std::future::Future;

use jiff::Timestamp;
pub use secret::reveal;

use crate::model::{Alert, Posted};
use crate::policy::{Channel, ChannelKind, Policy};

/// One alert, as every channel gets it.
pub struct Message<'a> {
    /// The same on every attempt.
    pub id: &'a str,
    pub host: &'a str,
    pub at: Timestamp,
    pub alert: &'a Alert,
}

trait Carrier {
    /// An error is a reason to try again, in words that hold no secret.
    fn post(
        &self,
        message: &Message,
        policy: &Policy,
    ) -> impl Future<Output = Result<Posted, String>>;
}

/// Makes one attempt, which ends within a minute.
pub async fn post(channel: &Channel, message: &Message<'_>, policy: &Policy) -> Posted {
    let result = match channel.kind {
        ChannelKind::Webhook => webhook::Webhook(channel).post(message, policy).await,
    };
    result.unwrap_or_else(|reason| Posted::Failed { reason, retry_after: None })
}
