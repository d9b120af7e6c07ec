//! `cost`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use clap::ValueEnum;
use comfy_table::CellAlignment;
use itertools::Itertools;
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use super::output::{self, cell};
use super::{Context, client, look, spend};
use crate::model::{Billing, Spend, float};
use crate::observe::meter::Item;
use crate::{host, view};

/// Show what has been spent, at API list prices
///
/// Only an API key's dollars are a bill. A subscription's are what the same tokens would have cost.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc cost --by model --period today")]
pub struct Cost {
    /// What each row is
    #[arg(long, value_enum, ignore_case = true, default_value_t = By::Session)]
    by: By,
    /// A week is the last 7 days and a month the last 30, today included
    #[arg(long, value_enum, ignore_case = true, default_value_t = Period::Week)]
    period: Period,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum By {
    Session,
    Model,
    Day,
    Project,
    Account,
}

#[derive(Clone, Copy, ValueEnum)]
enum Period {
    Today,
    Week,
    Month,
    All,
}

#[derive(Default)]
struct Row {
    label: String,
    by_billing: BTreeMap<Billing, Spend>,
    conversations: BTreeSet<String>,
}

const BILLINGS: [(Billing, &str); 3] = [
    (Billing::ApiKey, "API KEY"),
    (Billing::Subscription, "SUBSCRIPTION"),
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
        value["unpriced"] = json!(self.total().unpriced_tokens > 0);
        value["unpriced_tokens"] = json!(self.total().unpriced_tokens);
        value
    }
}

impl Cost {
    pub async fn run(self, context: &Context) -> Result<()> {
        let local = look::stored(context, context.source.load()?)?;
        let (policy, mut meter) = (local.policy(), spend::of_everything(context, &local)?);
        client::note_absence(context, "no budget is enforced").await;
        let today = policy.zone.to_datetime(host::now()).date();
        let days_ago =
            |days: i32| policy.zone.to_timestamp(today.saturating_sub(days.days()).into());
        let (since, period) = match self.period {
            Period::Today => (days_ago(0)?, "today"),
            Period::Week => (days_ago(6)?, "in the last 7 days"),
            Period::Month => (days_ago(29)?, "in the last 30 days"),
            Period::All => (Timestamp::UNIX_EPOCH, "so far"),
        };
        let spender = local.view().spender();

        // What tells rows apart, and what they are called.
        let classify = |item: &Item| {
            let (account, cwd) = (item.conversation.account.display(), item.info.cwd.as_ref());
            let key = match self.by {
                By::Session => return spender(item),
                By::Model => item.model.to_owned(),
                By::Day => policy.zone.to_datetime(item.at).date().to_string(),
                By::Project => cwd.map_or("(unknown)".into(), |cwd| cwd.display().to_string()),
                By::Account => format!("{account} ({})", item.billing),
            };
            (key.clone(), key)
        };

        let (mut rows, mut total, mut unpriced) =
            (BTreeMap::<String, Row>::new(), Row::default(), BTreeSet::new());
        let mut enter = |item: Item| {
            let (key, label) = classify(&item);
            let row = rows.entry(key).or_insert_with(|| Row { label, ..Row::default() });
            row.conversations
                .extend((self.by == By::Session).then(|| item.conversation.id.0.clone()));
            for row in [row, &mut total] {
                *row.by_billing.entry(item.billing).or_default() += item.spend;
            }
            unpriced.extend((item.spend.unpriced_tokens > 0).then(|| item.model.to_owned()));
        };
        meter.itemise(since, policy, &mut enter)?;
        meter.itemise_queues(since, policy, enter)?.inspect(|caveat| context.out.note(caveat));
        let mut rows: Vec<Row> = rows.into_values().collect();
        if self.by != By::Day {
            rows.sort_by_cached_key(|row| std::cmp::Reverse(row.total().usd));
        }
        if context.out.json {
            return print_json(context, since, &rows, &total);
        } else if rows.is_empty() {
            return context.out.text(&format!("Nothing has been spent {period}."));
        }
        self.print_table(context, rows, Row { label: format!("Total {period}"), ..total })?;
        let models = unpriced.iter().join(", ");
        let note = format!(
            "* Unpriced, so counted at the dearest usual rates until the policy has a [[price]]: {models}"
        );
        if unpriced.is_empty() { Ok(()) } else { context.out.text(&note) }
    }

    fn print_table(&self, context: &Context, mut rows: Vec<Row>, total: Row) -> Result<()> {
        let mut billings = BILLINGS.to_vec();
        billings.retain(|(billing, _)| total.by_billing.contains_key(billing));
        let first = self.by.to_possible_value().unwrap_or_default().get_name().to_uppercase();
        let mut header = vec![first.as_str(), "TOKENS"];
        header.extend(billings.iter().map(|(_, name)| *name));
        rows.push(total);
        let cells = rows.iter().map(|row| {
            let amounts = billings.iter().map(|(billing, _)| {
                row.by_billing.get(billing).map_or("-".into(), Spend::to_string)
            });
            let figures = [row.total().tokens.to_string()].into_iter().chain(amounts);
            let label = cell(output::short_path(row.label.as_ref(), &context.dirs.home));
            let figures = figures.map(|figure| cell(figure).set_alignment(CellAlignment::Right));
            [label].into_iter().chain(figures).collect()
        });
        context.out.table(&header, &[&first], cells.collect())?;
        for (billing, _) in billings {
            match billing {
                Billing::ApiKey => {}
                Billing::Subscription => context.out.text("A subscription's dollars are no bill: they are what its tokens would cost on an API key.")?,
                Billing::Unknown => context.out.text("Under UNKNOWN, the transcripts do not say whether a key or a subscription paid.")?,
            }
        }
        Ok(())
    }
}

fn print_json(context: &Context, since: Timestamp, rows: &[Row], total: &Row) -> Result<()> {
    let rows = rows.iter().map(|row| {
        let mut value = row.json();
        value["key"] = json!(row.label);
        if !row.conversations.is_empty() {
            value["ids"] = json!(row.conversations);
        }
        value
    });
    context.out.value(&json!({"since": view::stamp(since), "total": total.json(), "rows": rows.collect::<Vec<_>>()}))
}
