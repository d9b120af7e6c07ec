//! Recognises the CLI's screen by the layouts in the policy.

use std::ops::Range;

use crate::engine::View;
use crate::engine::shared::screen::out_of_reach;
use crate::engine::shared::{Labels, input};
use crate::host::screen::Screen;
use crate::policy::Dialect;

/// The most rows from the last one of a dialog down to the box.
const NEAR: usize = 3;

/// Whether a row above the box is a dialog's, and not a reply's that quotes one. Both are indented:
/// a dialog under a line that is drawn across the pane, and a reply under its bullet.
fn is_in_dialog(screen: &Screen, row: usize, box_at: usize) -> bool {
    let sign = |text: &str| text.chars().next().filter(|&sign| sign != ' ');
    if sign(&screen.rows[row].text).is_some() {
        return box_at - row <= input::FLAT_FOOT;
    }
    match screen.rows[..row].iter().rev().find_map(|row| sign(&row.text)) {
        Some(sign) => ('\u{2500}'..='\u{259f}').contains(&sign),
        None => box_at - row <= NEAR,
    }
}

pub fn view(screen: &Screen, dialect: &Dialect) -> View {
    let last = |kind: Labels| screen.rows.iter().rposition(|row| dialect.matches(kind, &row.text));
    let found = input::find(screen, dialect);
    let box_at =
        found.as_ref().map(|it| it.rows.start).or_else(|| input::drawn_at(screen, dialect));
    let last_unquoted = |kind: Labels| {
        let Some(box_at) = box_at else { return last(kind) };
        let matches = |row: usize| dialect.matches(kind, &screen.rows[row].text);
        (0..box_at).rfind(|&row| matches(row) && is_in_dialog(screen, row, box_at))
    };
    let blocker = last(|layout| &layout.blockers).max(last_unquoted(|layout| &layout.above_box));
    if let Some(found) = found.filter(|_| blocker.is_none()) {
        return found.view(dialect);
    }
    let below = last(|layout| &layout.dialogs).filter(|&row| Some(row) > box_at);
    let Some(foot) = blocker.max(below).max(last_unquoted(|layout| &layout.dialogs)) else {
        return out_of_reach(screen, dialect);
    };
    // A dialog hangs from a line that is drawn across the pane.
    let is_edge = |text: &str| text.starts_with(['─', '▔']);
    let top = screen.rows[..foot].iter().rposition(|row| is_edge(&row.text)).unwrap_or(0);
    if let Some(row) = last(|layout| &layout.limit_menu).filter(|row| (top..=foot).contains(row)) {
        return View::LimitMenu { rows: row..row + 1 };
    }
    let rows = screen.rows[top..=foot].iter().map(|row| row.text.trim());
    let worded = rows.filter(|text| text.contains(char::is_alphanumeric));
    View::Dialog(Vec::from_iter(worded).join("\n"))
}

/// Whether a screen with its input box in these rows shows a turn under way. The words of a reply,
/// which may quote the signs of one, are indented and above the box.
pub fn is_working(screen: &Screen, input: &Range<usize>, dialect: &Dialect) -> bool {
    let rows = screen.lines().enumerate();
    let mut own = rows.filter(|(row, text)| *row >= input.end || !text.starts_with(' '));
    own.any(|(_, text)| dialect.matches(|layout| &layout.working, text))
}

/// Its notices are in the row above the box, at the far side, or else in the foot.
pub fn is_in_overage(screen: &Screen, input: &Range<usize>, dialect: &Dialect) -> bool {
    let above = input.start.checked_sub(2).and_then(|row| screen.lines().nth(row));
    let mut rows = above.into_iter().chain(screen.lines().skip(input.end));
    rows.any(|row| row.starts_with(' ') && dialect.matches(|layout| &layout.overage, row))
}

/// The banners since the last prompt that was sent, each joined across the rows that it wraps over.
pub fn banners(screen: &Screen, dialect: &Dialect) -> Vec<String> {
    let lines: Vec<&str> = screen.lines().collect();
    let turn = lines.iter().rposition(|line| line.starts_with("❯ ")).unwrap_or(0);
    let opens = |line: &str| dialect.matches(|layout| &layout.banners, line);
    let continues =
        |line: &&&str| (2..=6).contains(&(line.len() - line.trim_start().len())) && !opens(line);
    let starts = (turn..lines.len()).filter(|&row| opens(lines[row]));
    let joined = starts.map(|row| {
        let rest = lines[row + 1..].iter().take_while(continues).map(|line| line.trim());
        let first = lines[row].trim_start_matches(|c: char| !c.is_alphanumeric());
        std::iter::once(first).chain(rest).collect::<Vec<_>>().join(" ")
    });
    joined.collect()
}
