//! Finds the input box on a screen, and reads what it holds.

use std::ops::Range;

use crate::engine::{Input, View};
use crate::host::screen::{Row, Screen, Style};
use crate::policy::{Dialect, Layout};

pub fn find(screen: &Screen, dialect: &Dialect) -> Option<View> {
    dialect.layouts.iter().find_map(|layout| prompt(screen, layout, dialect))
}

/// Those between two rules; or with no rule, from the sign in the margin to a blank row.
fn rows(screen: &Screen, layout: &Layout) -> Option<Range<usize>> {
    let y = screen.cursor.1;
    let (above, below) = (screen.rows.get(..=y)?, &screen.rows[y + 1..]);
    if layout.rule.is_empty() {
        let indent = layout.prompt.chars().count();
        let has_sign = |row: &Row| row.text.chars().take(indent).any(|c| c != ' ');
        let ends = |row: &Row| has_sign(row) || row.text.trim().is_empty();
        return Some(above.iter().rposition(has_sign)?..y + 1 + below.iter().position(ends)?);
    }
    let is_rule = |row: &Row| row.text.starts_with(&layout.rule.repeat(2));
    Some(above.iter().rposition(is_rule)? + 1..y + 1 + below.iter().position(is_rule)?)
}

/// The box is looked for around the cursor, so that a picture of one in a reply is not taken for it.
fn prompt(screen: &Screen, layout: &Layout, dialect: &Dialect) -> Option<View> {
    let (x, y) = screen.cursor;
    let rows = rows(screen, layout).filter(|_| !layout.prompt.trim().is_empty())?;
    let body = screen.rows.get(rows.clone()).filter(|_| rows.contains(&y))?;

    let indent = layout.prompt.chars().count();
    let margin = |text: &str| text.chars().take(indent).collect::<String>();
    let first = margin(&body[0].text);
    let mode = layout.modes.iter().find(|mode| first.trim_end() == mode.as_str());
    let above = screen.rows[..rows.start].last();
    let scrolled = first.trim().is_empty() && above.is_some_and(|row| row.text.contains('↑'));
    // tmux drops the spaces at the end of a row.
    let at_prompt = first.trim_end_matches(' ') == layout.prompt.trim_end_matches(' ');
    if !(at_prompt || scrolled || mode.is_some())
        || body[1..].iter().any(|row| !margin(&row.text).trim().is_empty())
    {
        return None;
    }

    let mut cells = Vec::new();
    for row in body {
        cells.extend(row.text.chars().zip(row.styles.iter().copied()).skip(indent));
        cells.push((' ', Style::default()));
    }
    let text = typed(&cells);
    let text = text.trim();
    let at_home = (x, y) == (indent, rows.start);
    // With no rules, nothing shows where a box of blank lines ends.
    let blank = text.is_empty()
        && !layout.rule.is_empty()
        && (body.len() == 1 || cells.iter().any(|(_, style)| style.dim));
    let placeholder =
        dialect.layouts.iter().any(|each| each.placeholders.iter().any(|known| known == text));
    let input = match mode {
        Some(mode) => Input::Text(format!("{mode}{text}")),
        None if scrolled => Input::Tail(text.to_owned()),
        None if at_home && (blank || placeholder) => Input::Empty,
        None if dialect.patterns(|each| &each.pasted).any(|token| token.is_match(text)) => {
            Input::Pasted
        }
        None => Input::Text(text.to_owned()),
    };
    Some(View::Prompt { rows, input })
}

/// What is not a suggestion. A suggestion is dim, but for the character under the cursor.
fn typed(cells: &[(char, Style)]) -> String {
    let dim_after = |index: usize| cells.get(index + 1).is_some_and(|(_, style)| style.dim);
    let is_suggested = |index, style: Style| style.dim || (style.inverse && dim_after(index));
    let kept = cells.iter().enumerate().filter(|&(index, cell)| !is_suggested(index, cell.1));
    kept.map(|(_, (c, _))| c).collect()
}
