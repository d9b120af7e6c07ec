//! The `log` table: every verdict and action of the last thirty days, with its reason.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, params};

use crate::model::{Entry, SessionKey, Span};

const KEPT_FOR: Span = Span::hours(30 * 24);

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Only entries after this place in the log.
    pub after: i64,
    pub since: Option<Timestamp>,
    pub session: Option<SessionKey>,
    /// Only this many, the newest.
    pub limit: Option<u32>,
}

pub fn append(connection: &Connection, entries: &[Entry]) -> Result<()> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO log (at, session, name, action, reason) VALUES (?, ?, ?, ?, ?)",
    )?;
    for Entry { at, key, name, action, reason } in entries {
        insert.execute(params![
            at.as_millisecond(),
            key.map(|key| key.0 as i64),
            name,
            action,
            reason
        ])?;
    }
    if let Some(latest) = entries.last() {
        let mut prune = connection.prepare_cached("DELETE FROM log WHERE at < ?")?;
        prune.execute([(latest.at - KEPT_FOR).as_millisecond()])?;
    }
    Ok(())
}

pub fn read(connection: &Connection, query: &Query) -> Result<Vec<(i64, Entry)>> {
    // A daemon that is starting for the first time has the file before it has the table.
    if !connection.table_exists(None, "log")? {
        return Ok(Vec::new());
    }
    let mut select = connection.prepare(
        "SELECT id, at, session, name, action, reason FROM log
         WHERE id > ?1 AND at >= ?2 AND (?3 IS NULL OR session = ?3) ORDER BY id DESC LIMIT ?4",
    )?;
    let since = query.since.map_or(i64::MIN, Timestamp::as_millisecond);
    let values = params![
        query.after,
        since,
        query.session.map(|key| key.0 as i64),
        query.limit.map_or(-1, i64::from)
    ];
    let rows = select.query_and_then(values, |row| {
        let entry = Entry {
            at: Timestamp::from_millisecond(row.get(1)?)?,
            key: row.get::<_, Option<i64>>(2)?.map(|key| SessionKey(key as u64)),
            name: row.get(3)?,
            action: row.get(4)?,
            reason: row.get(5)?,
        };
        anyhow::Ok((row.get(0)?, entry))
    })?;
    let mut entries = rows.collect::<Result<Vec<_>>>()?;
    entries.reverse();
    Ok(entries)
}
