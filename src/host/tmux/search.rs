//! The tmux formats that look for a row on a pane's screen. Each comes to `1` or `0`.
//!
//! tmux trims a row with `isspace` before it searches it. On macOS that also takes the bytes A0 and
//! 85, so a row that ends in U+00A0, `à` or `✅` is *cut* in mid-character. Apple's `regexec` fails
//! on such a row, while its `fnmatch` reads each stray byte as the character with that number. So a
//! cut row is looked for with a glob, in a server that shows that its `regexec` fails.

use std::ops::RangeInclusive;

use regex::Regex;

use super::glob;

/// It may hold the stray bytes of a cut row, and so is not a string.
pub type Format = Vec<u8>;

/// Whether the server's `regexec` reads on past a stray byte.
const READS_CUT_ROWS: &[u8] = b"#{m/r:x,\xc2x}";
/// What is left of a cut character begins with one of these.
const FIRST_BYTES: RangeInclusive<u8> = 0xc2..=0xf4;

/// Text that is to be found as it was seen.
#[derive(Clone, Copy)]
pub struct Seen<'a> {
    pub text: &'a str,
    /// A space in it may be a tab on the screen.
    pub has_tabs: bool,
}

/// Some row is this text, with nothing after it but signs and spaces.
pub fn has_row(row: Seen) -> Format {
    let whole = Seen { text: row.text.trim_end(), ..row }.inert(".");
    either(format!("#{{C/r:^{whole}[^a-zA-Z0-9]*$}}").into(), row.when_cut(true))
}

/// Some row matches the pattern, as this one did.
pub fn has_match(pattern: &Regex, row: Seen) -> Format {
    let cut = pattern.find(row.text).and_then(|found| {
        Seen { text: &row.text[found.start()..], ..row }.when_cut(found.start() == 0)
    });
    either(format!("#{{C/r:{}}}", escaped(pattern.as_str())).into(), cut)
}

/// No row matches the pattern. Where a cut row cannot be tested, it is enough that one might.
pub fn has_no_match(pattern: &str) -> Format {
    let stray = String::from_iter(FIRST_BYTES.map(char::from));
    let mut globs = Vec::new();
    for glob in glob::covering(pattern) {
        globs.push(format!("{glob}*[{stray}]"));
        // The pattern's own last character may be the one that is cut.
        globs.extend(cut(&glob).map(|(kept, stray)| format!("{kept}{}", as_characters(stray))));
    }
    let searches = String::from_iter(globs.iter().map(|it| format!("#{{C:{}}}", escaped(it))));
    let none_might = format!("#{{==:{searches},{}}}", "0".repeat(globs.len()));
    let none_does = format!("#{{==:#{{C/r:{}}},0}}", escaped(pattern));
    apply("&&", none_does.as_bytes(), &apply("||", READS_CUT_ROWS, none_might.as_bytes()))
}

/// The terms stand side by side, since tmux 3.2 nests formats only ten deep. A newer tmux gives up
/// on a format that is slow, and empties the rest: the last `1` then makes that a refusal.
pub fn all(terms: &[Format]) -> Format {
    apply("&&", &apply("==", &terms.concat(), "1".repeat(terms.len()).as_bytes()), b"1")
}

/// A regular expression for the text in which nothing means anything to tmux.
pub fn inert(text: &str) -> String {
    Seen { text, has_tabs: false }.inert(".")
}

impl Seen<'_> {
    /// Each ASCII sign becomes the wildcard.
    fn inert(self, wildcard: &str) -> String {
        let is_sign = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != ' ';
        let text = self.text.replace(is_sign, wildcard);
        if self.has_tabs { text.replace(' ', "[ \t]") } else { text }
    }

    /// Finds a row that ends in what is left of this text. `None` if no server would cut it.
    fn when_cut(self, is_whole_row: bool) -> Option<Format> {
        let (kept, stray) = cut(self.text)?;
        let kept = Seen { text: kept, ..self };
        let start = if is_whole_row { "^" } else { "" };
        let by_regex =
            [format!("#{{C/r:{start}{}", kept.inert(".")).as_bytes(), stray, b"$}"].concat();
        // A glob has no anchors. Only a row's end has stray bytes, and a search gives the number of
        // the first row that it finds, so a second search shows that nothing comes before the text.
        let glob = kept.inert("?") + &as_characters(stray);
        let unwanted = if is_whole_row { format!("#{{C:?{glob}}}") } else { "0".into() };
        let by_glob = format!("#{{!=:#{{C:{glob}}},{unwanted}}}");
        Some([b"#{?", READS_CUT_ROWS, b",", &by_regex, b",", by_glob.as_bytes(), b"}"].concat())
    }
}

/// The whole characters that macOS leaves of a row, and the stray bytes after them, if there are any.
fn cut(row: &str) -> Option<(&str, &[u8])> {
    let bytes = row.as_bytes();
    let last = bytes.iter().rposition(|byte| !matches!(byte, b' ' | b'\t' | 0xa0 | 0x85))?;
    let kept = bytes[..=last].utf8_chunks().next()?.valid();
    (kept.len() <= last).then(|| (kept, &bytes[kept.len()..=last]))
}

fn as_characters(stray: &[u8]) -> String {
    stray.iter().copied().map(char::from).collect()
}

fn either(search: Format, other: Option<Format>) -> Format {
    apply("||", &search, other.as_deref().unwrap_or(b"0"))
}

fn apply(operator: &str, left: &[u8], right: &[u8]) -> Format {
    [b"#{", operator.as_bytes(), b":", left, b",", right, b"}"].concat()
}

/// tmux takes `##[` for a style and leaves it as it is, so an empty format goes between.
fn escaped(pattern: &str) -> String {
    pattern.replace('#', "##").replace(',', "#,").replace('}', "#}").replace("#[", "##{l:}[")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_cut_at_the_first_byte_that_macos_takes_for_no_space() {
        assert_eq!(cut("❯\u{a0} "), Some(("❯", &b"\xc2"[..])));
        assert_eq!(cut("a\u{a0}\u{a0}"), Some(("a\u{a0}", &b"\xc2"[..])));
        assert_eq!(cut("ok ✅"), Some(("ok ", &b"\xe2\x9c"[..])));
        assert_eq!(cut("堅"), Some(("", &b"\xe5"[..])));
        assert_eq!(["", "  ", "à la", "é "].map(cut), [None; 4]);
    }

    #[test]
    fn any_number_of_terms_nests_no_deeper_than_the_oldest_tmux_allows() {
        let row = Seen { text: "#[ à", has_tabs: true };
        let terms =
            [has_row(row), has_no_match("#[ ]à"), has_match(&Regex::new("à").unwrap(), row)];
        let format = all(&Vec::from_iter(terms.into_iter().cycle().take(90)));
        // The format itself is the first level, and the innermost text the last.
        let (mut depth, mut deepest, mut bytes) = (1, 0, format.iter());
        while let Some(byte) = bytes.next() {
            match byte {
                b'#' => depth += i32::from(bytes.next() == Some(&b'{')),
                b'}' => depth -= 1,
                _ => {}
            }
            deepest = deepest.max(depth);
        }
        assert!(depth == 1 && deepest <= 10, "{depth} {deepest}");
    }
}
