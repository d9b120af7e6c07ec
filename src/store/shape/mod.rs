//! How the memory's records look on disk. The model can be renamed and regrouped freely: the compiler
//! holds each shape here to its record, and the shape says what is stored, and under which name.
//! A new field needs a default here. Any other change to what is written needs a step in `upgrade`.

mod common;
mod exchange;
mod session;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_with::{DeserializeAs, SerializeAs, serde_as};

use crate::model::{self, *};

/// Stands for a record's shape, as in `#[serde_as(as = "Option<Stored>")]`.
pub struct Stored;

macro_rules! shapes {
    ($($(#[$each:meta])* $name:ident = $record:literal $fields:tt)+) => {$(
        #[serde_as]
        #[derive(Serialize, Deserialize)]
        #[serde(remote = $record)]
        $(#[$each])*
        struct $name $fields

        impl SerializeAs<model::$name> for Stored {
            fn serialize_as<S: Serializer>(record: &model::$name, to: S) -> Result<S::Ok, S::Error> {
                $name::serialize(record, to)
            }
        }

        impl<'de> DeserializeAs<'de, model::$name> for Stored {
            fn deserialize_as<D: Deserializer<'de>>(from: D) -> Result<model::$name, D::Error> {
                $name::deserialize(from)
            }
        }
    )+};
}
use shapes;

impl<T> SerializeAs<model::CopyOnWrite<T>> for Stored
where
    Stored: SerializeAs<T>,
{
    fn serialize_as<S: Serializer>(
        value: &model::CopyOnWrite<T>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        <Stored as SerializeAs<T>>::serialize_as(value, to)
    }
}

impl<'de, T> DeserializeAs<'de, model::CopyOnWrite<T>> for Stored
where
    Stored: DeserializeAs<'de, T>,
{
    fn deserialize_as<D: Deserializer<'de>>(from: D) -> Result<model::CopyOnWrite<T>, D::Error> {
        <Stored as DeserializeAs<T>>::deserialize_as(from).map(Into::into)
    }
}
