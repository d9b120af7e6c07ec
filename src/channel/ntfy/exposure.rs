//! Finds out what a stranger can do with the topics, and so which token a button may hold.
//!
//! ntfy answers 403 to a stranger who is refused, and the same 403 when it cannot read its database
//! of users, even for a public topic. So a refusal is believed only if it comes twice, with proof
//! in between that the database can be read, and the second time sooner than a lock gives up.
//!
//! It also keeps one record for each address, and can judge a request as the user of another that
//! comes from there in the same instant. So topics that seem open are asked about once more.

use std::time::Duration;

use reqwest::RequestBuilder;

use super::{Failure, Result, Retry, Server};
use crate::channel::http;

/// Just under the 5 s for which ntfy waits on a locked database.
const PROMPT: Duration = Duration::from_millis(4500);

/// What someone with no account can do there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Exposure {
    /// Or it cannot be shown that they do not.
    pub reads_alerts: bool,
    pub writes_replies: bool,
}

impl Exposure {
    /// Whoever reads the alerts also has the token in their buttons.
    pub fn is_private(self) -> bool {
        !self.reads_alerts && !self.writes_replies
    }
}

impl Server {
    /// Asks the server, with no token. Having one proves nothing: on ntfy.sh a topic is open to all
    /// until it is reserved.
    pub async fn exposure(&self) -> Result<Exposure, String> {
        self.probe(Retry::Never).await.map_err(|failure| failure.why)
    }

    pub(super) async fn probe(&self, retry: Retry) -> Result<Exposure> {
        let first = self.probe_once(retry).await?;
        Ok(if first.is_private() { first } else { first.min(self.probe_once(retry).await?) })
    }

    async fn probe_once(&self, retry: Retry) -> Result<Exposure> {
        let (Some(_), Some(replies)) = (&self.token, &self.reply_topic) else {
            return Ok(Exposure { reads_alerts: true, writes_replies: true });
        };
        let read = |topic: &str| self.client.get(http::below(&self.url, &[topic, "auth"]));
        // Access is checked before the priority, so this publishes nothing either way.
        let write =
            || self.client.post(http::below(&self.url, &[replies])).header("priority", "none");
        let reads_alerts = self.refusal(read(&self.topic), retry).await?.is_none();
        let writes_replies = self.refusal(write(), retry).await?.is_none();
        if reads_alerts {
            return Ok(Exposure { reads_alerts, writes_replies });
        }
        let (proof, _) = self.ask(self.signed(read(replies)), retry).await?;
        if matches!(proof.status.as_u16(), 401 | 429 | 500..) {
            return Err(Failure::of(&proof));
        }
        let is_prompt = |took: Duration| took < PROMPT;
        let read_again = self.refusal(read(&self.topic), retry).await?;
        let write_again = if writes_replies { None } else { self.refusal(write(), retry).await? };
        let is_proven = proof.status.is_success()
            && read_again.is_some_and(is_prompt)
            && write_again.is_none_or(is_prompt);
        Ok(Exposure { reads_alerts: !is_proven, writes_replies: write_again.is_none() })
    }

    /// How long the server took to refuse it, if it did.
    async fn refusal(&self, request: RequestBuilder, retry: Retry) -> Result<Option<Duration>> {
        let (answer, took) = self.ask(request, retry).await?;
        match answer.status.as_u16() {
            401 | 403 => Ok(Some(took)),
            429 | 500.. => Err(Failure::of(&answer)),
            _ => Ok(None),
        }
    }

    /// The token that a button needs, or `None` if no button could work without giving the
    /// daemon's own token to the public.
    pub fn button_token(&self, exposure: Exposure) -> Option<Option<&str>> {
        match &self.reply_token {
            _ if exposure.writes_replies => Some(None),
            Some(token) if self.reply_token != self.token => Some(Some(token)),
            _ => (!exposure.reads_alerts).then_some(self.token.as_deref()),
        }
    }
}
