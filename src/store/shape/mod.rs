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

impl SerializeAs<Seen> for Stored {
    fn serialize_as<S: Serializer>(seen: &Seen, to: S) -> Result<S::Ok, S::Error> {
        <Stored as SerializeAs<model::Sighting>>::serialize_as(seen, to)
    }
}

impl<'de> DeserializeAs<'de, Seen> for Stored {
    fn deserialize_as<D: Deserializer<'de>>(from: D) -> Result<Seen, D::Error> {
        <Stored as DeserializeAs<model::Sighting>>::deserialize_as(from).map(Seen::from)
    }
}
