//! A Telegram bot in a private chat with one user, read by long polling.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::Client;
use serde_json::{Value, json};
use url::Url;

use super::http::{self, Answer};
use super::notification::{Abilities, Notification};
use super::{Attempt, Listened, Message, ReplySink, reveal};
use crate::model::{Alert, Body, Incoming, Label, Posted, PushKind, Span, text};
use crate::policy::{Policy, Secret, Telegram, check_token};

/// Seconds for which one request waits for an update.
const POLL: u64 = 50;
/// Long enough to meet a rival poller, and short enough to tell soon that there is none.
pub const FIRST_POLL: u64 = 6;
const CONFLICT: &str = "another program polls this bot, or it has a webhook; machines can share a bot only through `fleet-atc hub`";

/// An edit that changes nothing is refused, with no code of its own but these words.
const NOT_MODIFIED: &str = "message is not modified";

pub struct Bot {
    client: Client,
    url: Url,
}

impl Bot {
    pub async fn of(url: &Secret, token: &Secret, policy: &Policy) -> Result<Bot, String> {
        let token = reveal(token, policy).await?;
        check_token(&token)?;
        Ok(Bot {
            client: http::patient_client(Duration::from_secs(POLL + 20))?,
            url: http::below(&http::address(url, policy).await?, &[&format!("bot{token}")]),
        })
    }

    async fn request(&self, method: &str, body: &Value) -> Result<Answer, String> {
        let timeout = Duration::from_secs(body["timeout"].as_u64().unwrap_or(0) + 15);
        let request = self.client.post(http::below(&self.url, &[method])).timeout(timeout);
        Ok(http::send(http::with_json(request, body)).await?.waiting("/parameters/retry_after"))
    }

    /// The method's result. It sits out a short 429, since its caller has no outbox to do that.
    pub async fn call(&self, method: &str, body: &Value) -> Result<Value, String> {
        let mut answer = self.request(method, body).await?;
        if let Some(wait) = answer.retry_after {
            tokio::time::sleep(wait.min(Span::mins(10)).std()).await;
            answer = self.request(method, body).await?;
        }
        match answer.status.as_u16() {
            200..300 if answer.json["ok"] == true => Ok(answer.json["result"].take()),
            409 if answer.json["error_code"] == 409 => Err(CONFLICT.into()),
            _ => Err(answer.explained(&answer.json["description"])),
        }
    }

    /// An `offset` makes Telegram forget the updates before it.
    pub async fn updates(&self, offset: Option<i64>, seconds: u64) -> Result<Vec<Value>, String> {
        let mut body =
            json!({"timeout": seconds, "allowed_updates": ["message", "callback_query"]});
        offset.inspect(|&offset| body["offset"] = offset.into());
        serde_json::from_value(self.call("getUpdates", &body).await?)
            .map_err(|_| "it sent no list of updates".into())
    }
}

/// No markup is parsed. What an agent may have written is marked as code, in which Telegram makes
/// no link, mention or command.
fn content(shown: &Notification, buttons: &[Label]) -> Value {
    let body = text::fit(&shown.body, Telegram::ROOM, text::in_json);
    let (mut text, mut entities) = (String::new(), Vec::new());
    for (part, kind) in [(&shown.title, Some("code")), (&body, Some("pre")), (&shown.advice, None)]
    {
        let (part, offset) = (part.trim_end(), text.encode_utf16().count());
        if !part.is_empty() {
            let length = part.encode_utf16().count();
            let entity = |kind| json!({"type": kind, "offset": offset, "length": length});
            entities.extend(kind.map(entity));
            text = format!("{text}{part}\n");
        }
    }
    let row = |label: &Label| json!([{"text": text::clip(&text::one_line(&label.text), 60), "callback_data": label.token}]);
    json!({
        "text": text.trim_end(), "entities": entities, "link_preview_options": {"is_disabled": true},
        "reply_markup": {"inline_keyboard": buttons.iter().map(row).collect::<Vec<_>>()},
    })
}

/// Only its own 400 is final: a person can unblock the bot, or put a new token in its file.
fn outcome(answer: &Answer) -> Posted {
    let is_final = answer.json["ok"] == false && answer.json["error_code"] == 400;
    answer.judged(is_final, answer.explained(&answer.json["description"]))
}

pub async fn post(chat: &Telegram, message: &Message<'_>, policy: &Policy) -> Attempt {
    let (bot, presentation) =
        (Bot::of(&chat.url, &chat.token, policy).await?, message.presentation);
    let can = Abilities {
        room: Some(Telegram::ROOM),
        buttons: &presentation.buttons,
        typing: Some(|need| format!("reply to this message ({})", need.full_id())),
    };
    let shown = Notification::of(message, can);
    let mut body = content(&shown, &presentation.buttons);
    body["chat_id"] = chat.user_id.into();
    let is_closed = matches!(message.alert, Alert::Closed(_));
    let mut edited = Posted::Skipped;
    let is_edit = is_closed || presentation.kind == PushKind::Quiet;
    for id in presentation.earlier.iter().filter(|_| is_edit) {
        let mut edit = body.clone();
        edit["message_id"] = id.parse::<i64>().unwrap_or_default().into();
        let answer = bot.request("editMessageText", &edit).await?;
        let words = answer.json["description"].as_str().unwrap_or_default();
        match outcome(&answer) {
            failed @ Posted::Failed { .. } => return Ok(failed),
            Posted::Rejected(_) if !words.contains(NOT_MODIFIED) => {} // It has been deleted.
            _ => edited = Posted::Delivered,
        }
    }
    if is_closed || edited == Posted::Delivered {
        return Ok(edited);
    }
    body["disable_notification"] = shown.is_silent.into();
    let answer = bot.request("sendMessage", &body).await?;
    let id = answer.json["result"]["message_id"].as_i64();
    Ok(id.map_or_else(|| outcome(&answer), |id| Posted::Placed(id.to_string())))
}

/// An offset is sent only to confirm what is on record. After a quiet week the numbers start again
/// at random, and an old offset could then throw new updates away.
pub async fn listen(chat: &Telegram, policy: &Policy, sink: &impl ReplySink) -> Listened {
    let bot = Bot::of(&chat.url, &chat.token, policy).await?;
    if !sink.is_sole() {
        return peek(&bot, chat, sink).await;
    }
    let (mut offset, mut seconds) = (None, FIRST_POLL);
    loop {
        let updates = bot.updates(offset, seconds).await?;
        sink.connected();
        seconds = POLL;
        hand_over(&bot, &updates, chat, sink).await?;
        offset = offset_after(&updates);
        if updates.is_empty() {
            // A server that does not hold the request open must not be asked in a tight loop.
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

/// Another host may be polling, or may need the same updates. So this confirms none, and since each
/// look ends the other's poll, looks seldom.
async fn peek(bot: &Bot, chat: &Telegram, sink: &impl ReplySink) -> Listened {
    sink.connected();
    tokio::time::sleep(Duration::from_secs(fastrand::u64(12..15))).await;
    loop {
        match bot.updates(None, 0).await {
            Err(why) if why == CONFLICT => {}
            updates => {
                let mut updates = updates?;
                updates.retain(|it| !sink.has_heard(&it["update_id"].to_string()));
                hand_over(bot, &updates, chat, sink).await?;
            }
        }
        tokio::time::sleep(Duration::from_secs(fastrand::u64(32..38))).await;
    }
}

async fn hand_over(
    bot: &Bot,
    updates: &[Value],
    chat: &Telegram,
    sink: &impl ReplySink,
) -> Result<(), String> {
    for update in updates {
        let Some(incoming) = incoming(update, chat.user_id) else { continue };
        sink.hear(incoming).await?;
        if let Some(id) = update["callback_query"]["id"].as_str() {
            // This only stops the button's spinner, and fails for a tap that is old.
            let _ = bot.request("answerCallbackQuery", &json!({"callback_query_id": id})).await;
        }
    }
    Ok(())
}

/// The offset that confirms these updates.
pub fn offset_after(updates: &[Value]) -> Option<i64> {
    Some(updates.iter().filter_map(|update| update["update_id"].as_i64()).max()? + 1)
}

/// Only what the user has written themselves, in their own chat with the bot. Others get no answer.
fn incoming(update: &Value, user: u64) -> Option<Incoming> {
    let (tap, message) = (&update["callback_query"], &update["message"]);
    let (body, at) = if tap["from"]["id"] == user {
        (Body::Tap(tap["data"].as_str()?.into()), Timestamp::now())
    } else if message["from"]["id"] == user
        && message["chat"]["id"] == user
        && message["forward_origin"].is_null()
    {
        let reply_to = message["reply_to_message"]["message_id"].as_i64().map(|id| id.to_string());
        let at = Timestamp::from_second(message["date"].as_i64()?).ok()?;
        (Body::Text { text: message["text"].as_str()?.into(), reply_to }, at)
    } else {
        return None;
    };
    Some(Incoming { id: update["update_id"].as_i64()?.to_string(), at, authenticated: true, body })
}
