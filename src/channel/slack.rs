//! A Slack incoming webhook, which can neither change a message nor take a reply.

use serde_json::json;

use super::notification::{Abilities, Notification};
use super::{Attempt, Message, escape_markup, http, links};
use crate::policy::{Policy, Secret};

/// A section holds 3,000 characters, of which the note and the advice take some.
const ROOM: usize = 1800;
/// The errors that no retry mends, one on each line. Each comes as the whole body.
const FINAL: &str = include_str!("../../policy/slack-errors.txt");

pub async fn post(url: &Secret, message: &Message<'_>, policy: &Policy) -> Attempt {
    let shown = links::broken(Notification::of(message, Abilities::default()));
    let (title, text) = shown.plain(ROOM, |c| if "&<>".contains(c) { 5 } else { c.len_utf16() });
    // Plain text is never formatted, and escaping disarms `<!channel>`.
    let section = |text: &str| json!({"type": "section", "text": {"type": "plain_text", "text": escape_markup(text), "emoji": false}});
    let body = json!({
        "text": escape_markup(title), "blocks": [section(title), section(&text)],
        "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false,
    });
    let request = http::client()?.post(http::address(url, policy).await?);
    let answer = http::send(http::with_json(request, &body)).await?;
    let code = error_code(&answer.body);
    let is_final = code.is_some_and(|code| FINAL.lines().any(|it| it == code));
    Ok(answer.judged(is_final, answer.explained(&code.into())))
}

/// Any other body is a proxy's page, which may repeat the address and its token.
fn error_code(body: &[u8]) -> Option<&str> {
    let code = str::from_utf8(body).ok()?.trim();
    (!code.is_empty() && code.chars().all(|c| c.is_ascii_lowercase() || c == '_')).then_some(code)
}
