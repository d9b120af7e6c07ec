//! Opens an SQLite file, or a copy of one, at the current version of its schema.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use rusqlite::backup::Backup;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction};
use rusqlite_migration::{HookError, M, Migrations};

use crate::host::file;

/// The extensions of a database and of the files that go with it.
const FILES: [&str; 4] = ["db-wal", "db-shm", "db", "spare"];

/// One version of a schema: its SQL, and then whatever has to be done to the rows.
pub type Version = (&'static str, Option<fn(&Connection) -> Result<()>>);

pub fn open(path: &Path, schema: &[Version]) -> Result<Connection> {
    let connection = Connection::open(file::database(path)?)?;
    refuse_newer(&connection, schema)?;
    // A commit is then safe from any crash of ours, though not from a power cut, which ends the
    // sessions too.
    connection.pragma_update(None, "journal_mode", "wal")?;
    connection.pragma_update(None, "synchronous", "normal")?;
    migrate(connection, schema)
}

/// For a connection that stays open for months. SQLite's cache would grow with the file, to 2 MB,
/// and the kernel has those pages anyway.
pub fn frugal(connection: Connection) -> Result<Connection> {
    const KIB: i32 = 256;
    connection.pragma_update(None, "cache_size", -KIB)?;
    Ok(connection)
}

/// For reading on a full disk, where there is no room for the index that readers share.
pub fn open_alone(path: &Path, schema: &[Version]) -> Result<Connection> {
    let connection =
        Connection::open_with_flags(file::database(path)?, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.pragma_update(None, "locking_mode", "exclusive")?;
    in_memory(Some(connection), schema)
}

/// In memory; empty if there is no file.
pub fn copy(path: &Path, schema: &[Version]) -> Result<Connection> {
    in_memory(read_only(path)?, schema)
}

fn in_memory(original: Option<Connection>, schema: &[Version]) -> Result<Connection> {
    let mut connection = Connection::open_in_memory()?;
    if let Some(original) = original {
        let backup = Backup::new(&original, &mut connection)?;
        backup.run_to_completion(i32::MAX, Duration::from_millis(10), None)?;
    }
    migrate(connection, schema)
}

/// The file itself, for reading, unless it has to be made or migrated first.
pub fn current(path: &Path, schema: &[Version]) -> Result<Connection> {
    match read_only(path)? {
        Some(connection) if version(&connection)? == schema.len() => Ok(connection),
        _ => copy(path, schema),
    }
}

fn read_only(path: &Path) -> Result<Option<Connection>> {
    let open = || Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY);
    Ok(file::database(path)?.try_exists()?.then(open).transpose()?)
}

/// A file, or something in it, is not as it was written.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Damage(pub String);

/// As against a full disk, a lack of rights or a newer version, which pass or can be put right.
pub fn is_damage(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<Damage>())
        || has_code(error, [ErrorCode::DatabaseCorrupt, ErrorCode::NotADatabase])
}

pub fn is_lack_of_room(error: &anyhow::Error) -> bool {
    has_code(error, [ErrorCode::DiskFull, ErrorCode::SystemIoFailure])
}

fn has_code(error: &anyhow::Error, codes: [ErrorCode; 2]) -> bool {
    let failures = error.chain().filter_map(|cause| cause.downcast_ref::<rusqlite::Error>());
    failures.filter_map(|it| it.sqlite_error_code()).any(|code| codes.contains(&code))
}

/// Renames it, with the files that go with it, and returns its new path.
pub fn set_aside(path: &Path) -> Result<PathBuf> {
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    let aside = path.with_extension(format!("damaged-{time}.db"));
    for extension in FILES {
        if path.with_extension(extension).try_exists()? {
            std::fs::rename(path.with_extension(extension), aside.with_extension(extension))?;
        }
    }
    Ok(aside)
}

/// Removes whatever is left of it.
pub fn remove(path: &Path) -> Result<()> {
    let mut files = FILES.iter().map(|it| path.with_extension(it)).filter(|it| it.exists());
    Ok(files.try_for_each(std::fs::remove_file)?)
}

fn version(connection: &Connection) -> Result<usize> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
}

fn refuse_newer(connection: &Connection, schema: &[Version]) -> Result<()> {
    ensure!(version(connection)? <= schema.len(), "a newer fleet-atc wrote it; upgrade this one");
    Ok(())
}

fn migrate(mut connection: Connection, schema: &[Version]) -> Result<Connection> {
    refuse_newer(&connection, schema)?;
    let step = |&(sql, rewrite): &Version| {
        M::up_with_hook(sql, move |rows: &Transaction| {
            let rewritten = rewrite.map_or(Ok(()), |rewrite| rewrite(rows));
            rewritten.map_err(|error| HookError::Hook(format!("{error:#}")))
        })
    };
    Migrations::from_iter(schema.iter().map(step)).to_latest(&mut connection)?;
    Ok(connection)
}
