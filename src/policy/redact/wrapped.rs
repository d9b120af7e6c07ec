//! Finds secrets in rows that a terminal has wrapped.

use itertools::Itertools;

use super::Found;

/// A dialog's parts are indented differently, so their widths differ by up to this much.
const SLACK: usize = 10;

/// A break that may be the pane's, with the spaces around it.
struct Break {
    start: usize,
    end: usize,
    /// The row before it is full, so it may be in the middle of a word.
    is_full: bool,
}

/// A break may have been a line's end, a space or nothing, so the rows are searched each way.
pub fn find(rows: &str, search: impl Fn(&str) -> Found) -> Found {
    let breaks = breaks(rows);
    let joints: [fn(&Break) -> &'static str; 3] =
        [|_| " ", |_| "", |it| if it.is_full { "" } else { " " }];
    let mut found = search(rows);
    for joint in joints {
        // For each byte of the joined text, its place in the rows.
        let (mut joined, mut places, mut done) = (String::new(), Vec::new(), 0);
        for each in &breaks {
            joined.extend([&rows[done..each.start], joint(each)]);
            places.extend(done..each.start + joint(each).len());
            done = each.end;
        }
        joined += &rows[done..];
        places.extend(done..rows.len());
        let secrets = search(&joined).into_iter().filter(|it| !it.is_empty());
        found.extend(secrets.map(|it| places[it.start]..places[it.end - 1] + 1));
    }
    found
}

/// Those after which the next word would not have fitted.
fn breaks(text: &str) -> Vec<Break> {
    let width = |row: &str| row.trim().chars().count();
    let room = text.lines().map(width).max().unwrap_or(0).saturating_sub(SLACK);

    let (mut breaks, mut at) = (Vec::new(), 0);
    for (row, next) in text.split('\n').tuple_windows() {
        let start = at + row.trim_end_matches(' ').len();
        at += row.len() + 1;
        let is_over =
            next.split_whitespace().next().is_some_and(|it| width(row) + width(it) >= room);
        if width(row) > 0 && is_over && !opens_sentence(next) {
            let end = at + next.len() - next.trim_start_matches(' ').len();
            breaks.push(Break { start, end, is_full: width(row) >= room });
        }
    }
    breaks
}

/// The dialog's own next line would make a word of the command's end, and that could look random.
fn opens_sentence(row: &str) -> bool {
    let mut words = row.split_whitespace();
    let is_lower = |word: &str| !word.is_empty() && word.chars().all(char::is_lowercase);
    words.next().and_then(|first| first.strip_prefix(char::is_uppercase)).is_some_and(is_lower)
        && words.next().is_some_and(is_lower)
}
