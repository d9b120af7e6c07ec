//! The spend that only a queue's own ledger knows of.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;

use super::{Item, Meter};
use crate::model::{
    Billing, Conversation, ConversationInfo, QueueKind, SessionId, Span, Spend, text,
};
use crate::policy::Policy;
use crate::{engine, queue};

impl Meter {
    /// Gives `each` the orders in Barkpark's ledgers that no transcript covers. Its runner gives each
    /// order a directory of its own, by which a transcript is known. Returns any caveat.
    pub fn itemise_queues(
        &mut self,
        since: Timestamp,
        policy: &Policy,
        mut each: impl FnMut(Item),
    ) -> Result<Option<String>> {
        if policy.settings.queues.iter().all(|it| it.kind != QueueKind::Barkpark) {
            return Ok(None);
        }
        let mut metered = HashSet::new();
        self.itemise(since - Span::hours(24), policy, |item| {
            let folder = item.info.cwd.as_ref().and_then(|cwd| cwd.file_name());
            metered.extend(folder.map(|it| it.to_string_lossy().into_owned()));
        })?;
        let (rows, unread) = queue::spent(&policy.home);
        let exact = engine::ALL.map(|name| policy.dialect(name).barkpark_agent.as_ref());
        for row in rows.iter().filter(|row| row.ts >= since && !metered.contains(&row.folder())) {
            let id = SessionId(format!("barkpark {}", row.worker));
            let is_exact = exact.contains(&Some(&row.agent));
            let estimate = if is_exact { "" } else { ", Barkpark's estimate" };
            let (usd, tokens) = (row.cost_usd.unwrap_or_default(), row.tokens.unwrap_or(0));
            let conversation =
                &Conversation { engine: engine::ALL[0], account: "barkpark".into(), id };
            each(Item {
                at: row.ts,
                conversation,
                info: &ConversationInfo::default(),
                model: &format!("({}{estimate})", row.agent),
                billing: Billing::Unknown,
                spend: Spend { usd, tokens, unpriced_tokens: 0 },
            });
        }
        let lines = text::counted(unread, "line", "lines");
        let caveat = "in Barkpark's spend.jsonl cannot be read, so the total may be too low.";
        Ok((unread > 0).then(|| format!("{lines} {caveat}")))
    }
}
