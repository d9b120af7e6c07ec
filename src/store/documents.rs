//! Keeps maps of values in the `document` table.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::Result;
use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::{BadRow, RowKind, SessionKey};

pub struct Documents<'a>(pub &'a Connection);

impl Documents<'_> {
    /// Rows that cannot be read are added to `bad`.
    pub fn all<K, V>(&self, kind: RowKind, bad: &mut Vec<BadRow>) -> Result<BTreeMap<K, V>>
    where
        K: TryFrom<String> + Ord,
        V: DeserializeOwned,
    {
        let mut select =
            self.0.prepare_cached("SELECT rowid, id, json FROM document WHERE kind = ?")?;
        let (mut rows, mut all) = (select.query([<&str>::from(kind)])?, BTreeMap::new());
        while let Some(row) = rows.next()? {
            let (id, json) =
                (String::from_utf8_lossy(row.get_ref(1)?.as_bytes()?), row.get_ref(2)?.as_bytes()?);
            match K::try_from(id.to_string()).ok().zip(serde_json::from_slice(json).ok()) {
                Some((id, value)) => drop(all.insert(id, value)),
                None => bad.push(BadRow {
                    kind,
                    rowid: row.get(0)?,
                    session: session_of(kind, &id, json),
                }),
            }
        }
        Ok(all)
    }

    /// The value of a kind that has just one.
    pub fn one<V: DeserializeOwned>(
        &self,
        kind: RowKind,
        bad: &mut Vec<BadRow>,
    ) -> Result<Option<V>> {
        Ok(self.all::<String, V>(kind, bad)?.into_values().next())
    }

    pub fn set_aside(&self, row: &BadRow) -> Result<()> {
        let copy = "INSERT INTO damaged SELECT ?, kind, id, json FROM document WHERE rowid = ?";
        self.0.execute(copy, [jiff::Timestamp::now().as_millisecond(), row.rowid])?;
        self.0.execute("DELETE FROM document WHERE rowid = ?", [row.rowid])?;
        Ok(())
    }

    pub fn put(&self, kind: &str, id: &str, value: &impl Serialize) -> Result<()> {
        let mut insert = self.0.prepare_cached(
            "INSERT INTO document VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET json = ?3",
        )?;
        insert.execute([kind, id, &serde_json::to_string(value)?])?;
        Ok(())
    }

    /// Makes the rows with these ids as they are in `values`.
    pub fn sync<K: Display + Ord>(
        &self,
        kind: &str,
        ids: &[K],
        values: &BTreeMap<K, impl Serialize>,
    ) -> Result<()> {
        let mut delete = self.0.prepare_cached("DELETE FROM document WHERE kind = ? AND id = ?")?;
        for id in ids {
            match values.get(id) {
                Some(value) => self.put(kind, &id.to_string(), value)?,
                None => drop(delete.execute([kind, &id.to_string()])?),
            }
        }
        Ok(())
    }
}

fn session_of(kind: RowKind, id: &str, json: &[u8]) -> Option<SessionKey> {
    let key = match kind {
        RowKind::Session => id.to_owned(),
        RowKind::Mail => String::from_utf8_lossy(json)
            .strip_prefix(r#"{"session":""#)?
            .split_once('"')?
            .0
            .to_owned(),
        _ => return None,
    };
    key.try_into().ok()
}

/// The ids under which two maps differ.
pub fn changed<K: Ord + Clone, V: PartialEq>(
    before: &BTreeMap<K, V>,
    after: &BTreeMap<K, V>,
) -> Vec<K> {
    let (mut before, mut ids) = (before.iter().peekable(), Vec::new());
    for (id, value) in after {
        ids.extend(
            std::iter::from_fn(|| before.next_if(|(old, _)| *old < id))
                .map(|(gone, _)| gone.clone()),
        );
        if before.next_if(|(old, _)| *old == id).is_none_or(|(_, old)| old != value) {
            ids.push(id.clone());
        }
    }
    ids.extend(before.map(|(gone, _)| gone.clone()));
    ids
}

/// Makes the entries with these ids as they are in `values`.
pub fn copy<K: Ord, V: Clone>(ids: Vec<K>, values: &BTreeMap<K, V>, into: &mut BTreeMap<K, V>) {
    for id in ids {
        match values.get(&id) {
            Some(value) => into.insert(id, value.clone()),
            None => into.remove(&id),
        };
    }
}
