//! A JSON POST, signed as the Standard Webhooks specification has it.

use base64::Engine;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use serde_json::json;
use sha2::Sha256;

use super::{Attempt, Message, http, reveal};
use crate::model::Alert;
use crate::policy::{self, Policy, Secret};

pub async fn post(
    url: &Secret,
    key: Option<&Secret>,
    message: &Message<'_>,
    policy: &Policy,
) -> Attempt {
    let url = http::address(url, policy).await?;
    let (body, now) = (body(message), Timestamp::now().as_second());
    let mut request = (http::client()?.post(url))
        .header("content-type", "application/json")
        .header("webhook-id", message.id)
        .header("webhook-timestamp", now);
    if let Some(secret) = key {
        let key = policy::signing_key(&reveal(secret, policy).await?)?;
        request = request.header("webhook-signature", signature(&key, message.id, now, &body));
    }
    Ok(http::send(request.body(body)).await?.outcome())
}

fn body(message: &Message) -> String {
    let (kind, mut data) = match message.alert {
        Alert::Opened(need) => ("need.opened", json!(need)),
        Alert::Closed(need) => ("need.closed", json!(need)),
        Alert::Notice(text) | Alert::Reply { text, .. } => ("notice", json!({"text": text})),
    };
    data["host"] = message.host.into();
    json!({"type": kind, "timestamp": format!("{:.0}", message.at), "data": data}).to_string()
}

fn signature(key: &[u8], id: &str, timestamp: i64, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    let mac = mac.chain_update(format!("{id}.{timestamp}.{body}")).finalize();
    format!("v1,{}", base64::prelude::BASE64_STANDARD.encode(mac.into_bytes()))
}
