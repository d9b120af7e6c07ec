//! A Discord webhook, which can change its own messages and takes no reply.

use serde_json::json;

use super::card::{Card, Reach};
use super::{Carrier, Message, http};
use crate::model::{Alert, Posted, text};
use crate::policy::{Policy, Secret};

/// A message holds 2,000 characters, of which the fence and the advice take some.
const ROOM: usize = 1850;
const SUPPRESS_EMBEDS: u32 = 1 << 2;

pub struct Discord<'a>(pub &'a Secret);

impl Carrier for Discord<'_> {
    async fn post(&self, message: &Message<'_>, policy: &Policy) -> Result<Posted, String> {
        let card = Card::of(message, Reach::default());
        // Nothing in a code block is formatted or linked, and backticks kept apart cannot end it.
        let quoted = format!("{}\n{}", card.title, card.body).replace('`', "`\u{200b}");
        let content =
            format!("```\n{}\n```\n{}", text::fit(&quoted, ROOM, char::len_utf16), card.advice);
        let body = json!({"content": content, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
        let (client, mut url) = (http::client()?, http::address(self.0, policy).await?);
        let send = async |request| {
            http::send(http::with_json(request, &body)).await.map(|it| it.waiting("/retry_after"))
        };
        if matches!(message.alert, Alert::Closed(_)) {
            let mut outcome = Posted::Skipped;
            for id in &message.dress.earlier {
                let answer = send(client.patch(http::below(&url, &["messages", id]))).await?;
                // Someone may have deleted it.
                match answer.outcome(&[400, 401, 403, 404]) {
                    failed @ Posted::Failed { .. } => return Ok(failed),
                    Posted::Delivered => outcome = Posted::Delivered,
                    _ => {}
                }
            }
            return Ok(outcome);
        }
        // Without this, a message that was not saved is no error.
        url.query_pairs_mut().append_pair("wait", "true");
        let answer = send(client.post(url)).await?;
        Ok(match (answer.outcome(&[400, 401, 403, 404]), answer.json["id"].as_str()) {
            (Posted::Delivered, Some(id)) => Posted::Placed(id.into()),
            (outcome, _) => outcome,
        })
    }
}
