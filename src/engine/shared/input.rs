//! Finds the input box on a screen, and reads what it holds.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::Labels;
use crate::engine::{Input, View};
use crate::host::screen::{Row, Screen, Style};
use crate::model::text;
use crate::policy::{Dialect, Layout, Pattern};

/// For a screen reader the foot comes before the box, and is about so many rows.
pub const FLAT_FOOT: usize = 6;

type Cell = (char, Style);

#[derive(Debug)]
pub struct InputBox {
    pub rows: Range<usize>,
    pub input: Input,
    /// Its rows, less the margin.
    pub lines: Vec<String>,
    /// Its rows and those below; for a screen reader, whose status rows come first, all of them.
    status: Vec<String>,
}

impl InputBox {
    /// How many patterns of this kind its rows or the status rows match.
    pub fn signs(&self, dialect: &Dialect, kind: Labels) -> usize {
        dialect.patterns(kind).filter(|it| self.status.iter().any(|row| it.is_match(row))).count()
    }

    pub fn view(self, dialect: &Dialect) -> View {
        match self.signs(dialect, |it| &it.asides) {
            0 => View::Prompt { rows: self.rows, input: self.input },
            _ => View::Aside,
        }
    }
}

/// The box is looked for around the cursor, so that a picture of one in a reply is not taken for it.
pub fn find(whole: &Screen, dialect: &Dialect) -> Option<InputBox> {
    let mut screen = whole.around_cursor();
    remove_sparkles(&mut screen, dialect);
    dialect.layouts.iter().find_map(|layout| {
        let read = |prompt| Reader { screen: &screen, layout, prompt, dialect }.read();
        let found = prompts(layout).find_map(read)?;
        let Range { start, end } = found.rows;
        let foot = if layout.flat {
            start.saturating_sub(FLAT_FOOT)..start
        } else {
            end..whole.rows.len()
        };
        let is_hidden =
            whole.rows[foot].iter().any(|row| dialect.matches(|it| &it.views, &row.text));
        (!is_hidden).then_some(found)
    })
}

/// The first row of a box that is drawn on the screen, with the cursor in it or not.
pub fn drawn_at(screen: &Screen, dialect: &Dialect) -> Option<usize> {
    let opens = |layout: &Layout, pair: &[Row]| {
        is_edge(layout, &pair[0]) && prompts(layout).any(|it| pair[1].text.starts_with(it))
    };
    let is_top = |pair| dialect.layouts.iter().any(|layout| opens(layout, pair));
    Some(screen.rows.windows(2).rposition(is_top)? + 1)
}

fn prompts(layout: &Layout) -> impl Iterator<Item = &str> {
    let all = std::iter::once(&layout.prompt).chain(&layout.other_prompts);
    all.map(String::as_str).filter(|prompt| !prompt.trim().is_empty())
}

/// A title in a rule can leave only one sign of it, at either end.
fn is_edge(layout: &Layout, row: &Row) -> bool {
    let (text, rule) = (row.text.trim_end(), layout.rule.as_str());
    let is_titled = || {
        let title = text.strip_prefix(rule).unwrap_or(text).strip_prefix(' ');
        title.is_some_and(|it| !it.starts_with(' ') && it.ends_with(rule))
    };
    layout.corners.iter().any(|corner| text.starts_with(corner))
        || (!rule.is_empty() && (text.starts_with(&rule.repeat(2)) || is_titled()))
}

fn is_blank(row: &Row) -> bool {
    row.text.trim().is_empty()
}

/// They are drawn only around a placeholder, and in a draft such signs are the person's own.
fn remove_sparkles(screen: &mut Screen, dialect: &Dialect) {
    let y = screen.cursor.1;
    if !screen.rows.get(y).is_some_and(|row| row.styles.iter().any(|style| style.dim)) {
        return;
    }
    for row in screen.rows.iter_mut().take(y + 2).skip(y.saturating_sub(1)) {
        for sparkle in dialect.patterns(|it| &it.sparkles) {
            let spaces = |found: &regex::Captures| " ".repeat(found[0].chars().count());
            row.text = sparkle.replace_all(&row.text, spaces).into_owned();
        }
    }
}

/// Tries one prompt of one layout.
struct Reader<'a> {
    screen: &'a Screen,
    layout: &'a Layout,
    prompt: &'a str,
    dialect: &'a Dialect,
}

impl Reader<'_> {
    fn indent(&self) -> usize {
        self.prompt.chars().count()
    }

    fn margin(&self, row: &Row) -> String {
        row.text.chars().take(self.indent()).collect()
    }

    /// tmux drops the spaces at the end of a row.
    fn is_at_prompt(&self, row: &Row) -> bool {
        self.margin(row).trim_end_matches(' ') == self.prompt.trim_end_matches(' ')
    }

    fn is_framed(&self) -> bool {
        !(self.layout.rule.is_empty() && self.layout.corners.is_empty())
    }

    /// Those between two edges; or with none, from the prompt to a blank row or to the screen's end.
    fn rows(&self) -> Option<Range<usize>> {
        let (all, y) = (&self.screen.rows, self.screen.cursor.1);
        let (above, below) = (all.get(..=y)?, &all[y + 1..]);
        if self.is_framed() {
            let is_edge = |row: &Row| is_edge(self.layout, row);
            // A text can push the lower edge out of a small pane.
            let end = below.iter().position(is_edge).or(below.is_empty().then_some(0));
            return Some(above.iter().rposition(is_edge)? + 1..y + 1 + end?);
        }
        let last = all.iter().rposition(|row| !is_blank(row))?;
        let rows = if self.layout.flat {
            // A shell's prompt leaves the cursor a column further on.
            let (sign, x) = (self.prompt.trim_end(), self.screen.cursor.0);
            let is_bare = y == last && all[y].text == sign && x == sign.width();
            let start = above.iter().rposition(|row| self.is_at_prompt(row));
            is_bare.then_some(y).or(start)?..last.max(y) + 1
        } else {
            // A CLI that draws no cursor leaves it at the start of a row, wherever its focus is.
            self.screen.cursor.0.checked_sub(self.indent())?;
            let has_sign = |row: &Row| !self.margin(row).trim().is_empty();
            let end = below.iter().position(|row| has_sign(row) || is_blank(row));
            let start = above.iter().rposition(has_sign).or(self.layout.overflows.then_some(0));
            start?..y + 1 + end.unwrap_or(below.len())
        };
        // With no edges a menu's chosen row looks like the prompt, and only what follows it tells.
        let after = if self.layout.flat { rows.start + 1 } else { rows.end.min(last) };
        let feet = || self.layout.dialogs.iter().chain(self.dialect.patterns(|it| &it.views));
        let is_foot = |row: &Row| feet().any(|it| it.is_match(row.text.trim_end()));
        (!all[after..].iter().any(is_foot)).then_some(rows)
    }

    /// The width of the column into which a prompt of several words has wrapped, beside a long text.
    fn wrapped_margin(&self, body: &[Row]) -> Option<usize> {
        let left =
            |width| String::from_iter(body.iter().flat_map(|row| row.text.chars().take(width)));
        let holds_prompt =
            |&width: &usize| text::squeezed(&left(width)) == text::squeezed(self.prompt);
        let may_wrap = self.is_framed() && self.prompt.trim().contains(' ');
        may_wrap.then(|| (1..self.indent()).rfind(holds_prompt))?
    }

    fn read(&self) -> Option<InputBox> {
        let Reader { screen, layout, dialect, .. } = *self;
        let rows = self.rows().filter(|rows| rows.contains(&screen.cursor.1))?;
        let body = &screen.rows[rows.clone()];
        let first = self.margin(&body[0]);
        let mode = layout.modes.iter().find(|mode| first.trim_end() == mode.as_str());
        let above = screen.rows[..rows.start].last();
        let scrolled =
            first.trim().is_empty() && above.map_or(layout.overflows, |row| row.text.contains('↑'));
        let continues = |row: &Row| match layout.corners.is_empty() {
            true => self.margin(row).trim().is_empty(),
            false => self.is_at_prompt(row),
        };
        let opens = self.is_at_prompt(&body[0]) || scrolled || mode.is_some();
        let wrapped = self.wrapped_margin(body);
        if !(layout.flat || wrapped.is_some() || (opens && body[1..].iter().all(continues))) {
            return None;
        }

        let cells = |(index, row): (usize, &Row)| {
            let margin =
                if layout.flat && index > 0 { 0 } else { wrapped.unwrap_or(self.indent()) };
            Vec::from_iter(row.text.chars().zip(row.styles.iter().copied()).skip(margin))
        };
        let cells = Vec::from_iter(body.iter().enumerate().map(cells));
        let words = |row: &Vec<Cell>| String::from_iter(row.iter().map(|cell| cell.0));
        let mut lines = Vec::from_iter(cells.iter().map(|row| words(row).trim_end().to_owned()));
        let status = screen.lines().skip(if layout.flat { 0 } else { rows.start });
        let status = Vec::from_iter(status.map(|row| row.trim_end_matches(' ').to_owned()));

        let cells = cells.join(&(' ', Style::default()));
        let text = typed(&cells).trim().to_owned();
        let input = match mode {
            Some(mode) => Input::Text(format!("{mode}{text}")),
            None if layout.mode_feet.iter().any(|it| self.is_in_foot(&rows, it)) => {
                Input::Text(format!("!{text}"))
            }
            None if scrolled => Input::Tail(text),
            None if let Some(shown) = lines[0].strip_suffix("  ↑").filter(|_| body.len() > 1) => {
                lines[0] = shown.trim_end().to_owned();
                Input::Tail(lines.join(" "))
            }
            // More may lie below the screen, even if what shows is blank.
            None if self.is_framed() && rows.end == screen.rows.len() => (!text.is_empty()
                && screen.cursor.0 > self.indent())
            .then_some(Input::Tail(text))?,
            None if self.is_empty(&rows, &cells) => Input::Empty,
            None if dialect.matches(|each| &each.pasted, &text) => Input::Pasted,
            None => Input::Text(text),
        };
        Some(InputBox { rows, input, lines, status })
    }

    fn is_in_foot(&self, rows: &Range<usize>, pattern: &Pattern) -> bool {
        self.screen.lines().skip(rows.end).any(|row| pattern.is_match(row))
    }

    fn is_empty(&self, rows: &Range<usize>, cells: &[Cell]) -> bool {
        let Reader { screen, layout, dialect, .. } = *self;
        let is_drawn_first = cells.iter().take(2).any(|(_, style)| style.inverse);
        // For a screen reader the cursor is left after the last word, and drawn where it is meant.
        let end = (screen.rows[rows.end - 1].text.trim_end().width(), rows.end - 1);
        let at_home = screen.cursor == (self.prompt.width(), rows.start)
            || (layout.flat && screen.cursor == end && (cells.is_empty() || is_drawn_first));
        if !at_home {
            return false;
        }
        let (is_blank, has_dim) = (typed(cells).trim().is_empty(), cells.iter().any(|it| it.1.dim));
        // With no edges, nothing shows where a box of blank lines ends.
        let has_end = self.is_framed() || layout.flat;
        let is_suggestion = if has_dim { is_blank } else { is_drawn_first && rows.len() == 1 };
        (is_blank && has_end && (rows.len() == 1 || has_dim))
            || is_placeholder(cells, is_blank, dialect)
            || (is_suggestion
                && dialect.patterns(|it| &it.empty_if).any(|it| self.is_in_foot(rows, it)))
    }
}

/// A narrow pane wraps one, or cuts it short.
fn is_placeholder(cells: &[Cell], is_dim: bool, dialect: &Dialect) -> bool {
    let shown = text::squeezed(&String::from_iter(cells.iter().map(|cell| cell.0)));
    let start = shown.strip_suffix('…').or(is_dim.then_some(&shown)).filter(|it| !it.is_empty());
    let mut known =
        dialect.layouts.iter().flat_map(|it| &it.placeholders).map(|it| text::squeezed(it));
    known.any(|known| known == shown || start.is_some_and(|start| known.starts_with(start)))
}

/// What is not a suggestion. A suggestion is dim, but for the character under the cursor.
fn typed(cells: &[Cell]) -> String {
    let dim_after = |index: usize| cells.get(index + 1).is_some_and(|(_, style)| style.dim);
    let is_suggested = |index, style: Style| style.dim || (style.inverse && dim_after(index));
    let kept = cells.iter().enumerate().filter(|&(index, cell)| !is_suggested(index, cell.1));
    kept.map(|(_, (c, _))| c).collect()
}
