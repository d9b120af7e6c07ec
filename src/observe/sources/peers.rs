//! The claude-peers broker's database, which is only ever read.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags};

use crate::host::file;
use crate::host::process;
use crate::model::{ProcessId, Route, Seen, Span, Unreachable};
use crate::policy::Policy;

const PORT: &str = "CLAUDE_PEERS_PORT";
const USUAL_PORT: u16 = 7899;

pub struct Peer {
    id: String,
    /// The process that registered is a helper of the session's, and these are it and its ancestors.
    lineage: Vec<ProcessId>,
    port: u16,
    summary: String,
}

pub fn read(path: &Path) -> Result<Vec<Peer>> {
    let database =
        Connection::open_with_flags(file::database(path)?, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    // This runs in the loop, so a lock is tried again at the next scan.
    database.busy_timeout(Duration::ZERO)?;
    let mut select = database.prepare(
        "SELECT id, pid, summary, registered_at FROM peers ORDER BY registered_at LIMIT 10000",
    )?;
    let peer = |row: &rusqlite::Row| {
        let (pid, registered): (i32, String) = (row.get(1).ok()?, row.get(3).ok()?);
        // A row outlasts its process for a while, and the pid may be another's by now.
        let started_at = process::facts(pid).ok()??.started_at;
        registered.parse::<Timestamp>().ok().filter(|&at| at + Span::secs(2) >= started_at)?;
        let port = process::environment(pid).remove(PORT).or(std::env::var(PORT).ok());
        Some(Peer {
            id: row.get(0).ok()?,
            lineage: process::ancestry(pid).take(4).collect(),
            port: port.and_then(|port| port.parse().ok()).unwrap_or(USUAL_PORT),
            summary: row.get(2).unwrap_or_default(),
        })
    };
    let peers = select.query_map([], |row| Ok(peer(row)))?;
    Ok(peers.filter_map(Result::transpose).collect::<Result<_, _>>()?)
}

pub fn merge(peers: &[Peer], sightings: &mut [Seen], policy: &Policy) {
    if peers.is_empty() {
        return;
    }
    let live = sightings.iter().enumerate().filter(|(_, seen)| seen.activity.is_live());
    let places: HashMap<ProcessId, usize> =
        live.map(|(index, seen)| (seen.process, index)).collect();
    for peer in peers.iter().rev() {
        let Some(&index) = peer.lineage.iter().find_map(|id| places.get(id)) else { continue };
        let (seen, summary) = (&mut sightings[index], peer.summary.trim());
        seen.details.aliases.push(peer.id.clone());
        if summary.starts_with("WAITING:") {
            seen.details.summary.get_or_insert_with(|| policy.redactor.excerpt(summary));
        }
        if let Some(Unreachable::NoPane | Unreachable::HoldsMessages(_)) = seen.routes.lack() {
            seen.routes = Route::Broker { port: peer.port, peer: peer.id.clone() }.into();
        }
    }
}
