//! Takes a reply's Markdown apart into paragraphs, list items, and what the agent only shows.

use std::ops::Range;

pub struct Block<'a> {
    pub kind: Kind<'a>,
    /// Its bytes in the reply. An item has all that is indented below it.
    pub span: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind<'a> {
    Paragraph,
    Item(Item<'a>),
    Code,
    /// A quotation or a table.
    Shown,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Item<'a> {
    /// Its number or letter as written, or nothing for a bullet.
    pub sign: &'a str,
    /// It is headed "Option".
    pub is_option: bool,
    /// The rest of its first line.
    pub words: &'a str,
}

const OPTION: [&str; 7] =
    ["Option", "Approach", "Alternative", "Opción", "Variante", "Вариант", "方案"];

impl<'a> Item<'a> {
    fn of(line: &'a str) -> Option<Item<'a>> {
        let bullet = ["- ", "* ", "+ ", "• "].iter().find_map(|it| line.strip_prefix(it));
        let bare = bullet.unwrap_or(line).trim_start_matches(['#', ' ', '*', '_', '(']);
        let titled = OPTION.iter().find_map(|word| bare.strip_prefix(word));
        let start = titled.unwrap_or(bare).trim_start();
        let (sign, rest) =
            start.split_at(start.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(start.len()));
        let is_number = sign.len() <= 2 && sign.parse::<u8>().is_ok();
        let is_letter = sign.len() == 1 && titled.is_none_or(|it| it.starts_with([' ', 'A', 'B']));
        let words = match titled {
            _ if !is_number && !is_letter => None,
            // "Option 1 is faster" is a remark on a list.
            Some(_) => {
                let marks = [':', '：', '.', ')', '—', '–', '-'];
                let after = rest.trim_start_matches([' ', '*', '_']);
                after
                    .strip_prefix(marks)
                    .or((after.is_empty() || after.starts_with('(')).then_some(after))
            }
            None => [". ", ") ", ".** ", ")** ", "、", "）", "\u{fe0f}\u{20e3}"]
                .iter()
                .find_map(|mark| rest.strip_prefix(mark)),
        };
        match words {
            Some(words) => Some(Item { sign, is_option: titled.is_some(), words: words.trim() }),
            None => bullet.map(|words| Item { sign: "", is_option: false, words: words.trim() }),
        }
    }

    /// From one. A bullet has none.
    pub fn place(&self) -> Option<u8> {
        let letter = || Some(self.sign.bytes().next()?.to_ascii_lowercase() - b'a' + 1);
        self.sign.parse().ok().or_else(letter)
    }
}

impl<'a> Block<'a> {
    pub fn item(&self) -> Option<Item<'a>> {
        if let Kind::Item(item) = self.kind { Some(item) } else { None }
    }
}

/// Each line, with where it starts and whether it belongs to fenced code.
pub fn lines(reply: &str) -> impl Iterator<Item = (usize, &str, bool)> {
    let (mut next, mut open) = (0, None::<&str>);
    reply.split_inclusive('\n').map(move |line| {
        let (start, text) = (next, line.trim());
        next += line.len();
        let mark = if text.starts_with('~') { '~' } else { '`' };
        let (fence, rest) = text.split_at(text.len() - text.trim_start_matches(mark).len());
        let was_open = open.is_some();
        open = match open {
            Some(opening) => Some(opening).filter(|it| !fence.starts_with(it) || !rest.is_empty()),
            None => Some(fence).filter(|_| fence.len() >= 3 && !rest.contains(mark)),
        };
        (start, line.trim_end(), was_open || open.is_some())
    })
}

pub fn blocks(reply: &str) -> Vec<Block<'_>> {
    let mut blocks = Vec::<Block>::new();
    let (mut is_parted, mut margin, mut was_code) = (true, 0, false);
    for (start, line, is_code) in lines(reply) {
        let text = line.trim_start();
        if !is_code && text.chars().all(|c| matches!(c, '-' | '*' | '_' | '=' | '─')) {
            (is_parted, was_code) = (true, false);
            continue;
        }
        let indent = line.len() - text.len() + if line.starts_with('\t') { 3 } else { 0 };
        let kind = match Item::of(text) {
            _ if is_code => Kind::Code,
            _ if text.starts_with(['>', '|']) => Kind::Shown,
            Some(item) => Kind::Item(item),
            None if indent >= 4 && is_parted => Kind::Code,
            None => Kind::Paragraph,
        };
        let goes_on = |last: &&mut Block| match last.kind {
            Kind::Item(_) => indent >= margin + 2 || (is_code && was_code),
            Kind::Code if indent >= 4 => true,
            before => before == kind && !is_parted && !text.starts_with('#'),
        };
        match blocks.last_mut().filter(goes_on) {
            Some(last) => last.span.end = start + line.len(),
            None => {
                blocks.push(Block { kind, span: start..start + line.len() });
                margin = indent;
            }
        }
        (is_parted, was_code) = (text.starts_with('#') && !is_code, is_code);
    }
    blocks
}

/// Which blocks are the items of the list that starts at `first`. Numbered items may have
/// paragraphs and bullets of their own between them.
pub fn list(blocks: &[Block], first: usize) -> Vec<usize> {
    let Some(head) = blocks.get(first).and_then(Block::item) else { return Vec::new() };
    let mut items = vec![first];
    for (index, block) in blocks.iter().enumerate().skip(first + 1) {
        let is_adjacent = items.last() == Some(&(index - 1));
        match (head.place(), block.item().map(|item| item.place())) {
            (None, Some(None)) => items.push(index),
            (None, _) => break,
            (Some(start), Some(Some(place))) => {
                // Markdown numbers a list whose items all say "1.".
                let is_next = usize::from(place) == usize::from(start) + items.len();
                if !(is_next || (place == start && is_adjacent)) {
                    break;
                }
                items.push(index);
            }
            (Some(_), _) => {}
        }
    }
    items
}

/// Every list that is no part of another, in order.
pub fn lists(blocks: &[Block]) -> Vec<Vec<usize>> {
    let (mut all, mut next) = (Vec::new(), 0);
    while next < blocks.len() {
        let items = list(blocks, next);
        next = items.last().unwrap_or(&next) + 1;
        all.extend((!items.is_empty()).then_some(items));
    }
    all
}
