//! A mock of Telegram's Bot API, with the limits and refusals that its documentation gives.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};

use super::http::{self, Post};
use super::{now, until_some};

#[derive(Default)]
pub struct State {
    /// The chat, each message as it was last edited. A message's id is its place, from one.
    pub messages: Vec<Value>,
    /// Those that no offset has confirmed.
    pub updates: Vec<Value>,
    pub calls: Vec<Post>,
    /// Another program polls the bot, and so ends each poll of ours.
    pub rival: bool,
    /// It forgets no update, as if every confirmation were lost.
    pub replays: bool,
    /// The next message is refused, with this many seconds to wait.
    pub flood: Option<u64>,
    /// The next requests to send or edit are answered by a proxy, with these statuses.
    pub proxy: Vec<&'static str>,
    last_update: u64,
}

pub struct Telegram {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Telegram {
    pub const TOKEN: &str = "123456:made-up_T0KEN";
    pub const USER: u64 = 7_000_000_001;

    pub fn start() -> Telegram {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let url = http::serve(move |post| {
            if post.json["text"].is_string()
                && let Some(status) = shared.lock().unwrap().proxy.pop()
            {
                return (status.into(), "<html>nginx</html>".into());
            }
            match handle(&shared, post) {
                Ok(result) => ("200 OK".into(), json!({"ok": true, "result": result}).to_string()),
                Err((code, description, parameters)) => {
                    let body = json!({"ok": false, "error_code": code, "description": description, "parameters": parameters});
                    (format!("{code} Refused"), body.to_string())
                }
            }
        });
        Telegram { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn channel(&self) -> String {
        let (url, token, user) = (&self.url, Telegram::TOKEN, Telegram::USER);
        format!(
            "[[channel]]\nkind = 'telegram'\nurl = '{url}'\ntoken = '{token}'\nuser_id = {user}\n"
        )
    }

    pub fn update(&self, kind: &str, content: Value) {
        let mut state = self.state();
        state.last_update += 1;
        let update = json!({"update_id": state.last_update, kind: content});
        state.updates.push(update);
    }

    pub fn message(user: u64, text: &str) -> Value {
        json!({"from": {"id": user}, "chat": {"id": user, "type": "private"}, "date": now() as i64, "text": text})
    }

    pub fn write(&self, text: &str) {
        self.update("message", Telegram::message(Telegram::USER, text));
    }

    pub fn reply(&self, to: &Value, text: &str) {
        let mut message = Telegram::message(Telegram::USER, text);
        message["reply_to_message"] = to.clone();
        self.update("message", message);
    }

    pub fn labels(message: &Value) -> Vec<&str> {
        let rows = message["reply_markup"]["inline_keyboard"].as_array().unwrap();
        rows.iter().map(|row| row[0]["text"].as_str().unwrap()).collect()
    }

    pub fn tap(&self, user: u64, message: &Value, label: &str) {
        let row = Telegram::labels(message).iter().position(|each| *each == label).unwrap();
        let data = &message["reply_markup"]["inline_keyboard"][row][0]["callback_data"];
        self.update("callback_query", json!({"id": "q", "from": {"id": user}, "data": data}));
    }

    pub fn saying(&self, words: &str) -> Vec<Value> {
        let says = |message: &&Value| message["text"].as_str().unwrap().contains(words);
        self.state().messages.iter().filter(says).cloned().collect()
    }

    #[track_caller]
    pub fn until(&self, words: &str) -> Value {
        until_some(&format!("a message with {words:?}"), || self.saying(words).pop())
    }
}

fn handle(shared: &Mutex<State>, post: Post) -> Result<Value, (u16, &'static str, Value)> {
    let refuse = |code, why| Err((code, why, Value::Null));
    let Some(method) = post.path.strip_prefix(&format!("/bot{}/", Telegram::TOKEN)) else {
        return refuse(401, "Unauthorized");
    };
    let (mut state, mut body) = (shared.lock().unwrap(), post.json.clone());
    state.calls.push(post.clone());
    match method {
        "getMe" => return Ok(json!({"id": 123_456, "is_bot": true, "username": "lab_bot"})),
        "answerCallbackQuery" => return Ok(true.into()),
        "getUpdates" => {
            let offset = body["offset"].as_u64();
            let is_new = |update: &Value| update["update_id"].as_u64() >= offset;
            let replays = state.replays;
            state.updates.retain(|update| replays || is_new(update));
            loop {
                let updates: Vec<Value> =
                    state.updates.iter().filter(|it| is_new(it)).cloned().collect();
                if state.rival {
                    return refuse(409, "Conflict: terminated by other getUpdates request");
                } else if !updates.is_empty()
                    || now() >= post.at + body["timeout"].as_f64().unwrap()
                {
                    return Ok(updates.into());
                }
                drop(state);
                std::thread::sleep(Duration::from_millis(10));
                state = shared.lock().unwrap();
            }
        }
        "sendMessage" | "editMessageText" => {}
        _ => return refuse(404, "Not Found"),
    }
    let length = body["text"].as_str().unwrap().encode_utf16().count() as u64;
    let ends =
        |entity: &Value| entity["offset"].as_u64().unwrap() + entity["length"].as_u64().unwrap();
    let mut keys = body["reply_markup"]["inline_keyboard"].as_array().unwrap().iter();
    if let Some(seconds) = state.flood.take() {
        return Err((429, "Too Many Requests", json!({"retry_after": seconds})));
    } else if body["chat_id"] != Telegram::USER {
        return refuse(400, "Bad Request: chat not found");
    } else if !(1..=4096).contains(&length)
        || body["entities"].as_array().unwrap().iter().any(|it| ends(it) > length)
    {
        return refuse(400, "Bad Request: message is too long");
    } else if keys.any(|row| !(1..=64).contains(&row[0]["callback_data"].as_str().unwrap().len())) {
        return refuse(400, "Bad Request: BUTTON_DATA_INVALID");
    }
    let is_same = |old: &Value| ["text", "reply_markup"].iter().all(|&key| old[key] == body[key]);
    match body["message_id"].as_u64() {
        Some(id) if id as usize > state.messages.len() => {
            return refuse(400, "Bad Request: message to edit not found");
        }
        Some(id) if is_same(&state.messages[id as usize - 1]) => {
            return refuse(400, "Bad Request: message is not modified: nothing differs");
        }
        Some(id) => state.messages[id as usize - 1] = body.clone(),
        None => {
            body["message_id"] = (state.messages.len() + 1).into();
            state.messages.push(body.clone());
        }
    }
    Ok(body)
}
