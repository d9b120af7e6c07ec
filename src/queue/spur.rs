//! spur: a project's guests have records in its folder, and mail in its database.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{Client, HandBack, System, Workers, has_words, item, records};
use crate::host;
use crate::model::{
    LeaseHolder, LeaseResult, NeedKind, QueueSnapshot, Span, WorkerLink, WorkerStatus,
    is_plain_name, text,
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
    from_id: Option<String>,
    in_reply_to: Option<String>,
    #[serde(default)]
    read_at: Value,
    /// Why spur cannot show that it was dealt with.
    reason: Option<String>,
}

impl Message {
    fn sent_at(&self) -> Option<Timestamp> {
        let counted = self.created_at.as_i64().and_then(|it| Timestamp::from_millisecond(it).ok());
        counted.or_else(|| self.created_at.as_str()?.parse().ok())
    }

    /// A guest leaves no receipt of a run, so all that it is handed has the reason `outcome-unknown`
    /// or `run-exit-only`.
    fn has_failed(&self) -> bool {
        self.status == "failed"
            || matches!(self.reason.as_deref(), Some("delivery-failed" | "attempts-exhausted"))
    }
}

fn inbox(cli: Client, agent: &str) -> Result<Vec<Message>> {
    Ok(cli.run(&["message", "inbox", "--agent", agent, "--json"])?.json::<Inbox>()?.messages)
}

/// Older versions leave mail `queued` for good, and only a reply in its sender's inbox shows that
/// it was dealt with. An inbox lists only its newest mail, so what is `known` is kept.
fn answered(cli: Client, queued: &[&Message], known: &[String]) -> Result<Vec<String>> {
    let (mut answered, mut by_sender) = (BTreeSet::new(), BTreeMap::<&str, Vec<&String>>::new());
    for Message { id, from_id, .. } in queued {
        if known.contains(id) {
            answered.insert(id.clone());
        } else if let Some(sender) = from_id.as_deref().filter(|it| is_plain_name(it)) {
            by_sender.entry(sender).or_default().push(id);
        }
    }
    for (sender, ids) in by_sender {
        let replies = inbox(cli, sender)?.into_iter().filter_map(|it| it.in_reply_to);
        answered.extend(replies.filter(|id| ids.contains(&id)));
    }
    Ok(answered.into_iter().collect())
}

impl System for Spur {
    fn trace(&self, _: &Path, cwd: Option<&Path>) -> Option<PathBuf> {
        cwd?.ancestors().find(|dir| dir.join(GUESTS).is_dir()).map(PathBuf::from)
    }

    fn links(&self, cli: Client) -> Vec<WorkerLink> {
        let guests =
            cli.queue_id.dir.iter().flat_map(|dir| records::<Guest>(&dir.join(GUESTS), ""));
        let guests = guests.filter(|it| is_plain_name(&it.id));
        guests.map(|it| cli.link(it.id, it.session_id, None)).collect()
    }

    fn is_parked(&self, command: &[String]) -> bool {
        has_words(command, &["agent", "wait", "--inbox"])
    }

    fn read(&self, cli: Client, local: &Workers, before: &QueueSnapshot) -> Result<QueueSnapshot> {
        let mut snapshot = QueueSnapshot { at: host::now(), ..QueueSnapshot::default() };
        if local.is_empty() {
            cli.run(&["--version"])?.success()?;
        }
        for guest in local {
            let messages = inbox(cli, guest)?;
            let is_queued = |it: &&Message| it.status == "queued" && it.read_at.is_null();
            let mut queued = Vec::from_iter(messages.iter().filter(is_queued));
            let known = before.workers.get(guest).map_or(&[][..], |status| &status.answered);
            let answered = answered(cli, &queued, known)?;
            queued.retain(|it| !answered.contains(&it.id));
            let age = |it: &Message| Some(Span::between(it.sent_at()?, snapshot.at));
            // A reply wants no answer, so nothing would ever show that it has been read.
            let asking = queued.iter().copied().filter(|it| it.in_reply_to.is_none());
            let old: Vec<_> = asking.filter(|it| age(it) >= Some(cli.entry.old_after)).collect();
            let unresolved: Vec<_> = messages.iter().filter(|it| it.has_failed()).collect();
            for (what, all) in [("old", old), ("unresolved", unresolved)] {
                let Some(first) = all.first() else { continue };
                let why = match &first.reason {
                    Some(reason) => reason.clone(),
                    None if first.has_failed() => first.status.clone(),
                    None => format!("queued for over {}", cli.entry.old_after),
                };
                let count = text::counted(all.len(), "message", "messages");
                let body = cli.policy.redactor.clip(&first.body, 300);
                let text = format!("Guest {guest} has {what} mail ({count}; {why}): {body}");
                let id = format!("{what} {guest}");
                snapshot.items.push(item(id, NeedKind::Err, &first.id, text));
            }
            let waiting = queued.iter().map(|it| it.id.clone()).collect();
            let status = WorkerStatus { waiting, answered, ..WorkerStatus::default() };
            snapshot.workers.insert(guest.clone(), status);
        }
        Ok(snapshot)
    }

    fn hand_back(&self, cli: Client, request: HandBack) -> Result<LeaseResult> {
        let LeaseHolder { worker, sessions, .. } = request.holder;
        let is_its = |it: &WorkerLink| it.worker == *worker && sessions.contains(&it.session);
        if !request.release || !self.links(cli).iter().any(is_its) {
            return Ok(LeaseResult::Nothing);
        }
        cli.run(&["agent", "leave", worker, "--json"])?.success().map(|_| LeaseResult::Left)
    }
}
