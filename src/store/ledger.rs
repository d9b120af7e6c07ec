//! The meter's database. It is apart from the daemon's state because any process may advance it:
//! offsets and totals move in one transaction, and a reply that is entered twice counts once.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior, params, params_from_iter};
use sha2::{Digest, Sha256};

use super::database;
use crate::model::{Charge, Conversation, Particulars, SessionId, Tariff, Usage};

const SCHEMA: [database::Version; 1] = [(include_str!("schema/meter-1.sql"), None)];
const QUARTER_MS: i64 = 15 * 60 * 1000;

pub struct Ledger(Connection);

/// What one reading of one file has found.
pub struct Batch {
    pub path: String,
    /// How far it has now been read.
    pub place: String,
    /// When the file was made, in Unix milliseconds.
    pub born: i64,
    pub conversation: Conversation,
    /// Those of a subagent's file only fill gaps.
    pub particulars: Particulars,
    pub is_main: bool,
    pub charges: Vec<Charge>,
}

/// Usage since some time. An entry's two numbers are keys of the maps beside it.
#[derive(Default)]
pub struct Extract {
    pub conversations: HashMap<i64, (Conversation, Particulars)>,
    pub tariffs: HashMap<i64, Tariff>,
    pub entries: Vec<(Timestamp, i64, i64, Usage)>,
}

/// A row of `reply`, less its id: `at`, `born`, conversation and tariff, and then the counts.
type Reply = ([i64; 4], [i64; 6]);

impl Ledger {
    pub fn open(path: &Path) -> Result<Ledger> {
        // Two processes can meet while making the file, and SQLite does not wait for that.
        let again = |_| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            database::open(path, &SCHEMA)
        };
        database::open(path, &SCHEMA)
            .or_else(again)
            .map(Ledger)
            .with_context(|| format!("cannot open the meter's database {}", path.display()))
    }

    /// With a small cache, for the daemon.
    pub fn open_frugally(path: &Path) -> Result<Ledger> {
        database::frugal(Ledger::open(path)?.0).map(Ledger)
    }

    pub fn copy_of(path: &Path) -> Result<Ledger> {
        database::copy(path, &SCHEMA)
            .map(Ledger)
            .with_context(|| format!("cannot read the meter's database {}", path.display()))
    }

    /// Changes when another process has written.
    pub fn version(&self) -> Result<i64> {
        Ok(self.0.pragma_query_value(None, "data_version", |row| row.get(0))?)
    }

    pub fn place(&self, path: &str) -> Result<Option<String>> {
        let mut select = self.0.prepare_cached("SELECT place FROM file WHERE path = ?")?;
        Ok(select.query_row([path], |row| row.get(0)).optional()?)
    }

    pub fn places(&self) -> Result<HashMap<String, String>> {
        let mut select = self.0.prepare_cached("SELECT path, place FROM file")?;
        Ok(select.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?.collect::<Result<_, _>>()?)
    }

    /// Their replies stay.
    pub fn forget_files<'a>(&mut self, paths: impl Iterator<Item = &'a String>) -> Result<()> {
        let transaction = self.0.transaction()?;
        for path in paths {
            transaction.prepare_cached("DELETE FROM file WHERE path = ?")?.execute([path])?;
        }
        Ok(transaction.commit()?)
    }

    /// Drops the spend from before a time, and the conversations that then have none.
    pub fn forget_before(&mut self, at: Timestamp) -> Result<()> {
        let at = at.as_millisecond() - at.as_millisecond().rem_euclid(QUARTER_MS);
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute("DELETE FROM reply WHERE at < ?", [at])?;
        if transaction.execute("DELETE FROM total WHERE at < ?", [at])? > 0 {
            transaction.execute(
                "DELETE FROM conversation WHERE id NOT IN (SELECT conversation FROM total)",
                [],
            )?;
        }
        Ok(transaction.commit()?)
    }

    pub fn enter(&mut self, batches: &[Batch]) -> Result<()> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut tariffs: HashMap<&Tariff, i64> = HashMap::new();
        let mut changes: HashMap<[i64; 3], [i64; 6]> = HashMap::new();
        let mut change = |([at, _, conversation, tariff], counts): Reply, sign: i64| {
            let total =
                changes.entry([at - at.rem_euclid(QUARTER_MS), conversation, tariff]).or_default();
            total.iter_mut().zip(counts).for_each(|(total, count)| *total += sign * count);
        };
        for batch in batches {
            let conversation = enter_conversation(&transaction, batch)?;
            let mut select = transaction.prepare_cached("SELECT * FROM reply WHERE id = ?")?;
            let mut find = |id: i64| -> rusqlite::Result<Option<Reply>> {
                select.query_row([id], |row| Ok((numbers(row, 1)?, numbers(row, 5)?))).optional()
            };
            let mut insert = transaction.prepare_cached(
                "INSERT OR REPLACE INTO reply VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            )?;
            for charge in &batch.charges {
                let tariff = match tariffs.get(&charge.tariff) {
                    Some(&id) => id,
                    None => *tariffs
                        .entry(&charge.tariff)
                        .or_insert(enter_tariff(&transaction, &charge.tariff)?),
                };
                let mut new = (
                    [charge.at.as_millisecond(), batch.born, conversation, tariff],
                    charge.usage.counts().map(|count| count as i64),
                );
                if let Some(given) = charge.given_id.as_deref().map(key)
                    && let Some(old) = find(given)?
                    && let Some(heir) = succeed(old, new)
                {
                    transaction
                        .prepare_cached("DELETE FROM reply WHERE id = ?")?
                        .execute([given])?;
                    change(old, -1);
                    new = heir;
                }
                let id = key(&charge.id);
                let old = find(id)?;
                let merged = old.map_or(new, |old| merge(old, new));
                if old != Some(merged) {
                    insert
                        .execute(params_from_iter([id].iter().chain(&merged.0).chain(&merged.1)))?;
                    old.into_iter().for_each(|old| change(old, -1));
                    change(merged, 1);
                }
            }
            transaction
                .prepare_cached("INSERT OR REPLACE INTO file VALUES (?, ?)")?
                .execute([&batch.path, &batch.place])?;
        }
        for (key, counts) in changes {
            let mut add = transaction.prepare_cached(
                "INSERT INTO total VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE SET
                 input = input + ?4, output = output + ?5, cache_write_5m = cache_write_5m + ?6,
                 cache_write_1h = cache_write_1h + ?7, cache_read = cache_read + ?8, searches = searches + ?9",
            )?;
            add.execute(params_from_iter(key.iter().chain(&counts)))?;
        }
        Ok(transaction.commit()?)
    }

    /// What the conversations with this id used in a stretch of time.
    pub fn usage_of(
        &self,
        id: &SessionId,
        from: Timestamp,
        until: Timestamp,
    ) -> Result<Vec<(Tariff, Usage)>> {
        let mut known = self.0.prepare_cached("SELECT id FROM conversation WHERE name = ?")?;
        let conversations: Vec<i64> =
            known.query_map([&id.0], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let (from, until) = (from.as_millisecond(), until.as_millisecond());
        let first = (from + (-from).rem_euclid(QUARTER_MS)).min(until);
        let last = (until - until.rem_euclid(QUARTER_MS)).max(first);
        let part = |table: &str, from: &str, until: &str| {
            format!(
                "SELECT json, input, output, cache_write_5m, cache_write_1h, cache_read, searches FROM {table}
                 JOIN tariff ON tariff.id = tariff WHERE conversation = ?1 AND at >= {from} AND at < {until}"
            )
        };
        let parts =
            [part("reply", "?2", "?3"), part("total", "?3", "?4"), part("reply", "?4", "?5")];
        let mut select = self.0.prepare_cached(&format!(
            "SELECT json, sum(input), sum(output), sum(cache_write_5m), sum(cache_write_1h),
             sum(cache_read), sum(searches) FROM ({}) GROUP BY json",
            parts.join(" UNION ALL ")
        ))?;
        let mut used = Vec::new();
        for &conversation in &conversations {
            let read = |row: &Row| Ok((row.get::<_, String>(0)?, numbers::<6>(row, 1)?));
            for row in select.query_map([conversation, from, first, last, until], read)? {
                let (tariff, counts) = row?;
                used.push((
                    serde_json::from_str(&tariff)?,
                    Usage::of(counts.map(|count| count as u64)),
                ));
            }
        }
        Ok(used)
    }

    /// All that the conversations with these ids have ever used.
    pub fn usage_by_id(&self, ids: &[&SessionId]) -> Result<Vec<(SessionId, Tariff, Usage)>> {
        let mut select = self.0.prepare_cached(
            "SELECT name, tariff.json, sum(input), sum(output), sum(cache_write_5m), sum(cache_write_1h),
             sum(cache_read), sum(searches) FROM conversation
             JOIN total ON total.conversation = conversation.id JOIN tariff ON tariff.id = total.tariff
             WHERE name IN (SELECT value FROM json_each(?)) GROUP BY conversation.id, tariff.id",
        )?;
        let rows = select.query_and_then([serde_json::to_string(ids)?], |row| {
            let usage = Usage::of(numbers(row, 2)?.map(|count| count as u64));
            Ok((SessionId(row.get(0)?), serde_json::from_str(row.get_ref(1)?.as_str()?)?, usage))
        })?;
        rows.collect()
    }

    /// Whole quarters of an hour come from the totals, and the one that `since` cuts from the replies.
    /// With `by_reply` it all comes from those, so that each entry has its own time.
    pub fn extract(&mut self, since: Timestamp, by_reply: bool) -> Result<Extract> {
        let transaction = self.0.transaction()?;
        let since = since.as_millisecond();
        let whole = if by_reply { i64::MAX } else { since + (-since).rem_euclid(QUARTER_MS) };
        let mut select = transaction.prepare_cached(
            "SELECT * FROM total WHERE at >= ?2 UNION ALL
             SELECT at, conversation, tariff, input, output, cache_write_5m, cache_write_1h, cache_read, searches
             FROM reply WHERE at >= ?1 AND at < ?2",
        )?;
        let mut extract = Extract::default();
        for row in
            select.query_map([since, whole], |row| Ok((numbers(row, 0)?, numbers(row, 3)?)))?
        {
            let ([at, conversation, tariff], counts) = row?;
            if counts == [0; 6] {
                continue;
            }
            if let std::collections::hash_map::Entry::Vacant(new) =
                extract.conversations.entry(conversation)
            {
                new.insert(read_conversation(&transaction, conversation)?);
            }
            if let std::collections::hash_map::Entry::Vacant(new) = extract.tariffs.entry(tariff) {
                let json: String = transaction.query_row(
                    "SELECT json FROM tariff WHERE id = ?",
                    [tariff],
                    |row| row.get(0),
                )?;
                new.insert(serde_json::from_str(&json)?);
            }
            extract.entries.push((
                Timestamp::from_millisecond(at)?,
                conversation,
                tariff,
                Usage::of(counts.map(|count| count as u64)),
            ));
        }
        Ok(extract)
    }
}

fn numbers<const N: usize>(row: &Row, first: usize) -> rusqlite::Result<[i64; N]> {
    let mut numbers = [0; N];
    for (index, number) in numbers.iter_mut().enumerate() {
        *number = row.get(first + index)?;
    }
    Ok(numbers)
}

fn key(id: &str) -> i64 {
    let digest = Sha256::digest(id);
    i64::from_le_bytes(std::array::from_fn(|index| digest[index]))
}

/// A row under a provider's id has the time of the first reply with that id, and the largest counts
/// of them all. It gives way when that reply is read again, and stays if its file has gone.
fn succeed(old: Reply, new: Reply) -> Option<Reply> {
    let ([old_at, old_born, owner, _], [at, born, _, tariff]) = (old.0, new.0);
    match old_at == at {
        true if old_born < born => Some(([at, old_born, owner, tariff], new.1)),
        true => Some(new),
        // Some versions give the copies in a fork new times.
        false => (old.1 == new.1).then_some(new),
    }
}

/// A reply's counts only grow from line to line, so the largest are the final ones. The result is
/// the same in whatever order the lines and the files are read, but a second reading of one file
/// corrects the first.
fn merge(old: Reply, new: Reply) -> Reply {
    let ([old_at, old_born, old_owner, _], [new_at, new_born, new_owner, _]) = (old.0, new.0);
    let is_same_source = old_born == new_born || old_owner == new_owner;
    let is_whole = new.1.iter().sum::<i64>() >= old.1.iter().sum();
    let is_better = new_born < old_born || (is_same_source && is_whole);
    let [_, _, conversation, tariff] = if is_better { new.0 } else { old.0 };
    (
        [old_at.min(new_at), old_born.min(new_born), conversation, tariff],
        std::array::from_fn(|kind| old.1[kind].max(new.1[kind])),
    )
}

fn enter_tariff(connection: &Connection, tariff: &Tariff) -> Result<i64> {
    let mut upsert = connection.prepare_cached(
        "INSERT INTO tariff (json) VALUES (?1) ON CONFLICT DO UPDATE SET json = ?1 RETURNING id",
    )?;
    Ok(upsert.query_row([serde_json::to_string(tariff)?], |row| row.get(0))?)
}

fn enter_conversation(connection: &Connection, batch: &Batch) -> Result<i64> {
    let mut upsert = connection.prepare_cached(
        "INSERT INTO conversation (engine, account, name, particulars) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT DO UPDATE SET particulars = iif(?5, ?4, particulars) RETURNING id",
    )?;
    let Conversation { engine, account, id } = &batch.conversation;
    let particulars = serde_json::to_string(&batch.particulars)?;
    let values =
        params![engine.to_string(), account.to_string_lossy(), id.0, particulars, batch.is_main];
    Ok(upsert.query_row(values, |row| row.get(0))?)
}

fn read_conversation(connection: &Connection, id: i64) -> Result<(Conversation, Particulars)> {
    let mut select = connection.prepare_cached(
        "SELECT engine, account, name, particulars FROM conversation WHERE id = ?",
    )?;
    let (engine, account, name, particulars): (String, String, String, String) =
        select.query_row([id], |row| row.try_into())?;
    let engine = engine.try_into().map_err(|error: String| anyhow!(error))?;
    Ok((
        Conversation { engine, account: account.into(), id: SessionId(name) },
        serde_json::from_str(&particulars)?,
    ))
}
