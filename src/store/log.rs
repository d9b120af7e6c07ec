//! The `log` table: every verdict and action of the last thirty days, with its reason.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, Params, params};

use crate::model::{EventKind, LogEntry, SessionKey, Span};

pub const KEPT_FOR: Span = Span::hours(30 * 24);

/// Each with its place in the log.
type Rows = Vec<(i64, LogEntry)>;

#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Only entries after this place in the log.
    pub after: i64,
    pub since: Option<Timestamp>,
    pub session: Option<SessionKey>,
    /// Only this many, the newest.
    pub limit: Option<u32>,
}

pub fn append(connection: &Connection, entries: &[LogEntry]) -> Result<()> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO log (at, session, name, action, reason, since, need, cwd) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
    )?;
    for LogEntry { at, key, name, kind, reason, since, cwd } in entries {
        let need =
            if let EventKind::NeedOpened(need) = kind { need.map(<&str>::from) } else { None };
        let (at, since) = (at.as_millisecond(), since.map(Timestamp::as_millisecond));
        let key = key.map(|key| key.0 as i64);
        let cwd = cwd.as_ref().map(|it| it.to_string_lossy());
        insert.execute(params![at, key, name, kind.to_string(), reason, since, need, cwd])?;
    }
    if let Some(latest) = entries.last() {
        let mut prune = connection.prepare_cached("DELETE FROM log WHERE at < ?")?;
        prune.execute([(latest.at - KEPT_FOR).as_millisecond()])?;
    }
    Ok(())
}

pub fn read(connection: &Connection, query: &Query) -> Result<Rows> {
    let since = query.since.map_or(i64::MIN, Timestamp::as_millisecond);
    let (key, limit) = (query.session.map(|key| key.0 as i64), query.limit.map_or(-1, i64::from));
    let condition =
        "id > ?1 AND at >= ?2 AND (?3 IS NULL OR session = ?3) ORDER BY id DESC LIMIT ?4";
    let mut entries = select(connection, condition, params![query.after, since, key, limit])?;
    entries.reverse();
    Ok(entries)
}

/// Each session's last entry before a time, of those with one of these actions.
pub fn last_before(connection: &Connection, at: Timestamp, actions: &[&str]) -> Result<Rows> {
    let condition = "id IN (SELECT max(id) FROM log WHERE at < ?1
        AND action IN (SELECT value FROM json_each(?2)) GROUP BY session)";
    select(connection, condition, params![at.as_millisecond(), serde_json::to_string(actions)?])
}

fn select(connection: &Connection, condition: &str, values: impl Params) -> Result<Rows> {
    let mut select = connection.prepare(&format!(
        "SELECT id, at, session, name, action, reason, since, need, cwd FROM log WHERE {condition}"
    ))?;
    let rows = select.query_and_then(values, |row| {
        let need = row.get::<_, Option<String>>(7)?.and_then(|word| word.try_into().ok());
        // A word that is not known has been damaged.
        let kind = EventKind::read(row.get_ref(4)?.as_str()?, need).unwrap_or(EventKind::Warning);
        let entry = LogEntry {
            at: Timestamp::from_millisecond(row.get(1)?)?,
            key: row.get::<_, Option<i64>>(2)?.map(|key| SessionKey(key as u64)),
            name: row.get(3)?,
            kind,
            reason: row.get(5)?,
            cwd: row.get::<_, Option<String>>(8)?.map(Into::into),
            since: row.get::<_, Option<i64>>(6)?.map(Timestamp::from_millisecond).transpose()?,
        };
        anyhow::Ok((row.get(0)?, entry))
    })?;
    rows.collect()
}
