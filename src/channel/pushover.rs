//! Pushover, which can neither change a message nor take a reply.

use serde_json::json;

use super::notification::{Abilities, Notification};
use super::{Attempt, Message, http, links, reveal};
use crate::model::{Posted, Span, text};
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

pub async fn post(app: &Pushover, message: &Message<'_>, policy: &Policy) -> Attempt {
    let shown = links::broken(Notification::of(message, Abilities::default()));
    let (title, text) = shown.plain(ROOM, |_| 1);
    let (title, text) = (text::fit(title, TITLE, |_| 1), text::fit(&text, MESSAGE, |_| 1));
    let body = json!({
        "token": reveal(&app.token, policy).await?, "user": reveal(&app.user, policy).await?,
        "title": title, "message": text, "timestamp": message.at.as_second(),
        "priority": if message.presentation.is_urgent { HIGH_PRIORITY } else { 0 },
    });
    let url = http::below(&http::address(&app.url, policy).await?, &["1", "messages.json"]);
    let mut answer = match http::send(http::with_json(http::client()?.post(url), &body)).await {
        Ok(answer) => answer,
        Err(reason) => return Ok(Posted::Failed { reason, retry_after: Some(RETRY_AFTER) }),
    };
    answer.retry_after = answer.retry_after.max(Some(RETRY_AFTER));
    // Even its 429 is final, which means that the month's messages are used up.
    let error = &answer.json["errors"][0];
    Ok(answer.judged(error.is_string(), answer.explained(error)))
}
