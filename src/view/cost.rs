//! What has been spent, in rows.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::quota::no_bill;
use super::session::SessionView;
use super::source::{Source, stamp};
use crate::model::{Billing, CostPeriod, Denial, HostName, Span, Spend, float, text};
use crate::observe::meter::{Item, Meter};
use crate::policy::Policy;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum By {
    Session,
    Model,
    Day,
    Project,
    Account,
    /// An ainb workspace
    Group,
    Host,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Costs {
    by: By,
    since: Timestamp,
    /// In words.
    period: String,
    rows: Vec<Row>,
    total: Row,
    unpriced: BTreeSet<String>,
    is_within_quota: bool,
    /// Any reason to doubt it.
    pub caveat: Option<String>,
}

/// A label, and its figures.
pub type Line = (String, Vec<String>);

#[derive(Debug, Default, Serialize, Deserialize)]
struct Row {
    /// Unset in a row for all hosts.
    host: Option<HostName>,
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

    fn add(&mut self, other: &Row) {
        other
            .by_billing
            .iter()
            .for_each(|(&billing, &spend)| *self.by_billing.entry(billing).or_default() += spend);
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

        let holders = self.memory.holders();
        let group = |item: &Item| {
            let holder = *holders.get(&item.conversation.id)?;
            [holder]
                .into_iter()
                .chain(self.memory.owners(holder))
                .find_map(|it| it.seen.details.group.clone())
        };
        // What tells rows apart, and what they are called.
        let classify = |item: &Item| {
            let (account, cwd) = (item.conversation.account.display(), item.info.cwd.as_ref());
            let key = match by {
                By::Session => return spender(item),
                By::Model => item.model.to_owned(),
                By::Day => policy.zone.to_datetime(item.at).date().to_string(),
                By::Project => cwd.map_or("(unknown)".into(), |cwd| cwd.display().to_string()),
                By::Group => group(item).unwrap_or("(none)".into()),
                By::Host => policy.host.to_string(),
                By::Account => format!("{account} ({})", item.billing),
            };
            (key.clone(), key)
        };

        let mut total = Row { label: format!("Total {period}"), ..Row::default() };
        let (mut rows, mut unpriced) = (BTreeMap::<String, Row>::new(), BTreeSet::new());
        let host = (!matches!(by, By::Model | By::Day | By::Group)).then_some(policy.host);
        let mut enter = |item: Item| {
            let (key, label) = classify(&item);
            let row = rows.entry(key).or_insert_with(|| Row { label, host, ..Row::default() });
            row.conversations.extend((by == By::Session).then(|| item.conversation.id.0.clone()));
            for row in [row, &mut total] {
                *row.by_billing.entry(item.billing).or_default() += item.spend;
            }
            unpriced.extend((item.spend.unpriced_tokens > 0).then(|| item.model.to_owned()));
        };
        let is_within_quota = self.itemise(meter, since, Span::hours(1), &mut enter)?;
        let caveat = meter.itemise_queues(since, policy, enter)?;
        let (rows, period) = (rows.into_values().collect(), period.into());
        Ok(Costs { by, since, period, rows, total, unpriced, is_within_quota, caveat }.sorted())
    }
}

impl Costs {
    fn sorted(mut self) -> Costs {
        match self.by {
            By::Day => self.rows.sort_by(|a, b| a.label.cmp(&b.label)),
            _ => self.rows.sort_by_cached_key(|row| std::cmp::Reverse(row.total().usd)),
        }
        self
    }

    /// With none of this host's own.
    pub fn emptied(self) -> Costs {
        let total = Row { label: self.total.label, ..Row::default() };
        Costs {
            rows: Vec::new(),
            total,
            unpriced: BTreeSet::new(),
            is_within_quota: true,
            caveat: None,
            ..self
        }
    }

    /// With what other hosts have said, or why one has not.
    pub fn with(mut self, others: Vec<(HostName, Result<Costs, Denial>)>) -> Costs {
        let mut caveats = Vec::from_iter(self.caveat.take());
        for (host, costs) in others {
            let Ok(costs) = costs
                .inspect_err(|why| caveats.push(format!("The spend on {host} is missing: {why}.")))
            else {
                continue;
            };
            caveats.extend(costs.caveat.map(|it| format!("On {host}: {it}")));
            self.total.add(&costs.total);
            self.unpriced.extend(costs.unpriced);
            self.is_within_quota &= costs.is_within_quota;
            for mut row in costs.rows {
                row.label = match self.by {
                    By::Session => format!("{}@{host}", row.label),
                    By::Project | By::Account => format!("{host}:{}", row.label),
                    By::Model | By::Day | By::Group | By::Host => row.label,
                };
                let same = row
                    .host
                    .is_none()
                    .then(|| self.rows.iter_mut().find(|it| it.label == row.label));
                match same.flatten() {
                    Some(same) => same.add(&row),
                    None => self.rows.push(row),
                }
            }
        }
        Costs { caveat: (!caveats.is_empty()).then(|| caveats.join("\n")), ..self }.sorted()
    }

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
                [text::number(row.total().tokens)].into_iter().chain(self.billings().map(amount));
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
            value["host"] = json!(row.host);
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
    for session in sessions.iter_mut().filter(|it| it.key.host.is_none()) {
        let spent = session.conversations.iter().filter_map(|id| by_id.get(id));
        session.status.spend = Some(spent.copied().sum());
    }
    Ok(())
}
