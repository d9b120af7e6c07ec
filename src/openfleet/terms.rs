//! A ceiling's keys, and what "narrower" means for each.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::{self, Object};
use crate::model::{Amount, words};

words! {
    /// Whether the engine's own approval prompts stand.
    Approvals {
        Native = "native",
        Bypass = "bypass",
    }
}

impl Approvals {
    pub fn bypassed(bypassed: bool) -> Approvals {
        if bypassed { Approvals::Bypass } else { Approvals::Native }
    }

    pub fn of(object: &Object) -> Option<Approvals> {
        json::text(object, "approvals")?.try_into().ok()
    }
}

const KEYS: [&str; 6] = ["approvals", "budget", "depth", "fan_out", "hosts", "until"];

/// Kept as it was written, so that unknown keys survive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms(pub Object);

/// A key of a ceiling that something would exceed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("ceiling refuses {key}: wanted {}, allowed {}", plain(.wanted), plain(.allowed))]
pub struct Excess {
    pub key: &'static str,
    pub wanted: Value,
    pub allowed: Value,
}

/// A value as it would be typed.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

impl Terms {
    /// Anything but an object is an empty ceiling, and a null is an absent key.
    pub fn of(value: Value) -> Terms {
        Terms(json::present(value))
    }

    pub fn approvals(&self) -> Approvals {
        Approvals::of(&self.0).unwrap_or(Approvals::Native)
    }

    pub fn budget(&self) -> Option<Amount> {
        self.0.get("budget")?.as_str()?.parse().ok()
    }

    fn count(&self, key: &str) -> Option<u64> {
        json::text(&self.0, key)?.trim().parse().ok()
    }

    pub fn depth(&self) -> u64 {
        self.count("depth").unwrap_or(1)
    }

    pub fn fan_out(&self) -> Option<u64> {
        self.count("fan_out")
    }

    pub fn hosts(&self) -> Option<Vec<String>> {
        let hosts = self.0.get("hosts")?.as_array()?;
        Some(hosts.iter().map(|host| plain(host).to_lowercase()).collect())
    }

    pub fn until(&self) -> Option<Timestamp> {
        json::time(self.0.get("until")?)
    }

    /// Whether this key is there, with a value that means something.
    fn has(&self, key: &str) -> bool {
        match key {
            "approvals" => Approvals::of(&self.0).is_some(),
            "budget" => self.budget().is_some(),
            "depth" | "fan_out" => self.count(key).is_some(),
            "hosts" => self.hosts().is_some(),
            "until" => self.until().is_some(),
            _ => self.0.contains_key(key),
        }
    }

    /// The keys whose values cannot be read, and so limit nothing.
    pub fn unreadable(&self) -> impl Iterator<Item = &String> {
        self.0.keys().filter(|key| !self.has(key))
    }

    /// Whether that key of `inner` fits inside this ceiling. Equal fits.
    fn admits(&self, inner: &Terms, key: &str) -> bool {
        match key {
            "approvals" => inner.approvals() <= self.approvals(),
            "budget" => (self.budget().zip(inner.budget())).is_none_or(|(outer, inner)| {
                inner.unit == outer.unit && inner.value <= outer.value
            }),
            "depth" => inner.depth() <= self.depth(),
            "fan_out" => self.fan_out().is_none_or(|outer| inner.fan_out() <= Some(outer)),
            "hosts" => (self.hosts().zip(inner.hosts()))
                .is_none_or(|(outer, inner)| inner.iter().all(|host| outer.contains(host))),
            "until" => self.until().is_none_or(|outer| inner.until() <= Some(outer)),
            _ => true,
        }
    }

    /// The first key of `wanted` that does not fit inside this ceiling.
    pub fn excess(&self, wanted: &Terms) -> Option<Excess> {
        let key = KEYS.into_iter().find(|key| wanted.has(key) && !self.admits(wanted, key))?;
        Some(Excess { key, wanted: wanted.0[key].clone(), allowed: self.limit(key)? })
    }

    /// What holds for this key, by default if need be. `None` if nothing does.
    fn limit(&self, key: &str) -> Option<Value> {
        match key {
            "approvals" => Some(self.approvals().to_string().into()),
            "depth" => Some(self.depth().into()),
            _ => self.0.get(key).filter(|_| self.has(key)).cloned(),
        }
    }

    /// Each limit of this ceiling that the next one widens or lacks, like `depth 1 (now 2)`.
    pub fn lifted_by(&self, next: &Terms) -> Vec<String> {
        let lifted = |key: &str| {
            let (old, new) = (plain(&self.limit(key)?), next.limit(key));
            let is_lifted = new.is_none() || !self.admits(next, key);
            let new = new.as_ref().map_or("no limit".into(), plain);
            is_lifted.then(|| format!("{key} {old} (now {new})"))
        };
        KEYS.into_iter().filter_map(lifted).collect()
    }

    /// Takes over each key that narrows this ceiling. One that would widen it is passed over.
    pub fn narrow(&mut self, by: &Terms) {
        for (key, value) in &by.0 {
            if by.has(key) && self.admits(by, key) {
                self.0.insert(key.clone(), value.clone());
            }
        }
    }

    /// The options of `fleet cap` that give this ceiling, quoted for a shell.
    pub fn flags(&self) -> String {
        let flag = |key: &str| {
            let value = plain(self.0.get(key).filter(|_| self.has(key))?);
            Some(format!(" --{} {}", key.replace('_', "-"), shlex::try_quote(&value).ok()?))
        };
        KEYS.into_iter().filter_map(flag).collect()
    }
}

impl std::fmt::Display for Terms {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let pairs = self.0.iter().map(|(key, value)| format!("{key} {}", plain(value)));
        f.write_str(&pairs.collect::<Vec<_>>().join(", "))
    }
}
