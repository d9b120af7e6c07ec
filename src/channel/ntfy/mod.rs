//! ntfy. Alerts go to one topic; buttons post to a second, which the daemon reads as a stream.

mod exposure;
mod guarded;
mod limits;
mod replies;

pub use exposure::Exposure;
pub(super) use guarded::listen;
use limits::{Cause, Failure, Result, Retry};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::notification::{Abilities, Notification};
use super::{Attempt, Message, http, reveal};
use crate::model::{Alert, Label, NeedFields, Posted, Remedy, text};
use crate::policy::{Ntfy, Policy, Secret, check_token, check_topic};

const BUTTONS: usize = 3;
/// What a button posts, before its token.
const TAP: &str = "fleet-atc:";

/// A channel with its secrets filled in.
pub struct Server {
    client: Client,
    pub url: Url,
    pub topic: String,
    pub reply_topic: Option<String>,
    token: Option<String>,
    reply_token: Option<String>,
}

impl Server {
    pub async fn of(ntfy: &Ntfy, policy: &Policy) -> Result<Server, String> {
        type Check = fn(&str) -> Result<(), &'static str>;
        let fetch = async |secret: Option<&Secret>, check: Check| {
            let Some(secret) = secret else { return Ok::<_, String>(None) };
            let value = reveal(secret, policy).await?;
            check(&value)?;
            Ok(Some(value))
        };
        Ok(Server {
            client: http::client()?,
            url: http::address(&ntfy.url, policy).await?,
            topic: fetch(Some(&ntfy.topic), check_topic).await?.unwrap_or_default(),
            reply_topic: fetch(ntfy.reply_topic.as_ref(), check_topic).await?,
            token: fetch(ntfy.token.as_ref(), check_token).await?,
            reply_token: fetch(ntfy.reply_token.as_ref(), check_token).await?,
        })
    }

    fn signed(&self, request: RequestBuilder) -> RequestBuilder {
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    fn action(&self, label: &Label, token: Option<&str>, dismisses: bool) -> Value {
        // The phone that types to the reply topic is subscribed to it, and must not ring for a tap.
        let mut headers = json!({"Priority": "min"});
        token.inspect(|token| headers["Authorization"] = format!("Bearer {token}").into());
        json!({
            "action": "http", "method": "POST", "clear": dismisses, "headers": headers,
            "label": text::fit(&text::one_line(&label.text), 60, text::in_json),
            "url": http::below(&self.url, &[self.reply_topic.as_deref().unwrap_or_default()]).as_str(),
            "body": format!("{}{}", if is_guarded(label) { guarded::TAP } else { TAP }, label.token),
        })
    }

    async fn publish(&self, request: RequestBuilder, retry: Retry) -> Result<()> {
        let (answer, _) = self.ask(self.signed(request), retry).await?;
        if answer.status.is_success() { Ok(()) } else { Err(Failure::of(&answer)) }
    }
}

/// Names a notification, so that a later message can replace or clear it. Several machines can share
/// a topic, and a need's number starts again with a new database.
fn sequence(message: &Message, page: usize) -> String {
    let subject = match message.alert.need() {
        Some(need) => format!("{} {} {}", message.host, need.id, need.since),
        None => message.id.into(),
    };
    format!("{}-{page}", hex::encode(&Sha256::digest(subject)[..10]))
}

/// A notification holds three buttons, so any more go in a second and silent one.
fn pages(need: &NeedFields) -> usize {
    let most = need.questions.iter().map(|part| part.options.len() + usize::from(part.multi)).max();
    most.unwrap_or(need.replies().len()).div_ceil(BUTTONS).max(1)
}

/// Only the person may press it.
fn is_guarded(label: &Label) -> bool {
    label.remedy.is_some_and(Remedy::raises_ceiling)
}

pub async fn post(ntfy: &Ntfy, message: &Message<'_>, policy: &Policy) -> Attempt {
    Ok(Server::of(ntfy, policy).await?.post(message).await.unwrap_or_else(Posted::from))
}

impl Server {
    async fn post(&self, message: &Message<'_>) -> Result<Posted> {
        let presentation = message.presentation;
        let need = message.alert.need();
        let takes_answers =
            need.is_some_and(|it| it.kind.takes_reply()) && self.reply_topic.is_some();
        let is_open = matches!(message.alert, Alert::Opened(_));
        let is_closed = matches!(message.alert, Alert::Closed(_));
        let is_asking = (takes_answers || !presentation.buttons.is_empty()) && is_open;
        let exposure = if is_asking { Some(self.probe(Retry::ForAlert).await?) } else { None };
        let token = exposure.and_then(|exposure| self.button_token(exposure));
        let typing: fn(&NeedFields) -> String =
            |need| format!("send \"{}: your answer\" to the reply topic", need.full_id());
        let is_private = exposure.is_some_and(Exposure::is_private);
        let mut buttons = presentation.buttons.clone();
        buttons.retain(|label| token.is_some() && (is_private || !is_guarded(label)));
        let can = Abilities {
            room: takes_answers.then_some(Ntfy::ROOM),
            buttons: &buttons,
            typing: is_private.then_some(typing),
        };
        let shown = Notification::of(message, can);
        let (title, text) = shown.plain(Ntfy::ROOM, text::in_json);
        let part = need.and_then(|need| need.questions.get(presentation.part));
        let is_multi = part.is_some_and(|part| part.multi);
        let mut buttons = buttons.chunks(BUTTONS);
        for page in 0..need.filter(|_| takes_answers).map_or(1, pages) {
            let (id, labels) = (sequence(message, page), buttons.next().unwrap_or_default());
            let request = if is_closed || (page > 0 && labels.is_empty()) {
                if is_open && presentation.part == 0 {
                    continue;
                }
                self.client.put(http::below(&self.url, &[&self.topic, &id, "clear"]))
            } else {
                let actions =
                    labels.iter().map(|label| self.action(label, token.flatten(), !is_multi));
                let body = json!({
                    "topic": self.topic, "sequence_id": id, "title": title,
                    "message": if page == 0 { &text } else { "More options for the question above" },
                    "priority": if shown.is_silent || page > 0 { 2 } else if need.is_some() { 4 } else { 3 },
                    "actions": actions.collect::<Vec<_>>(),
                });
                http::with_json(self.client.post(http::below(&self.url, &[""])), &body)
            };
            // To start again after the first page would ring a second time.
            let retry = if page == 0 { Retry::Never } else { Retry::ForAlert };
            match self.publish(request, retry).await {
                // A server before 2.16 cannot clear a message.
                Err(Failure { cause: Cause::NoSuchPath | Cause::BadMessage, .. }) if is_closed => {
                    return Ok(Posted::Skipped);
                }
                result => result?,
            }
        }
        Ok(Posted::Delivered)
    }
}
