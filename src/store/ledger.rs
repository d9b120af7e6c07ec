//! The meter's database. It is apart from the daemon's state because any process may advance it:
//! offsets and totals move in one transaction, and a reply that is entered twice counts once.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use rusqlite::{
    Connection, OptionalExtension, Params, Row, TransactionBehavior, params, params_from_iter,
};
use sha2::{Digest, Sha256};

use super::database;
use crate::model::{Charge, Conversation, ConversationInfo, SessionId, Tariff, Usage};

const SCHEMA: [database::Version; 1] = [(include_str!("schema/meter-1.sql"), None)];
const CACHE_KIB: i64 = 32 << 10;
const QUARTER_MS: i64 = 15 * 60 * 1000;
/// The columns of `Usage::counts`, and their sums.
const COUNTS: &str = "input, output, cache_write_5m, cache_write_1h, cache_read, searches";
const SUMS: &str = "sum(input), sum(output), sum(cache_write_5m), sum(cache_write_1h), sum(cache_read), sum(searches)";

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
    pub info: ConversationInfo,
    pub is_main: bool,
    pub charges: Vec<Charge>,
}

/// Usage since some time. An entry's two numbers are keys of the maps beside it.
#[derive(Default)]
pub struct Extract {
    pub conversations: HashMap<i64, (Conversation, ConversationInfo)>,
    pub tariffs: HashMap<i64, Tariff>,
    pub entries: Vec<(Timestamp, i64, i64, Usage)>,
}

/// A row of `reply`, less its id: `at`, `born`, conversation and tariff, and then the counts.
type Reply = ([i64; 4], [i64; 6]);

impl Ledger {
    /// It can sleep, so the daemon calls it only beside its loop.
    pub fn open(path: &Path) -> Result<Ledger> {
        // Two processes can meet while making the file, and SQLite does not wait for that.
        let again = |_| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            database::open(path, &SCHEMA)
        };
        let opened = database::open(path, &SCHEMA).or_else(again);
        let ledger = opened
            .with_context(|| format!("cannot open the meter's database {}", path.display()))?;
        // Replies lie in the order of their digests, so a first reading touches every page.
        ledger.pragma_update(None, "cache_size", -CACHE_KIB)?;
        Ok(Ledger(ledger))
    }

    /// With a small cache, for the daemon.
    pub fn open_frugally(path: &Path) -> Result<Ledger> {
        database::frugal(Ledger::open(path)?.0).map(Ledger)
    }

    pub fn copy_of(path: &Path) -> Result<Ledger> {
        let copy = database::copy(path, &SCHEMA).map(Ledger);
        copy.with_context(|| format!("cannot read the meter's database {}", path.display()))
    }

    /// Changes when another process has written.
    pub fn version(&self) -> Result<i64> {
        Ok(self.0.pragma_query_value(None, "data_version", |row| row.get(0))?)
    }

    pub fn place(&self, path: &str) -> Result<Option<String>> {
        let mut select = self.0.prepare_cached("SELECT place FROM file WHERE path = ?")?;
        Ok(select.query_row([path], |row| row.get(0)).optional()?)
    }

    /// Gives `each` the path and the place of every file.
    pub fn places(&self, mut each: impl FnMut(&str, &str)) -> Result<()> {
        let mut select = self.0.prepare_cached("SELECT path, place FROM file")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            each(row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str()?);
        }
        Ok(())
    }

    /// Their replies stay.
    pub fn forget_files<'a>(&mut self, paths: impl Iterator<Item = &'a String>) -> Result<()> {
        let transaction = self.0.transaction()?;
        for path in paths {
            run(&transaction, "DELETE FROM file WHERE path = ?", [path])?;
        }
        Ok(transaction.commit()?)
    }

    /// Drops the spend from before a time, and the conversations that then have none.
    pub fn forget_before(&mut self, at: Timestamp) -> Result<()> {
        let at = quarter_of(at.as_millisecond());
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute("DELETE FROM reply WHERE at < ?", [at])?;
        if transaction.execute("DELETE FROM total WHERE at < ?", [at])? > 0 {
            let unused =
                "DELETE FROM conversation WHERE id NOT IN (SELECT conversation FROM total)";
            transaction.execute(unused, [])?;
        }
        Ok(transaction.commit()?)
    }

    pub fn enter(&mut self, batches: &[Batch]) -> Result<()> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let mut tariffs: HashMap<&Tariff, i64> = HashMap::new();
        let mut changes: HashMap<[i64; 3], [i64; 6]> = HashMap::new();
        let mut change = |([at, _, conversation, tariff], counts): Reply, sign: i64| {
            let total = changes.entry([quarter_of(at), conversation, tariff]).or_default();
            total.iter_mut().zip(counts).for_each(|(total, count)| *total += sign * count);
        };
        let mut select = transaction.prepare_cached("SELECT * FROM reply WHERE id = ?")?;
        let mut find = |id: i64| -> rusqlite::Result<Option<Reply>> {
            select.query_row([id], |row| Ok((numbers(row, 1)?, numbers(row, 5)?))).optional()
        };
        let mut insert =
            transaction.prepare_cached("REPLACE INTO reply VALUES (?,?,?,?,?,?,?,?,?,?,?)")?;
        for batch in batches {
            let conversation = enter_conversation(&transaction, batch)?;
            for charge in &batch.charges {
                let tariff = match tariffs.entry(&charge.tariff) {
                    Occupied(known) => *known.get(),
                    Vacant(new) => *new.insert(enter_tariff(&transaction, &charge.tariff)?),
                };
                let counts = charge.usage.counts().map(|count| count as i64);
                let mut new =
                    ([charge.at.as_millisecond(), batch.born, conversation, tariff], counts);
                if let Some(given) = charge.given_id.as_deref().map(key)
                    && let Some(old) = find(given)?
                    && let Some(heir) = succeed(old, new)
                {
                    run(&transaction, "DELETE FROM reply WHERE id = ?", [given])?;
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
            run(&transaction, "REPLACE INTO file VALUES (?, ?)", [&batch.path, &batch.place])?;
        }
        drop((select, insert));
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
        let (from, until) = (from.as_millisecond(), until.as_millisecond());
        let first = quarter_from(from).min(until);
        let last = quarter_of(until).max(first);
        let part = |(table, from, until)| {
            format!(
                "SELECT tariff, {COUNTS} FROM {table} WHERE conversation = ?1 AND at >= {from} AND at < {until}"
            )
        };
        let parts = [("reply", "?2", "?3"), ("total", "?3", "?4"), ("reply", "?4", "?5")];
        let parts = parts.map(part).join(" UNION ALL ");
        let sums =
            format!("SELECT json, {SUMS} FROM ({parts}) JOIN tariff ON id = tariff GROUP BY id");
        let mut select = self.0.prepare_cached(&sums)?;
        let mut known = self.0.prepare_cached("SELECT id FROM conversation WHERE name = ?")?;
        let mut used = Vec::new();
        for conversation in known.query_map([&id.0], |row| row.get(0))? {
            used.extend(select.query_and_then([conversation?, from, first, last, until], priced)?);
        }
        used.into_iter().collect()
    }

    /// All that the conversations with these ids have ever used.
    pub fn usage_by_id(&self, ids: &[&SessionId]) -> Result<Vec<(SessionId, Tariff, Usage)>> {
        let mut select = self.0.prepare_cached(&format!(
            "SELECT tariff.json, {SUMS}, name FROM conversation
             JOIN total ON total.conversation = conversation.id JOIN tariff ON tariff.id = total.tariff
             WHERE name IN (SELECT value FROM json_each(?)) GROUP BY conversation.id, tariff.id",
))?;
        let read = |row: &Row| priced(row).and_then(|it| Ok((SessionId(row.get(7)?), it.0, it.1)));
        select.query_and_then([serde_json::to_string(ids)?], read)?.collect()
    }

    /// Whole quarters of an hour come from the totals, and the one that `since` cuts from the replies.
    /// With `by_reply` it all comes from those, so that each entry has its own time.
    pub fn extract(&mut self, since: Timestamp, by_reply: bool) -> Result<Extract> {
        let transaction = self.0.transaction()?;
        let since = since.as_millisecond();
        let whole = if by_reply { i64::MAX } else { quarter_from(since) };
        let mut select = transaction.prepare_cached(&format!(
            "SELECT * FROM total WHERE at >= ?2 UNION ALL
             SELECT at, conversation, tariff, {COUNTS} FROM reply WHERE at >= ?1 AND at < ?2",
        ))?;
        let (mut extract, mut rows) = (Extract::default(), select.query([since, whole])?);
        while let Some(row) = rows.next()? {
            let ([at, conversation, tariff], usage) = (numbers(row, 0)?, usage(row, 3)?);
            if usage == Usage::default() {
                continue;
            }
            if let Vacant(new) = extract.conversations.entry(conversation) {
                new.insert(read_conversation(&transaction, conversation)?);
            }
            if let Vacant(new) = extract.tariffs.entry(tariff) {
                let select = "SELECT json FROM tariff WHERE id = ?";
                let json: String = transaction.query_row(select, [tariff], |row| row.get(0))?;
                new.insert(serde_json::from_str(&json)?);
            }
            extract.entries.push((Timestamp::from_millisecond(at)?, conversation, tariff, usage));
        }
        Ok(extract)
    }
}

/// The start of the quarter of an hour that holds this millisecond.
fn quarter_of(at: i64) -> i64 {
    at - at.rem_euclid(QUARTER_MS)
}

/// The first such start that is not before it.
fn quarter_from(at: i64) -> i64 {
    -quarter_of(-at)
}

fn run(connection: &Connection, sql: &str, values: impl Params) -> rusqlite::Result<usize> {
    connection.prepare_cached(sql)?.execute(values)
}

fn usage(row: &Row, first: usize) -> rusqlite::Result<Usage> {
    Ok(Usage::of(numbers(row, first)?.map(|count| count as u64)))
}

/// From a row that starts with a tariff and the counts.
fn priced(row: &Row) -> Result<(Tariff, Usage)> {
    Ok((serde_json::from_str(row.get_ref(0)?.as_str()?)?, usage(row, 1)?))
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
    let counts = std::array::from_fn(|kind| old.1[kind].max(new.1[kind]));
    ([old_at.min(new_at), old_born.min(new_born), conversation, tariff], counts)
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
    let info = serde_json::to_string(&batch.info)?;
    let values = params![engine.to_string(), account.to_string_lossy(), id.0, info, batch.is_main];
    Ok(upsert.query_row(values, |row| row.get(0))?)
}

fn read_conversation(connection: &Connection, id: i64) -> Result<(Conversation, ConversationInfo)> {
    let select = "SELECT engine, account, name, particulars FROM conversation WHERE id = ?";
    let (engine, account, name, info): (String, String, String, String) =
        connection.prepare_cached(select)?.query_row([id], |row| row.try_into())?;
    let engine = engine.try_into().map_err(|error: String| anyhow!(error))?;
    let conversation = Conversation { engine, account: account.into(), id: SessionId(name) };
    Ok((conversation, serde_json::from_str(&info)?))
}
