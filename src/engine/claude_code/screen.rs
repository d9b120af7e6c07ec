//! Recognises the CLI's screen by the layouts in the policy.

use std::ops::Range;

use crate::engine::View;
use crate::engine::shared::{Labels, input};
use crate::host::screen::{Row, Screen};
use crate::policy::{Dialect, Layout};

const FEWEST_ROWS: usize = 8;

pub fn view(screen: &Screen, dialect: &Dialect) -> View {
    let last = |kind: Labels| screen.rows.iter().rposition(|row| dialect.matches(kind, &row.text));
    let blocker = last(|layout| &layout.blockers);
    if blocker.is_none()
        && let Some(prompt) = input::find(screen, dialect)
    {
        return prompt;
    }
    let Some(foot) = blocker.max(last(|layout| &layout.dialogs)) else {
        let has_box = |Layout { rule, prompt, .. }: &Layout| {
            let is_top =
                |it: &[Row]| it[0].text.starts_with(rule) && it[1].text.starts_with(prompt);
            !rule.is_empty() && screen.rows.windows(2).any(is_top)
        };
        return if last(|layout| &layout.views).is_some() {
            View::Covered("another view hides its prompt")
        } else if dialect.layouts.iter().any(has_box) {
            View::Covered("the focus in its pane is not in the input box")
        } else if screen.rows.len() < FEWEST_ROWS {
            View::Covered("its pane is too small to show an input box")
        } else {
            View::Unrecognised
        };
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
