//! `cost`

use anyhow::Result;

use super::hosts::Hosts;
use super::table::cell;
use super::{Context, client, look, spend};
use crate::control::{Query, Reply};
use crate::model::CostPeriod;
use crate::model::text;
use crate::store::Extent;
use crate::view::cost::By;

/// Show what has been spent, at API list prices
///
/// An API key's dollars are a bill, and so is a subscription's overage. Within its quota, they are
/// what the same tokens would have cost.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc cost --by model --period today")]
pub struct Cost {
    /// What each row is
    #[arg(long, value_enum, ignore_case = true, default_value_t = By::Session)]
    by: By,
    /// A week is the last 7 days and a month (or 30days) the last 30, today included
    #[arg(long, value_enum, ignore_case = true, default_value_t = CostPeriod::Week)]
    period: CostPeriod,
    #[command(flatten)]
    hosts: Hosts,
}

impl Cost {
    pub async fn run(self, context: &Context) -> Result<()> {
        let local = look::stored(context, context.source.load()?, Extent::Sessions)?;
        let mut meter = spend::of_everything(context, &local)?;
        client::note_absence(context, "no budget is enforced").await;
        let (own, query) = (
            local.view().costs(self.by, self.period, &mut meter)?,
            Query::Costs(self.by, self.period),
        );
        let others =
            self.hosts.ask(context, &local.view().hosts(), query, Reply::into_costs).await?;
        let costs =
            if self.hosts.has(local.policy().host) { own } else { own.emptied() }.with(others);
        costs.caveat.iter().for_each(|caveat| context.out.note(caveat));
        if context.out.json {
            return context.out.value(&costs.json());
        }
        if let Some((header, rows)) = costs.table() {
            let cells = rows.into_iter().map(|(label, figures)| {
                let label = cell(text::short_path(label.as_ref(), &context.dirs.home));
                let right = |figure| cell(figure).right();
                [label].into_iter().chain(figures.into_iter().map(right)).collect()
            });
            let header = Vec::from_iter(header.iter().map(String::as_str));
            context.out.table(&header, &header[..1], cells.collect())?;
        }
        costs.notes().iter().try_for_each(|note| context.out.text(note))
    }
}
