//! Reads the menu that has the keyboard off the CLI's screen.

use std::ops::Range;

use crate::engine::shared::Labels;
use crate::host::screen::Screen;
use crate::model::text;
use crate::policy::Dialect;

const POINTER: char = '❯';

#[derive(Debug)]
pub struct Menu<'a> {
    /// The rows from the dialog's edge to its first entry.
    pub head: Vec<&'a str>,
    /// The dialog's top has scrolled off the screen.
    pub cut: bool,
    pub entries: Vec<Entry<'a>>,
    /// Unset while the pointer is on the button below the entries.
    pub focus: Option<usize>,
    /// The words beside the pointer.
    pub pointed: &'a str,
    pub foot: String,
    pub rows: Range<usize>,
}

#[derive(Debug, Default)]
pub struct Entry<'a> {
    pub digit: Option<u8>,
    /// Set if it has a box to tick.
    pub ticked: Option<bool>,
    /// Its label, and then its description; either may wrap. None, if it is scrolled out of sight.
    pub lines: Vec<&'a str>,
}

pub fn read(screen: &Screen) -> Option<Menu<'_>> {
    let lines: Vec<&str> = screen.lines().map(str::trim_end).collect();
    // A past prompt has the same sign, at the very start of its row.
    let is_pointed = |line: &&str| line.starts_with(' ') && line.trim_start().starts_with(POINTER);
    let pointer = lines.iter().rposition(is_pointed)?;
    let margin = lines[pointer].find(POINTER)? + 2;
    // What is right of the margin, in a row that has no more than the pointer left of it.
    let inside = |row: usize| {
        let (start, _) = lines[row].char_indices().nth(margin)?;
        let (left, right) = lines[row].split_at(start);
        left.chars().all(|c| c == ' ' || (row == pointer && c == POINTER)).then_some(right)
    };
    let top = (0..pointer).rev().find(|&row| inside(row).is_none()).map_or(0, |row| row + 1);
    let end = (pointer..lines.len()).find(|&row| inside(row).is_none()).unwrap_or(lines.len());

    let numbered = (top..end).any(|row| inside(row).and_then(number).is_some());
    let (mut entries, mut focus) = (Vec::<Entry>::new(), None);
    for row in top..end {
        let text = inside(row)?;
        if let Some(count) = hidden(text) {
            entries.resize_with(entries.len() + usize::from(count), Entry::default);
            continue;
        }
        let start = number(text).map(|(digit, rest)| (Some(digit), rest));
        match start.or((!numbered && !text.starts_with(' ')).then_some((None, text))) {
            Some((digit, rest)) => {
                focus = focus.or((row == pointer).then_some(entries.len()));
                entries.push(entry(digit, rest));
            }
            None => entries.last_mut()?.lines.push(text.trim()),
        }
    }
    let in_order = entries.iter().zip(1..).all(|(entry, n)| entry.digit.is_none_or(|d| d == n));
    // The cursor is in the input box while that has the keyboard, and follows the pointer otherwise.
    let has_keyboard = focus.is_none() || (top..end).contains(&screen.cursor.1);
    let edge = lines[..top].iter().rposition(|line| line.starts_with(['─', '▔']));
    let start = edge.map_or(0, |edge| edge + 1);
    (in_order && has_keyboard).then(|| Menu {
        head: lines[start..top].to_vec(),
        cut: edge.is_none(),
        entries,
        focus,
        pointed: inside(pointer).unwrap_or_default().trim(),
        foot: lines[end..].iter().map(|line| line.trim()).collect::<Vec<_>>().join(" "),
        rows: start..end,
    })
}

/// A menu that is taller than its pane shows how many entries are above and below.
fn hidden(text: &str) -> Option<u8> {
    text.strip_prefix(['↑', '↓'])?.strip_suffix(" more")?.trim().parse().ok()
}

fn number(text: &str) -> Option<(u8, &str)> {
    let (digit, rest) = text.split_once(". ")?;
    Some((digit.parse().ok().filter(|_| digit.len() == 1)?, rest))
}

fn entry(digit: Option<u8>, text: &str) -> Entry<'_> {
    let boxes = [("[ ] ", false), ("[✔] ", true)];
    let boxed = boxes.iter().find_map(|(sign, ticked)| Some((text.strip_prefix(sign)?, *ticked)));
    // A question that has been answered marks its answer.
    let label = boxed.map_or(text, |(rest, _)| rest).trim_end_matches(" ✔");
    Entry { digit, ticked: boxed.map(|(_, ticked)| ticked), lines: vec![label] }
}

/// Rows of quoted text as one string, without the bar that the CLI draws beside them.
pub fn unquoted(rows: &[&str]) -> String {
    let rows = rows.iter().map(|row| row.trim_start());
    Vec::from_iter(rows.map(|row| row.strip_prefix('│').unwrap_or(row))).join("\n")
}

pub fn is_rule(row: &str) -> bool {
    let row = row.trim();
    row.chars().count() > 10 && row.chars().all(|c| matches!(c, '╌' | '─'))
}

impl Menu<'_> {
    /// A question can offer Yes and No too, and then has a row for text after them.
    pub fn ends_in_refusal(&self, dialect: &Dialect) -> bool {
        let last = self.entries.last().and_then(|entry| entry.lines.first());
        last.is_some_and(|label| dialect.matches(|layout| &layout.refuse, label))
    }

    /// The entries with such a label. All of their rows count: one that wraps could start a longer one.
    pub fn labelled(&self, dialect: &Dialect, labels: Labels) -> impl Iterator<Item = usize> {
        let label = |index: usize| self.entries[index].lines.join(" ");
        (0..self.entries.len()).filter(move |&index| dialect.matches(labels, &label(index)))
    }

    /// Of what it asks, whatever is ticked and however it wraps.
    pub fn digest(&self) -> String {
        let rows: Vec<&str> = self.head.iter().copied().filter(|row| !is_rule(row)).collect();
        text::digest(&unquoted(&rows).replace('✔', ""))
    }
}

impl Entry<'_> {
    pub fn is_hidden(&self) -> bool {
        self.lines.is_empty()
    }

    /// It is a row for text, and holds none.
    pub fn is_blank(&self, dialect: &Dialect) -> bool {
        self.begins(|label| dialect.matches(|it| &it.free_text, label))
    }

    /// Whether its first rows, however many, pass this test.
    pub fn begins(&self, test: impl Fn(&str) -> bool) -> bool {
        (1..=self.lines.len()).any(|count| test(&self.lines[..count].join(" ")))
    }
}
