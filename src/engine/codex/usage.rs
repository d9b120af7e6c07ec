//! Reads the spend in a thread's log. Each request has a `token_count`, with its own tokens and the
//! thread's total. In newer versions (0.163, but not 0.152) a `token_usage_record` comes first.

use memchr::memmem;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::Counter;
use crate::engine::shared::json::{self, word};
use crate::model::{Billing, Charge, ConversationInfo, Tariff, Usage, text};

/// A line's types are within this many bytes of its start.
const HEAD: usize = 160;
const KINDS: [&str; 6] = [
    "\"token_count\"",
    "\"token_usage_record\"",
    "\"session_meta\"",
    "\"task_started\"",
    "\"turn_context\"",
    "\"thread_settings_applied\"",
];

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    /// As the last `session_meta` names it. A fork that copies its history copies that line too.
    thread: String,
    /// The same in every copy of the turn, which has other times and ordinals.
    turn: String,
    /// Those so far, in a version that gives them no ids.
    turns: u64,
    model: String,
    tier: String,
    /// That of the last `token_count`, which is written again whenever the limits are.
    total: [u64; 4],
    /// A record has been counted, and its `token_count` is still to come.
    is_counted: bool,
    /// It goes on from another log, and has had no reply of its own: a total is that log's.
    is_inherited: bool,
}

fn counts(usage: &Value) -> [u64; 4] {
    ["input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens"]
        .map(|key| json::count(&usage[key]))
}

/// Unlike one request's counts, these have no bound.
fn totals(usage: &Value) -> [u64; 4] {
    ["input_tokens", "cached_input_tokens", "reasoning_output_tokens", "output_tokens"]
        .map(|key| usage[key].as_u64().unwrap_or(0))
}

fn name(value: &Value) -> String {
    text::clip(word(value), 200)
}

/// Whether a `response_item` is the model's, and no prompt or instruction.
fn is_reply(head: &[u8], line: &[u8]) -> bool {
    let has = |bytes, words: &str| memmem::find(bytes, words.as_bytes()).is_some();
    has(head, "\"response_item\"")
        && (has(head, "_call\"")
            || has(head, "\"reasoning\"")
            || has(line, "\"role\":\"assistant\""))
}

impl Requests {
    fn take(&mut self, line: &Value, info: &mut ConversationInfo) -> Option<Charge> {
        let payload = &line["payload"];
        match (word(&line["type"]), word(&payload["type"])) {
            ("token_usage_record", _) => return self.record(line),
            (_, "token_count") => return self.token_count(line, info),
            ("session_meta", _) => {
                info.cwd = info.cwd.take().or(payload["cwd"].as_str().map(Into::into));
                self.thread = name(&payload["id"]);
                self.turn.clone_from(&self.thread);
                self.is_inherited = payload["history_base"].is_object();
            }
            (_, "task_started") if payload["turn_id"].is_string() => {
                self.turn = name(&payload["turn_id"]);
            }
            ("turn_context", _) => {
                self.model = name(&payload["model"]);
                if payload["turn_id"].is_string() {
                    self.turn = name(&payload["turn_id"]);
                } else {
                    self.turns += 1;
                    self.turn = format!("{} {}", self.thread, self.turns);
                }
            }
            (_, "thread_settings_applied") => {
                let settings = &payload["thread_settings"];
                self.tier = name(&settings["service_tier"]);
                // A compaction has no `turn_context` before it.
                if self.model.is_empty() {
                    self.model = name(&settings["model"]);
                }
            }
            _ => {}
        }
        None
    }

    /// A gateway may give every response the same id.
    fn record(&mut self, line: &Value) -> Option<Charge> {
        let payload = &line["payload"];
        (self.is_counted, self.is_inherited) = (true, false);
        let given = match word(&payload["response_id"]) {
            "" => format!("{} {}", word(&payload["thread_id"]), line["ordinal"]),
            id => id.to_owned(),
        };
        let (turn, total) = (word(&payload["turn_id"]), totals(&payload["thread_token_usage"]));
        let id = format!("{given} {turn} {total:?}");
        let mut charge = self.charge(id, line, &payload["usage"])?;
        if payload["model"].is_string() {
            charge.tariff.model = name(&payload["model"]);
        }
        Some(Charge { given_id: Some(given), ..charge })
    }

    /// The total only tells a new request from a repeat: it goes back at a rewind, and jumps at an overflow.
    fn token_count(&mut self, line: &Value, info: &mut ConversationInfo) -> Option<Charge> {
        let payload = &line["payload"];
        if payload["rate_limits"]["primary"].is_object() {
            info.billing = Some(Billing::Subscription);
        }
        let total = totals(payload["info"].get("total_token_usage")?);
        if std::mem::replace(&mut self.total, total) == total {
            return None;
        }
        let is_known = self.is_counted || self.is_inherited;
        (self.is_counted, self.is_inherited) = (false, false);
        let id = format!("{} {total:?}", self.turn);
        self.charge(id, line, &payload["info"]["last_token_usage"]).filter(|_| !is_known)
    }

    fn charge(&self, id: String, line: &Value, usage: &Value) -> Option<Charge> {
        let is_other = !matches!(self.tier.as_str(), "" | "default" | "auto" | "priority");
        let tariff = Tariff {
            model: self.model.clone(),
            fast: self.tier == "priority",
            tier: is_other.then(|| self.tier.clone()),
            ..Tariff::default()
        };
        let at = word(&line["timestamp"]).parse().ok()?;
        let usage = Usage::within(counts(usage));
        (usage.tokens() > 0).then(|| Charge::new(id, at, tariff, usage))
    }
}

impl Counter for Requests {
    fn count(&mut self, line: &[u8], info: &mut ConversationInfo) -> Vec<Charge> {
        let head = &line[..line.len().min(HEAD)];
        self.is_inherited = self.is_inherited && !is_reply(head, line);
        let matters = KINDS.iter().any(|kind| memmem::find(head, kind.as_bytes()).is_some());
        let line = matters.then(|| serde_json::from_slice(line).ok()).flatten();
        let Some(mut charge) = line.and_then(|line| self.take(&line, info)) else { return vec![] };
        charge.tariff.billing = info.billing;
        vec![charge]
    }

    fn save(&self) -> Value {
        json!(self)
    }
}
