//! The one framework for all the CLIs. `watcher` runs the pass over a `table` of sessions, each fed
//! by a `source` of lines, and ends it with a `sighting` of each. An engine supplies a `Finder`, and
//! an `Interpreter` if `by_transcript` will not do.

mod agenda;
pub mod arguments;
pub mod asked;
pub mod by_transcript;
mod error_line;
pub mod exit;
pub mod files;
pub mod finder;
#[cfg(test)]
pub mod harness;
pub mod input;
mod interpreter;
pub mod json;
pub mod keys;
pub mod menu;
pub mod programs;
mod repeats;
pub mod screen;
pub mod session;
pub mod sighting;
mod snapshot;
mod source;
pub mod state;
pub mod steer;
pub mod table;
pub mod watcher;
mod zone;

use std::path::PathBuf;

pub use error_line::{Author, ErrorLine};
pub use finder::{Finder, Place};
pub use interpreter::{Clues, Interpreter, Verdict};
pub use menu::Labels;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use session::{Cli, Exit, Mode};
pub use snapshot::{MISSES, REDRAW, SETTLE, Schedule, Signs, Snapshot};
pub use source::{Fold, Source, TranscriptFile};
pub use state::{AHEAD, Call, Context, TranscriptState, Turn};

use crate::engine::Counter;
use crate::model::Sighting;

/// One that goes on from what it saved, or else starts afresh.
pub fn counter<C: Counter + Default + DeserializeOwned + 'static>(
    saved: &Value,
) -> Box<dyn Counter> {
    Box::new(C::deserialize(saved).unwrap_or_default())
}

/// The state is JSON, and one path that is not UTF-8 must not keep all of it from being saved.
pub fn storable(path: PathBuf) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}

/// Whether this program runs a script that the rest of the command line names.
pub fn is_runtime(program: &str) -> bool {
    matches!(base(program), "node" | "nodejs" | "bun")
}

/// The last part of a path in a command line.
pub fn base(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or_default()
}

/// Whether a variable is set to the id of this session's conversation.
pub fn holds_id(variable: Option<&String>, session: &Sighting) -> bool {
    session.id.as_ref().is_some_and(|id| variable == Some(&id.0))
}
