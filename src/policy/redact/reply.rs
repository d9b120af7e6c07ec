//! What is kept of an agent's reply.

use super::{MARGIN, Redactor};
use crate::model::prose::{self, LastWords};
use crate::model::text;

/// Bytes. A longer reply would hold up the loop, so only the parts that are kept are searched.
const SEARCHED_WHOLE: usize = 32 << 10;
/// Characters that are kept of the end of a long text, and bytes that are searched for them.
const END: usize = 600;
const END_SEARCHED: usize = 8 << 10;
const GAP: &str = "\n…\n";
/// Characters in a `NEED:` line.
const FLAGGED: usize = 500;

pub struct Reply {
    pub words: LastWords,
    pub excerpt: String,
    /// Its first `NEED:` lines.
    pub flagged: Vec<String>,
}

impl Redactor {
    /// The whole is searched before it is taken apart, since a secret's name may be in another part.
    pub fn reply(&self, reply: &str, most_flagged: usize) -> Reply {
        let blanked = (reply.len() <= SEARCHED_WHOLE).then(|| self.redact(reply));
        let keep = |part: &str| if blanked.is_some() { ends(part) } else { self.ends(part) };
        let reply = blanked.as_deref().unwrap_or(reply);
        let flagged = prose::flagged(reply).into_iter().take(most_flagged);
        Reply {
            words: LastWords::of(reply, keep),
            excerpt: keep(reply),
            flagged: flagged.map(|line| text::clip(&keep(line), FLAGGED)).collect(),
        }
    }

    /// An excerpt that leaves out the middle of a long text, since a reply comes to its point last.
    pub fn ends(&self, text: &str) -> String {
        if text.len() <= 2 * END_SEARCHED {
            return ends(&self.redact(text));
        }
        let tail = self.redact(&text[text.ceil_char_boundary(text.len() - END_SEARCHED)..]);
        // Its first characters may be the rest of a secret whose name was cut off.
        let sure = String::from_iter(tail.chars().skip(MARGIN));
        let start = self.excerpt(text);
        ends(&format!("{start}{GAP}{sure}"))
    }

    pub fn ends_of_rows(&self, rows: &str) -> String {
        ends(&self.redact_rows(rows))
    }
}

fn ends(blanked: &str) -> String {
    let blanked = blanked.trim();
    if blanked.chars().nth(text::EXCERPT).is_none() {
        return blanked.to_owned();
    }
    let start = String::from_iter(blanked.chars().take(text::EXCERPT - END - GAP.chars().count()));
    let end = blanked.char_indices().nth_back(END - 1).map_or(0, |(at, _)| at);
    format!("{start}{GAP}{}", &blanked[end..])
}
