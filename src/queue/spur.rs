//! spur: a project's guests have records in its folder, and mail in its database.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{At, System, has_words, records};
use crate::host;
use crate::model::{
    Board, Desk, Handed, Matter, NeedKind, SessionId, Span, Tie, is_plain_name, text,
};

const GUESTS: &str = ".spur/run/guests";

pub struct Spur;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Guest {
    id: String,
    session_id: String,
}

#[derive(Deserialize)]
struct Inbox {
    messages: Vec<Message>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    id: String,
    status: String,
    #[serde(default)]
    body: String,
    #[serde(default)]
    created_at: Value,
    /// Why its delivery is unresolved.
    reason: Option<String>,
}

impl Message {
    fn sent_at(&self) -> Option<Timestamp> {
        let counted = self.created_at.as_i64().and_then(|it| Timestamp::from_millisecond(it).ok());
        counted.or_else(|| self.created_at.as_str()?.parse().ok())
    }
}

impl System for Spur {
    fn trace(&self, _: &Path, cwd: Option<&Path>) -> Option<PathBuf> {
        cwd?.ancestors().find(|dir| dir.join(GUESTS).is_dir()).map(PathBuf::from)
    }

    fn ties(&self, at: At) -> Vec<Tie> {
        let guests = at.site.dir.iter().flat_map(|dir| records::<Guest>(&dir.join(GUESTS), ""));
        guests
            .filter(|it| is_plain_name(&it.id))
            .map(|it| at.tie(it.id, it.session_id, None))
            .collect()
    }

    fn is_parked(&self, command: &[String]) -> bool {
        has_words(command, &["agent", "wait", "--inbox"])
    }

    fn read(&self, at: At, workers: &BTreeSet<String>, _: &Board) -> Result<Board> {
        let mut board = Board { at: host::now(), ..Board::default() };
        if workers.is_empty() {
            at.run(&["--version"])?.success()?;
        }
        for guest in workers {
            let Inbox { messages } =
                at.run(&["message", "inbox", "--agent", guest, "--json"])?.json()?;
            let queued = || messages.iter().filter(|it| it.status == "queued");
            let is_old = |it: &&Message| {
                it.sent_at().is_some_and(|sent| Span::between(sent, board.at) >= at.entry.old_after)
            };
            let old: Vec<_> = queued().filter(is_old).collect();
            let unresolved: Vec<_> = messages.iter().filter(|it| it.reason.is_some()).collect();
            for (what, all) in [("old", old), ("unresolved", unresolved)] {
                let Some(first) = all.first() else { continue };
                let why = first
                    .reason
                    .clone()
                    .unwrap_or(format!("queued for over {}", at.entry.old_after));
                let count = text::counted(all.len(), "message", "messages");
                board.matters.push(Matter {
                    id: format!("{what} {guest}"),
                    kind: NeedKind::Err,
                    task: first.id.clone(),
                    text: format!(
                        "Guest {guest} has {what} mail ({count}; {why}): {}",
                        at.policy.redactor.clip(&first.body, 300)
                    ),
                });
            }
            let waiting = queued().map(|it| it.id.clone()).collect();
            board.workers.insert(guest.clone(), Desk { waiting, ..Desk::default() });
        }
        Ok(board)
    }

    fn hand_back(
        &self,
        at: At,
        worker: &str,
        sessions: &BTreeSet<SessionId>,
        _: &str,
        release: bool,
    ) -> Result<Handed> {
        if !release
            || !self.ties(at).iter().any(|it| it.worker == worker && sessions.contains(&it.session))
        {
            return Ok(Handed::Nothing);
        }
        at.run(&["agent", "leave", worker, "--json"])?.success().map(|_| Handed::Left)
    }
}
