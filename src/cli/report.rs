//! `report`

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde_json::json;

use super::{Context, log, output, spend, state};
use crate::model::Exit;
use crate::report::{self, Sources};
use crate::store;

/// Tell what happened overnight: what needs you, what finished, what was stopped, and the cost
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc report --since 22:00 --html night.html")]
pub struct Report {
    /// A duration (8h), a time (22:00), a date or an RFC 3339 instant [default: 12h, or as the policy says]
    #[arg(long, value_name = "WHEN", value_parser = log::past)]
    since: Option<Timestamp>,
    /// Write it to this file, as one page with a timeline and a spend curve
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Report {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (view, database) = (state::look(context).await?, context.dirs.database());
        let policy = view.policy(context)?;
        let first =
            view.memory.fleet.first_started_at.filter(|&at| at < view.now).unwrap_or_default();
        let since = self.since.unwrap_or(first.max(view.now - policy.settings.report.covers));
        if since > view.now {
            return Err(Exit::Usage
                .because("--since is in the future; name an earlier time")
                .into());
        }
        let mut meter = spend::of_everything(context, &policy, &store::read(&database)?)?;
        let down_since = view.health.is_none().then(|| view.last_scan.unwrap_or(since));
        let sources = Sources { memory: &view.memory, policy: &policy, now: view.now, down_since };
        let report = report::Report::of(since, &database, &mut meter, sources)?;
        match self.html {
            Some(path) => {
                let path = std::path::absolute(path)?;
                // It holds the agents' words, so a new file is for this user alone.
                let file =
                    File::options().create(true).write(true).truncate(true).mode(0o600).open(&path);
                file.and_then(|mut file| file.write_all(report.html(&policy).as_bytes()))
                    .with_context(|| format!("cannot write {}", path.display()))?;
                context.out.done(&format!("Wrote {}", path.display()))
            }
            None if context.out.json => context.out.value(&json!(report)),
            None => context.out.text(&report.text(&policy, output::width().map(usize::from))),
        }
    }
}
