//! The keys that can be sent to a pane.

use itertools::Itertools;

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
    /// Any other key, or two that act as one.
    Chord(Stroke, Option<Stroke>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stroke {
    pub base: Base,
    pub modifiers: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Base {
    /// Enter, Tab and Escape are their control characters.
    Char(char),
    Function(u8),
    Up,
    Down,
}

impl Stroke {
    pub const SHIFT: u8 = 1;
    pub const ALT: u8 = 2;
    pub const CTRL: u8 = 4;
    pub const SUPER: u8 = 8;

    pub const fn plain(base: char) -> Stroke {
        Stroke { base: Base::Char(base), modifiers: 0 }
    }

    /// As a terminal with extended keys sends it. tmux's own names would give Ctrl-Enter as Enter,
    /// or as those very letters, depending on its version and settings.
    fn sequence(self) -> String {
        let held = self.modifiers + 1;
        match self.base {
            Base::Char(base) if self.modifiers == 0 && base != '\x1b' => base.into(),
            Base::Char(base) => format!("\x1b[{};{held}u", u32::from(base)),
            Base::Up => format!("\x1b[1;{held}A"),
            Base::Down => format!("\x1b[1;{held}B"),
            Base::Function(number) => {
                // The numbers leave gaps where the keys of a VT220 did.
                let code = 10 + number + u8::from(number > 5) + u8::from(number > 10);
                if held == 1 { format!("\x1b[{code}~") } else { format!("\x1b[{code};{held}~") }
            }
        }
    }

    /// The bytes of one or two, in the form that `send-keys -H` takes.
    pub fn hex(self, second: Option<Stroke>) -> String {
        let text = String::from_iter([self].into_iter().chain(second).map(Stroke::sequence));
        text.bytes().map(|byte| format!("{byte:02x}")).join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stroke_is_sent_as_a_terminal_with_extended_keys_would() {
        let sent = |base, modifiers| Stroke { base, modifiers }.sequence();
        assert_eq!(sent(Base::Char('\r'), Stroke::CTRL), "\x1b[13;5u");
        assert_eq!(sent(Base::Char('s'), Stroke::ALT | Stroke::SHIFT), "\x1b[115;4u");
        let function = [5, 6, 10, 11, 12].map(|number| sent(Base::Function(number), 0));
        assert_eq!(function, ["\x1b[15~", "\x1b[17~", "\x1b[21~", "\x1b[23~", "\x1b[24~"]);
        assert_eq!(Stroke::plain('i').hex(Some(Stroke::plain('\r'))), "69 0d");
    }
}
