//! Text that has to reach an agent as it was written is stored until then, secrets and all. This
//! takes every trace of it out of the files afterwards.

use std::collections::HashSet;
use std::time::Duration;

use rusqlite::Connection;

use crate::model::{Memory, Purpose};

/// SQLite's usual wait for a lock.
const PATIENCE: Duration = Duration::from_secs(5);

/// Whether any such text is in `before` and no longer in `after`.
pub fn has_left(before: &Memory, after: &Memory) -> bool {
    let is_relayed = |purpose| matches!(purpose, Purpose::Person | Purpose::Agent);
    let mut mail = before.mailbox.iter().filter(|(_, it)| is_relayed(it.purpose));
    let mut answers = before.threads.iter().filter(|(_, it)| it.has_text());
    !written(before).is_subset(&written(after))
        || mail.any(|(id, _)| !after.mailbox.contains_key(id))
        || answers.any(|(id, _)| after.threads.get(id).is_none_or(|it| !it.has_text()))
}

/// The checks of goals, and the steps of sequences.
fn written(memory: &Memory) -> HashSet<&String> {
    let works = memory.sessions.awake().filter_map(|it| it.work.as_deref());
    works.flat_map(|work| work.written()).collect()
}

/// The write-ahead log keeps old versions of a page. False if a reader is in the way, which the
/// loop must not wait for.
pub fn empty_log(connection: &Connection) -> bool {
    let _ = connection.busy_timeout(Duration::ZERO);
    let is_busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    let _ = connection.busy_timeout(PATIENCE);
    is_busy == Ok(false)
}
