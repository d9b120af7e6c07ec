//! Prints for a person or for a script. No text from an agent gets to drive the terminal.

use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::Result;
use comfy_table::{Cell, Color, ColumnConstraint, ContentArrangement, Row, Table, Width, presets};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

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
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
        table.set_truncation_indicator("…");
        let one_line = |cells: Vec<Cell>| {
            let mut row = Row::from(cells);
            row.max_height(1);
            row
        };
        table.set_header(one_line(header.iter().map(Cell::new).collect()));
        table.add_rows(rows.into_iter().map(one_line));
        if let Some(width) = width() {
            table.set_width(width);
        }
        for (column, name) in table.column_iter_mut().zip(header) {
            let elastic = elastic.contains(name);
            let least = ColumnConstraint::LowerBoundary(Width::Fixed(6));
            column.set_constraint(if elastic { least } else { ColumnConstraint::ContentWidth });
            // With no delimiter to break at, a cell is cut at its last character that fits.
            column.set_padding((0, 2)).set_delimiter('\0');
        }
        self.write(&table.trim_fmt())
    }
}

/// The terminal's, or else what `COLUMNS` says.
pub fn width() -> Option<u16> {
    let columns = || std::env::var("COLUMNS").ok()?.parse().ok();
    Table::new().width().filter(|&width| width > 0).or_else(columns)
}

pub fn cell(content: impl ToString) -> Cell {
    Cell::new(text::one_line(&content.to_string()))
}

pub fn coloured(content: impl ToString, colour: Option<Color>) -> Cell {
    let wanted = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    colour.filter(|_| wanted).into_iter().fold(cell(content), Cell::fg)
}

pub fn local(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}
