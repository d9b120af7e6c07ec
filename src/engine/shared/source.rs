//! Where a session's lines come from, and the one loop that folds them into its state.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json;
use super::state::{Context, TranscriptState};
use crate::host::tail::{Cursor, Line, Progress};

/// A file that is new to us is read from this near its end, and from further back only if that does
/// not show how its last turn stands.
const FIRST_WINDOW: u64 = 512 << 10;
/// Of a longer line only the start is looked at.
const LONGEST_LINE: usize = 1 << 20;
const START: usize = 16 << 10;

/// A conversation's lines, in its engine's own format.
pub trait Source {
    /// Gives `take` the lines that are new, and takes their size off `budget`. It must not wait.
    /// After `Rewritten`, all that it gave before is void, and the next call starts again.
    fn read(&mut self, budget: &mut u64, take: &mut dyn FnMut(Line)) -> io::Result<Progress>;

    /// Prepares to start again from further back, unless it has left nothing out.
    fn go_back(&mut self) -> bool {
        false
    }

    /// Gives the very first line, if `read` leaves that out.
    fn header(&self, _take: &mut dyn FnMut(Line)) -> io::Result<()> {
        Ok(())
    }
}

/// How an engine takes one line.
#[derive(Clone, Copy)]
pub enum Fold {
    /// Each is an object with a `timestamp`, and the first is a header that says where it runs.
    Json(fn(&mut TranscriptState, &Value, &mut Context)),
    /// The engine parses them itself.
    Raw(fn(&mut TranscriptState, Line, &mut Context)),
}

impl Fold {
    fn take(self, state: &mut TranscriptState, line: Line, context: &mut Context) {
        let text = String::from_utf8_lossy;
        let (fold, line) = match (self, line) {
            (Fold::Raw(fold), line) => return fold(state, line, context),
            (Fold::Json(fold), Line::Whole(all)) => (fold, serde_json::from_str(&text(all)).ok()),
            (Fold::Json(fold), Line::Head(head)) => {
                (fold, json::from_start(&text(&head[..head.len().min(START)])))
            }
        };
        if let Some(line) = line {
            context.advance(json::word(&line["timestamp"]));
            fold(state, &line, context);
        }
    }

    /// Whether the state has caught up with the source.
    pub fn catch_up(
        self,
        state: &mut TranscriptState,
        source: &mut dyn Source,
        context: &mut Context,
        budget: &mut u64,
    ) -> io::Result<bool> {
        loop {
            match source.read(budget, &mut |line| self.take(state, line, context))? {
                Progress::Behind => return Ok(false),
                Progress::UpToDate if state.since.is_none() && source.go_back() => {}
                Progress::UpToDate => return Ok(true),
                Progress::Rewritten => {
                    let (mut first, heard) = (TranscriptState::default(), context.prompts.len());
                    if let Fold::Json(_) = self {
                        source.header(&mut |line| self.take(&mut first, line, context))?;
                    }
                    // A file that has lost its header begins with a message of some turn long past.
                    context.prompts.truncate(heard);
                    let TranscriptState { cwd, version, provider, .. } = first;
                    *state = TranscriptState { cwd, version, provider, ..Default::default() };
                }
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TranscriptFile {
    pub path: PathBuf,
    pub cursor: Option<Cursor>,
    window: u64,
}

impl TranscriptFile {
    pub fn new(path: &Path) -> TranscriptFile {
        TranscriptFile { path: super::storable(path.into()), cursor: None, window: FIRST_WINDOW }
    }

    fn has_left_out_lines(&self) -> bool {
        self.cursor.as_ref().is_some_and(|cursor| !cursor.has_seen_all())
    }
}

impl Source for TranscriptFile {
    fn read(&mut self, budget: &mut u64, take: &mut dyn FnMut(Line)) -> io::Result<Progress> {
        if let Some(cursor) = &mut self.cursor {
            match cursor.read(&self.path, LONGEST_LINE, budget, take)? {
                Progress::Rewritten => (self.cursor, self.window) = (None, FIRST_WINDOW),
                progress => return Ok(progress),
            }
        }
        self.cursor = Some(Cursor::near_end(&self.path, self.window)?);
        Ok(Progress::Rewritten)
    }

    fn go_back(&mut self) -> bool {
        let has_more = self.has_left_out_lines();
        if has_more {
            (self.cursor, self.window) = (None, self.window.saturating_mul(16));
        }
        has_more
    }

    fn header(&self, take: &mut dyn FnMut(Line)) -> io::Result<()> {
        if self.has_left_out_lines() {
            // A budget of one byte reads one line.
            Cursor::default().read(&self.path, LONGEST_LINE, &mut 1, take)?;
        }
        Ok(())
    }
}
