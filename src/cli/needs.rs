//! `needs`

use anyhow::Result;
use serde_json::json;

use super::{Context, answer, look};
use crate::model::NeedKind;
use crate::view::{Select, need::describe};

/// List what waits for a person
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc needs --answer")]
pub struct Needs {
    /// Go through them one by one, and answer, retry, revive, raise or dismiss each
    #[arg(long, conflicts_with = "json")]
    answer: bool,
}

impl Needs {
    pub async fn run(self, context: &Context) -> Result<()> {
        if self.answer {
            return answer::walk(context).await;
        }
        let view = look::at(context, Select::None).await?;
        let mut needs = Vec::from_iter(&view.needs);
        needs.sort_by_key(|need| need.kind == NeedKind::Idle);
        if context.out.json {
            return context.out.value(&json!({"daemon": view.daemon_json(), "needs": needs}));
        }
        if needs.is_empty() {
            return context.out.text("Nothing needs a person.");
        }
        needs.iter().try_for_each(|need| context.out.text(&describe(need, view.now)))?;
        if needs.iter().any(|need| !need.actions.is_empty()) {
            context.out.note("To take one of these actions, run `fleet-atc needs --answer`.");
        }
        Ok(())
    }
}
