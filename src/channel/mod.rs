//! The ways to reach a person, one file each. A channel only formats, posts and listens: holding,
//! retrying, redacting and deciding what a reply means are done elsewhere.

mod card;
mod desktop;
mod discord;
mod http;
mod links;
pub mod ntfy;
mod pushover;
mod secret;
mod slack;
pub mod telegram;
mod webhook;

use std::convert::Infallible;
use std::future::Future;
use std::time::Duration;

use jiff::Timestamp;
pub use secret::reveal;

use crate::model::{Alert, Dress, Incoming, Notice, Posted, Span};
use crate::policy::{Channel, Policy, Secret, Way};

/// One alert, as every channel gets it.
pub struct Message<'a> {
    /// The same on every attempt.
    pub id: &'a str,
    pub host: &'a str,
    pub at: Timestamp,
    pub alert: &'a Alert,
    pub dress: &'a Dress,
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

/// Whoever takes the replies of a two-way channel.
pub trait Ear {
    /// The service is being heard.
    fn connected(&self);

    /// Whether the message with this id is on record, and so needs no further look.
    fn has_heard(&self, _id: &str) -> bool {
        false
    }

    /// It returns once the message is on record, so that the service may forget it.
    fn hear(&self, incoming: Incoming) -> impl Future<Output = Result<(), String>>;
}

/// Why a listener has stopped, and how long to stay away.
pub struct Lapse {
    pub why: String,
    /// Seconds after each lapse in a row; the last repeats.
    waits: &'static [u64],
    retry_after: Option<Span>,
}

impl Lapse {
    const USUAL: &[u64] = &[1, 1, 2, 5, 10, 20];

    /// `earlier` lapses have come before it in a row.
    pub fn wait(&self, earlier: usize) -> Duration {
        let own = self.waits.get(earlier).or(self.waits.last()).copied().unwrap_or_default();
        let asked = self.retry_after.unwrap_or_default().min(Span::hours(1));
        Duration::from_secs(own).max(asked.std())
    }
}

impl From<String> for Lapse {
    fn from(why: String) -> Lapse {
        Lapse { why, waits: Lapse::USUAL, retry_after: None }
    }
}

/// Makes one attempt, which ends within a few minutes.
pub async fn post(channel: &Channel, message: &Message<'_>, policy: &Policy) -> Posted {
    let result = match &channel.way {
        Way::Ntfy(ntfy) => ntfy.post(message, policy).await,
        Way::Telegram(bot) => bot.post(message, policy).await,
        Way::Slack { url } => slack::Slack(url).post(message, policy).await,
        Way::Discord { url } => discord::Discord(url).post(message, policy).await,
        Way::Pushover(app) => app.post(message, policy).await,
        Way::Webhook { url, secret } => {
            webhook::Webhook { url, secret: secret.as_ref() }.post(message, policy).await
        }
        &Way::Desktop { optional } => desktop::Desktop { optional }.post(message, policy).await,
    };
    result.unwrap_or_else(Posted::failed)
}

/// Sends a test notice from this process.
pub async fn test(channel: &Channel, policy: &Policy) -> Posted {
    let (id, host, alert) = (fresh_id(), crate::host::name(), Alert::Notice(Notice::TEST.into()));
    let (at, dress) = (crate::host::now(), &Dress::default());
    post(channel, &Message { id: &id, host: &host, at, alert: &alert, dress }, policy).await
}

/// Hands over replies from `since` on, perhaps again, and returns why it can go on no longer.
pub async fn listen(channel: &Channel, since: Timestamp, policy: &Policy, ear: &impl Ear) -> Lapse {
    let Err(lapse) = match &channel.way {
        Way::Ntfy(ntfy) => ntfy::listen(ntfy, since, policy, ear).await,
        Way::Telegram(bot) => telegram::listen(bot, policy, ear).await.map_err(Lapse::from),
        _ => Err::<Infallible, _>("it takes no replies".to_owned().into()),
    };
    lapse
}

/// Fetches a dead-man URL, whose owner raises the alarm when the fetches stop.
pub async fn ping(url: &Secret, policy: &Policy) -> Result<(), String> {
    let url = http::address(url, policy).await?;
    let outcome = http::send(http::client()?.get(url)).await?.outcome();
    outcome.failure().map_or(Ok(()), |reason| Err(reason.into()))
}
