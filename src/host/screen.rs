//! A pane's screen, with the two styles that tell typed text from suggested text.

use vte::{Params, Parser, Perform};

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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Enter,
    Escape,
    /// The same key in a form that cannot merge with the next one into Alt and a letter.
    WholeEscape,
    Tab,
    Up,
    Down,
    Left,
    Right,
    Digit(u8),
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
}
