//! What a string looks like: words, something random, or a stand-in for a value.

use std::ops::Range;

use super::lists::LISTS;

/// For each letter, those that commonly follow it. These are 230 of the 676 pairs, and make up
/// nine tenths of the words in technical English.
const FOLLOWERS: [&str; 26] = [
    "bcdgiklmnprstuvy",
    "aeilorsu",
    "acehiklortu",
    "adeilorsu",
    "abcdefgilmnprstvwx",
    "aefiloru",
    "aehinorsu",
    "aeiot",
    "abcdefglmnoprstvz",
    "",
    "eis",
    "adeilostuy",
    "abeimopsu",
    "acdefgiknostuv",
    "bcdgiklmnoprstuvw",
    "aehiloprstu",
    "u",
    "acdegiklmnorstuy",
    "acehilopstuy",
    "acehilorstuy",
    "abceilmnprst",
    "aei",
    "aeio",
    "pt",
    "ps",
    "e",
];

/// The longest stretches of the bytes that pass the test, which may pass only ASCII or all the rest.
pub fn runs(text: &str, test: impl Fn(u8) -> bool) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = at + bytes[at..].iter().position(|&byte| test(byte))?;
        at = start + bytes[start..].iter().take_while(|&&byte| test(byte)).count();
        Some(start..at)
    })
}

/// A test for ASCII letters, digits and these signs.
pub fn plain_or(signs: &[u8]) -> impl Fn(u8) -> bool {
    |it| it.is_ascii_alphanumeric() || signs.contains(&it)
}

/// The words of `DB_PASSWORD2`, `dbPassword` or `APIKey`.
pub fn words(name: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (name.as_bytes(), 0);
    let is_lower = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
    std::iter::from_fn(move || {
        let start = at + bytes[at..].iter().position(u8::is_ascii_alphabetic)?;
        let goes_on = |at: usize| {
            let is_upper = bytes.get(at).is_some_and(u8::is_ascii_uppercase);
            is_lower(at) || (is_upper && !is_lower(at - 1) && !is_lower(at + 1))
        };
        at = (start + 1..).find(|&at| !goes_on(at)).unwrap_or(bytes.len());
        Some(&name[start..at])
    })
}

/// The most by which, in any stretch, the pairs of characters that no word has outnumber those that
/// words do have. It grows by about one for every two random characters. Pairs that a hash could
/// have count for nothing.
pub fn randomness(text: &str) -> usize {
    let weight = |pair: &[u8]| {
        let (first, second) = (pair[0], pair[1]);
        let is_turn = first.is_ascii_lowercase() && second.is_ascii_uppercase();
        let is_mixed =
            pair.iter().any(u8::is_ascii_uppercase) && pair.iter().any(u8::is_ascii_lowercase);
        let is_common = || {
            let followers = FOLLOWERS[usize::from(first.to_ascii_lowercase() - b'a')];
            followers.as_bytes().contains(&second.to_ascii_lowercase())
        };
        if !pair.iter().all(u8::is_ascii_alphanumeric) {
            0
        } else if pair.iter().all(u8::is_ascii_alphabetic) && !is_turn && is_common() {
            -1
        } else {
            isize::from(is_mixed || !pair.iter().all(u8::is_ascii_hexdigit))
        }
    };
    let sums = text.as_bytes().windows(2).scan(0, |sum: &mut usize, pair| {
        *sum = sum.saturating_add_signed(weight(pair));
        Some(*sum)
    });
    sums.max().unwrap_or(0)
}

/// It has a stretch that no person would write, which may be hexadecimal.
pub fn is_opaque(text: &str) -> bool {
    let is_hex = |run: Range<usize>| run.len() >= 16 && text[run].contains(char::is_numeric);
    text.len() >= 12
        && (randomness(text) >= 7 || runs(text, |it| it.is_ascii_hexdigit()).any(is_hex))
}

pub fn has_uuid(text: &str) -> bool {
    let is_uuid = |run: Range<usize>| {
        let lengths: Vec<usize> = text[run].split('-').map(str::len).collect();
        lengths.windows(5).any(|it| it == [8, 4, 4, 4, 12])
    };
    runs(text, |it| it.is_ascii_hexdigit() || it == b'-').filter(|run| run.len() >= 36).any(is_uuid)
}

/// Prose or an identifier, with no digit in it.
pub fn is_wordy(text: &str) -> bool {
    text.chars().all(|c| c.is_alphabetic() || " _-.:/'’".contains(c)) && randomness(text) < 6
}

/// A variable, a template, a path or an example, as is written in place of a secret.
pub fn is_stand_in(value: &str) -> bool {
    let is_name = |name: &str| {
        let is_one_case = !name.contains(char::is_lowercase) || !name.contains(char::is_numeric);
        is_one_case && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.:/-$".contains(c))
    };
    let is_between = |(open, close): (char, char)| {
        let inside = value.strip_prefix(open).map(|it| it.trim_end_matches(close));
        inside.is_some_and(|it| is_wordy(it) || (value.ends_with(close) && is_name(it)))
    };
    let is_example = || words(value).any(|it| LISTS.examples.has(it));
    value.chars().all(|c| !c.is_alphanumeric() || matches!(c, 'x' | 'X'))
        || LISTS.openers.iter().any(|opener| value.starts_with(opener.as_str()))
        || value.strip_prefix('$').is_some_and(is_name)
        || [('<', '>'), ('{', '}'), ('[', ']'), ('%', '%')].into_iter().any(is_between)
        || (value.starts_with('/') && is_path(value))
        || (value.starts_with("0x") && value.len() <= 6)
        || LISTS.nothings.has(value)
        || (is_wordy(value) && words(value).nth(1).is_some() && is_example())
}

/// Between its slashes is a plain word, which base64 hardly ever has.
pub fn is_path(text: &str) -> bool {
    let is_word = |it: &str| {
        it.len() >= 3 && it.bytes().all(|it| it.is_ascii_lowercase() || b"-_.".contains(&it))
    };
    text.contains('/') && !text.contains('+') && text.split('/').any(is_word)
}
