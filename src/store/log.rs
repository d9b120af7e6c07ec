//! The `log` table: every verdict and action of the last thirty days, with its reason.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, Params, params};

use crate::model::{Entry, SessionKey, Span};

pub const KEPT_FOR: Span = Span::hours(30 * 24);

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
        "INSERT INTO log (at, session, name, action, reason, since) VALUES (?, ?, ?, ?, ?, ?)",
    )?;
    for Entry { at, key, name, action, reason, since } in entries {
        insert.execute(params![
            at.as_millisecond(),
            key.map(|key| key.0 as i64),
            name,
            action,
            reason,
            since.map(Timestamp::as_millisecond)
        ])?;
    }
    if let Some(latest) = entries.last() {
        let mut prune = connection.prepare_cached("DELETE FROM log WHERE at < ?")?;
        prune.execute([(latest.at - KEPT_FOR).as_millisecond()])?;
    }
    Ok(())
}

pub fn read(connection: &Connection, query: &Query) -> Result<Vec<(i64, Entry)>> {
    let since = query.since.map_or(i64::MIN, Timestamp::as_millisecond);
    let mut entries = select(
        connection,
        "id > ?1 AND at >= ?2 AND (?3 IS NULL OR session = ?3) ORDER BY id DESC LIMIT ?4",
        params![
            query.after,
            since,
            query.session.map(|key| key.0 as i64),
            query.limit.map_or(-1, i64::from)
        ],
    )?;
    entries.reverse();
    Ok(entries)
}

/// Each session's last entry before a time, of those with one of these actions.
pub fn last_before(
    connection: &Connection,
    at: Timestamp,
    actions: &[&str],
) -> Result<Vec<(i64, Entry)>> {
    select(
        connection,
        "id IN (SELECT max(id) FROM log WHERE at < ?1
                AND action IN (SELECT value FROM json_each(?2)) GROUP BY session)",
        params![at.as_millisecond(), serde_json::to_string(actions)?],
    )
}

fn select(
    connection: &Connection,
    condition: &str,
    values: impl Params,
) -> Result<Vec<(i64, Entry)>> {
    // A daemon that is starting for the first time has the file before it has the table.
    if !connection.table_exists(None, "log")? {
        return Ok(Vec::new());
    }
    let mut select = connection.prepare(&format!(
        "SELECT id, at, session, name, action, reason, since FROM log WHERE {condition}"
    ))?;
    let rows = select.query_and_then(values, |row| {
        let entry = Entry {
            at: Timestamp::from_millisecond(row.get(1)?)?,
            key: row.get::<_, Option<i64>>(2)?.map(|key| SessionKey(key as u64)),
            name: row.get(3)?,
            action: row.get(4)?,
            reason: row.get(5)?,
            since: row.get::<_, Option<i64>>(6)?.map(Timestamp::from_millisecond).transpose()?,
        };
        anyhow::Ok((row.get(0)?, entry))
    })?;
    rows.collect()
}
