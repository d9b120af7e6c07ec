//! Reads the spend in a chat's log. A message is a line of its own, or is in a list: that of a line
//! that sets them all, or that of the one document which older versions (0.30) keep writing anew.

use memchr::memmem;
use serde::Deserialize;
use serde_json::Value;

use crate::engine::Counter;
use crate::engine::common::story::{self, word};
use crate::model::{Charge, Particulars, Tariff, Usage, text};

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
        let count = |key| story::count(&self.tokens[key]);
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
    fn count(&mut self, record: &[u8], _: &mut Particulars) -> Vec<Charge> {
        let record =
            memmem::find(record, b"\"tokens\":").and_then(|_| serde_json::from_slice(record).ok());
        let record: Record = record.unwrap_or_default();
        let listed = &record.set.as_deref().unwrap_or(&record).messages;
        listed.iter().chain([&record]).filter_map(Record::charge).collect()
    }
}
