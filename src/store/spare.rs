//! A copy of the memory, in a file that already has its space and is written in place. It is made
//! when the database refuses a save, so that a crash on a full disk loses no need, count or hold;
//! and when a limit changes, so that a damaged database loses none unseen.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use serde_with::ser::SerializeAsWrap as Shaped;
use serde_with::{DeserializeAs, Same};
use sha2::{Digest, Sha256};

use super::shape::Stored;
use super::upgrade;
use crate::host::file;
use crate::model::Memory;

/// Enough for some two hundred sessions.
const SPACE: usize = 512 << 10;
const DIGEST: usize = 32;

/// `serial` is that of the save which it stands for.
pub fn write(database: &Path, serial: u64, memory: &Memory) -> Result<()> {
    let json = encode(serial, memory)?;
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
    decode(json)
}

#[derive(Serialize)]
struct Parts<F, S, N, T, M, D> {
    fleet: F,
    sessions: S,
    needs: N,
    threads: T,
    mailbox: M,
    outbox: D,
}

type Map = BTreeMap<Same, Stored>;

pub fn encode(serial: u64, memory: &Memory) -> Result<Vec<u8>> {
    let parts = Parts {
        fleet: Shaped::<_, Stored>::new(memory),
        sessions: BTreeMap::from_iter(
            memory.sessions.iter().map(|(key, it)| (key, Shaped::<_, Stored>::new(it))),
        ),
        needs: Shaped::<_, Map>::new(&memory.needs),
        threads: Shaped::<_, Map>::new(&memory.threads),
        mailbox: Shaped::<_, Map>::new(&*memory.mailbox),
        outbox: Shaped::<_, Map>::new(&memory.outbox),
    };
    Ok(serde_json::to_vec(&(serial, parts, upgrade::LATEST))?)
}

pub fn decode(json: &[u8]) -> Option<(u64, Memory)> {
    let mut whole: Value = serde_json::from_slice(json).ok()?;
    // Version 1 does not name itself.
    let version =
        Some(whole[2].as_u64().unwrap_or(1) as usize).filter(|&it| it <= upgrade::LATEST)?;
    let (serial, parts) = (whole[0].as_u64()?, whole.get_mut(1)?);
    (version..upgrade::LATEST).for_each(|from| upgrade::step(parts, from));
    let memory = Memory {
        sessions: <Map as DeserializeAs<BTreeMap<_, _>>>::deserialize_as(&parts["sessions"])
            .ok()?
            .into_iter()
            .collect(),
        needs: Map::deserialize_as(&parts["needs"]).ok()?,
        threads: Map::deserialize_as(&parts["threads"]).ok()?,
        mailbox: <Map as DeserializeAs<BTreeMap<_, _>>>::deserialize_as(&parts["mailbox"])
            .ok()?
            .into(),
        outbox: Map::deserialize_as(&parts["outbox"]).ok()?,
        ..Stored::deserialize_as(&parts["fleet"]).ok()?
    };
    Some((serial, memory))
}
