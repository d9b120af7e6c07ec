//! Prints for a person or for a script. No text from an agent gets to drive the terminal.

use std::io::{ErrorKind, IsTerminal, Write};
use std::process::Stdio;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::table::{self, Cell};
use crate::host::run;
use crate::model::{Exit, text};

#[derive(Clone, Copy, Default)]
pub struct Output {
    pub json: bool,
    /// Something else has the terminal, so there are no asides.
    pub muted: bool,
    /// It is a step of a verb that prints JSON, so all that it says is an aside.
    pub is_aside: bool,
}

/// Whoever was reading has had enough, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct Closed;

/// A failure that the verb's own output has already described.
#[derive(Debug, thiserror::Error)]
#[error("exit code {}", *.0 as u8)]
pub struct Reported(pub Exit);

impl Output {
    fn write(self, text: &str) -> Result<()> {
        let written = match self.is_aside {
            true => writeln!(std::io::stderr(), "{text}"),
            false => writeln!(std::io::stdout(), "{text}"),
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
            written => Ok(written?),
        }
    }

    /// Prints lines of our own layout, with whatever is unsafe in them replaced.
    pub fn text(self, lines: &str) -> Result<()> {
        self.write(&text::printable(lines))
    }

    /// The same for a text that matters most at its top, which must not scroll away.
    pub fn paged(self, lines: &str) -> Result<()> {
        let rows =
            console::Term::stdout().size_checked().filter(|_| std::io::stdin().is_terminal());
        let pager = std::env::var("PAGER").unwrap_or("less".into());
        let words = shlex::split(&pager)
            .filter(|_| rows.is_some_and(|(rows, _)| lines.lines().count() >= rows.into()));
        let Some((program, arguments)) = words.as_ref().and_then(|it| it.split_first()) else {
            return self.text(lines);
        };
        let mut command = run::interactive(program);
        command.args(arguments).env("LESS", std::env::var("LESS").unwrap_or("FRX".into()));
        let Ok(mut pager) = command.stdin(Stdio::piped()).spawn() else { return self.text(lines) };
        // Someone who quits early has had enough.
        let _ = pager.stdin.take().map(|mut input| writeln!(input, "{}", text::printable(lines)));
        Ok(pager.wait().map(drop)?)
    }

    pub fn value(self, value: &Value) -> Result<()> {
        self.write(&value.to_string())
    }

    /// JSON that has been laid out already, or other text that is safe as it is.
    pub fn pretty(self, json: &str) -> Result<()> {
        self.write(json)
    }

    /// The outcome of a verb that changes something.
    pub fn done(self, message: &str) -> Result<()> {
        self.either(message, &json!({"message": message}))
    }

    /// The same thing for a person, and for a script.
    pub fn either(self, words: &str, value: &Value) -> Result<()> {
        if self.json { self.value(value) } else { self.text(words) }
    }

    /// An aside, which a script that reads the output does not get.
    pub fn note(self, message: &str) {
        if !self.muted {
            let _ = writeln!(std::io::stderr(), "{}", text::printable(message));
        }
    }

    /// One trimmed line from the person, or `None` at the end of the input.
    pub fn ask(self, prompt: &str) -> Result<Option<String>> {
        let _ = write!(std::io::stderr(), "{prompt}");
        let line = std::io::stdin().lines().next().transpose()?;
        if line.is_none() || !std::io::stdin().is_terminal() {
            self.note("");
        }
        Ok(line.map(|line| line.trim_start_matches('\u{feff}').trim().to_owned()))
    }

    pub fn error(self, message: &str) {
        self.note(&format!("fleet-atc: {message}"));
        if self.json {
            let _ = self.value(&json!({"error": message}));
        }
    }

    /// One line for each row. The columns not named in `elastic` are never cut.
    pub fn table(self, header: &[&str], elastic: &[&str], rows: Vec<Vec<Cell>>) -> Result<()> {
        self.write(&table::lay_out(header, elastic, rows, width().map(usize::from)))
    }
}

/// The terminal's, or else what `COLUMNS` says.
pub fn width() -> Option<u16> {
    let columns = || std::env::var("COLUMNS").ok()?.parse().ok();
    console::Term::stdout()
        .size_checked()
        .map(|size| size.1)
        .filter(|&width| width > 0)
        .or_else(columns)
}

pub fn local(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}
