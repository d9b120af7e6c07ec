//! What a stretch of time cost: in all, for each session, and as a curve.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Billing, OnHost, SessionId, SessionKey, Span, Spend, text};
use crate::observe::meter::{Item, Meter};
use crate::view::source::Source;

const STEPS: usize = 96;

#[derive(Debug, Serialize, Deserialize)]
pub struct Cost {
    pub total: Spend,
    pub by_billing: BTreeMap<Billing, Spend>,
    /// All that it has as `subscription` is known to be no bill.
    pub is_within_quota: bool,
    /// The dearest first.
    pub rows: Vec<Row>,
    /// What had been spent at the end of each of some equal steps.
    #[serde(skip)]
    pub curve: Vec<Spend>,
    /// The conversations in each directory that were no interactive session's. A run can be over too
    /// soon to be seen, but not too soon to be counted.
    #[serde(skip)]
    pub runs: HashMap<PathBuf, HashSet<SessionId>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Row {
    /// Unset for a conversation that no watched session has held.
    pub key: Option<OnHost<SessionKey>>,
    pub name: String,
    /// For runs, and conversations with no session: the directory under which a person is shown it.
    pub dir: Option<String>,
    #[serde(flatten)]
    pub spend: Spend,
}

impl Source<'_> {
    /// With any reason to doubt it.
    pub fn cost(self, since: Timestamp, meter: &mut Meter) -> Result<(Cost, Option<String>)> {
        let step = Span::between(since, self.now).times(1.0 / STEPS as f64);
        let holders = self.memory.holders();
        let (mut rows, mut by_billing) = (HashMap::<String, Row>::new(), BTreeMap::new());
        let (mut curve, mut runs) =
            (vec![Spend::default(); STEPS], HashMap::<_, HashSet<_>>::new());
        let mut enter = |item: Item| {
            let holder = holders.get(&item.conversation.id).copied();
            let ((owner, name), key) = (item.owner(holder), holder.map(|it| it.key.into()));
            let run_in =
                item.info.cwd.as_ref().filter(|_| holder.is_none_or(|it| it.seen.is_one_shot()));
            if let Some(cwd) = run_in {
                runs.entry(cwd.clone()).or_default().insert(item.conversation.id.clone());
            }
            let dir = run_in.map(|it| text::short_path(it, &self.policy.home));
            rows.entry(owner).or_insert(Row { key, name, dir, spend: Spend::default() }).spend +=
                item.spend;
            *by_billing.entry(item.billing).or_default() += item.spend;
            curve[Span::between(since, item.at).steps(step).min(STEPS - 1)] += item.spend;
        };
        let is_within_quota = self.itemise(meter, since, step, &mut enter)?;
        let caveat = meter.itemise_queues(since, self.policy, enter)?;

        let mut total = Spend::default();
        for point in &mut curve {
            total += *point;
            *point = total;
        }
        let mut cost = Cost {
            total,
            by_billing,
            is_within_quota,
            rows: rows.into_values().collect(),
            curve,
            runs,
        };
        cost.sort();
        Ok((cost, caveat))
    }
}

impl Cost {
    pub fn sort(&mut self) {
        self.rows.sort_by(|a, b| (b.spend.usd, &a.name).cmp(&(a.spend.usd, &b.name)));
    }
}
