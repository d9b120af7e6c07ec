//! Keeps the end of what a check prints, as a terminal would have shown it.

use vte::{Parser, Perform};

/// Bytes. That is far more than the agent gets, so that a secret is seen whole before the cut.
const KEPT: usize = 32 << 10;

#[derive(Default)]
struct Text {
    shown: String,
    /// Where the last line begins.
    line: usize,
    /// A carriage return has come, so more text draws that line again, as a progress bar does.
    has_returned: bool,
}

impl Perform for Text {
    fn print(&mut self, c: char) {
        if std::mem::take(&mut self.has_returned) {
            self.shown.truncate(self.line);
        }
        self.shown.extend((!c.is_control()).then_some(c));
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\n' => {
                self.shown.push('\n');
                (self.line, self.has_returned) = (self.shown.len(), false);
            }
            b'\r' => self.has_returned = true,
            b'\t' => "    ".chars().for_each(|c| self.print(c)),
            _ => {}
        }
    }
}

/// The last bytes of a stream of any length.
#[derive(Default)]
pub struct LastBytes(Vec<u8>);

impl LastBytes {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        if self.0.len() > 4 * KEPT {
            self.0.drain(..self.0.len() - KEPT);
        }
    }

    /// With no escape code and no control character but the line break.
    pub fn text(&self) -> String {
        let mut text = Text::default();
        // Each line is read afresh, so that a code which is never closed hides no other line.
        for line in self.0[self.0.len().saturating_sub(KEPT)..].split(|&byte| byte == b'\n') {
            Parser::new().advance(&mut text, line);
            text.execute(b'\n');
        }
        text.shown.trim_end().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(chunks: &[&[u8]]) -> String {
        let mut last = LastBytes::default();
        chunks.iter().for_each(|chunk| last.push(chunk));
        last.text()
    }

    #[test]
    fn keeps_what_a_terminal_would_show() {
        let coloured = b"\x1b[31mFAIL\x1b[0m\ta\r\n\x1b]0;title\x07 10%\r100%\n\0\x03ok";
        assert_eq!(shown(&[coloured]), "FAIL    a\n100%\nok");
        assert_eq!(shown(&[b"a\x1b]never closed\nb \xe2\x9c", b"\x93"]), "a\nb \u{2713}");
    }

    #[test]
    fn keeps_only_the_end_of_a_flood() {
        let line = [b'y'; 1000];
        let text = shown(&[&[&line[..]; 1000][..], &[b"\nthe end"]].concat());
        assert!(text.len() <= KEPT && text.ends_with("y\nthe end"));
    }
}
