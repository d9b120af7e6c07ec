//! `$OPENFLEET_HOME`, and the ids that may name something in it.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::json;

use super::{Fleet, Terms};
use crate::host::{self, file};
use crate::model::{Denial, Exit};

/// Who a line is by when no agent wrote it.
pub const SYSOP: &str = "sysop";
/// With the longest prefix and suffix of a marker, it still fits in a file name.
const LONGEST_ID: usize = 200;
const LONGEST_CURRENT: u64 = 4096;

#[derive(Clone, Debug, Default)]
pub struct Home {
    pub dir: PathBuf,
    pub host: String,
    /// `user@host`: the id of the implicit fleet, and its sysop.
    pub implicit: String,
}

/// Whether an id can be one file's name, and nothing more.
pub fn is_safe(id: &str) -> bool {
    let is_odd = |c: char| c.is_control() || c == '/' || c == '\\';
    (1..=LONGEST_ID).contains(&id.len()) && id != "." && !id.contains("..") && !id.contains(is_odd)
}

pub fn checked(id: &str) -> Result<&str, Denial> {
    let rule =
        format!("an id has up to {LONGEST_ID} bytes, and no `..`, slash or control character");
    is_safe(id).then_some(id).ok_or_else(|| Exit::Usage.because(format!("{id:?} is no id; {rule}")))
}

/// Lower-case letters, digits and single dashes, starting with a letter.
fn slug(name: &str, longest: usize) -> String {
    let lower = name.to_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("-");
    let from_letter = joined.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    match from_letter[..from_letter.len().min(longest)].trim_end_matches('-') {
        "" => "swarm".into(),
        slug => slug.into(),
    }
}

/// The name that a fleet was opened with, if its id is that and a date, like `night-20270103-2`.
pub fn name_in(id: &str) -> Option<&str> {
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let dated =
        |id| str::rsplit_once(id, '-').filter(|(_, date)| date.len() == 8 && is_number(date));
    let numbered = || dated(id.rsplit_once('-').filter(|(_, number)| is_number(number))?.0);
    dated(id).or_else(numbered).map(|(name, _)| name)
}

impl Home {
    pub fn at(dir: PathBuf) -> Home {
        let (user, host) = (host::user(), host::name());
        Home { dir, implicit: format!("{user}@{host}").replace(['/', '\\'], "-"), host }
    }

    pub fn fleets_dir(&self) -> PathBuf {
        self.dir.join("fleets")
    }

    pub fn sessions_dir(&self) -> PathBuf {
        self.dir.join("sessions")
    }

    /// In name order.
    pub fn fleet_ids(&self) -> io::Result<Vec<String>> {
        super::ledger::entries(&self.fleets_dir(), |id, path| is_safe(id) && path.is_dir())
    }

    /// With nothing read yet.
    pub fn fleet(&self, id: &str) -> Result<Fleet, Denial> {
        Ok(Fleet::new(self, checked(id)?))
    }

    /// Every fleet, with all of its ledgers and records.
    pub fn fleets(&self) -> Result<Vec<Fleet>> {
        let unreadable = || format!("cannot read {}", self.fleets_dir().display());
        let ids = self.fleet_ids().with_context(unreadable)?;
        ids.iter().map(|id| self.fleet(id)?.whole()).collect()
    }

    /// The fleet that a new root joins, unless its environment names one.
    pub fn current(&self) -> String {
        let read = |file: File| io::read_to_string(file.take(LONGEST_CURRENT));
        let written = file::open(self.dir.join("current")).and_then(read).unwrap_or_default();
        let id = written.trim_start_matches('\u{feff}').trim();
        if is_safe(id) { id.to_owned() } else { self.implicit.clone() }
    }

    /// The fleets that were opened with this name, oldest first.
    pub fn named(&self, name: &str) -> io::Result<Vec<String>> {
        let mut ids = self.fleet_ids()?;
        ids.retain(|id| name_in(id).is_some_and(|own| own == slug(name, 40)));
        Ok(ids)
    }

    /// The fleet that a root joins if its environment says `wanted`. A word that is no fleet's id
    /// must not make a new fleet, which would have no ceiling. An id may be one from another host.
    pub fn meant(&self, wanted: &str) -> String {
        let is_id = wanted.contains('@') || name_in(wanted).is_some();
        if is_safe(wanted) && (is_id || self.fleets_dir().join(wanted).is_dir()) {
            return wanted.to_owned();
        }
        let (mut named, current) = (self.named(wanted).unwrap_or_default(), self.current());
        named.pop().filter(|_| !named.contains(&current)).unwrap_or(current)
    }

    /// Opens a fleet and makes it the current one.
    pub fn open(&self, name: &str, sysop: &str, terms: &Terms, now: Timestamp) -> Result<Fleet> {
        let unwritable = || format!("cannot write in {}", self.dir.display());
        file::private_dir(&self.fleets_dir()).with_context(unwritable)?;
        let first = format!("{}-{}", slug(name, 40), now.strftime("%Y%m%d"));
        let mut id = first.clone();
        let mut number = 1;
        while let Err(error) = DirBuilder::new().mode(0o700).create(self.fleets_dir().join(&id)) {
            if error.kind() != ErrorKind::AlreadyExists {
                return Err(error).with_context(unwritable);
            }
            number += 1;
            id = format!("{first}-{number}");
        }
        let mut fleet = self.fleet(&id)?;
        fleet.append_at(now, "fleet.open", SYSOP, json!({"sysop": sysop, "ceiling": terms}))?;
        file::replace(&self.dir.join("current"), format!("{id}\n").as_bytes())
            .with_context(unwritable)?;
        Ok(fleet)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn makes_slugs_as_the_other_writers_do() {
        for (name, made) in
            [("Night Run!", "night-run"), ("2 big -- ones", "big-ones"), ("../..", "swarm")]
        {
            assert_eq!(slug(name, 40), made);
        }
        assert_eq!(slug("create two files", 11), "create-two");
    }
}
