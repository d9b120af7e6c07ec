//! Keeps maps of values in the `document` table.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::Result;
use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::database::Damage;

pub struct Documents<'a>(pub &'a Connection);

impl Documents<'_> {
    pub fn all<K, V>(&self, kind: &str) -> Result<BTreeMap<K, V>>
    where
        K: TryFrom<String, Error: Display> + Ord,
        V: DeserializeOwned,
    {
        let mut select = self.0.prepare_cached("SELECT id, json FROM document WHERE kind = ?")?;
        let rows = select
            .query_map([kind], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?)))?;
        let parsed = rows.map(|row| {
            let (id, json) = row?;
            let value = serde_json::from_str(&json)
                .map_err(|error| Damage(format!("the {kind} {id} is damaged: {error}")))?;
            Ok((K::try_from(id).map_err(|error| Damage(error.to_string()))?, value))
        });
        parsed.collect()
    }

    /// The value of a kind that has just one.
    pub fn one<V: DeserializeOwned>(&self, kind: &str) -> Result<Option<V>> {
        Ok(self.all::<String, V>(kind)?.into_values().next())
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
