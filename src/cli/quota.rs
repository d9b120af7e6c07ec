//! `quota`

use anyhow::Result;
use serde_json::json;

use super::hosts::Hosts;
use super::{Context, look};
use crate::view::{self, Select};

/// Show how much of each subscription's windows is used
///
/// The figures come from the agents' own replies, so each has an age. No provider is asked.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc quota && fleet-atc limit --keep 20%")]
pub struct Quota {
    #[command(flatten)]
    hosts: Hosts,
}

impl Quota {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut view = look::at(context, Select::None).await?;
        self.hosts.add_to(context, &mut view).await?;
        let quotas = view.seen.quotas;
        context.out.either(&view::describe_quotas(&quotas), &json!({"accounts": quotas}))
    }
}
