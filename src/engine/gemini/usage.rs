//! Reads the spend in a chat's log. A message is a line of its own, or is in a list: that of a line
//! that sets them all, or that of the one document which older versions (0.30) keep writing anew.

use memchr::memmem;
use serde::Deserialize;
use serde_json::Value;

use crate::engine::Counter;
use crate::engine::shared::json::{self, word};
use crate::model::{Charge, ConversationInfo, Tariff, Usage, text};

#[derive(Default, Deserialize)]
pub struct Messages;

/// The rest of a document, which may be most of a gigabyte, is passed over.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    id: Value,
    timestamp: Value,
    model: Value,
    tokens: Value,
    messages: Vec<Record>,
    #[serde(rename = "$set")]
    set: Option<Box<Record>>,
}

impl Record {
    fn charge(&self) -> Option<Charge> {
        let count = |key| json::count(&self.tokens[key]);
        let usage = Usage {
            input: count("input").saturating_sub(count("cached")) + count("tool"),
            output: count("output") + count("thoughts"),
            cache_read: count("cached"),
            ..Usage::default()
        };
        let tariff = Tariff { model: text::clip(word(&self.model), 200), ..Tariff::default() };
        let at = word(&self.timestamp).parse().ok()?;
        Some(Charge::new(self.id.as_str()?.to_owned(), at, tariff, usage))
    }
}

impl Counter for Messages {
    fn count(&mut self, record: &[u8], _: &mut ConversationInfo) -> Vec<Charge> {
        let parse = |_| serde_json::from_slice::<Record>(record).ok();
        let record = memmem::find(record, b"\"tokens\":").and_then(parse).unwrap_or_default();
        let listed = &record.set.as_deref().unwrap_or(&record).messages;
        listed.iter().chain([&record]).filter_map(Record::charge).collect()
    }
}
