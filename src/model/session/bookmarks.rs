//! How far each file has been read, and what it said, in a form that only its reader knows.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

pub type Bookmarks = BTreeMap<String, String>;

/// `None` takes one away.
pub type BookmarkChanges = BTreeMap<String, Option<String>>;

/// Collects the bookmarks that differ from those on record, without keeping a copy of the others.
#[derive(Default)]
pub struct Bookmarker {
    digests: HashMap<String, u64>,
    pub changes: BookmarkChanges,
}

/// It holds only within one run of the program.
pub fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Bookmarker {
    pub fn after(stored: &Bookmarks) -> Bookmarker {
        let digests = stored.iter().map(|(name, json)| (name.clone(), fingerprint(json)));
        Bookmarker { digests: digests.collect(), changes: BookmarkChanges::new() }
    }

    /// Nothing is on record any more.
    pub fn forget(&mut self) {
        self.digests.clear();
    }

    pub fn put(&mut self, name: String, json: String) {
        let digest = fingerprint(&json);
        if self.digests.insert(name.clone(), digest) != Some(digest) {
            self.changes.insert(name, Some(json));
        }
    }

    pub fn remove(&mut self, name: String) {
        self.changes.extend(self.digests.remove(&name).map(|_| (name, None)));
    }

    /// Takes away those that begin like this, unless the rest of the name is kept.
    pub fn retain(&mut self, prefix: &str, is_kept: impl Fn(&str) -> bool) {
        let is_gone = |name: &str| name.strip_prefix(prefix).is_some_and(|rest| !is_kept(rest));
        let gone = self.digests.extract_if(|name, _| is_gone(name));
        self.changes.extend(gone.map(|(name, _)| (name, None)));
    }
}

#[test]
fn only_what_differs_is_a_change() {
    let stored = ["a 1", "a 2", "a 3", "b 1"].map(|name| (name.to_owned(), "old".to_owned()));
    let mut marker = Bookmarker::after(&stored.into());
    marker.put("a 1".into(), "old".into());
    marker.put("a 2".into(), "new".into());
    marker.retain("a ", |rest| rest != "3");
    marker.remove("c 1".into());
    assert_eq!(marker.changes, [("a 2".into(), Some("new".into())), ("a 3".into(), None)].into());
}
