//! `needs`

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::hosts::{self, Hosts};
use super::{Context, answer, look};
use crate::model::NeedKind;
use crate::view::Select;
use crate::view::need::{self, describe};

/// List what waits for a person
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc needs --answer")]
pub struct Needs {
    /// Go through them one by one, and answer, retry, revive, raise or dismiss each
    #[arg(long, conflicts_with = "json")]
    answer: bool,
    #[command(flatten)]
    hosts: Hosts,
}

impl Needs {
    pub async fn run(self, context: &Context) -> Result<()> {
        if self.answer {
            return answer::walk(context, self.hosts).await;
        }
        let mut view = look::at(context, Select::Needs).await?;
        self.hosts.add_to(context, &mut view).await?;
        let mut needs = Vec::from_iter(&view.needs);
        needs.sort_by_key(|need| need.kind == NeedKind::Idle);
        if context.out.json {
            let needs = Vec::from_iter(needs.iter().map(|it| need::json(it, view.own_host())));
            return context.out.value(
                &json!({"daemon": view.daemon_json(), "hosts": view.hosts, "needs": needs}),
            );
        }
        hosts::absent(&view).for_each(|line| context.out.note(&line));
        if needs.is_empty() {
            return context.out.text("Nothing needs a person.");
        }
        context.out.text(&needs.iter().map(|need| describe(need, view.now)).join("\n"))?;
        if needs.iter().any(|need| !need.actions.is_empty()) {
            context.out.note("To take one of these actions, run `fleet-atc needs --answer`.");
        }
        Ok(())
    }
}
