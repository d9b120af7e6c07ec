//! What is kept of an agent's reply.

use super::Redactor;
use crate::model::prose::{self, LastWords};
use crate::model::text;

/// Bytes. A longer reply would hold up the loop, so only the parts that are kept are searched.
const SEARCHED_WHOLE: usize = 32 << 10;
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
        let excerpt =
            |part: &str| if blanked.is_some() { text::excerpt(part) } else { self.excerpt(part) };
        let reply = blanked.as_deref().unwrap_or(reply);
        let flagged = prose::flagged(reply).into_iter().take(most_flagged);
        Reply {
            words: LastWords::of(reply, excerpt),
            excerpt: excerpt(reply),
            flagged: flagged.map(|line| text::clip(&excerpt(line), FLAGGED)).collect(),
        }
    }
}
