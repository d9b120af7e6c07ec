//! Pushover, which can neither change a message nor take a reply.

use serde_json::json;

use super::card::{Card, Reach};
use super::{Carrier, Message, http, reveal};
use crate::model::{Alert, Posted, Span};
use crate::policy::{Policy, Pushover};

/// A message holds 1,024 characters, of which the note and the advice take some.
const ROOM: usize = 700;
const RETRY_AFTER: Span = Span::secs(5);

impl Carrier for Pushover {
    async fn post(&self, message: &Message<'_>, policy: &Policy) -> Result<Posted, String> {
        if matches!(message.alert, Alert::Closed(_)) {
            return Ok(Posted::Skipped);
        }
        // Its apps make a link of an address, even in plain text.
        let mut card = Card::of(message, Reach::default());
        card.body = card.body.replace("://", "[:]//").replace("www.", "www[.]");
        let (title, text) = card.plain(ROOM, |_| 1);
        let body = json!({
            "token": reveal(&self.token, policy).await?, "user": reveal(&self.user, policy).await?,
            "title": title, "message": text, "timestamp": message.at.as_second(),
        });
        let url = http::below(&http::address(&self.url, policy).await?, &["1", "messages.json"]);
        let answer = http::send(http::with_json(http::client()?.post(url), &body)).await?;
        let reason = answer.explained(&answer.json["errors"][0]);
        Ok(match answer.status.as_u16() {
            200..300 => Posted::Delivered,
            // Even a 429, which means that the month's messages are used up.
            400..500 => Posted::Rejected(reason),
            _ => Posted::Failed { reason, retry_after: answer.retry_after.max(Some(RETRY_AFTER)) },
        })
    }
}
