//! Carries OpenFleet's ledgers: this host's go to the hub in pieces, and the others' are put together
//! as `ledger.<host>.jsonl`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::connect::Connection;
use super::keys::{Key, Kind};
use super::shared::Shared;
use crate::host::file;
use crate::model::{HostName, HubTrouble, Stamp};
use crate::openfleet::{self, ledger};

/// The last piece is sent again with each new line.
const PIECE: u64 = 16 << 10;
/// A fleet in which nothing has happened for this long is taken off the hub.
const CARRIED_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
/// Pieces that may wait for an earlier one.
const MOST_EARLY: usize = 1024;

/// How a ledger was when it was sent.
struct Sent {
    stamp: Stamp,
    inode: u64,
    length: u64,
}

pub async fn send(shared: &Shared, connection: &Connection) -> Result<Infallible, HubTrouble> {
    let (mut turns, mut sent) = (shared.wanted.subscribe(), BTreeMap::<String, Sent>::new());
    loop {
        let began = Instant::now();
        let ids =
            ledger::entries(&shared.fleets, |id, _| openfleet::is_safe(id)).unwrap_or_default();
        let recent = ids.into_iter().filter_map(|id| {
            let found = shared.fleets.join(&id).join(ledger::OWN).metadata().ok()?;
            (found.modified().ok()?.elapsed().unwrap_or_default() < CARRIED_FOR)
                .then_some((id, found))
        });
        let (recent, took) = (BTreeMap::from_iter(recent), began.elapsed());
        for (fleet, found) in &recent {
            let (now, before) = (
                Sent { stamp: Stamp::of(found), inode: found.ino(), length: found.len() },
                sent.get(fleet),
            );
            if before.is_some_and(|it| it.stamp == now.stamp) {
                continue;
            }
            let Ok(file) = file::open(shared.fleets.join(fleet).join(ledger::OWN)) else {
                continue;
            };
            let has_grown = |it: &&Sent| it.inode == now.inode && it.length < now.length;
            for piece in before.filter(has_grown).map_or(0, |it| it.length / PIECE)
                ..now.length.div_ceil(PIECE)
            {
                let mut bytes = vec![0; PIECE.min(now.length - piece * PIECE) as usize];
                if file.read_exact_at(&mut bytes, piece * PIECE).is_ok() {
                    let key = Key {
                        host: shared.name,
                        kind: Kind::Ledger { fleet: fleet.clone(), piece },
                    };
                    shared.put(connection, key, bytes.into()).await?;
                }
                tokio::task::coop::consume_budget().await;
            }
            sent.insert(fleet.clone(), now);
        }
        sent.retain(|fleet, _| recent.contains_key(fleet));
        let is_gone = |key: &Key| match &key.kind {
            Kind::Ledger { fleet, piece } => {
                recent.get(fleet).is_none_or(|it| piece.saturating_mul(PIECE) >= it.len())
            }
            _ => false,
        };
        shared.sweep(connection, is_gone).await?;
        // A change to a ledger brings on a turn.
        tokio::time::sleep(took * 100).await;
        let _ = turns.changed().await;
    }
}

/// The pieces that have come before their turn.
#[derive(Default)]
pub struct Copies(BTreeMap<(PathBuf, u64), Bytes>);

impl Copies {
    pub fn add(
        &mut self,
        fleet: &Path,
        host: HostName,
        piece: u64,
        bytes: Bytes,
    ) -> io::Result<()> {
        let path = fleet.join(format!("ledger.{host}.jsonl"));
        let mut next = Some((piece, bytes));
        while let Some((piece, bytes)) = next.take() {
            let offset = piece.saturating_mul(PIECE);
            if offset > path.metadata().map_or(0, |it| it.len()) {
                self.0.extend((self.0.len() < MOST_EARLY).then_some(((path, piece), bytes)));
                return Ok(());
            }
            file::private_dir(fleet)?;
            write(&path, offset, &bytes)?;
            next = self.0.remove(&(path.clone(), piece + 1)).map(|bytes| (piece + 1, bytes));
        }
        Ok(())
    }
}

/// It only ever appends, unless the other host's ledger has been rewritten.
fn write(path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let mut file = ledger::open_to_append(path)?;
    let mut present =
        vec![0; bytes.len().min(file.metadata()?.len().saturating_sub(offset) as usize)];
    file.read_exact_at(&mut present, offset)?;
    match bytes.strip_prefix(&present[..]) {
        Some(rest) => file.write_all(rest),
        None => file.set_len(offset).and_then(|()| file.write_all(bytes)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_in_any_order_and_any_number_of_times_give_the_one_ledger() {
        let (dir, host) = (tempfile::tempdir().unwrap(), "dev".parse().unwrap());
        let whole = Vec::from_iter((0..PIECE * 7 / 2).map(|at| (at % 251) as u8));
        let mut pieces = Vec::from_iter(whole.chunks(PIECE as usize).zip(0..));
        pieces.extend([(&whole[..100], 0), pieces[2], pieces[3]]);
        for seed in 0..20 {
            fastrand::Rng::with_seed(seed).shuffle(&mut pieces);
            let (fleet, mut copies) = (dir.path().join(seed.to_string()), Copies::default());
            for &(bytes, piece) in &pieces {
                copies.add(&fleet, host, piece, Bytes::copy_from_slice(bytes)).unwrap();
            }
            assert!(file::read(fleet.join("ledger.dev.jsonl")).unwrap() == whole, "{seed}");
            copies.add(&fleet, host, 0, "anew\n".into()).unwrap();
            assert_eq!(file::read(fleet.join("ledger.dev.jsonl")).unwrap(), b"anew\n");
        }
    }
}
