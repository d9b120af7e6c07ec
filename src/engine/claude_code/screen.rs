//! Recognises the CLI's screen by the layouts in the policy.

use crate::engine::{Input, View};
use crate::host::screen::{Row, Screen, Style};
use crate::policy::{Dialect, Layout, Pattern};

const FEWEST_ROWS: usize = 8;

pub fn view(screen: &Screen, dialect: &Dialect) -> View {
    let last = |kind: fn(&Layout) -> &Vec<Pattern>| {
        let matches = |row: &str| dialect.patterns(kind).any(|pattern| pattern.is_match(row));
        screen.rows.iter().rposition(|row| matches(&row.text))
    };
    let blocker = last(|layout| &layout.blockers);
    let prompt = || dialect.layouts.iter().find_map(|layout| prompt(screen, layout, dialect));
    if blocker.is_none()
        && let Some(prompt) = prompt()
    {
        return prompt;
    }
    let Some(foot) = blocker.max(last(|layout| &layout.dialogs)) else {
        let is_box = |layout: &Layout, pair: &[Row]| {
            !layout.rule.is_empty()
                && pair[0].text.starts_with(&layout.rule)
                && pair[1].text.starts_with(&layout.prompt)
        };
        return if last(|layout| &layout.views).is_some() {
            View::Covered("another view hides its prompt")
        } else if dialect
            .layouts
            .iter()
            .any(|layout| screen.rows.windows(2).any(|pair| is_box(layout, pair)))
        {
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
    View::Dialog(
        rows.filter(|text| text.contains(char::is_alphanumeric)).collect::<Vec<_>>().join("\n"),
    )
}

/// The box is looked for around the cursor, so that a picture of one in a reply is not taken for it.
fn prompt(screen: &Screen, layout: &Layout, dialect: &Dialect) -> Option<View> {
    if layout.prompt.trim().is_empty() || layout.rule.is_empty() {
        return None;
    }
    let is_rule = |text: &str| text.starts_with(&layout.rule.repeat(2));
    let (x, y) = screen.cursor;
    let top = screen.rows.get(..y)?.iter().rposition(|row| is_rule(&row.text))?;
    let bottom = y + screen.rows.get(y..)?.iter().position(|row| is_rule(&row.text))?;
    let rows = top + 1..bottom;
    let body = screen.rows.get(rows.clone()).filter(|_| rows.contains(&y))?;

    let indent = layout.prompt.chars().count();
    let margin = |text: &str| text.chars().take(indent).collect::<String>();
    let first = margin(&body[0].text);
    let mode = layout.modes.iter().find(|mode| first.trim_end() == mode.as_str());
    let scrolled = first.trim().is_empty() && screen.rows[top].text.contains('↑');
    // tmux drops the spaces at the end of a row.
    let at_prompt = first.trim_end_matches(' ') == layout.prompt.trim_end_matches(' ');
    if !(at_prompt || scrolled || mode.is_some())
        || body[1..].iter().any(|row| !margin(&row.text).trim().is_empty())
    {
        return None;
    }

    let cells: Vec<(char, Style)> = (body.iter())
        .flat_map(|row| {
            row.text
                .chars()
                .zip(row.styles.iter().copied())
                .skip(indent)
                .chain([(' ', Style::default())])
        })
        .collect();
    let text = typed(&cells);
    let text = text.trim();
    let at_home = (x, y) == (indent, rows.start);
    let blank = text.is_empty() && (body.len() == 1 || cells.iter().any(|(_, style)| style.dim));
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
    let kept = cells
        .iter()
        .enumerate()
        .filter(|&(index, (_, style))| !(style.dim || (style.inverse && dim_after(index))));
    kept.map(|(_, (c, _))| c).collect()
}

/// The banners since the last prompt that was sent, each joined across the rows that it wraps over.
pub fn banners(screen: &Screen, dialect: &Dialect) -> Vec<String> {
    let lines: Vec<&str> = screen.lines().collect();
    let turn = lines.iter().rposition(|line| line.starts_with("❯ ")).unwrap_or(0);
    let opens = |line: &str| {
        dialect.patterns(|layout| &layout.banners).any(|pattern| pattern.is_match(line))
    };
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
