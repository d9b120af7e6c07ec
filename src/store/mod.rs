//! The SQLite database: what the daemon remembers, and its log.

mod database;
mod documents;
mod ledger;
mod log;

use std::path::Path;

use anyhow::{Context, Result};
use documents::Documents;
use jiff::Timestamp;
pub use ledger::{Batch, Ledger};
pub use log::{KEPT_FOR as LOG_KEPT_FOR, Query};
use rusqlite::Connection;

use crate::model::{Entry, Memory, Span, State};

const SCHEMA: [&str; 1] = [include_str!("schema/state-1.sql")];
/// With nothing else to write, the time of the last scan is written this often.
const MARK_EVERY: Span = Span::mins(1);

pub type Bookmarks = std::collections::BTreeMap<String, String>;

pub struct Store {
    connection: Connection,
    /// What the database holds, so that a save writes only what differs.
    saved: Saved,
}

#[derive(Clone, Debug, Default)]
pub struct Saved {
    pub memory: Memory,
    pub bookmarks: Bookmarks,
    pub last_scan: Option<Timestamp>,
}

impl Store {
    /// For the holder of the lock alone.
    pub fn open(path: &Path) -> Result<Store> {
        let opened = database::open(path, &SCHEMA).and_then(Store::load);
        opened.with_context(|| format!("cannot open the database {}", path.display()))
    }

    /// A store in memory that starts as a copy of the database, if there is one.
    pub fn copy_of(path: &Path) -> Result<Store> {
        let copied = database::copy(path, &SCHEMA).and_then(Store::load);
        copied.with_context(|| format!("cannot read the database {}", path.display()))
    }

    fn load(connection: Connection) -> Result<Store> {
        let documents = Documents(&connection);
        let memory = Memory {
            fleet: documents.one("fleet")?.unwrap_or_default(),
            sessions: documents.all("session")?,
            needs: documents.all("need")?,
            threads: documents.all("thread")?,
            mailbox: documents.all("mail")?,
            outbox: documents.all("delivery")?,
        };
        let saved = Saved {
            memory,
            bookmarks: documents.all("bookmark")?,
            last_scan: documents.one("last_scan")?,
        };
        Ok(Store { connection, saved })
    }

    pub fn saved(&self) -> &Saved {
        &self.saved
    }

    /// Writes it all or nothing. `scanned_at` is set when this is the result of a daemon's scan.
    pub fn save(
        &mut self,
        memory: &Memory,
        bookmarks: Bookmarks,
        log: &[Entry],
        scanned_at: Option<Timestamp>,
    ) -> Result<()> {
        let saved = &self.saved;
        let mark_due = scanned_at.is_some_and(|at| {
            saved.last_scan.is_none_or(|last| !(last..last + MARK_EVERY).contains(&at))
        });
        if !mark_due && log.is_empty() && *memory == saved.memory && bookmarks == saved.bookmarks {
            return Ok(());
        }
        let transaction = self.connection.transaction()?;
        let documents = Documents(&transaction);
        if memory.fleet != saved.memory.fleet {
            documents.put("fleet", "", &memory.fleet)?;
        }
        documents.sync("session", &saved.memory.sessions, &memory.sessions)?;
        documents.sync("need", &saved.memory.needs, &memory.needs)?;
        documents.sync("thread", &saved.memory.threads, &memory.threads)?;
        documents.sync("mail", &saved.memory.mailbox, &memory.mailbox)?;
        documents.sync("delivery", &saved.memory.outbox, &memory.outbox)?;
        documents.sync("bookmark", &saved.bookmarks, &bookmarks)?;
        if let Some(at) = scanned_at {
            documents.put("last_scan", "", &at)?;
        }
        log::append(&transaction, log)?;
        transaction.commit()?;
        self.saved =
            Saved { memory: memory.clone(), bookmarks, last_scan: scanned_at.or(saved.last_scan) };
        Ok(())
    }
}

/// The log entries that match, oldest first, each with its place in the log.
pub fn read_log(path: &Path, query: &Query) -> Result<Vec<(i64, Entry)>> {
    from_log(path, |connection| log::read(connection, query))
}

/// The entries since a time, after each session's last verdict before it.
pub fn read_history(path: &Path, since: Timestamp) -> Result<Vec<Entry>> {
    let states: Vec<&str> = State::ALL.iter().map(|&state| state.into()).collect();
    let rows = from_log(path, |connection| {
        let mut rows = log::last_before(connection, since, &states)?;
        rows.extend(log::read(connection, &Query { since: Some(since), ..Query::default() })?);
        Ok(rows)
    })?;
    Ok(rows.into_iter().map(|(_, entry)| entry).collect())
}

fn from_log<T>(path: &Path, read: impl Fn(&Connection) -> Result<Vec<T>>) -> Result<Vec<T>> {
    let read = || database::read_only(path)?.as_ref().map_or(Ok(Vec::new()), &read);
    read().with_context(|| format!("cannot read the log in {}", path.display()))
}
