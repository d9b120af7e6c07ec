//! Reads the menu that has the keyboard off a screen.

use std::ops::Range;

use crate::host::screen::Screen;
use crate::model::text;
use crate::policy::{Dialect, Layout, Pattern};

pub type Labels = fn(&Layout) -> &Vec<Pattern>;

#[derive(Debug)]
pub struct Menu {
    /// The rows with words, from the dialog's top to its first entry.
    pub head: Vec<String>,
    /// Its top is not on the screen.
    pub cut: bool,
    /// The first row of each, less its number and any description beside it.
    pub labels: Vec<String>,
    pub focus: usize,
    /// From its top to the foot of the screen.
    pub rows: Range<usize>,
}

/// A row without the frames and the scroll bar around it. Its columns stay.
pub fn unframed(row: &str) -> String {
    let row = row.trim_end_matches([' ', '│', '┃']);
    let inside = row.trim_start_matches([' ', '│']);
    " ".repeat(row.chars().count() - inside.chars().count()) + inside
}

/// The number and the label of an entry.
fn numbered(text: &str) -> Option<(usize, &str)> {
    let (digits, label) = text.split_once(". ").or_else(|| Some((text.strip_suffix('.')?, "")))?;
    Some((digits.parse().ok().filter(|_| !digits.starts_with([' ', '+']))?, label))
}

pub fn read(screen: &Screen, dialect: &Dialect) -> Option<Menu> {
    let rows: Vec<String> = screen.lines().map(unframed).collect();
    let signs = || dialect.layouts.iter().map(|it| &it.pointer).filter(|sign| !sign.is_empty());
    let pointed = |row: usize| {
        let text = rows[row].trim_start();
        let rest = signs().find_map(|sign| text.strip_prefix(sign.as_str()))?;
        Some((rows[row].len() - text.len(), rest.strip_prefix(' ').unwrap_or(rest)))
    };
    // An agent's own words can imitate a head, so the topmost one counts: it can only show more.
    let head = screen.lines().position(|row| dialect.matches(|it| &it.heads, row.trim_end()));
    let has_number = |row: &usize| pointed(*row).is_some_and(|(_, it)| numbered(it).is_some());
    let by_number = (head.unwrap_or(0)..rows.len()).rev().find(has_number);
    let pointer = by_number.or_else(|| (head?..rows.len()).find(|&row| pointed(row).is_some()))?;
    let (margin, own) = pointed(pointer)?;
    let inside = |row: usize| match row == pointer {
        true => Some(own),
        false => rows[row].strip_prefix(&" ".repeat(margin + 2)),
    };

    let entries: Vec<(usize, &str)> = if by_number.is_some() {
        let entry = |row| Some((row, numbered(inside(row)?)?));
        let (first, _) = (0..=pointer).rev().filter_map(entry).find(|(_, (n, _))| *n == 1)?;
        let all: Vec<_> = (first..rows.len()).filter_map(entry).collect();
        all.iter().zip(1..).all(|((_, (number, _)), n)| *number == n).then_some(())?;
        all.into_iter().map(|(row, (_, label))| (row, label)).collect()
    } else {
        let first = (0..pointer).rev().find(|&row| inside(row).is_none())? + 1;
        (first..rows.len()).map_while(|row| Some((row, inside(row)?))).collect()
    };
    let first = entries.first()?.0;
    let is_framed = |row: usize| screen.rows[row].text.starts_with('│');
    let corner = (0..first).rfind(|&row| !is_framed(row));
    let corner = corner.filter(|&row| screen.rows[row].text.starts_with('╭'));
    let top = if is_framed(pointer) { corner } else { head };
    let start = top.unwrap_or(0).min(first);
    let is_drawing =
        |row: &&String| row.chars().all(|c| matches!(c, ' ' | '\u{2500}'..='\u{257f}'));
    let label = |text: &str| text.trim().split("  ").next().unwrap_or_default().to_owned();
    let worded = rows[start..first].iter().filter(|row| !is_drawing(row));
    Some(Menu {
        head: worded.map(|row| row.trim().to_owned()).collect(),
        cut: top.is_none(),
        labels: entries.iter().map(|(_, text)| label(text)).collect(),
        focus: entries.iter().position(|(row, _)| *row == pointer)?,
        rows: start..rows.len(),
    })
}

impl Menu {
    /// Of what it asks, however that wraps.
    pub fn digest(&self) -> String {
        text::digest(&self.head.concat())
    }

    pub fn find(&self, dialect: &Dialect, kind: Labels) -> Option<usize> {
        self.labels.iter().position(|label| dialect.matches(kind, label))
    }
}
