//! A pane's screen, with the two styles that tell typed text from suggested text.

use unicode_width::UnicodeWidthChar;
use vte::{Params, Parser, Perform};

pub use super::key::Key;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Screen {
    pub rows: Vec<Row>,
    /// Column and row, from zero.
    pub cursor: (usize, usize),
    pub title: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub text: String,
    /// One for each character of the text.
    pub styles: Vec<Style>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Style {
    pub dim: bool,
    pub inverse: bool,
}

impl Screen {
    /// Reads the output of `capture-pane -e`, in which a style carries over from row to row.
    pub fn parse(capture: &str, cursor: (usize, usize)) -> Screen {
        let mut reader = Reader::default();
        Parser::new().advance(&mut reader, capture.as_bytes());
        if !reader.row.text.is_empty() {
            reader.rows.push(reader.row);
        }
        Screen { rows: reader.rows, cursor, title: String::new() }
    }

    pub fn lines(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.rows.iter().map(|row| row.text.as_str())
    }

    /// The part that has the cursor, where a line down the screen sets a sidebar apart.
    pub fn around_cursor(&self) -> Screen {
        let (x, y) = self.cursor;
        let divides = |&column: &usize| {
            let drawn = self.rows.iter().filter(|row| row.bars().any(|it| it == column));
            // tmux may count an emoji's width otherwise, which shifts the line in that row.
            column > 0 && drawn.count() * 10 >= self.rows.len() * 9
        };
        let lines =
            Vec::from_iter(self.rows.get(y).into_iter().flat_map(Row::bars).filter(divides));
        let left = lines.iter().rfind(|&&line| line < x).map_or(0, |line| line + 1);
        let right = lines.iter().find(|&&line| line >= x).copied().unwrap_or(usize::MAX);
        let cut = |row: &Row| {
            let inside =
                row.columns().zip(&row.styles).filter(|((at, _), _)| (left..right).contains(at));
            let (text, styles) = inside.map(|((_, c), style)| (c, *style)).unzip();
            Row { text, styles }
        };
        Screen {
            rows: self.rows.iter().map(cut).collect(),
            cursor: (x - left, y),
            title: String::new(),
        }
    }
}

impl Row {
    /// Each character, after the column in which it starts.
    fn columns(&self) -> impl Iterator<Item = (usize, char)> {
        self.text
            .chars()
            .scan(0, |next, c| Some((std::mem::replace(next, *next + c.width().unwrap_or(0)), c)))
    }

    fn bars(&self) -> impl Iterator<Item = usize> {
        self.columns().filter(|(_, c)| *c == '│').map(|(column, _)| column)
    }
}

#[derive(Default)]
struct Reader {
    rows: Vec<Row>,
    row: Row,
    style: Style,
}

impl Perform for Reader {
    fn print(&mut self, c: char) {
        self.row.text.push(c);
        self.row.styles.push(self.style);
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' => self.rows.push(std::mem::take(&mut self.row)),
            b'\t' => self.print(' '),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, _: &[u8], _: bool, action: char) {
        let mut params = params.iter().filter(|_| action == 'm');
        while let Some(param) = params.next() {
            match param {
                [0] => self.style = Style::default(),
                [2] => self.style.dim = true,
                [22] => self.style.dim = false,
                [7] => self.style.inverse = true,
                [27] => self.style.inverse = false,
                // A colour's numbers follow, and a 2 among them is not "dim".
                [38 | 48 | 58] => {
                    let count = if params.next() == Some(&[2]) { 3 } else { 1 };
                    params.nth(count - 1);
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colour_is_not_dimness() {
        let capture = "\x1b[38;5;2ma\x1b[38;2;2;2;2mb\x1b[0;2mc\nd\x1b[22me\x1b]8;;x\x1b\\f";
        let screen = Screen::parse(capture, (0, 0));
        let dim = screen.rows.iter().flat_map(|row| &row.styles).map(|style| style.dim);
        assert_eq!(dim.collect::<Vec<_>>(), [false, false, true, true, false, false]);
        assert_eq!(screen.lines().collect::<Vec<_>>(), ["abc", "def"]);
    }

    #[test]
    fn a_sidebar_is_cut_off_by_columns_and_a_table_is_not() {
        let part = |capture, cursor| {
            let screen = Screen::parse(capture, cursor).around_cursor();
            (screen.lines().collect::<Vec<_>>().join("/"), screen.cursor)
        };
        assert_eq!(part("日本│ab\nside│cd\n", (6, 1)), ("ab/cd".into(), (1, 1)));
        assert_eq!(part("日本│ab\nside│cd\n", (2, 1)), ("日本/side".into(), (2, 1)));
        assert_eq!(part("words\nside│cd\n", (6, 1)), ("words/side│cd".into(), (6, 1)));
    }
}
