//! What Gemini's files say of a process that goes on in another log.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{commands, id_of, logs};
use crate::engine::shared::files;
use crate::host::tail::{Cursor, Line};
use crate::model::Span;

/// The new log follows the command within this time.
pub const CLEARS_WITHIN: Span = Span::secs(2);

fn began_at(log: &Path) -> Option<Timestamp> {
    let head = files::start(log, 1024).ok()?;
    files::string_at(&String::from_utf8_lossy(&head), "startTime")?.parse().ok()
}

/// When the last `/clear` was typed, and the log that it began, in the process that has had this log
/// since `started_at`.
pub fn after_clear(log: &Path, started_at: Timestamp) -> Option<(Timestamp, PathBuf)> {
    let chats = log.parent()?;
    let typed = commands::after(chats, started_at);
    let clears = typed
        .iter()
        .filter(|it| matches!(it.text.split_whitespace().next(), Some("/clear" | "/new")));
    let clears = Vec::from_iter(clears.map(|it| (it.at, &*it.first_id)));
    let is_from = |at: Timestamp, began: Timestamp| (at..at + CLEARS_WITHIN).contains(&began);
    let (began, own) = (began_at(log), id_of(log)?);
    let origin = clears.iter().rfind(|(at, _)| began.is_some_and(|began| is_from(*at, began)));
    let process = clears.iter().find(|it| it.1 == own).or(origin)?.1;
    let &(at, _) = clears.iter().rfind(|it| it.1 == process).filter(|it| Some(it.0) > began)?;
    // It may have come back with `/resume`.
    (files::changed_at(log) < Some(at + CLEARS_WITHIN) || ends_in_summary(log)).then_some(())?;
    let is_next = |it: &PathBuf| {
        files::changed_at(it) >= Some(at) && began_at(it).is_some_and(|began| is_from(at, began))
    };
    let mut next = logs(chats).filter(is_next);
    next.next().filter(|_| next.next().is_none()).map(|log| (at, log))
}

/// A Gemini that starts adds a summary to the log of the conversation before it.
pub fn ends_in_summary(log: &Path) -> bool {
    const WINDOW: u64 = 16 << 10;
    let mut is_summary = false;
    let note = |line: Line| {
        is_summary = matches!(line, Line::Whole(it) if it.starts_with(br#"{"$set":{"summary":"#));
    };
    let read = Cursor::near_end(log, WINDOW)
        .and_then(|mut it| it.read(log, WINDOW as usize, &mut (2 * WINDOW), note));
    read.is_ok() && is_summary
}
