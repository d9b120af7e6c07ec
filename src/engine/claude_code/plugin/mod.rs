//! Our side of the plugin in `plugin/`. All that passes between the two lies in one folder of the
//! CLI's config directory:
//!
//! - `NAME.json`, the session's report, which it writes anew at each change;
//! - `NAME.pipe`, which takes one order a line, and `NAME.ORDER.reply` for each;
//! - `ask`, with the daemon's socket, while sessions are to ask its leave for each request.
//!
//! A name is the pid, `@`, and the number of its pid namespace.

pub mod install;
pub mod leave;
pub mod order;
mod report;
mod sighting;

use std::io::Write;
use std::path::{Path, PathBuf};

pub(super) use report::{Link, read, watch};
pub(super) use sighting::amend;

use crate::engine::shared::files;
use crate::host::file;

pub const ENGINE: crate::model::EngineName = super::CLI.name;
pub const ADVICE: &str = "run `fleet-atc plugin install`, then /reload-plugins in each session";

fn folder(config: &Path) -> PathBuf {
    config.join("fleet-atc")
}

/// Gives every session of a config directory a word that takes no reply.
fn tell_all(config: &Path, word: &str) {
    for mut pipe in files::entries(&folder(config)).filter_map(|path| file::open_pipe(&path).ok()) {
        let _ = pipe.write_all(format!("\n{word}\n").as_bytes());
    }
}
