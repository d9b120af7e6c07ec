//! The few fields of a transcript line that matter. A field of an unexpected type reads as absent,
//! so that a change in one never hides a whole line.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::host::tail;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
pub struct Line<'a> {
    #[serde(rename = "type")]
    pub kind: Field<'a>,
    pub subtype: Field<'a>,
    pub uuid: Field<'a>,
    pub timestamp: Field<'a>,
    pub message: Field<'a>,
    pub content: Field<'a>,
    pub origin: Field<'a>,
    pub team_name: Field<'a>,
    pub agent_name: Field<'a>,
    pub operation: Field<'a>,
    pub permission_mode: Field<'a>,
    pub credential: Field<'a>,
    pub is_meta: Field<'a>,
    pub is_sidechain: Field<'a>,
    pub is_compact_summary: Field<'a>,
    pub is_api_error_message: Field<'a>,
    pub error: Field<'a>,
    pub api_error: Field<'a>,
    pub api_error_type: Field<'a>,
    pub api_error_status: Field<'a>,
    pub quota_limits: Field<'a>,
    pub tool_use_result: Field<'a>,
    pub tool_denial_kind: Field<'a>,
    pub user_feedback: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub struct Message<'a> {
    pub model: Field<'a>,
    pub stop_reason: Field<'a>,
    content: Field<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
pub struct Block<'a> {
    #[serde(rename = "type")]
    pub kind: Field<'a>,
    pub text: Field<'a>,
    pub id: Field<'a>,
    pub name: Field<'a>,
    pub input: Field<'a>,
    pub tool_use_id: Field<'a>,
    content: Field<'a>,
}

/// JSON that is parsed only if it is asked for.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Field<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Line<'a> {
    /// `None` for one that is too long, or no JSON.
    pub fn whole(line: tail::Line<'a>) -> Option<Line<'a>> {
        let tail::Line::Whole(json) = line else { return None };
        serde_json::from_slice(json).ok()
    }

    pub fn message(&self) -> Message<'a> {
        self.message.parse().unwrap_or_default()
    }

    pub fn is_message(&self) -> bool {
        matches!(self.kind.word(), "user" | "assistant")
    }

    /// The CLI sums up the cost as it leaves a transcript.
    pub fn leaves_closed(&self, was_closed: bool) -> bool {
        self.kind.word() == "cost-state" || (was_closed && !self.is_message())
    }
}

impl<'a> Field<'a> {
    pub fn parse<T: Deserialize<'a>>(self) -> Option<T> {
        serde_json::from_str(self.0?.get()).ok()
    }

    pub fn is_present(self) -> bool {
        self.0.is_some()
    }

    pub fn is_true(self) -> bool {
        self.parse() == Some(true)
    }

    /// A keyword; empty if it is absent.
    pub fn word(self) -> &'a str {
        self.parse().unwrap_or_default()
    }

    /// A string or a number, as text.
    pub fn text(self) -> Option<String> {
        let number = || self.parse::<i64>().map(|number| number.to_string());
        let string =
            self.0.filter(|raw| raw.get().starts_with('"')).and_then(|_| self.parse::<Lossy>());
        string.map(|it| String::from_utf8_lossy(&it.0).into_owned()).or_else(number)
    }
}

impl<'a> Message<'a> {
    /// Its blocks, and all of its text, whether the content is a string or a list of blocks.
    pub fn content(&self) -> (Vec<Block<'a>>, String) {
        let blocks: Vec<Block> = self.content.parse().unwrap_or_default();
        let parts = || Vec::from_iter(blocks.iter().filter_map(|block| block.text.text()));
        let text = self.content.text().unwrap_or_else(|| parts().join("\n"));
        (blocks, text)
    }
}

impl Block<'_> {
    /// What a tool has answered. A block with no text, such as an image, is left as its JSON.
    pub fn result(&self) -> String {
        let words = |part: Field| part.parse::<Block>().and_then(|block| block.text.text());
        let part = |part: Field| words(part).or_else(|| Some(part.0?.get().to_owned()));
        let parts = self.content.parse::<Vec<Field>>().into_iter().flatten().filter_map(part);
        self.content.text().unwrap_or_else(|| Vec::from_iter(parts).join("\n"))
    }
}

/// JavaScript cuts strings between the halves of a character, which a `String` would refuse.
#[derive(Deserialize)]
struct Lossy(#[serde(with = "serde_with::As::<serde_with::Bytes>")] Vec<u8>);
