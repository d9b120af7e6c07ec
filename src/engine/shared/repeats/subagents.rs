//! Follows the logs of a session's subagents, for an engine that reads them for nothing else.

use std::path::PathBuf;

use crate::engine::shared::source::{Fold, TranscriptFile};
use crate::engine::shared::state::{Context, TranscriptState};
use crate::engine::{PassInput, Reading};

/// It is not stored: the end of each log is enough to find a loop again.
#[derive(Default)]
pub struct Subagents(Vec<(TranscriptFile, TranscriptState)>);

impl Subagents {
    pub fn read(
        &mut self,
        logs: Vec<PathBuf>,
        fold: Fold,
        pass: &PassInput,
        reading: &mut Reading,
    ) {
        let mut before = std::mem::take(&mut self.0);
        for log in logs {
            reading.watch(log.parent());
            let known = before.extract_if(.., |(file, _)| file.path == log).next();
            let (mut file, mut state) =
                known.unwrap_or_else(|| (TranscriptFile::new(&log), TranscriptState::default()));
            let context = &mut Context::new(pass, None);
            let read = fold.catch_up(&mut state, &mut file, context, &mut reading.budget);
            reading.behind |= read.is_ok_and(|is_done| !is_done);
            self.0.push((file, state));
        }
    }

    pub fn states(&self) -> impl Iterator<Item = &TranscriptState> {
        self.0.iter().map(|(_, state)| state)
    }
}
