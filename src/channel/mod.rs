//! The ways to reach a person, one file each. A channel only formats, posts and listens: holding,
//! retrying, redacting and deciding what a reply means are done elsewhere.

mod desktop;
mod discord;
mod http;
mod links;
mod notification;
pub mod ntfy;
mod pushover;
mod slack;
pub mod telegram;
mod webhook;

use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use ntfy::Server;

use crate::model::{Alert, Incoming, Notice, Posted, Presentation, Span};
pub use crate::policy::reveal;
use crate::policy::{Channel, Endpoint, Policy, Secret};

/// One alert, as every channel gets it.
pub struct Message<'a> {
    /// The same on every attempt.
    pub id: &'a str,
    pub host: &'a str,
    pub at: Timestamp,
    pub alert: &'a Alert,
    pub presentation: &'a Presentation,
}

/// An id for a message that is sent without the daemon's outbox.
pub fn fresh_id() -> String {
    format!("msg_{:032x}", fastrand::u128(..))
}

/// An error is a reason to try again, in words that hold no secret.
type Attempt = Result<Posted, String>;

fn escape_markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Whoever takes the replies of a two-way channel.
pub trait ReplySink {
    /// The service is being heard.
    fn connected(&self);

    /// No other host may be listening, so what is fetched can be used up.
    fn is_sole(&self) -> bool {
        true
    }

    /// Whether the message with this id is on record, and so needs no further look.
    fn has_heard(&self, _id: &str) -> bool {
        false
    }

    /// It returns once the message is on record, so that the service may forget it.
    fn hear(&self, incoming: Incoming) -> impl Future<Output = Result<(), String>>;
}

/// Why a listener has stopped, and how long to stay away.
pub struct Disconnect {
    pub why: String,
    /// Seconds after each disconnect in a row; the last repeats.
    waits: &'static [u64],
    retry_after: Option<Span>,
}

/// Listening ends only in a disconnect.
type Listened = Result<Infallible, Disconnect>;

impl Disconnect {
    const USUAL: &[u64] = &[1, 1, 2, 5, 10, 20];

    /// `earlier` disconnects have come before it in a row.
    pub fn wait(&self, earlier: usize) -> Duration {
        let own = self.waits.get(earlier).or(self.waits.last()).copied().unwrap_or_default();
        let asked = self.retry_after.unwrap_or_default().min(Span::hours(1));
        Duration::from_secs(own).max(asked.std())
    }
}

impl From<String> for Disconnect {
    fn from(why: String) -> Disconnect {
        Disconnect { why, waits: Disconnect::USUAL, retry_after: None }
    }
}

/// Makes one attempt, which ends within a few minutes.
pub async fn post(channel: &Channel, message: &Message<'_>, policy: &Policy) -> Posted {
    let is_closed = matches!(message.alert, Alert::Closed(_));
    let result = match &channel.endpoint {
        // Neither can change a message.
        Endpoint::Slack { .. } | Endpoint::Pushover(_) if is_closed => Ok(Posted::Skipped),
        Endpoint::Ntfy(ntfy) => ntfy::post(ntfy, message, policy).await,
        Endpoint::Telegram(chat) => telegram::post(chat, message, policy).await,
        Endpoint::Slack { url } => slack::post(url, message, policy).await,
        Endpoint::Discord { url } => discord::post(url, message, policy).await,
        Endpoint::Pushover(app) => pushover::post(app, message, policy).await,
        Endpoint::Webhook { url, secret } => {
            webhook::post(url, secret.as_ref(), message, policy).await
        }
        &Endpoint::Desktop { optional } => desktop::post(message.alert, optional).await,
    };
    result.unwrap_or_else(Posted::failed)
}

/// Sends a test notice from this process.
pub async fn test(channel: &Channel, policy: &Policy) -> Posted {
    let (id, host, alert) = (fresh_id(), policy.sender(), Alert::Notice(Notice::TEST.into()));
    let (at, presentation) = (crate::host::now(), &Presentation::default());
    post(channel, &Message { id: &id, host: &host, at, alert: &alert, presentation }, policy).await
}

/// Hands over replies from `since` on, perhaps again, and returns why it can go on no longer.
pub async fn listen(
    channel: &Channel,
    since: Timestamp,
    policy: &Policy,
    sink: &impl ReplySink,
) -> Disconnect {
    let listening = async {
        match &channel.endpoint {
            Endpoint::Ntfy(it) => ntfy::listen(Server::of(it, policy).await?, since, sink).await,
            Endpoint::Telegram(bot) => telegram::listen(bot, policy, sink).await,
            _ => Err("it takes no replies".to_owned().into()),
        }
    };
    let Err(disconnect) = listening.await;
    disconnect
}

/// Fetches a dead-man URL, whose owner raises the alarm when the fetches stop.
pub async fn ping(url: &Secret, policy: &Policy) -> Result<(), String> {
    let url = http::address(url, policy).await?;
    let outcome = http::send(http::client()?.get(url)).await?.outcome();
    outcome.failure().map_or(Ok(()), |reason| Err(reason.into()))
}
