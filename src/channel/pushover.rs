//! Pushover, which can neither change a message nor take a reply.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use super::card::{Card, Reach};
use super::{Carrier, Message, http, reveal};
use crate::model::{Alert, Posted, Span, text};
use crate::policy::{Policy, Pushover};

/// In characters.
const TITLE: usize = 250;
const MESSAGE: usize = 1024;
/// The note and the advice take the rest of a message.
const ROOM: usize = 700;
const RETRY_AFTER: Span = Span::secs(5);

/// Its apps make a link of an address, even in plain text.
fn unlinked(text: &str) -> String {
    static WWW: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i-u)(www)\.").expect("it is valid"));
    WWW.replace_all(text, "$1[.]").replace("://", "[:]//")
}

impl Carrier for Pushover {
    async fn post(&self, message: &Message<'_>, policy: &Policy) -> Result<Posted, String> {
        if matches!(message.alert, Alert::Closed(_)) {
            return Ok(Posted::Skipped);
        }
        let mut card = Card::of(message, Reach::default());
        (card.title, card.body) = (unlinked(&card.title), unlinked(&card.body));
        let (title, text) = card.plain(ROOM, |_| 1);
        let (title, text) = (text::fit(title, TITLE, |_| 1), text::fit(&text, MESSAGE, |_| 1));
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
