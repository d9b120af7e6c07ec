//! Pushover, which can neither change a message nor take a reply.

use serde_json::json;

use super::card::{Card, Reach};
use super::{Carrier, Message, http, links, reveal};
use crate::model::{Alert, Posted, Span, text};
use crate::policy::{Policy, Pushover};

/// In characters.
const TITLE: usize = 250;
const MESSAGE: usize = 1024;
/// The note and the advice take the rest of a message.
const ROOM: usize = 700;
/// The least that it asks for, also after a request that got no answer.
const RETRY_AFTER: Span = Span::secs(5);
/// It sounds even in the quiet hours that are set in Pushover.
const HIGH_PRIORITY: u8 = 1;

impl Carrier for Pushover {
    async fn post(&self, message: &Message<'_>, policy: &Policy) -> Result<Posted, String> {
        if matches!(message.alert, Alert::Closed(_)) {
            return Ok(Posted::Skipped);
        }
        let card = links::broken(Card::of(message, Reach::default()));
        let (title, text) = card.plain(ROOM, |_| 1);
        let (title, text) = (text::fit(title, TITLE, |_| 1), text::fit(&text, MESSAGE, |_| 1));
        let body = json!({
            "token": reveal(&self.token, policy).await?, "user": reveal(&self.user, policy).await?,
            "title": title, "message": text, "timestamp": message.at.as_second(),
            "priority": if message.dress.is_urgent { HIGH_PRIORITY } else { 0 },
        });
        let url = http::below(&http::address(&self.url, policy).await?, &["1", "messages.json"]);
        let mut answer = match http::send(http::with_json(http::client()?.post(url), &body)).await {
            Ok(answer) => answer,
            Err(reason) => return Ok(Posted::Failed { reason, retry_after: Some(RETRY_AFTER) }),
        };
        answer.retry_after = answer.retry_after.max(Some(RETRY_AFTER));
        // Even its 429 is final, which means that the month's messages are used up.
        let error = &answer.json["errors"][0];
        Ok(answer.judged(error.is_string(), answer.explained(error)))
    }
}
