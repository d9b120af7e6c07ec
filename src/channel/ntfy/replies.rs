//! Reads the reply topic as a stream.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::{Failure, Result, Retry, Server, TAP};
use crate::channel::{Listened, ReplySink, http};
use crate::model::{Body, Incoming, Span, text};

/// The server sends a keepalive every 45 s.
const SILENCE: Duration = Duration::from_secs(110);
/// A message is dated when its request begins, so the stream is not strictly in order.
const OVERLAP: Span = Span::secs(30);
const LONGEST_LINE: usize = 64 << 10;
/// Seconds before each try at the one poll that follows a stream's opening.
const POLL_AFTER: [u64; 4] = [2, 15, 60, 300];
/// A stranger's flood of text must not cost a probe for each message.
const STAYS_OPEN: Duration = Duration::from_secs(60);

struct Subscription<'a, E> {
    server: Server,
    sink: &'a E,
    /// When the topics were last found open to strangers. Its lock lets one message in at a time.
    open_at: Mutex<Option<Instant>>,
}

/// It asks by time and never by id, since an id that the server has forgotten replays everything.
pub async fn listen(server: Server, since: Timestamp, sink: &impl ReplySink) -> Listened {
    let topic = server.reply_topic.as_deref().unwrap_or_default();
    let mut url = http::below(&server.url, &[topic, "json"]);
    url.query_pairs_mut().append_pair("since", &(since - OVERLAP).as_second().to_string());
    let mut poll = url.clone();
    poll.query_pairs_mut().append_pair("poll", "1");
    server.yield_to_alerts().await;
    let subscription = Subscription { server, sink, open_at: None.into() };
    // A message that is published just as a stream opens can be in neither its past nor its future.
    // A poll that fails is no reason to give up a stream that works.
    let missed = async {
        for seconds in POLL_AFTER {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            subscription.server.yield_to_alerts().await;
            if subscription.read(poll.clone()).await.is_ok() {
                break;
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        ended = subscription.read(url) => ended?,
        () = missed => {}
    }
    Err("the server closed the stream".to_owned().into())
}

impl<E: ReplySink> Subscription<'_, E> {
    async fn read(&self, url: Url) -> Result<()> {
        let request = self.server.signed(http::patient_client(SILENCE)?.get(url));
        let mut response = request.send().await.map_err(http::describe)?;
        if !response.status().is_success() {
            return Err(Failure::of(&http::read(response).await));
        }
        let mut pending = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(http::describe)? {
            pending.extend(chunk);
            while let Some(end) = memchr::memchr(b'\n', &pending) {
                let event: Value = serde_json::from_slice(&pending[..end]).unwrap_or_default();
                pending.drain(..=end);
                if event["event"] == "open" {
                    self.sink.connected();
                } else if let Some(incoming) = incoming(&event) {
                    self.take(incoming).await?;
                }
            }
            if pending.len() > LONGEST_LINE {
                let why = "the server sends something that is not ntfy's stream";
                return Err(why.to_owned().into());
            }
        }
        Ok(())
    }

    async fn take(&self, mut incoming: Incoming) -> Result<()> {
        let mut open_at = self.open_at.lock().await;
        if self.sink.has_heard(&incoming.id) {
            return Ok(());
        }
        let is_open = open_at.is_some_and(|at| at.elapsed() < STAYS_OPEN);
        if matches!(incoming.body, Body::Text { .. }) && !is_open {
            incoming.authenticated = self.server.probe(Retry::ForReply).await?.is_private();
            *open_at = (!incoming.authenticated).then(Instant::now);
        }
        Ok(self.sink.hear(incoming).await?)
    }
}

fn incoming(event: &Value) -> Option<Incoming> {
    let is_plain = event["attachment"].is_null() && event["encoding"].is_null();
    let text = event["message"].as_str().filter(|_| event["event"] == "message" && is_plain)?;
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
