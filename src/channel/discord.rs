//! A Discord webhook, which can change its own messages and takes no reply.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use reqwest::StatusCode;
use reqwest::header::USER_AGENT;
use serde_json::{Value, json};
use url::Url;

use super::notification::{Abilities, Notification};
use super::{Attempt, Message, http};
use crate::model::{Alert, Posted, text};
use crate::policy::{Policy, Secret};

/// A message holds 2,000 characters, of which the fence and the advice take some.
const ROOM: usize = 1850;
const SUPPRESS_EMBEDS: u32 = 1 << 2;
/// An address without a version gets v6, whose `retry_after` is in milliseconds.
const VERSION: &str = "v10";
/// A request that names its client in another form may be blocked.
const CLIENT: &str = concat!("DiscordBot (fleet-atc, ", env!("CARGO_PKG_VERSION"), ")");

const UNKNOWN_WEBHOOK: u64 = 10015;
const INVALID_WEBHOOK_TOKEN: u64 = 50027;
/// It comes from the firewall in front of Discord, and passes.
const BLOCKED_BY_CLOUDFLARE: u64 = 40333;

pub async fn post(url: &Secret, message: &Message<'_>, policy: &Policy) -> Attempt {
    let shown = Notification::of(message, Abilities::default());
    // Nothing in a code block is formatted or linked, and backticks kept apart cannot end it.
    let quoted = format!("{}\n{}", shown.title, shown.body).replace('`', "`\u{200b}");
    let content =
        format!("```\n{}\n```\n{}", text::fit(&quoted, ROOM, char::len_utf16), shown.advice);
    let body =
        json!({"content": content, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
    let webhook = versioned(http::address(url, policy).await?);
    if !matches!(message.alert, Alert::Closed(_)) {
        return send(&webhook, None, &body).await;
    }
    let mut outcome = Posted::Skipped;
    for id in &message.presentation.earlier {
        match send(&webhook, Some(id), &body).await? {
            failed @ Posted::Failed { .. } => return Ok(failed),
            Posted::Delivered | Posted::Placed(_) => outcome = Posted::Delivered,
            // Someone may have deleted the message.
            Posted::Rejected(_) | Posted::Skipped | Posted::Elsewhere => {}
        }
    }
    Ok(outcome)
}

/// Posts a new message, or changes the one with the id `earlier`.
async fn send(webhook: &Url, earlier: Option<&str>, body: &Value) -> Attempt {
    if let Some(reason) = gone().get(webhook) {
        return Ok(Posted::Rejected(reason.clone()));
    }
    let request = match earlier {
        Some(id) => http::client()?.patch(http::below(webhook, &["messages", id])),
        None => {
            // Without this, a message that was not saved is no error.
            let mut url = webhook.clone();
            url.query_pairs_mut().append_pair("wait", "true");
            http::client()?.post(url)
        }
    };
    let request = http::with_json(request.header(USER_AGENT, CLIENT), body);
    let answer = http::send(request).await?.waiting("/retry_after");
    let words = &answer.json["message"];
    let code = answer.json["code"].as_u64().filter(|_| words.is_string());
    let is_final = code.is_some_and(|code| code != BLOCKED_BY_CLOUDFLARE)
        && matches!(answer.status.as_u16(), 400 | 401 | 403 | 404);
    let is_gone = matches!(code, Some(UNKNOWN_WEBHOOK | INVALID_WEBHOOK_TOKEN))
        || (answer.status == StatusCode::NOT_FOUND && earlier.is_none());
    let outcome = answer.judged(is_final, answer.explained(words));
    Ok(match (outcome, answer.json["id"].as_str()) {
        (Posted::Delivered, Some(id)) => Posted::Placed(id.into()),
        (Posted::Rejected(reason), _) if is_gone => {
            let reason = format!("{reason}, so this webhook is used no more; set up a new one");
            gone().insert(webhook.clone(), reason.clone());
            Posted::Rejected(reason)
        }
        (outcome, _) => outcome,
    })
}

/// The webhooks that Discord has disowned, and why. It restricts a client that keeps using one.
fn gone() -> MutexGuard<'static, BTreeMap<Url, String>> {
    static GONE: Mutex<BTreeMap<Url, String>> = Mutex::new(BTreeMap::new());
    GONE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An address of another form than Discord's stays as it is.
fn versioned(mut url: Url) -> Url {
    let segments: Vec<&str> = url.path().split('/').collect();
    if let ["", "api", "webhooks", rest @ ..] | ["", "api", _, "webhooks", rest @ ..] =
        &segments[..]
    {
        let path = format!("/api/{VERSION}/webhooks/{}", rest.join("/"));
        url.set_path(&path);
    }
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pins_the_version_and_keeps_the_rest_of_an_address() {
        for (written, used) in [
            ("/api/webhooks/1/a-b?thread_id=2", "/api/v10/webhooks/1/a-b?thread_id=2"),
            ("/api/v6/webhooks/1/a", "/api/v10/webhooks/1/a"),
            ("/api/v10/webhooks/1/a", "/api/v10/webhooks/1/a"),
            ("/relay/1/a", "/relay/1/a"),
        ] {
            let at = |path| Url::parse(&format!("https://discord.example{path}")).unwrap();
            assert_eq!(versioned(at(written)), at(used));
        }
    }
}
