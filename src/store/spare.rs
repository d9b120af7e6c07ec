//! A copy of the memory, in a file that already has its space and is written in place. It is made
//! when the database refuses a save, so that a crash on a full disk loses no need, count or hold;
//! and when a limit changes, so that a damaged database loses none unseen.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use anyhow::Result;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::host::file;
use crate::model::Memory;

/// Enough for some two hundred sessions.
const SPACE: usize = 512 << 10;
const DIGEST: usize = 32;

/// `serial` is that of the save which it stands for.
pub fn write(database: &Path, serial: u64, memory: &Memory) -> Result<()> {
    let json = serde_json::to_vec(&(serial, memory, super::SCHEMA.len()))?;
    let mut bytes = [&Sha256::digest(&json)[..], &json, b"\n"].concat();
    let mut options = File::options();
    options.create(true).truncate(false).write(true).mode(0o600);
    let file = file::open_with(&mut options, database.with_extension("spare"))?;
    // All of it is written, so that nothing is left of a longer one.
    bytes.resize(bytes.len().max(SPACE).max(file.metadata()?.len().try_into()?), b' ');
    Ok(file.write_all_at(&bytes, 0)?)
}

/// `None` if there is none, or its writing was cut short.
pub fn read(database: &Path) -> Option<(u64, Memory)> {
    let bytes = file::read(database.with_extension("spare")).ok()?;
    let (digest, rest) = bytes.split_at_checked(DIGEST)?;
    let json = &rest[..memchr::memchr(b'\n', rest)?];
    (Sha256::digest(json)[..] == *digest).then_some(())?;
    let mut parts: Value = serde_json::from_slice(json).ok()?;
    // Version 1 does not name itself.
    if parts[2].is_null() {
        super::upgrade::memory(parts.get_mut(1)?);
    }
    Some((parts[0].as_u64()?, serde_json::from_value(parts.get_mut(1)?.take()).ok()?))
}
