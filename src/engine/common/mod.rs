//! What the CLIs have in common that keep one log for each conversation, and no file that says what
//! they are doing. An engine finds its sessions and reads its lines; the rest is here.

pub mod asked;
pub mod files;
pub mod input;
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

/// The last part of a path in a command line.
pub fn base(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or_default()
}
