//! Reads the spend in `events.jsonl`. Version 1.0.102 has a record for each request. Older ones, up
//! to 1.0.92 at least, give only the totals for each model as they exit.

use std::collections::BTreeMap;

use memchr::memmem;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::Counter;
use crate::engine::shared::json::{self, word};
use crate::model::{Billing, Charge, ConversationInfo, Tariff, Usage, text};

/// A run lasts from a start or a resume to the exit.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Runs {
    /// In this run.
    replies: u64,
    /// This run has records, which its totals would repeat.
    is_recorded: bool,
    /// Each model's, at the last exit.
    totals: BTreeMap<String, Totals>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Totals {
    requests: u64,
    tokens: [u64; 4],
}

fn tokens(usage: &Value) -> [u64; 4] {
    ["inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"]
        .map(|key| json::count(&usage[key]))
}

pub fn billing(usage: &Value) -> Billing {
    if usage["isByok"] == true { Billing::ApiKey } else { Billing::Subscription }
}

/// A fork copies the lines with their ids.
fn charge(line: &Value, model: &str, tokens: [u64; 4], billing: Option<Billing>) -> Option<Charge> {
    let tariff = Tariff { model: text::clip(model, 200), billing, ..Tariff::default() };
    let at = word(&line["timestamp"]).parse().ok()?;
    Some(Charge::new(line["id"].as_str()?.to_owned(), at, tariff, Usage::within(tokens)))
}

impl Runs {
    /// 1.0.60 starts its totals afresh at a resume, and 1.0.83 goes on from the last. The number of
    /// requests shows which this one did.
    fn exit(&mut self, line: &Value, billing: Option<Billing>) -> Vec<Charge> {
        let metrics = line["data"]["modelMetrics"].as_object().into_iter().flatten();
        let totals = metrics.map(|(model, its)| {
            let tokens = tokens(&its["usage"]);
            (model.clone(), Totals { requests: json::count(&its["requests"]["count"]), tokens })
        });
        let mut before = std::mem::replace(&mut self.totals, totals.collect());
        let [earlier, now] =
            [&before, &self.totals].map(|all| all.values().map(|it| it.requests).sum::<u64>());
        if now.abs_diff(self.replies) < now.abs_diff(earlier + self.replies) {
            before.clear();
        }
        if std::mem::take(&mut self.replies) == 0 || self.is_recorded {
            return Vec::new();
        }
        let grown = self.totals.iter().filter_map(|(model, now)| {
            let before = before.get(model).copied().unwrap_or_default();
            let tokens = std::array::from_fn(|it| now.tokens[it].saturating_sub(before.tokens[it]));
            let sum = charge(line, model, tokens, billing)?;
            let prompt = sum.prompt / now.requests.saturating_sub(before.requests).max(1);
            Some(Charge { id: format!("{} {model}", sum.id), prompt, ..sum })
        });
        grown.collect()
    }
}

impl Counter for Runs {
    fn count(&mut self, line: &[u8], info: &mut ConversationInfo) -> Vec<Charge> {
        let has =
            |words: &str| memmem::find(&line[..line.len().min(40)], words.as_bytes()).is_some();
        self.replies += u64::from(has("\"assistant.message\""));
        let parsed = has("\"session.").then(|| serde_json::from_slice::<Value>(line));
        let Some(Ok(line)) = parsed else { return Vec::new() };
        let data = &line["data"];
        if let Some(cwd) = data["context"]["cwd"].as_str() {
            info.cwd.get_or_insert(cwd.into());
        }
        let usage = match word(&line["type"]) {
            "session.shutdown" => return self.exit(&line, info.billing),
            "session.usage_record" => {
                (self.is_recorded, info.billing) = (true, Some(billing(&data["usage"])));
                data.get("usage")
            }
            // It is in no record, and in no total.
            "session.compaction_complete" => data.get("compactionTokensUsed"),
            "session.resume" => {
                (self.replies, self.is_recorded) = (0, false);
                None
            }
            _ => None,
        };
        let charged = |it: &Value| charge(&line, word(&it["model"]), tokens(it), info.billing);
        Vec::from_iter(usage.and_then(charged))
    }

    fn save(&self) -> Value {
        json!(self)
    }
}
