//! Cuts a paragraph into sentences of plain words, in which phrases can be looked for.

/// Bytes. A quotation mark with no partner this near is only a character.
const QUOTED: usize = 400;

pub struct Sentence {
    /// In lower case with single spaces between, and nothing that was quoted or code.
    pub words: String,
    pub is_question: bool,
    /// It ends in a colon, or in nothing at all.
    pub is_open: bool,
}

/// Phrases with `|` between them. One that ends in `*` stands for every word that starts so.
#[derive(Clone, Copy)]
pub struct Phrases(pub &'static str);

impl Phrases {
    /// Where the earliest of them starts and ends in these words.
    pub fn find(self, words: &str) -> Option<(usize, usize)> {
        let first = |phrase: &str| {
            let stem = phrase.trim_end_matches('*');
            // Chinese, Japanese and Korean set no space around a word.
            let is_unspaced = stem.starts_with(|c| c >= '\u{2e80}');
            let is_whole = |&(start, end): &(usize, usize)| {
                let ends = stem != phrase || end == words.len() || words[end..].starts_with(' ');
                is_unspaced || (ends && (start == 0 || words[..start].ends_with(' ')))
            };
            let all = words.contains(stem).then(|| words.match_indices(stem))?;
            all.map(|(at, _)| (at, at + stem.len())).find(is_whole)
        };
        self.0.split('|').filter_map(first).min_by_key(|&(start, end)| (start, usize::MAX - end))
    }

    pub fn are_in(self, words: &str) -> bool {
        self.find(words).is_some()
    }

    pub fn begin(self, words: &str) -> bool {
        let begins = |phrase: &str| words.starts_with(phrase.trim_end_matches('*'));
        let may = self.0.split('|').any(begins);
        may && self.find(words).is_some_and(|(start, _)| start == 0)
    }

    pub fn end(self, words: &str) -> bool {
        let before = |phrase| words.trim_end().strip_suffix(phrase);
        self.0.split('|').filter_map(before).any(|rest| rest.is_empty() || rest.ends_with(' '))
    }
}

pub fn words(text: &str) -> String {
    let lower = text.to_lowercase().replace('’', "'");
    let pieces = lower.split(|c: char| !c.is_alphanumeric() && c != '\'');
    let words = pieces.map(|word| word.trim_matches('\'')).filter(|word| !word.is_empty());
    Vec::from_iter(words).join(" ")
}

/// Whether it looks like an English verb that tells of something done.
pub fn is_past(word: &str) -> bool {
    let is_regular =
        word.ends_with("ed") && !word.ends_with("eed") && !matches!(word, "shed" | "embed");
    is_regular || matches!(word, "wrote" | "ran" | "made" | "built" | "found" | "i've")
}

/// With one word in place of each quotation, link and piece of code.
fn unquoted(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let closer = match c {
            '`' => Some("`"),
            '"' => Some("\""),
            '“' => Some("”"),
            '„' => Some("“"),
            '«' => Some("»"),
            '「' => Some("」"),
            '[' => Some("]("),
            '\'' if !plain.ends_with(char::is_alphanumeric) => Some("?'"),
            '‘' => Some("?’"),
            _ => None,
        };
        let near = &rest[..rest.floor_char_boundary(QUOTED)];
        match closer.and_then(|closer| Some(near.find(closer)? + closer.len())) {
            Some(end) => {
                let ends_sentence = c != '`' && c != '[' && near[..end].contains(['?', '.', '!']);
                rest = &rest[end..];
                let goes_on = !rest.trim_start().starts_with(char::is_uppercase);
                plain += if ends_sentence && !goes_on { "quoted." } else { "quoted" };
            }
            None => plain.push(c),
        }
    }
    plain
}

pub fn split(paragraph: &str) -> Vec<Sentence> {
    let text = unquoted(paragraph);
    let (mut all, mut start) = (Vec::new(), 0);
    let mut take = |piece: &str, is_question, is_open| {
        let words = words(piece);
        all.extend((!words.is_empty()).then_some(Sentence { words, is_question, is_open }));
    };
    for (at, mark) in text.match_indices(['.', '!', '?', '。', '！', '？', '؟']) {
        let (piece, after) = (&text[start..at], &text[at + mark.len()..]);
        let rest = after.trim_start_matches(['*', '_', ')']);
        let is_spaced = rest.is_empty() || rest.starts_with(char::is_whitespace);
        if mark.is_ascii() && !is_spaced {
            continue;
        }
        // Such as "e.g. this", "user.admin? is" and "(really?) and".
        let word = piece.rsplit(char::is_whitespace).next().unwrap_or_default();
        let is_inner = rest.trim_start_matches(' ').starts_with(char::is_lowercase)
            && (after.starts_with(')') || word.contains(['.', '_']));
        if !is_inner {
            take(piece, matches!(mark, "?" | "？" | "؟"), false);
            start = at + mark.len();
        }
    }
    take(&text[start..], false, true);
    all
}
