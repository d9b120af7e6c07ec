//! What has been spent, in rows.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use super::quota::no_bill;
use super::session::SessionView;
use super::source::{Source, stamp};
use crate::model::{Billing, CostPeriod, Span, Spend, float};
use crate::observe::meter::{Item, Meter};
use crate::policy::Policy;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum By {
    Session,
    Model,
    Day,
    Project,
    Account,
}

pub struct Costs {
    by: By,
    since: Timestamp,
    /// In words.
    period: &'static str,
    rows: Vec<Row>,
    total: Row,
    unpriced: BTreeSet<String>,
    is_within_quota: bool,
    /// Any reason to doubt it.
    pub caveat: Option<String>,
}

/// A label, and its figures.
pub type Line = (String, Vec<String>);

#[derive(Default)]
struct Row {
    label: String,
    by_billing: BTreeMap<Billing, Spend>,
    conversations: BTreeSet<String>,
}

const BILLINGS: [(Billing, &str); 4] = [
    (Billing::ApiKey, "API KEY"),
    (Billing::Subscription, "SUBSCRIPTION"),
    (Billing::Overage, "OVERAGE"),
    (Billing::Unknown, "UNKNOWN"),
];

impl Row {
    fn total(&self) -> Spend {
        self.by_billing.values().copied().sum()
    }

    fn json(&self) -> Value {
        let mut value = json!(self.total());
        let part =
            |billing| json!(float(self.by_billing.get(&billing).copied().unwrap_or_default().usd));
        value["api_key_usd"] = part(Billing::ApiKey);
        value["subscription_usd"] = part(Billing::Subscription);
        value["overage_usd"] = part(Billing::Overage);
        value["unpriced"] = json!(self.total().unpriced_tokens > 0);
        value["unpriced_tokens"] = json!(self.total().unpriced_tokens);
        value
    }
}

impl Source<'_> {
    pub fn costs(self, by: By, period: CostPeriod, meter: &mut Meter) -> Result<Costs> {
        let (policy, spender) = (self.policy, self.spender());
        let today = policy.zone.to_datetime(self.now).date();
        let days_ago =
            |days: i32| policy.zone.to_timestamp(today.saturating_sub(days.days()).into());
        let (since, period) = match period {
            CostPeriod::Today => (days_ago(0)?, "today"),
            CostPeriod::Week => (days_ago(6)?, "in the last 7 days"),
            CostPeriod::Month => (days_ago(29)?, "in the last 30 days"),
            CostPeriod::All => (Timestamp::UNIX_EPOCH, "so far"),
        };

        // What tells rows apart, and what they are called.
        let classify = |item: &Item| {
            let (account, cwd) = (item.conversation.account.display(), item.info.cwd.as_ref());
            let key = match by {
                By::Session => return spender(item),
                By::Model => item.model.to_owned(),
                By::Day => policy.zone.to_datetime(item.at).date().to_string(),
                By::Project => cwd.map_or("(unknown)".into(), |cwd| cwd.display().to_string()),
                By::Account => format!("{account} ({})", item.billing),
            };
            (key.clone(), key)
        };

        let mut total = Row { label: format!("Total {period}"), ..Row::default() };
        let (mut rows, mut unpriced) = (BTreeMap::<String, Row>::new(), BTreeSet::new());
        let mut enter = |item: Item| {
            let (key, label) = classify(&item);
            let row = rows.entry(key).or_insert_with(|| Row { label, ..Row::default() });
            row.conversations.extend((by == By::Session).then(|| item.conversation.id.0.clone()));
            for row in [row, &mut total] {
                *row.by_billing.entry(item.billing).or_default() += item.spend;
            }
            unpriced.extend((item.spend.unpriced_tokens > 0).then(|| item.model.to_owned()));
        };
        let is_within_quota = self.itemise(meter, since, Span::hours(1), &mut enter)?;
        let caveat = meter.itemise_queues(since, policy, enter)?;
        let mut rows: Vec<Row> = rows.into_values().collect();
        if by != By::Day {
            rows.sort_by_cached_key(|row| std::cmp::Reverse(row.total().usd));
        }
        Ok(Costs { by, since, period, rows, total, unpriced, is_within_quota, caveat })
    }
}

impl Costs {
    fn billings(&self) -> impl Iterator<Item = (Billing, &str)> {
        BILLINGS.into_iter().filter(|(billing, _)| self.total.by_billing.contains_key(billing))
    }

    /// The header, and the rows with their total last. `None` if nothing has been spent.
    pub fn table(&self) -> Option<(Vec<String>, Vec<Line>)> {
        self.rows.first()?;
        let first = self.by.to_possible_value()?.get_name().to_uppercase();
        let header = [&first, "TOKENS"].into_iter().chain(self.billings().map(|(_, name)| name));
        let line = |row: &Row| {
            let amount = |(it, _)| row.by_billing.get(&it).map_or("-".into(), Spend::to_string);
            let figures =
                [row.total().tokens.to_string()].into_iter().chain(self.billings().map(amount));
            (row.label.clone(), figures.collect())
        };
        Some((
            header.map(String::from).collect(),
            self.rows.iter().chain([&self.total]).map(line).collect(),
        ))
    }

    /// What goes below the table, or in its place.
    pub fn notes(&self) -> Vec<String> {
        if self.rows.is_empty() {
            return vec![format!("Nothing has been spent {}.", self.period)];
        }
        let meanings = self.billings().filter_map(|(billing, _)| match billing {
            Billing::ApiKey => None,
            Billing::Subscription => Some(format!(
                "SUBSCRIPTION is what the tokens would cost on an API key. It {}.",
                no_bill(self.is_within_quota)
            )),
            Billing::Overage => {
                Some("OVERAGE was past a subscription's quota, and is billed.".into())
            }
            Billing::Unknown => Some(
                "Under UNKNOWN, the transcripts do not say whether a key or a subscription paid."
                    .into(),
            ),
        });
        let unpriced = self.unpriced.first().map(|_| {
            let models = self.unpriced.iter().join(", ");
            format!("* Unpriced, so counted at the dearest usual rates until the policy has a [[price]]: {models}")
        });
        meanings.chain(unpriced).collect()
    }

    pub fn json(&self) -> Value {
        let rows = self.rows.iter().map(|row| {
            let mut value = row.json();
            value["key"] = json!(row.label);
            if !row.conversations.is_empty() {
                value["ids"] = json!(row.conversations);
            }
            value
        });
        json!({"since": stamp(self.since), "total": self.total.json(), "rows": Vec::from_iter(rows)})
    }
}

/// Gives each session what it has spent in all.
pub fn total(meter: &Meter, policy: &Policy, sessions: &mut [SessionView]) -> Result<()> {
    let by_id =
        meter.totals(&Vec::from_iter(sessions.iter().flat_map(|it| &it.conversations)), policy)?;
    for session in sessions {
        let spent = session.conversations.iter().filter_map(|id| by_id.get(id));
        session.status.spend = Some(spent.copied().sum());
    }
    Ok(())
}
