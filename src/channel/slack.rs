//! A Slack incoming webhook, which can neither change a message nor take a reply.

use serde_json::json;

use super::card::{Card, Reach};
use super::{Carrier, Message, http};
use crate::model::{Alert, Posted};
use crate::policy::{Policy, Secret};

/// A section holds 3,000 characters, of which the note and the advice take some.
const ROOM: usize = 1800;

pub struct Slack<'a>(pub &'a Secret);

impl Carrier for Slack<'_> {
    async fn post(&self, message: &Message<'_>, policy: &Policy) -> Result<Posted, String> {
        if matches!(message.alert, Alert::Closed(_)) {
            return Ok(Posted::Skipped);
        }
        let card = Card::of(message, Reach::default());
        let (title, text) = card.plain(ROOM, |c| if "&<>".contains(c) { 5 } else { c.len_utf16() });
        // Plain text is never formatted or linked, and escaping disarms `<!channel>`.
        let escaped =
            |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let section = |text: &str| json!({"type": "section", "text": {"type": "plain_text", "text": escaped(text), "emoji": false}});
        let body = json!({
            "text": escaped(title), "blocks": [section(title), section(&text)],
            "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false,
        });
        let request = http::client()?.post(http::address(self.0, policy).await?);
        Ok(http::send(http::with_json(request, &body)).await?.outcome(&[400, 403, 404]))
    }
}
