//! Keeps maps of values in the `document` table.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::Result;
use itertools::{EitherOrBoth::Both, Itertools};
use rusqlite::Connection;
use serde_with::de::DeserializeAsWrap;
use serde_with::ser::SerializeAsWrap;
use serde_with::{DeserializeAs, Same, SerializeAs};

use super::shape::Stored;
use crate::model::{BadRow, RowKind, SessionKey};

/// `S` is the shape in which it reads and writes values.
pub struct Documents<'a, S>(&'a Connection, std::marker::PhantomData<S>);

pub fn records(connection: &Connection) -> Documents<'_, Stored> {
    Documents(connection, Default::default())
}

/// For values that have no shape but their own.
pub fn plain(connection: &Connection) -> Documents<'_, Same> {
    Documents(connection, Default::default())
}

impl<S> Documents<'_, S> {
    /// Those that meet an SQL condition. Rows that cannot be read are added to `bad`.
    pub fn some<K, V>(
        &self,
        kind: RowKind,
        condition: &str,
        bad: &mut Vec<BadRow>,
    ) -> Result<BTreeMap<K, V>>
    where
        K: TryFrom<String> + Ord,
        S: for<'de> DeserializeAs<'de, V>,
    {
        let mut select = self.0.prepare_cached(&format!(
            "SELECT rowid, id, json FROM document WHERE kind = ? AND {condition}"
        ))?;
        let (mut rows, mut all) = (select.query([<&str>::from(kind)])?, BTreeMap::new());
        while let Some(row) = rows.next()? {
            let id = String::from_utf8_lossy(row.get_ref(1)?.as_bytes()?);
            let (rowid, json) = (row.get(0)?, row.get_ref(2)?.as_bytes()?);
            let value = serde_json::from_slice(json).map(DeserializeAsWrap::<V, S>::into_inner);
            match K::try_from(id.to_string()).ok().zip(value.ok()) {
                Some((id, value)) => drop(all.insert(id, value)),
                None => bad.push(BadRow { kind, rowid, session: session_of(kind, &id, json) }),
            }
        }
        Ok(all)
    }

    /// The value of a kind that has just one.
    pub fn one<V>(&self, kind: RowKind, bad: &mut Vec<BadRow>) -> Result<Option<V>>
    where
        S: for<'de> DeserializeAs<'de, V>,
    {
        Ok(self.some::<String, V>(kind, "true", bad)?.into_values().next())
    }

    pub fn set_aside(&self, row: &BadRow) -> Result<()> {
        let copy = "INSERT INTO damaged SELECT ?, kind, id, json FROM document WHERE rowid = ?";
        self.0.execute(copy, [jiff::Timestamp::now().as_millisecond(), row.rowid])?;
        self.0.execute("DELETE FROM document WHERE rowid = ?", [row.rowid])?;
        Ok(())
    }

    pub fn put<V>(&self, kind: RowKind, id: &str, value: &V) -> Result<()>
    where
        S: SerializeAs<V>,
    {
        let mut insert = self.0.prepare_cached(
            "INSERT INTO document VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET json = ?3",
        )?;
        let json = serde_json::to_string(&SerializeAsWrap::<V, S>::new(value))?;
        insert.execute([kind.into(), id, &json])?;
        Ok(())
    }

    /// Makes the rows with these ids as `value_of` gives them.
    pub fn sync<'v, K: Display, V: 'v>(
        &self,
        kind: RowKind,
        ids: &[K],
        value_of: impl Fn(&K) -> Option<&'v V>,
    ) -> Result<()>
    where
        S: SerializeAs<V>,
    {
        let mut delete = self.0.prepare_cached("DELETE FROM document WHERE kind = ? AND id = ?")?;
        for id in ids {
            match value_of(id) {
                Some(value) => self.put(kind, &id.to_string(), value)?,
                None => drop(delete.execute([kind.into(), &*id.to_string()])?),
            }
        }
        Ok(())
    }
}

fn session_of(kind: RowKind, id: &str, json: &[u8]) -> Option<SessionKey> {
    let json = String::from_utf8_lossy(json);
    let key = match kind {
        RowKind::Session => id,
        RowKind::Mail => json.strip_prefix(r#"{"session":""#)?.split_once('"')?.0,
        _ => return None,
    };
    key.to_owned().try_into().ok()
}

/// The ids under which two maps differ.
pub fn changed<K: Ord + Clone, V: PartialEq>(
    before: &BTreeMap<K, V>,
    after: &BTreeMap<K, V>,
) -> Vec<K> {
    let pairs = before.iter().merge_join_by(after, |old, new| old.0.cmp(new.0));
    let differing = pairs.filter(|pair| !matches!(pair, Both(old, new) if old.1 == new.1));
    differing.map(|pair| pair.into_left().0.clone()).collect()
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
