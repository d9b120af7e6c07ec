//! Tells one version of a file from another without reading it.

use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Hash, PartialEq, Serialize, Deserialize)]
pub struct Stamp(u64, u64, i64, i64);

impl Stamp {
    pub fn of(file: &impl MetadataExt) -> Stamp {
        Stamp(file.ino(), file.size(), file.mtime(), file.mtime_nsec())
    }
}
