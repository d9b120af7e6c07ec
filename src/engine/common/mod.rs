//! What the CLIs have in common that keep one log for each conversation, and no file that says what
//! they are doing. An engine finds its sessions and reads its lines; the rest is here.

pub mod arguments;
pub mod asked;
pub mod fate;
pub mod files;
pub mod input;
pub mod lookout;
mod menu;
pub mod programs;
#[cfg(test)]
mod recordings;
pub mod roster;
pub mod screen;
pub mod session;
pub mod steer;
pub mod story;
mod verdict;

use std::path::PathBuf;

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
