//! File events, which only bring the next scan forward: a lost one costs time and nothing else.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

pub struct Watch {
    watcher: Option<RecommendedWatcher>,
    watched: BTreeSet<PathBuf>,
}

impl Watch {
    pub fn new(wake: Arc<Notify>) -> Watch {
        // Our own reading of a file is an access event.
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                wake.notify_one();
            }
        });
        let watcher = watcher.inspect_err(|error| {
            tracing::warn!("no file events, so only scans will notice changes: {error}")
        });
        Watch { watcher: watcher.ok(), watched: BTreeSet::new() }
    }

    /// Watches these directories and no others. Returns whether any is new.
    pub fn set(&mut self, dirs: &BTreeSet<PathBuf>) -> bool {
        let Some(watcher) = &mut self.watcher else { return false };
        for old in self.watched.extract_if(.., |dir| !dirs.contains(dir)) {
            // The watch on a deleted directory has gone with it.
            let _ = watcher.unwatch(&old);
        }
        let before = self.watched.len();
        for dir in dirs {
            if !self.watched.contains(dir)
                && watcher.watch(dir, RecursiveMode::NonRecursive).is_ok()
            {
                self.watched.insert(dir.clone());
            }
        }
        self.watched.len() > before
    }
}
