//! The SQLite database: what the daemon remembers, and its log.

mod database;
mod documents;
mod ledger;
mod log;
mod scrub;
mod shape;
mod spare;
mod upgrade;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use database::{is_damage, remove, set_aside};
use documents::{changed, copy, plain, records};
use jiff::Timestamp;
pub use ledger::{Batch, Ledger};
pub use log::{KEPT_FOR as LOG_KEPT_FOR, Query};
use rusqlite::Connection;
use serde_with::ser::SerializeAsWrap;
pub use spare::{decode, encode};

use crate::model::{BadRow, BookmarkChanges, Bookmarks, LogEntry, Memory, RowKind, Span, State};

const SCHEMA: [database::Version; 3] = [
    (include_str!("schema/state-1.sql"), None),
    (include_str!("schema/state-2.sql"), Some(|rows| upgrade::documents(rows, 1))),
    (include_str!("schema/state-3.sql"), Some(|rows| upgrade::documents(rows, 2))),
];
/// With nothing else to write, the time of the last scan is written this often.
const MARK_EVERY: Span = Span::mins(1);

#[derive(Default)]
pub struct Store {
    /// Unset for a copy.
    path: Option<PathBuf>,
    /// Unset until there is room to open the file for writing.
    connection: Option<Connection>,
    /// What the database holds, so that a save writes only what differs.
    saved: Saved,
    /// What the last save was to have written, if that failed.
    unsaved: Option<Memory>,
    changes: u64,
    /// The write-ahead log may hold text that has been delivered, as it may after a crash.
    is_stained: bool,
    /// The spare file is known to hold no such text.
    is_spare_clean: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Saved {
    pub memory: Memory,
    pub bookmarks: Bookmarks,
    pub last_scan: Option<Timestamp>,
    /// They are left out of the rest, and the next save sets them aside.
    pub bad_rows: Vec<BadRow>,
    /// How many saves there have been.
    serial: u64,
    /// The `fleet` document. Of its part of `memory`, a save keeps only the limits up to date.
    common: String,
}

/// How much a reader has a use for. Each takes in those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Extent {
    /// What belongs to no one session, such as the accounts and the brains.
    Common,
    Sessions,
    /// With their threads, the mail and the alerts.
    Needs,
    /// With how far each session's files were read, which a scan goes on from.
    Everything,
}

/// A database that was found damaged.
pub struct DamagedFile {
    pub path: PathBuf,
    /// As it was at the last start, or change of a limit.
    pub memory: Option<Memory>,
}

impl Store {
    /// For the holder of the lock alone.
    pub fn open(path: &Path) -> Result<Store> {
        let open = || {
            let is_blank = path.metadata().map_or(true, |file| file.len() == 0);
            let had_saves = || spare::read(path).is_some_and(|(serial, _)| serial > 0);
            let vanished = database::Damage("it is empty or missing, and was not before".into());
            ensure!(!(is_blank && had_saves()), vanished);
            let (connection, saved) = match connect(path) {
                Ok(connection) => {
                    let verdict: String =
                        connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
                    ensure!(verdict == "ok", database::Damage(verdict));
                    let saved = load(&connection)?;
                    (Some(connection), saved)
                }
                Err(error) if database::is_lack_of_room(&error) => {
                    (None, load(&database::open_alone(path, &SCHEMA)?).map_err(|_| error)?)
                }
                Err(error) => return Err(error),
            };
            let unsaved = spare::read(path).filter(|(serial, _)| *serial == saved.serial + 1);
            let (path, unsaved) = (Some(path.into()), unsaved.map(|it| it.1));
            Ok(Store { path, connection, saved, unsaved, is_stained: true, ..Store::default() })
        };
        let mut store =
            open().with_context(|| format!("cannot open the database {}", path.display()))?;
        if store.unsaved.is_none() && store.saved.bad_rows.is_empty() {
            store.is_spare_clean = store.keep_spare(store.saved.serial, &store.saved.memory);
        }
        Ok(store)
    }

    /// The same for a daemon, which has to run: a damaged file is set aside.
    pub fn open_or_replace(path: &Path) -> Result<(Store, Option<DamagedFile>)> {
        match Store::open(path) {
            Err(error) if is_damage(&error) => {
                let damaged_file = DamagedFile { memory: read_spare(path), path: set_aside(path)? };
                Ok((Store::open(path)?, Some(damaged_file)))
            }
            opened => Ok((opened?, None)),
        }
    }

    /// A store in memory that starts as a copy of the database, if there is one.
    pub fn copy_of(path: &Path) -> Result<Store> {
        let copy = || {
            let connection = database::copy(path, &SCHEMA)?;
            let (saved, connection) = (load(&connection)?, Some(connection));
            anyhow::Ok(Store { saved, connection, ..Store::default() })
        };
        copy().with_context(|| format!("cannot read the database {}", path.display()))
    }

    pub fn saved(&self) -> &Saved {
        &self.saved
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_some()
    }

    /// How many saves have had more to write than the time.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// What to go on from, once it is open. Only the first call has the bookmarks.
    pub fn latest(&mut self) -> Saved {
        let (bookmarks, saved) = (std::mem::take(&mut self.saved.bookmarks), self.saved.clone());
        Saved { memory: self.unsaved.clone().unwrap_or(saved.memory), bookmarks, ..saved }
    }

    /// Writes it all or nothing. `scanned_at` is set when this is the result of a daemon's scan.
    pub fn save(
        &mut self,
        memory: &Memory,
        bookmarks: &BookmarkChanges,
        log: &[LogEntry],
        scanned_at: Option<Timestamp>,
    ) -> Result<()> {
        let has_new_limits = memory.ceilings.limits != self.saved.memory.ceilings.limits
            || !self.saved.bad_rows.is_empty();
        let has_left = scrub::has_left(&self.saved.memory, memory);
        let result = self.commit(memory, bookmarks, log, scanned_at);
        if result.is_ok() && (has_left || self.is_stained) {
            self.is_stained = !self.connection.as_ref().is_some_and(scrub::empty_log);
        }
        let is_outdated = has_new_limits || (has_left && !self.is_spare_clean);
        if result.is_ok() && (self.unsaved.take().is_some() || is_outdated) {
            self.is_spare_clean = self.keep_spare(self.saved.serial, memory);
        } else if result.is_err() && self.unsaved.as_ref() != Some(memory) {
            self.is_spare_clean = self.keep_spare(self.saved.serial + 1, memory);
            self.unsaved = Some(memory.clone());
        }
        result
    }

    /// Sets a file aside that has been damaged while it was open. The next save fills a new one.
    pub fn replace(&mut self) -> Result<PathBuf> {
        let path = self.path.clone().context("it is a copy")?;
        let aside = set_aside(&path)?;
        self.forget();
        Ok(aside)
    }

    /// Lets go of a file that has been removed. The next save fills a new one.
    pub fn forget(&mut self) {
        (self.connection, self.saved) = Default::default();
    }

    /// Without it nothing is worse than a failed save already is. Returns whether it is now clean.
    fn keep_spare(&self, serial: u64, memory: &Memory) -> bool {
        self.path.as_ref().is_some_and(|path| spare::write(path, serial, memory).is_ok())
            && !scrub::has_left(memory, &Memory::default())
    }

    fn commit(
        &mut self,
        memory: &Memory,
        bookmarks: &BookmarkChanges,
        log: &[LogEntry],
        scanned_at: Option<Timestamp>,
    ) -> Result<()> {
        let saved = &mut self.saved;
        let mark_due = scanned_at.is_some_and(|at| {
            saved.last_scan.is_none_or(|last| !(last..last + MARK_EVERY).contains(&at))
        });
        let sessions = saved.memory.sessions.differences(&memory.sessions);
        let needs = changed(&saved.memory.needs, &memory.needs);
        let threads = changed(&saved.memory.threads, &memory.threads);
        let mail = changed(&saved.memory.mailbox, &memory.mailbox);
        let deliveries = changed(&saved.memory.outbox, &memory.outbox);
        let marks = Vec::from_iter(bookmarks.keys());
        let common = serde_json::to_string(&SerializeAsWrap::<_, shape::Stored>::new(memory))?;
        let documents =
            sessions.len() + needs.len() + threads.len() + mail.len() + deliveries.len();
        let rows = documents + marks.len() + log.len() + saved.bad_rows.len();
        let has_changed = common != saved.common || rows > 0;
        self.changes += u64::from(has_changed);
        if !mark_due && !has_changed {
            saved.memory.sessions.catch_up(&memory.sessions, &[]);
            return Ok(());
        }

        let connection = match &mut self.connection {
            Some(connection) => connection,
            None => self.connection.insert(connect(self.path.as_ref().context("it has no file")?)?),
        };
        let transaction = connection.transaction()?;
        let (documents, values) = (records(&transaction), plain(&transaction));
        saved.bad_rows.iter().try_for_each(|row| documents.set_aside(row))?;
        (common != saved.common).then(|| documents.put(RowKind::Common, "", memory)).transpose()?;
        documents.sync(RowKind::Session, &sessions, |id| memory.sessions.get(id))?;
        documents.sync(RowKind::Need, &needs, |id| memory.needs.get(id))?;
        documents.sync(RowKind::Thread, &threads, |id| memory.threads.get(id))?;
        documents.sync(RowKind::Mail, &mail, |id| memory.mailbox.get(id))?;
        documents.sync(RowKind::Delivery, &deliveries, |id| memory.outbox.get(id))?;
        values.sync(RowKind::Bookmark, &marks, |&id| bookmarks[id].as_ref())?;
        scanned_at.map(|at| values.put(RowKind::LastScan, "", &at)).transpose()?;
        values.put(RowKind::Serial, "", &(saved.serial + 1))?;
        log::append(&transaction, log)?;
        transaction.commit()?;

        saved.memory.ceilings.limits.clone_from(&memory.ceilings.limits);
        saved.common = common;
        saved.memory.sessions.catch_up(&memory.sessions, &sessions);
        copy(needs, &memory.needs, &mut saved.memory.needs);
        copy(threads, &memory.threads, &mut saved.memory.threads);
        for id in mail {
            saved.memory.mailbox.remove(&id);
            memory.mailbox.get(&id).inspect(|&it| saved.memory.mailbox.insert(id, it.clone()));
        }
        copy(deliveries, &memory.outbox, &mut saved.memory.outbox);
        saved.last_scan = scanned_at.or(saved.last_scan);
        saved.bad_rows.clear();
        saved.serial += 1;
        Ok(())
    }
}

fn connect(path: &Path) -> Result<Connection> {
    let connection = database::open(path, &SCHEMA).and_then(database::frugal)?;
    connection.pragma_update(None, "secure_delete", true)?;
    Ok(connection)
}

fn load(connection: &Connection) -> Result<Saved> {
    load_only(connection, Extent::Everything)
}

fn load_only(connection: &Connection, extent: Extent) -> Result<Saved> {
    let (documents, values, mut bad_rows) = (records(connection), plain(connection), Vec::new());
    let bad = &mut bad_rows;
    let from = |least: Extent| if extent >= least { "true" } else { "false" };
    let (sessions, rest) = (from(Extent::Sessions), from(Extent::Needs));
    let bookmarks = format!("({} OR id NOT GLOB '* session *')", from(Extent::Everything));
    let common: Memory = documents.one(RowKind::Common, bad)?.unwrap_or_default();
    let memory = Memory {
        sessions: documents.some(RowKind::Session, sessions, bad)?.into_iter().collect(),
        needs: documents.some(RowKind::Need, rest, bad)?,
        threads: documents.some(RowKind::Thread, rest, bad)?,
        mailbox: documents.some(RowKind::Mail, rest, bad)?.into(),
        outbox: documents.some(RowKind::Delivery, rest, bad)?,
        ..common
    };
    Ok(Saved {
        memory,
        bookmarks: values.some(RowKind::Bookmark, &bookmarks, bad)?,
        last_scan: values.one(RowKind::LastScan, bad)?,
        serial: values.one(RowKind::Serial, bad)?.unwrap_or(0),
        bad_rows,
        common: String::new(),
    })
}

/// As one save left it, without the log. It is empty if there is no database.
pub fn read(path: &Path, extent: Extent) -> Result<Saved> {
    let read = || load_only(&*database::current(path, &SCHEMA)?.transaction()?, extent);
    read().with_context(|| format!("cannot read the database {}", path.display()))
}

/// The memory as it was at the last start, or change of a limit.
pub fn read_spare(path: &Path) -> Option<Memory> {
    spare::read(path).map(|(_, memory)| memory)
}

/// The log entries that match, oldest first, each with its place in the log.
pub fn read_log(path: &Path, query: &Query) -> Result<Vec<(i64, LogEntry)>> {
    from_log(path, |connection| log::read(connection, query))
}

/// The entries since a time, after each session's last verdict before it.
pub fn read_history(path: &Path, since: Timestamp) -> Result<Vec<LogEntry>> {
    let states: Vec<&str> = State::ALL.iter().map(|&state| state.into()).collect();
    let rows = from_log(path, |connection| {
        let mut rows = log::last_before(connection, since, &states)?;
        rows.extend(log::read(connection, &Query { since: Some(since), ..Query::default() })?);
        Ok(rows)
    })?;
    Ok(rows.into_iter().map(|(_, entry)| entry).collect())
}

fn from_log<T>(path: &Path, read: impl Fn(&Connection) -> Result<Vec<T>>) -> Result<Vec<T>> {
    let read = || read(&database::current(path, &SCHEMA)?);
    read().with_context(|| format!("cannot read the log in {}", path.display()))
}
