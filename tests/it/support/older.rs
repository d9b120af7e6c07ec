//! The older versions of Claude Code that `tests/lab/older.sh` installs.

use std::path::PathBuf;

use super::isolate::{repo, skip, test_name};
use super::{Agent, Lab, in_lab};

pub const BEFORE_MODS: &str = "2.1.240";
pub const WITH_MODS: &str = "2.1.300";

pub fn bin(version: &str) -> PathBuf {
    repo().join(format!("target/tools/older/node_modules/claude-{version}/bin/claude.exe"))
}

/// As `in_lab`, for a test that needs them.
pub fn in_lab_with_older<F: FnOnce(&Lab)>(body: F) {
    match [BEFORE_MODS, WITH_MODS].iter().all(|version| bin(version).exists()) {
        true => in_lab(body),
        false => skip(test_name::<F>(), "the older CLIs are not installed; run tests/lab/older.sh"),
    }
}

impl Lab {
    /// As `claude_with`. Any `claude` that is started in this lab afterwards is that version too.
    pub fn older_claude(
        &self,
        version: &str,
        name: &str,
        args: &[&str],
        settings: &[(&str, &str)],
    ) -> Agent<'_> {
        let bin = bin(version);
        self.claude_with(name, args, &[settings, &[("CLAUDE_BIN", bin.to_str().unwrap())]].concat())
    }
}
