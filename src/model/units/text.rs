//! Keeps text from agents and people as text, wherever it is shown or typed.

use std::path::Path;

use sha2::{Digest, Sha256};
use unicode_width::UnicodeWidthChar;

/// Control characters, and the marks that reorder the text around them.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text that cannot drive a terminal. What is replaced stays visible, as `�`.
pub fn printable(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) {
        return text.to_owned();
    }
    text.replace('\t', "    ").replace(|c| c != '\n' && is_unsafe(c), "\u{fffd}")
}

/// Whether it is words in ASCII with single spaces, as most text is. That needs no cleaning.
pub fn is_plain(text: &str) -> bool {
    let mut words = text.as_bytes().split(|&byte| byte == b' ');
    words.all(|word| !word.is_empty() && word.iter().all(u8::is_ascii_graphic))
}

pub fn one_line(text: &str) -> String {
    match is_plain(text) {
        true => text.to_owned(),
        false => printable(&text.split_whitespace().collect::<Vec<_>>().join(" ")),
    }
}

/// At most `max` characters, ending in `…` if any were cut.
pub fn clip(text: &str, max: usize) -> String {
    let mut starts = text.char_indices().map(|(at, _)| at).skip(max.saturating_sub(1));
    match (starts.next(), starts.next()) {
        (Some(end), Some(_)) => format!("{}…", &text[..end]),
        _ => text.to_owned(),
    }
}

/// Characters in an excerpt.
pub const EXCERPT: usize = 1500;

/// For text whose secrets are blanked already.
pub fn excerpt(text: &str) -> String {
    clip(text.trim(), EXCERPT)
}

/// As much as fits in `room`, where each character takes up its `weight`. It ends in `…` if cut.
pub fn fit(text: &str, room: usize, weight: impl Fn(char) -> usize) -> String {
    if text.chars().map(&weight).sum::<usize>() <= room {
        return text.to_owned();
    }
    let mut used = weight('…');
    let kept = text.chars().take_while(|&c| {
        used += weight(c);
        used <= room
    });
    kept.chain(['…']).collect()
}

/// The bytes that a printable character takes up in a JSON string.
pub fn in_json(c: char) -> usize {
    c.len_utf8() + usize::from(matches!(c, '"' | '\\' | '\n'))
}

/// The text with nothing left that a terminal would take as a key. Line breaks stay.
pub fn typeable(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\t', "    ");
    text.replace(|c| c != '\n' && is_unsafe(c), "")
}

/// The text as data for an agent CLI. The prefix disarms `!cmd`, `/clear` and `exit`, the
/// backslash disarms `@file`, and the last space keeps a final `\` from swallowing Enter.
pub fn relayed(sender: &str, text: &str) -> String {
    format!("[{}] {} ", one_line(sender), typeable(text).trim()).replace('@', "\\@")
}

/// Whether it has a meaning that an agent CLI gives only to what is typed: `!cmd`, `exit` or `@file`.
pub fn needs_keyboard(text: &str) -> bool {
    text.starts_with('!')
        || ["exit", "quit", ":q"].contains(&text.trim())
        || text.replace("\\@", "").contains('@')
}

/// One line of another agent's text, between marks that nothing in it can close or imitate.
pub fn fenced(text: &str, max: usize) -> String {
    let line = clip(&one_line(text), max);
    let inert = line.replace(['<', '＜', '﹤'], "‹").replace(['>', '＞', '﹥'], "›");
    format!("<untrusted>{}</untrusted>", inert.replace('@', "\\@"))
}

/// Only the characters that take up a cell, so that wrapping and trimming change nothing.
pub fn squeezed(text: &str) -> String {
    text.chars().filter(|c| !c.is_whitespace() && c.width().is_some_and(|w| w > 0)).collect()
}

/// The same for two texts that differ only as wrapping and trimming make them.
pub fn digest(words: &str) -> String {
    hex::encode(&Sha256::digest(squeezed(words))[..12])
}

/// With a capital, for words that were written to follow a colon. An id such as `k7` keeps its case.
pub fn sentence(words: &str) -> String {
    let is_word =
        words.split(' ').next().is_some_and(|first| first.chars().all(char::is_alphabetic));
    let mut chars = words.chars();
    let first = chars.next().map(|c| if is_word { c.to_ascii_uppercase() } else { c });
    first.into_iter().chain(chars).collect()
}

/// With `~` for the home directory.
pub fn short_path(path: &Path, home: &Path) -> String {
    let short = path.strip_prefix(home).map_or(path.into(), |rest| Path::new("~").join(rest));
    short.display().to_string()
}

/// `950`, `12,400`, `56.8 million`.
pub fn number(count: u64) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{},{:03}", count / 1_000, count % 1_000),
        1_000_000..999_950_000 => format!("{:.1} million", count as f64 / 1e6),
        _ => format!("{:.1} billion", count as f64 / 1e9),
    }
}

/// `1 retry`, `3 retries`.
pub fn counted(count: impl TryInto<u64>, one: &str, many: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{} {}", number(count), if count == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relayed_text_holds_no_command_and_no_key() {
        assert_eq!(relayed("person", "!rm -rf x"), "[person] !rm -rf x ");
        assert_eq!(relayed("agent a@b", "see @secret.txt\\"), "[agent a\\@b] see \\@secret.txt\\ ");
        assert_eq!(relayed("person", "a\x1b[201~\r\x03b\u{9b}"), "[person] a[201~\nb ");
    }

    #[test]
    fn a_line_cannot_drive_a_terminal() {
        assert_eq!(one_line("a\x1b]0;x\x07\n b\u{202e}"), "a�]0;x� b�");
    }

    #[test]
    fn writes_a_number_as_a_person_would_say_it() {
        let written = [950, 12_040, 56_757_930, 999_999_999].map(number);
        assert_eq!(written, ["950", "12,040", "56.8 million", "1.0 billion"]);
    }

    #[test]
    fn clips_between_characters() {
        assert_eq!(clip("日本語です", 3), "日本…");
        assert_eq!(clip("日本語", 3), "日本語");
    }
}
