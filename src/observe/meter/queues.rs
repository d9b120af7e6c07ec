//! The spend that only a queue's own ledger knows of.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;

use super::{Item, Meter};
use crate::model::{Billing, Conversation, Particulars, QueueKind, SessionId, Span, Spend, text};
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
            let folder = item.particulars.cwd.as_ref().and_then(|cwd| cwd.file_name());
            metered.extend(folder.map(|it| it.to_string_lossy().into_owned()));
        })?;
        let (rows, unread) = queue::spent(&policy.home);
        for row in
            rows.into_iter().filter(|row| row.ts >= since && !metered.contains(&row.folder()))
        {
            let id = SessionId(format!("barkpark {}", row.worker));
            let estimate = if row.agent == "claude" { "" } else { ", Barkpark's estimate" };
            each(Item {
                at: row.ts,
                conversation: &Conversation {
                    engine: engine::ALL[0],
                    account: "barkpark".into(),
                    id,
                },
                particulars: &Particulars::default(),
                model: &format!("({}{estimate})", row.agent),
                billing: Billing::Unknown,
                spend: Spend {
                    usd: row.cost_usd.unwrap_or_default(),
                    tokens: row.tokens.unwrap_or(0),
                    unpriced_tokens: 0,
                },
            });
        }
        Ok((unread > 0).then(|| {
            let lines = text::counted(unread, "line", "lines");
            format!(
                "{lines} in Barkpark's spend.jsonl cannot be read, so the total may be too low."
            )
        }))
    }
}
