//! ntfy. Alerts go to one topic; buttons post to a second, which the daemon reads as a stream.

use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::card::{Card, Reach};
use super::{Carrier, Ear, Message, http, reveal};
use crate::model::{Alert, Body, Incoming, Label, NeedFields, Posted, Span, text};
use crate::policy::{Ntfy, Policy, Secret, check_token, check_topic};

const BUTTONS: usize = 3;
/// What a button posts, before its token.
const TAP: &str = "fleet-atc:";
/// The server sends a keepalive every 45 s.
const SILENCE: Duration = Duration::from_secs(110);
/// A message is dated when its request begins, so the stream is not strictly in order.
const OVERLAP: Span = Span::secs(30);
/// A 429 names no wait. The allowance grows by one request every 5 s.
const REFILL: Span = Span::secs(10);
const LONGEST_LINE: usize = 64 << 10;

/// A channel with its secrets filled in.
pub struct Server {
    client: Client,
    pub url: Url,
    pub topic: String,
    pub reply_topic: Option<String>,
    token: Option<String>,
    reply_token: Option<String>,
}

/// What someone with no account can do there.
#[derive(Clone, Copy, PartialEq)]
pub struct Exposure {
    pub reads_alerts: bool,
    pub writes_replies: bool,
}

impl Exposure {
    /// Whoever reads the alerts also has the token in their buttons.
    pub fn is_private(self) -> bool {
        !self.reads_alerts && !self.writes_replies
    }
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

    /// Asks the server, with no token. Having one proves nothing: on ntfy.sh a topic is open to all
    /// until it is reserved.
    pub async fn exposure(&self) -> Result<Exposure, String> {
        let (Some(_), Some(replies)) = (&self.token, &self.reply_topic) else {
            return Ok(Exposure { reads_alerts: true, writes_replies: true });
        };
        let is_allowed = async |request| match http::send(request).await? {
            answer if matches!(answer.status.as_u16(), 401 | 403) => Ok(false),
            answer if answer.status.as_u16() == 429 || answer.status.is_server_error() => {
                Err(answer.reason())
            }
            _ => Ok(true),
        };
        let read = self.client.get(http::below(&self.url, &[&self.topic, "auth"]));
        // Access is checked before the priority, so this publishes nothing either way.
        let write = self.client.post(http::below(&self.url, &[replies])).header("priority", "none");
        // A token goes into the buttons on the strength of a refusal, so one refusal is not enough.
        let is_ever_allowed = async |request: RequestBuilder| {
            let again = request.try_clone().ok_or("the request cannot be repeated")?;
            if is_allowed(request).await? {
                return Ok(true);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
            is_allowed(again).await
        };
        let (reads_alerts, writes_replies) =
            tokio::try_join!(is_ever_allowed(read), is_ever_allowed(write))?;
        Ok(Exposure { reads_alerts, writes_replies })
    }

    /// The token that a button needs, or `None` if no button could work without giving the
    /// daemon's own token to the public.
    pub fn button_token(&self, exposure: Exposure) -> Option<Option<&str>> {
        match &self.reply_token {
            _ if exposure.writes_replies => Some(None),
            Some(token) => Some(Some(token)),
            None => (!exposure.reads_alerts).then_some(self.token.as_deref()),
        }
    }

    fn action(&self, label: &Label, token: Option<&str>, dismisses: bool) -> Value {
        // The phone that types to the reply topic is subscribed to it, and must not ring for a tap.
        let mut headers = json!({"Priority": "min"});
        token.inspect(|token| headers["Authorization"] = format!("Bearer {token}").into());
        json!({
            "action": "http", "method": "POST", "clear": dismisses, "headers": headers,
            "label": text::fit(&text::one_line(&label.text), 60, text::in_json),
            "url": http::below(&self.url, &[self.reply_topic.as_deref().unwrap_or_default()]).as_str(),
            "body": format!("{TAP}{}", label.token),
        })
    }

    async fn send(&self, request: RequestBuilder) -> Result<Posted, String> {
        let mut answer = http::send(self.signed(request)).await?;
        answer.retry_after = answer.retry_after.or((answer.status == 429).then_some(REFILL));
        Ok(answer.outcome_because(&[400, 404, 413], answer.explained(&answer.json["error"])))
    }
}

/// Names a notification, so that a later message can replace or clear it. Several machines can share
/// a topic, and a need's number starts again with a new database.
fn sequence(message: &Message, page: usize) -> String {
    let subject = match message.alert.need() {
        Some(need) => format!("{} {} {}", message.host, need.id, need.since),
        None => message.id.into(),
    };
    let digest: String =
        Sha256::digest(subject)[..10].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{digest}-{page}")
}

/// A notification holds three buttons, so any more go in a second and silent one.
fn pages(need: &NeedFields) -> usize {
    let most = need.questions.iter().map(|part| part.options.len() + usize::from(part.multi)).max();
    most.unwrap_or(1).div_ceil(BUTTONS).max(1)
}

impl Carrier for Ntfy {
    async fn post(&self, message: &Message<'_>, policy: &Policy) -> Result<Posted, String> {
        let (server, dress) = (Server::of(self, policy).await?, message.dress);
        let need = message.alert.need();
        let takes_answers =
            need.is_some_and(|it| it.kind.takes_reply()) && server.reply_topic.is_some();
        let is_open = matches!(message.alert, Alert::Opened(_));
        let exposure = if takes_answers && is_open { Some(server.exposure().await?) } else { None };
        let token = exposure.and_then(|exposure| server.button_token(exposure));
        let typing: fn(&NeedFields) -> String =
            |need| format!("send \"{}: your answer\" to the reply topic", need.id);
        let reach = Reach {
            room: takes_answers.then_some(Ntfy::ROOM),
            has_buttons: token.is_some() && !dress.buttons.is_empty(),
            typing: exposure.filter(|exposure| exposure.is_private()).map(|_| typing),
        };
        let card = Card::of(message, reach);
        let (title, text) = card.plain(Ntfy::ROOM, text::in_json);
        let is_multi =
            need.and_then(|need| need.questions.get(dress.part)).is_some_and(|part| part.multi);
        let mut buttons = dress.buttons.chunks(BUTTONS).filter(|_| reach.has_buttons);
        for page in 0..need.filter(|_| takes_answers).map_or(1, pages) {
            let (id, labels) = (sequence(message, page), buttons.next().unwrap_or_default());
            let request = if matches!(message.alert, Alert::Closed(_))
                || (page > 0 && labels.is_empty())
            {
                if is_open && dress.part == 0 {
                    continue;
                }
                server.client.put(http::below(&server.url, &[&server.topic, &id, "clear"]))
            } else {
                let actions =
                    labels.iter().map(|label| server.action(label, token.flatten(), !is_multi));
                let body = json!({
                    "topic": server.topic, "sequence_id": id, "title": title,
                    "message": if page == 0 { &text } else { "More options for the question above" },
                    "priority": if card.is_silent || page > 0 { 2 } else if need.is_some() { 4 } else { 3 },
                    "actions": actions.collect::<Vec<_>>(),
                });
                http::with_json(server.client.post(http::below(&server.url, &[""])), &body)
            };
            match server.send(request).await? {
                Posted::Delivered => {}
                // A server before 2.16 cannot clear a message.
                Posted::Rejected(_) if matches!(message.alert, Alert::Closed(_)) => {
                    return Ok(Posted::Skipped);
                }
                failed => return Ok(failed),
            }
        }
        Ok(Posted::Delivered)
    }
}

/// It asks by time and never by id, since an id that the server has forgotten replays everything.
pub async fn listen(
    ntfy: &Ntfy,
    since: Timestamp,
    policy: &Policy,
    ear: &impl Ear,
) -> Result<Infallible, String> {
    let server = Server::of(ntfy, policy).await?;
    let mut url =
        http::below(&server.url, &[server.reply_topic.as_deref().unwrap_or_default(), "json"]);
    url.query_pairs_mut().append_pair("since", &(since - OVERLAP).as_second().to_string());
    let mut poll = url.clone();
    poll.query_pairs_mut().append_pair("poll", "1");
    let live = async {
        stream(&server, url, ear).await?;
        Err::<Infallible, _>("the server closed the stream".to_owned())
    };
    // A message that is published just as a stream opens can be in neither its past nor its future.
    let missed = async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        stream(&server, poll, ear).await
    };
    Ok(tokio::try_join!(live, missed)?.0)
}

async fn stream(server: &Server, url: url::Url, ear: &impl Ear) -> Result<(), String> {
    let request = server.signed(http::patient_client(SILENCE)?.get(url));
    let mut response = request.send().await.map_err(http::describe)?;
    if !response.status().is_success() {
        let answer = http::read(response).await;
        return Err(answer.explained(&answer.json["error"]));
    }
    ear.connected();
    let mut pending = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(http::describe)? {
        pending.extend(chunk);
        while let Some(end) = memchr::memchr(b'\n', &pending) {
            let event: Value = serde_json::from_slice(&pending[..end]).unwrap_or_default();
            pending.drain(..=end);
            if let Some(mut incoming) = incoming(&event) {
                let is_text = matches!(incoming.body, Body::Text { .. });
                incoming.authenticated = is_text && server.exposure().await?.is_private();
                ear.hear(incoming).await?;
            }
        }
        if pending.len() > LONGEST_LINE {
            return Err("the server sends something that is not ntfy's stream".into());
        }
    }
    Ok(())
}

fn incoming(event: &Value) -> Option<Incoming> {
    let is_plain =
        event["event"] == "message" && event["attachment"].is_null() && event["encoding"].is_null();
    let text = event["message"].as_str().filter(|_| is_plain)?;
    Some(Incoming {
        id: text::clip(event["id"].as_str()?, 64),
        at: Timestamp::from_second(event["time"].as_i64()?).ok()?,
        authenticated: false,
        body: match text.trim().strip_prefix(TAP) {
            Some(token) => Body::Tap(token.into()),
            None => Body::Text { text: text.into(), reply_to: None },
        },
    })
}
