//! Lays out rows of one line each, in columns that fit the terminal.

use std::io::IsTerminal;

use console::{Color, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::text;

const GAP: usize = 2;
/// An elastic column is cut no shorter than this.
const NARROWEST: usize = 4;

pub struct Cell {
    text: String,
    width: usize,
    colour: Option<Color>,
    is_right: bool,
}

pub fn cell(content: impl ToString) -> Cell {
    let text = content.to_string();
    let is_plain = text::is_plain(&text);
    let text = if is_plain { text } else { text::one_line(&text) };
    Cell {
        width: if is_plain { text.len() } else { text.width() },
        text,
        colour: None,
        is_right: false,
    }
}

impl Cell {
    pub fn coloured(self, colour: Option<Color>) -> Cell {
        Cell { colour, ..self }
    }

    pub fn right(self) -> Cell {
        Cell { is_right: true, ..self }
    }
}

/// The widest of the `elastic` columns give way first. The others are never cut.
pub fn lay_out(
    header: &[&str],
    elastic: &[&str],
    rows: Vec<Vec<Cell>>,
    room: Option<usize>,
) -> String {
    let rows = Vec::from_iter([header.iter().map(cell).collect()].into_iter().chain(rows));
    let widest = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.width)).max();
    let mut widths = Vec::from_iter((0..header.len()).filter_map(widest));
    let total = widths.iter().map(|it| it + GAP).sum::<usize>().saturating_sub(GAP);
    for _ in room.unwrap_or(total)..total {
        let columns = widths.iter_mut().zip(header).filter(|(_, name)| elastic.contains(name));
        let Some(width) = columns.map(|it| it.0).filter(|it| **it > NARROWEST).max() else { break };
        *width -= 1;
    }
    let is_allowed = std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
    let (mut table, has_colours) = (String::new(), is_allowed && std::io::stdout().is_terminal());
    for row in rows {
        for (mut cell, &width) in row.into_iter().zip(&widths) {
            if cell.width > width {
                cell.text = text::fit(&cell.text, width, |c| c.width().unwrap_or(0));
                cell.width = cell.text.width();
            }
            let spare = width.saturating_sub(cell.width);
            let (before, after) = if cell.is_right { (spare, 0) } else { (0, spare) };
            table.extend(std::iter::repeat_n(' ', before));
            match cell.colour.filter(|_| has_colours) {
                Some(colour) => {
                    table +=
                        &Style::new().force_styling(true).fg(colour).apply_to(cell.text).to_string()
                }
                None => table += &cell.text,
            }
            table.extend(std::iter::repeat_n(' ', after + GAP));
        }
        table.truncate(table.trim_end_matches(' ').len());
        table.push('\n');
    }
    table.pop();
    table
}

#[test]
fn cuts_the_widest_elastic_column_first_and_counts_wide_characters_twice() {
    let rows = || vec![vec![cell("s1"), cell("日本語のテスト"), cell("a\nb c d"), cell(7).right()]];
    let table = |room| lay_out(&["KEY", "NAME", "NOTE", "USD"], &["NAME", "NOTE"], rows(), room);
    assert_eq!(table(None), "KEY  NAME            NOTE     USD\ns1   日本語のテスト  a b c d    7");
    assert_eq!(table(Some(27)), "KEY  NAME      NOTE     USD\ns1   日本語…   a b c d    7");
    assert_eq!(table(Some(1)), "KEY  NAME  NOTE  USD\ns1   日…   a b…    7");
}
