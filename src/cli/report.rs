//! `report`

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;

use super::hosts::Hosts;
use super::{Context, log, look, output, spend};
use crate::control::{Query, Reply};
use crate::model::{Exit, Span};
use crate::view::report;

/// Tell what happened overnight: what needs you, what finished, what was stopped, and the cost
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc report --since 22:00 --html night.html")]
pub struct Report {
    /// A duration (8h), a time (22:00), a date or an RFC 3339 instant [default: 12h, or as the policy says]
    #[arg(long, value_name = "WHEN", value_parser = log::past)]
    since: Option<Timestamp>,
    /// Fold no list, cut no quote, and name each commit
    #[arg(long)]
    all: bool,
    /// Write it to this file, as one page with a timeline and a spend curve
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    hosts: Hosts,
}

impl Report {
    pub async fn run(self, context: &Context) -> Result<()> {
        let look = look::here(context).await?;
        let source = look.view();
        let since = self.since.unwrap_or(source.usual_report_start());
        let too_late = "--since is in the future; name an earlier time";
        ensure!(since <= source.now, Exit::Usage.because(too_late));
        let mut meter = spend::of_everything(context, &look)?;
        let down_since = (!look.is_running()).then(|| look.last_scan.unwrap_or(since));
        let report =
            report::Report::of(since, down_since, &context.dirs.database(), &mut meter, source)?;
        let (own, query) =
            (source.policy.host, Query::Report(Span::between(report.since, report.until)));
        let others = self.hosts.ask(context, &source.hosts(), query, Reply::into_report).await?;
        let mut report = if self.hosts.has(own) { report } else { report.emptied() }.with(others);
        report.quotas.retain(|it| it.hosts.iter().any(|&host| self.hosts.has(host)));
        match self.html {
            Some(path) => {
                let path = std::path::absolute(path)?;
                // It holds the agents' words, so a new file is for this user alone.
                let file =
                    File::options().create(true).write(true).truncate(true).mode(0o600).open(&path);
                file.and_then(|mut file| file.write_all(report.html().as_bytes()))
                    .with_context(|| format!("cannot write {}", path.display()))?;
                context.out.done(&format!("Wrote {}", path.display()))
            }
            None if context.out.json => context.out.value(&report.json(own)),
            None => context.out.paged(&report.text(output::width().map(usize::from), self.all)),
        }
    }
}
