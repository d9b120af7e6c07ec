//! Reads a fleet's ledgers from where it last stopped, and appends to this host's.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use super::json::{self, LARGEST, Object};
use crate::host::tail::{self, Cursor, Progress};
use crate::host::{file, lock};
use crate::model::Stamp;

pub const OWN: &str = "ledger.jsonl";

/// A line's place in the merged ledger: by time, then by file name, then by line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub at: Timestamp,
    file: usize,
    line: u64,
}

pub struct Line {
    pub place: Position,
    pub fields: Object,
}

impl Line {
    /// Empty if the key is absent or no string.
    pub fn word(&self, key: &str) -> &str {
        self.fields.get(key).and_then(|value| value.as_str()).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Ledgers(Vec<Ledger>);

#[derive(Default)]
struct Ledger {
    path: PathBuf,
    cursor: Cursor,
    /// Of the last whole line.
    place: Position,
    corrupt: u64,
    /// It ends in part of a line.
    torn: bool,
}

impl Ledgers {
    /// Gives `each` the new lines that `is_wanted`, in no order, and some perhaps twice. If what was
    /// read before no longer holds, it says so and starts afresh next time.
    pub fn read(
        &mut self,
        dir: &Path,
        budget: &mut u64,
        is_wanted: impl Fn(&[u8]) -> bool,
        mut each: impl FnMut(Line),
    ) -> io::Result<Progress> {
        let paths = files(dir)?;
        if self.0.is_empty() {
            for (file, path) in paths.iter().cloned().enumerate() {
                let place = Position { file, ..Position::default() };
                self.0.push(Ledger { path, place, ..Ledger::default() });
            }
        }
        let is_same = self.0.iter().map(|ledger| &ledger.path).eq(&paths);
        let mut progress = if is_same { Progress::UpToDate } else { Progress::Rewritten };
        for ledger in &mut self.0 {
            if progress == Progress::UpToDate {
                progress = ledger.read(budget, &is_wanted, &mut each)?;
            }
        }
        if progress == Progress::Rewritten {
            self.0.clear();
        }
        Ok(progress)
    }

    /// The earliest whole second with which a line of ours sorts after this one.
    pub fn time_after(&self, place: Position) -> Option<Timestamp> {
        let is_later_file =
            self.0.get(place.file).is_some_and(|it| it.path.file_name() > Some(OWN.as_ref()));
        let step = is_later_file || place.at.subsec_nanosecond() > 0;
        Timestamp::from_second(place.at.as_second() + i64::from(step)).ok()
    }

    pub fn is_copy(&self, place: Position) -> bool {
        self.0.get(place.file).is_some_and(|it| !it.path.ends_with(OWN))
    }

    pub fn corrupt(&self) -> u64 {
        self.0.iter().map(|ledger| ledger.corrupt + u64::from(ledger.torn)).sum()
    }
}

/// In name order. A directory that is not there has none.
pub fn entries(dir: &Path, is_wanted: impl Fn(&str, &Path) -> bool) -> io::Result<Vec<String>> {
    let entries = match dir.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let mut names = Vec::from_iter(names.filter(|name| is_wanted(name, &dir.join(name))));
    names.sort();
    Ok(names)
}

pub fn files(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let is_ledger = |name: &str| name.starts_with("ledger") && name.ends_with(".jsonl");
    let names = entries(dir, |name, path| is_ledger(name) && path.is_file())?;
    Ok(names.iter().map(|name| dir.join(name)).collect())
}

impl Ledger {
    fn read(
        &mut self,
        budget: &mut u64,
        is_wanted: &impl Fn(&[u8]) -> bool,
        each: &mut impl FnMut(Line),
    ) -> io::Result<Progress> {
        let Ledger { path, cursor, place, corrupt, torn } = self;
        if cursor.finished() == Some(Stamp::of(&path.metadata()?)) {
            return Ok(Progress::UpToDate);
        }
        // A line with no time of its own stays where it was written.
        let mut take = |bytes: &[u8], place: &mut Position| {
            place.line += 1;
            if bytes.trim_ascii().is_empty() || !is_wanted(bytes) {
                return true;
            }
            let is_event = |fields: &Object| fields.get("event").is_some_and(|e| e.is_string());
            let Some(fields) = json::parse(bytes).filter(is_event) else { return false };
            place.at = fields.get("at").and_then(json::time).unwrap_or(place.at);
            each(Line { place: *place, fields });
            true
        };
        let progress = cursor.skim(path, LARGEST, budget, is_wanted, |line| {
            *corrupt += u64::from(!matches!(line, tail::Line::Whole(bytes) if take(bytes, place)));
        })?;
        if progress != Progress::UpToDate {
            return Ok(progress);
        }
        // A last line that lacks only its line break counts.
        let file = file::open(&path)?;
        let left = file.metadata()?.len().saturating_sub(cursor.offset());
        let mut rest = vec![0; (left as usize).min(LARGEST)];
        file.read_exact_at(&mut rest, cursor.offset())?;
        *torn = !rest.contains(&b'\n') && !take(&rest, &mut place.clone());
        Ok(progress)
    }
}

pub fn open_to_append(path: &Path) -> io::Result<File> {
    file::open_with(File::options().read(true).append(true).create(true).mode(0o600), path)
}

/// One write, so that racing lines never mix. After a torn line it starts a new one.
pub fn append(dir: &Path, line: &Object, patience: Duration) -> io::Result<()> {
    file::private_dir(dir)?;
    let mut ledger = open_to_append(&dir.join(OWN))?;
    // A line that is being written looks torn, so our own writers take turns. The others do not
    // lock, and a race with one costs a blank line at worst.
    let _ = lock::within(&ledger, patience);
    let mut last = *b"\n";
    if let Some(end) = ledger.metadata()?.len().checked_sub(1) {
        ledger.read_exact_at(&mut last, end)?;
    }
    let lead = if last == *b"\n" { "" } else { "\n" };
    ledger.write_all(format!("{lead}{}\n", serde_json::to_string(line)?).as_bytes())
}
