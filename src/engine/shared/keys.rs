//! What the CLIs' key bindings have in common: the names of keys, and the choice of one to send.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{Cli, files};
use crate::engine::Purpose;
use crate::host::key::{Base, Key, Stroke};
use crate::host::process;
use crate::model::{ProcessId, Span};

/// What a running CLI has taken its bindings from.
#[derive(Default)]
pub struct Setup {
    pub config: PathBuf,
    pub cwd: PathBuf,
    pub command: Vec<String>,
    pub started_at: Timestamp,
}

impl Setup {
    pub fn of(cli: &Cli, process: ProcessId) -> Setup {
        let started_at = process::same(process).ok().flatten().map(|it| it.started_at);
        Setup {
            config: cli.config_of(process.pid, &std::env::home_dir().unwrap_or_default()),
            cwd: process::cwd(process.pid).unwrap_or_default(),
            command: process::command(process.pid),
            started_at: started_at.unwrap_or_default(),
        }
    }

    /// Whether a CLI that reads this file once has read it as it is now.
    pub fn has_read(&self, path: &Path) -> bool {
        // Linux gives the time of its boot, and so of every start, cut to the second.
        files::changed_at(path).is_none_or(|at| at <= self.started_at + Span::secs(1))
    }
}

/// How one CLI writes a key, such as `ctrl+enter` or `ctrl-x ctrl-s`.
pub struct Spelling {
    pub joiner: char,
    /// The modifier that it calls `meta`.
    pub meta: u8,
}

impl Spelling {
    /// `None` for a key that we have no way to send.
    pub fn key(&self, written: &str) -> Option<Key> {
        let strokes = written.split_whitespace().map(|it| self.stroke(&it.to_lowercase()));
        Some(match strokes.collect::<Option<Vec<_>>>()?[..] {
            [Stroke { base, modifiers: 0 }] if let Some(key) = named(base) => key,
            [only] => Key::Chord(only, None),
            [first, second] => Key::Chord(first, Some(second)),
            _ => return None,
        })
    }

    fn stroke(&self, written: &str) -> Option<Stroke> {
        let mut words = written.rsplit(self.joiner);
        let base = match words.next()? {
            "enter" | "return" => Base::Char('\r'),
            "esc" | "escape" => Base::Char('\x1b'),
            "tab" => Base::Char('\t'),
            "space" => Base::Char(' '),
            "up" => Base::Up,
            "down" => Base::Down,
            word if word.len() == 1 => Base::Char(word.parse().ok()?),
            word => Base::Function(
                word.strip_prefix('f')?.parse().ok().filter(|it| (1..=12).contains(it))?,
            ),
        };
        let modifier = |word| match word {
            "shift" => Some(Stroke::SHIFT),
            "alt" | "opt" | "option" => Some(Stroke::ALT),
            "ctrl" | "control" => Some(Stroke::CTRL),
            "cmd" | "command" | "super" | "win" => Some(Stroke::SUPER),
            "meta" => Some(self.meta),
            _ => None,
        };
        let modifiers = words.try_fold(0, |all, word| Some(all | modifier(word)?))?;
        Some(Stroke { base, modifiers })
    }
}

fn named(base: Base) -> Option<Key> {
    Some(match base {
        Base::Char('\r') => Key::Enter,
        Base::Char('\x1b') => Key::Escape,
        Base::Char('\t') => Key::Tab,
        Base::Char(digit @ '0'..='9') => Key::Digit(digit as u8 - b'0'),
        Base::Up => Key::Up,
        Base::Down => Key::Down,
        _ => return None,
    })
}

/// It could not be typed as text, nor end or suspend the CLI.
fn is_safe(key: Key) -> bool {
    let Key::Chord(first, second) = key else { return !matches!(key, Key::Digit(_)) };
    let is_text = matches!(first.base, Base::Char(it) if !it.is_control())
        && first.modifiers & !Stroke::SHIFT == 0;
    let is_signal = |it: Stroke| {
        it.modifiers == Stroke::CTRL && matches!(it.base, Base::Char('c' | 'd' | 'z' | '\\'))
    };
    !is_text && ![first].into_iter().chain(second).any(is_signal)
}

/// Of the keys that `source` binds to this purpose, the usual one, or else the first that is safe.
pub fn choose(purpose: Purpose, bound: &[Key], source: &str) -> Result<Key, String> {
    let usual = bound.iter().find(|&&key| key == purpose.usual_key());
    let chosen = usual.or_else(|| bound.iter().find(|&&key| is_safe(key)));
    chosen.copied().ok_or_else(|| {
        let (key, job) = match purpose {
            Purpose::Submit | Purpose::SubmitAnswer => ("Enter", "submit"),
            Purpose::Interrupt => ("Escape", "interrupt"),
            Purpose::Menu(key) => {
                let key = if let Key::Digit(digit) = key { digit.to_string() } else { format!("{key:?}") };
                return format!("{source} rebinds {key} in dialogs; answer at the keyboard, or remove that binding");
            }
        };
        format!("under {source} {key} does not {job}, and no other key that can be sent does; bind one such as Ctrl-Q")
    })
}

pub fn unread(source: &str) -> String {
    format!(
        "{source} rebinds keys and has changed since the session started, so which keys it takes is not known; restart the session"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPELLING: Spelling = Spelling { joiner: '+', meta: Stroke::ALT };

    fn chosen(written: &[&str]) -> Option<Key> {
        let bound = Vec::from_iter(written.iter().filter_map(|it| SPELLING.key(it)));
        choose(Purpose::Submit, &bound, "a file").ok()
    }

    #[test]
    fn the_usual_key_is_preferred_however_it_is_spelt() {
        assert_eq!(chosen(&["ctrl+s", "Return"]), Some(Key::Enter));
        assert_eq!(chosen(&["Meta+Shift+Enter"]), SPELLING.key("shift+opt+return"));
    }

    #[test]
    fn a_key_that_types_or_quits_is_never_chosen() {
        let unfit = ["s", "shift+s", "1", "space", "ctrl+c", "ctrl+x ctrl+d", "pageup", "f13", "+"];
        assert_eq!(chosen(&unfit), None);
        let chord = Key::Chord(
            Stroke { base: Base::Char('x'), modifiers: Stroke::CTRL },
            Some(Stroke::plain('s')),
        );
        assert_eq!(chosen(&[&unfit[..], &["ctrl+x s"]].concat()), Some(chord));
    }
}
