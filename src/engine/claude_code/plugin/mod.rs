//! Our side of the plugin in `plugin/`. All that passes between the two lies in one folder of the
//! CLI's config directory:
//!
//! - `PID.json`, the session's report, which it writes anew at each change;
//! - `PID.pipe`, which takes one order a line, and `PID.ORDER.reply` for each;
//! - `ask`, with the daemon's socket, while sessions are to ask its leave for each request.

pub mod install;
pub mod leave;
pub mod order;
mod report;
mod sighting;

use std::path::{Path, PathBuf};

pub(super) use report::{Link, read, watch};
pub(super) use sighting::amend;

pub const ENGINE: crate::model::EngineName = super::CLI.name;
pub const ADVICE: &str = "run `fleet-atc plugin install`, then /reload-plugins in each session";

fn folder(config: &Path) -> PathBuf {
    config.join("fleet-atc")
}
