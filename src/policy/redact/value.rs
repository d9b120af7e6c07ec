//! Reads the value that starts at some place in a text, whatever the language.

use std::ops::Range;

use super::BLANK;

/// A value is judged by this many bytes, which keeps the whole search linear.
const JUDGED: usize = 120;

#[derive(Clone)]
pub struct Value<'a> {
    all: &'a str,
    start: usize,
    /// Its start, without any quotes.
    pub text: &'a str,
    pub quote: Option<&'a str>,
}

impl<'a> Value<'a> {
    pub fn at(all: &'a str, at: usize) -> Value<'a> {
        let opens = |quote: &&str| all[at..].starts_with(quote);
        let quote = ["\"\"\"", "\\\"", "\"", "'", "`"].into_iter().find(opens);
        Value::new(all, at + quote.map_or(0, str::len), quote)
    }

    /// One that runs up to this quote, or else to the end of its line.
    pub fn until(all: &'a str, at: usize, quote: &'a str) -> Value<'a> {
        Value::new(all, at, Some(quote))
    }

    fn new(all: &'a str, start: usize, quote: Option<&'a str>) -> Value<'a> {
        let head = &all[start..all.floor_char_boundary(start + JUDGED)];
        Value { all, start, text: &head[..length(head, quote)], quote }
    }

    /// All of it, however long.
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + length(&self.all[self.start..], self.quote)
    }

    /// What comes after the part that is judged.
    pub fn rest(&self) -> &'a str {
        &self.all[self.start + self.text.len()..]
    }

    pub fn covers(&self, at: usize) -> bool {
        at <= self.start + self.text.len()
    }

    /// The part of it from this byte on.
    pub fn from(&self, offset: usize) -> Value<'a> {
        Value { start: self.start + offset, text: &self.text[offset..], ..*self }
    }
}

fn length(text: &str, quote: Option<&str>) -> usize {
    let bytes = text.as_bytes();
    let Some(quote) = quote else {
        let end = (0..bytes.len()).find(|&at| ends_bare(&bytes[at..])).unwrap_or(bytes.len());
        let is_blank = text.starts_with(BLANK)
            && !text[BLANK.len().min(end)..end].contains(char::is_alphanumeric);
        let kept =
            text[..end].trim_end_matches(['.', ',', ';', '?', ')', ']', '}', '*', '\\', '…']);
        return if is_blank { BLANK.len() } else { kept.len() };
    };
    let mut at = 0;
    while at < bytes.len() && bytes[at] != b'\n' && !bytes[at..].starts_with(quote.as_bytes()) {
        at += if bytes[at] == b'\\' && bytes.get(at + 1) == Some(&b'"') { 2 } else { 1 };
    }
    // With no closing quote, a question has to stay one.
    if bytes.get(at).is_none_or(|&it| it == b'\n') {
        text[..at].trim_end_matches('?').len()
    } else {
        at
    }
}

/// A password may have `&` or `;` in it, so these end a value only where another setting follows.
fn ends_bare(rest: &[u8]) -> bool {
    match rest {
        [b'"' | b'\'' | b'`', ..]
        | [b'\\', b'"' | b'n', ..]
        | [b'<', b'/', ..]
        | [b'&', b'&', ..] => true,
        [b'&' | b';' | b',', after @ ..] => {
            let is_name = |it: &&u8| it.is_ascii_alphanumeric() || b"_-".contains(it);
            let name = after.iter().take(40).take_while(is_name).count();
            name > 0 && after.get(name) == Some(&b'=')
        }
        [byte, ..] => byte.is_ascii_whitespace(),
        [] => true,
    }
}
