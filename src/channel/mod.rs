//! The ways to reach a person, one file each. A channel only formats and posts: holding, retrying
//! and redacting are done before it.

mod desktop;
mod http;
mod secret;
mod webhook;

use std::future::Future;

use jiff::Timestamp;
pub use secret::reveal;

use crate::model::{Alert, Posted};
use crate::policy::{Channel, Policy, Secret, web_address};

/// One alert, as every channel gets it.
pub struct Message<'a> {
    /// The same on every attempt.
    pub id: &'a str,
    pub host: &'a str,
    pub at: Timestamp,
    pub alert: &'a Alert,
}

/// An id for a message that is sent without the daemon's outbox.
pub fn fresh_id() -> String {
    format!("msg_{:032x}", fastrand::u128(..))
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
    let result = match channel {
        Channel::Webhook { url, secret } => {
            webhook::Webhook { url, secret: secret.as_ref() }.post(message, policy).await
        }
        &Channel::Desktop { optional } => desktop::Desktop { optional }.post(message, policy).await,
    };
    result.unwrap_or_else(|reason| Posted::Failed { reason, retry_after: None })
}

/// Fetches a dead-man URL, whose owner raises the alarm when the fetches stop.
pub async fn ping(url: &Secret, policy: &Policy) -> Result<(), String> {
    let url = web_address(&reveal(url, policy).await?)?;
    match http::send(http::client()?.get(url)).await? {
        Posted::Delivered | Posted::Skipped => Ok(()),
        Posted::Failed { reason, .. } | Posted::Rejected(reason) => Err(reason),
    }
}
