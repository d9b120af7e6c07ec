//! A Slack incoming webhook, which can neither change a message nor take a reply.

use serde_json::json;

use super::card::{Card, Reach};
use super::{Carrier, Message, http, links};
use crate::model::{Alert, Posted};
use crate::policy::{Policy, Secret};

/// A section holds 3,000 characters, of which the note and the advice take some.
const ROOM: usize = 1800;
/// The errors that no retry mends. Each comes as the whole body.
const FINAL: &[&str] = &[
    "action_prohibited",
    "channel_is_archived",
    "channel_not_found",
    "invalid_blocks",
    "invalid_blocks_format",
    "invalid_payload",
    "invalid_token",
    "no_active_hooks",
    "no_service",
    "no_service_id",
    "no_team",
    "no_text",
    "posting_to_general_channel_denied",
    "team_disabled",
    "user_not_found",
];

pub struct Slack<'a>(pub &'a Secret);

impl Carrier for Slack<'_> {
    async fn post(&self, message: &Message<'_>, policy: &Policy) -> Result<Posted, String> {
        if matches!(message.alert, Alert::Closed(_)) {
            return Ok(Posted::Skipped);
        }
        let card = links::broken(Card::of(message, Reach::default()));
        let (title, text) = card.plain(ROOM, |c| if "&<>".contains(c) { 5 } else { c.len_utf16() });
        // Plain text is never formatted, and escaping disarms `<!channel>`.
        let escaped =
            |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let section = |text: &str| json!({"type": "section", "text": {"type": "plain_text", "text": escaped(text), "emoji": false}});
        let body = json!({
            "text": escaped(title), "blocks": [section(title), section(&text)],
            "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false,
        });
        let request = http::client()?.post(http::address(self.0, policy).await?);
        let answer = http::send(http::with_json(request, &body)).await?;
        let code = error_code(&answer.body);
        let is_final = code.is_some_and(|code| FINAL.contains(&code));
        Ok(answer.judged(is_final, answer.explained(&code.into())))
    }
}

/// Any other body is a proxy's page, which may repeat the address and its token.
fn error_code(body: &[u8]) -> Option<&str> {
    let code = str::from_utf8(body).ok()?.trim();
    (!code.is_empty() && code.chars().all(|c| c.is_ascii_lowercase() || c == '_')).then_some(code)
}
