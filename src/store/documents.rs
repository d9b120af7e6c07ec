//! Keeps maps of values in the `document` table.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::{Context, Result, anyhow};
use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;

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
                .with_context(|| format!("the {kind} {id} is damaged"))?;
            Ok((K::try_from(id).map_err(|error| anyhow!("{error}"))?, value))
        });
        parsed.collect()
    }

    /// The value of a kind that has just one.
    pub fn one<V: DeserializeOwned>(&self, kind: &str) -> Result<Option<V>> {
        Ok(self.all::<String, V>(kind)?.into_values().next())
    }

    pub fn put(&self, kind: &str, id: &str, value: &impl Serialize) -> Result<()> {
        let mut insert =
            self.0.prepare_cached("INSERT OR REPLACE INTO document VALUES (?, ?, ?)")?;
        insert.execute([kind, id, &serde_json::to_string(value)?])?;
        Ok(())
    }

    /// Turns the rows for `before` into those for `after`.
    pub fn sync<K, V>(
        &self,
        kind: &str,
        before: &BTreeMap<K, V>,
        after: &BTreeMap<K, V>,
    ) -> Result<()>
    where
        K: Display + Ord,
        V: Serialize + PartialEq,
    {
        let mut delete = self.0.prepare_cached("DELETE FROM document WHERE kind = ? AND id = ?")?;
        for id in before.keys().filter(|id| !after.contains_key(id)) {
            delete.execute([kind, &id.to_string()])?;
        }
        let mut changed = after.iter().filter(|(id, value)| before.get(id) != Some(value));
        changed.try_for_each(|(id, value)| self.put(kind, &id.to_string(), value))
    }
}
