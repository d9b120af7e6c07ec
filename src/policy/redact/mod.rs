//! Blanks secrets in an agent's text before any of it is stored, logged or sent.
//!
//! Each rule is one pass by hand over the text: a scanner's hundreds of regular expressions would
//! take more memory than the rest of the daemon.

mod commands;
mod lists;
mod looks;
mod named;
mod nearby;
mod reply;
mod shapes;
#[cfg(test)]
mod tests;
mod value;
mod wrapped;

use std::ops::Range;

use super::Pattern;
use crate::model::text;

/// Characters in a name.
const NAME: usize = 100;
/// This many characters after a cut are looked at too, since half of a secret may not be known for one.
const MARGIN: usize = 1000;
/// A blank can change how the text beside it reads, so the rules run again, at most this often.
const ROUNDS: usize = 4;
const BLANK: &str = "[redacted]";

/// The bytes to blank. They may overlap, and are in no order.
type Found = Vec<Range<usize>>;

#[derive(Debug)]
pub struct Redactor {
    added: Vec<Pattern>,
}

impl Redactor {
    pub fn new(added: &[Pattern]) -> Redactor {
        Redactor { added: added.to_vec() }
    }

    pub fn redact(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for _ in 0..ROUNDS {
            let blanked = blank(&text, self.find(&text));
            if blanked == text {
                break;
            }
            text = blanked;
        }
        text
    }

    /// The same for the rows of a pane, whose edge may have cut a secret in two or parted it from
    /// its name.
    pub fn redact_rows(&self, rows: &str) -> String {
        self.redact(&blank(rows, wrapped::find(rows, |text| self.find(text))))
    }

    /// At most `max` characters. Secrets go before the cut, and little of what follows it is read.
    pub fn clip(&self, text: &str, max: usize) -> String {
        let head = &text[..text.floor_char_boundary(4 * (max + MARGIN))];
        let blanked = self.redact(head);
        let is_enough = head.len() == text.len() || blanked.chars().count() >= max + MARGIN;
        text::clip(&if is_enough { blanked } else { self.redact(text) }, max)
    }

    /// The start of `text`.
    pub fn excerpt(&self, text: &str) -> String {
        self.clip(text.trim(), text::EXCERPT)
    }

    pub fn excerpt_of_rows(&self, rows: &str) -> String {
        text::excerpt(&self.redact_rows(rows))
    }

    /// A session's name, on one line.
    pub fn name(&self, name: &str) -> String {
        text::clip(&text::one_line(&self.redact(name)), NAME)
    }

    fn find(&self, text: &str) -> Found {
        let mut found = Found::new();
        shapes::find(text, &mut found);
        named::find(text, &mut found);
        commands::find(text, &mut found);
        nearby::find(text, &mut found);
        for each in self.added.iter().flat_map(|pattern| pattern.captures_iter(text)) {
            let secret = each.get(1).unwrap_or(each.get_match());
            // The punctuation after an earlier blank stays.
            let rest = secret.as_str().strip_prefix(BLANK);
            let is_new = rest.is_none_or(|it| it.contains(char::is_alphanumeric));
            found.extend(is_new.then(|| secret.range()));
        }
        found
    }
}

/// The blanks that are there already are taken in, so that no rule can cut one up.
fn blank(text: &str, mut found: Found) -> String {
    found.retain(|secret| !secret.is_empty());
    found.extend(text.match_indices(BLANK).map(|(at, _)| at..at + BLANK.len()));
    found.sort_unstable_by_key(|secret| secret.start);
    let (mut blanked, mut done) = (String::with_capacity(text.len()), 0);
    for secret in found {
        if secret.start >= done {
            blanked.extend([&text[done..secret.start], BLANK]);
        }
        done = done.max(secret.end);
    }
    blanked + &text[done..]
}

/// Whether the excerpt could have been made from this text. Spacing and wrapping do not count.
pub fn is_excerpt_of(excerpt: &str, text: &str) -> bool {
    let (excerpt, text) = (text::squeezed(excerpt), text::squeezed(text));
    let open = excerpt.strip_suffix('…').map_or(excerpt.clone(), |kept| format!("{kept}{BLANK}"));
    let Some((first, after)) = open.split_once(BLANK) else { return excerpt == text };
    let (between, last) = after.rsplit_once(BLANK).unwrap_or(("", after));
    let inside = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let mut pieces = between.split(BLANK);
    let after = |rest, piece| Some(str::split_once(rest, piece)?.1);
    inside.and_then(|rest| pieces.try_fold(rest, after)).is_some()
}
