//! `needs`

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;

use super::{Context, state};
use crate::model::{NeedFields, NeedKind, Span, text};

/// List what waits for a person
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc needs --json")]
pub struct Needs {}

impl Needs {
    pub async fn run(self, context: &Context) -> Result<()> {
        let view = state::look(context).await?;
        let mut needs: Vec<&NeedFields> =
            view.memory.needs.values().map(|need| &need.fields).collect();
        needs.sort_by_key(|need| need.kind == NeedKind::Idle);
        if context.out.json {
            return context.out.value(&json!({"daemon": view.daemon_json(), "needs": needs}));
        }
        if needs.is_empty() {
            return context.out.text("Nothing needs a person.");
        }
        needs.iter().try_for_each(|need| context.out.text(&describe(need, view.now)))
    }
}

/// An agent's lines are indented, so that they cannot pass for a need of their own.
pub fn describe(need: &NeedFields, now: Timestamp) -> String {
    let NeedFields { id, kind, name, .. } = need;
    let places = need.key.map(String::from).into_iter().chain(need.pane.map(String::from));
    let places = Some(places.collect::<Vec<_>>().join(", ")).filter(|places| !places.is_empty());
    let place = places.map_or(String::new(), |places| format!(" ({places})"));
    let head =
        format!("{id}  {kind}  {name}{place}, for {}", Span::between(need.since, now).rough());
    let body = if *kind == NeedKind::Idle {
        text::clip(&text::one_line(&need.text), 200)
    } else {
        need.text.clone()
    };
    let options = need
        .options
        .iter()
        .zip(1..)
        .map(|(label, number)| format!("  {number}. {}", text::one_line(label)));
    let lines = body.lines().map(str::to_owned).chain(options);
    lines.fold(head, |all, line| format!("{all}\n    {line}"))
}
