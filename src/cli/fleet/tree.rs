//! `fleet tree`

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::draw::Drawing;
use super::look::Fleets;
use crate::cli::Context;
use crate::host;
use crate::openfleet::tree::{self, FleetNode};
use crate::openfleet::{Fleet, Home};
use crate::view::members::{self, Outcome};

/// Draw the fleets, with each member's state and spend
///
/// Where no daemon is running, this also stops what is over a budget or a deadline, and marks lost
/// members. Sessions with no record are shown as roots of the implicit fleet.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc fleet tree night")]
pub struct Tree {
    /// Only this fleet
    fleet: Option<String>,
    /// Draw from the files alone, and mark nobody as lost
    #[arg(long)]
    no_roster: bool,
}

impl Tree {
    pub async fn run(self, context: &Context, home: &Home) -> Result<()> {
        let only =
            self.fleet.as_deref().map(|wanted| super::find_fleet(home, wanted)).transpose()?;
        let (mut seen, enforces) = match Fleets::in_force(context).await {
            Ok(seen) => (seen, true),
            Err(doubt) => {
                let note = format!("Warning: this only draws, and enforces no ceiling: {doubt:#}");
                context.out.note(&note);
                (Fleets::guessed(context).await, false)
            }
        };
        let mut enforced = Outcome::default();
        if enforces && !seen.is_watched {
            seen.count(context);
            enforced = seen.local.enforce(only.as_ref(), !self.no_roster).await;
            enforced.notes.iter().for_each(|note| context.out.note(note));
        }
        let source = seen.local.view();
        let alive = |fleet: &Fleet| {
            if self.no_roster { Default::default() } else { seen.local.alive(&fleet.id) }
        };
        let mut fleets = super::chosen(home, only.as_deref())?;
        let wants_roster = !self.no_roster && only.as_ref().is_none_or(|id| *id == home.implicit);
        let listed = if wants_roster { members::unrecorded(source, home)? } else { Vec::new() };
        if !listed.is_empty() && fleets.iter().all(|fleet| fleet.id != home.implicit) {
            fleets.push(home.fleet(&home.implicit)?);
        }
        let mut nodes: Vec<FleetNode> =
            fleets.iter().map(|fleet| tree::of(fleet, &alive(fleet))).collect();
        if let Some(implicit) = nodes.iter_mut().find(|node| node.fleet == home.implicit) {
            implicit.roots.extend(listed);
        }
        nodes.sort_by(|a, b| (!a.implicit, &a.fleet).cmp(&(!b.implicit, &b.fleet)));

        if context.out.json {
            return super::print(context, &json!({"fleets": nodes, "enforced": enforced}));
        }
        let drawing = Drawing { home, sessions: members::sessions(source), now: host::now() };
        let drawn = nodes.iter().map(|node| drawing.fleet(node)).join("\n\n");
        context.out.text(if nodes.is_empty() { "(no fleets)" } else { &drawn })?;
        enforced.lines().try_for_each(|line| context.out.text(&line))
    }
}
