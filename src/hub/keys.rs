//! The names of what is on the hub. Each key has its writer's name as its second part.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::HostName;

pub const BEATS: &str = "fleet-atc.beat";
pub const CALLS: &str = "fleet-atc.call";
/// NATS's own default for a message.
pub const LARGEST: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub host: HostName,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    State,
    /// A part of what the verbs show.
    Page(u64),
    /// A piece of one fleet's ledger.
    Ledger {
        fleet: String,
        piece: u64,
    },
}

/// The value of a state's key. Its first two fields are the same in every version.
#[derive(Serialize, Deserialize)]
pub struct Versioned<T> {
    pub protocol: u32,
    pub version: String,
    pub state: T,
}

impl<T> Versioned<T> {
    pub fn of(state: T) -> Versioned<T> {
        Versioned { protocol: super::PROTOCOL, version: env!("CARGO_PKG_VERSION").into(), state }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.host;
        match &self.kind {
            Kind::State => write!(f, "state.{host}"),
            Kind::Page(number) => write!(f, "page.{host}.{number}"),
            Kind::Ledger { fleet, piece } => {
                write!(f, "ledger.{host}.{}.{piece}", hex::encode(fleet))
            }
        }
    }
}

impl Key {
    pub fn parse(written: &str) -> Option<Key> {
        let parts = Vec::from_iter(written.split('.'));
        let kind = match parts[..] {
            ["state", _] => Kind::State,
            ["page", _, number] => Kind::Page(number.parse().ok()?),
            ["ledger", _, fleet, piece] => {
                let fleet = String::from_utf8(hex::decode(fleet).ok()?).ok();
                Kind::Ledger {
                    fleet: fleet.filter(|it| crate::openfleet::is_safe(it))?,
                    piece: piece.parse().ok()?,
                }
            }
            _ => return None,
        };
        Some(Key { host: parts[1].parse().ok()?, kind }).filter(|key| key.to_string() == written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_can_name_a_file_outside_its_fleet() {
        let key = |fleet: &str| Key::parse(&format!("ledger.dev.{}.0", hex::encode(fleet)));
        assert!(key("me@dev").is_some());
        assert!(["..", "../x", "/etc", "", "a\0"].iter().all(|it| key(it).is_none()));
        assert!(Key::parse("state.Dev").is_none() && Key::parse("page.dev.01").is_none());
    }
}
