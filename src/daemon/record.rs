//! Writes a turn to the database and the journal.

use super::Daemon;
use crate::decide::{self, Pass};
use crate::model::Entry;
use crate::{host, store};

/// Log entries that are kept while the database cannot be written.
const UNRECORDED: usize = 10_000;

impl Daemon {
    /// For entries from outside a turn, which go into the database with the next one.
    pub(super) fn note(&mut self, log: Vec<Entry>) {
        self.journal(&log);
        self.unrecorded.extend(log);
    }

    fn journal(&self, log: &[Entry]) {
        for entry @ Entry { key, name, action, reason, .. } in log {
            let (session, key) = (name.as_deref(), key.map(String::from));
            let session_of = entry.key.and_then(|key| self.memory.sessions.get(&key));
            let pane =
                session_of.and_then(|session| Some(session.seen.pane.as_ref()?.id.to_string()));
            if matches!(
                action.as_str(),
                "warning"
                    | "problem"
                    | "undelivered"
                    | "unanswered"
                    | "push-failed"
                    | "push-dropped"
                    | "push-fallback"
                    | "stop-failed"
                    | "release-failed"
                    | "queue-unknown"
                    | "revive-failed"
            ) {
                tracing::warn!(session, key, pane, action, reason, "{entry}");
            } else {
                tracing::info!(session, key, pane, action, reason, "{entry}");
            }
        }
    }

    /// The journal comes second, so that a crash cannot undo a turn that it tells of.
    pub(super) fn record(&mut self, log: Vec<Entry>) {
        self.unrecorded.extend_from_slice(&log);
        self.unrecorded.drain(..self.unrecorded.len().saturating_sub(UNRECORDED));
        let was_open = self.store.is_open();
        let saved = self.store.save(
            &self.memory,
            self.observer.bookmarks(),
            &self.unrecorded,
            self.last_scan,
        );
        self.journal(&log);
        if !was_open {
            self.claim_database();
        }
        if saved.as_ref().is_err_and(store::is_damage)
            && let Ok(aside) = self.store.replace()
        {
            self.claim_database();
            let mut pass = Pass::new(&self.policy, host::now());
            let text = format!(
                "The database was damaged, and is now {}. Only the log is lost.",
                aside.display()
            );
            decide::notice(&mut pass, &mut self.memory, text);
            let log = pass.finish().log;
            self.note(log);
            self.wake.notify_one();
        }
        self.record_error = saved
            .err()
            .map(|error| format!("its state cannot be recorded ({error}), so nothing is typed"));
        if self.record_error.is_none() {
            self.unrecorded.clear();
        }
    }
}
