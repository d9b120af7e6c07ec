//! `log`

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::{Context, client, look, output};
use crate::control::Changes;
use crate::host;
use crate::model::LogEntry;
use crate::model::when::{self, Direction};
use crate::store::{self, Query};

/// Show every verdict and action, with its reason
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc log --since 8h --session api")]
pub struct Log {
    /// A duration (8h), a time (22:00), a date or an RFC 3339 instant
    #[arg(long, value_name = "WHEN", default_value = "24h", value_parser = past)]
    since: Timestamp,
    /// Only this session
    #[arg(long)]
    session: Option<String>,
    /// Keep printing new entries; with --json, one object on each line
    #[arg(short, long)]
    follow: bool,
}

impl Log {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (out, database) = (context.out, context.dirs.database());
        let stored = || look::stored(context, look::any_policy(context));
        let key = |wanted: String| anyhow::Ok(stored()?.view().logged_key(&wanted)?);
        let session = self.session.map(key).transpose()?;
        let mut changes = Changes::new(&context.dirs.state);
        let mut query = Query { since: Some(self.since), session, ..Query::default() };
        client::note_absence(context, "nothing is being added to the log").await;
        loop {
            let rows = store::read_log(&database, &query)?;
            if out.json && !self.follow {
                return out.value(&json!({"log": Vec::from_iter(rows.iter().map(|row| &row.1))}));
            }
            for (place, entry) in &rows {
                if out.json { out.value(&json!(entry)) } else { out.text(&line(entry)) }?;
                query.after = *place;
            }
            if !self.follow {
                if rows.is_empty() {
                    out.note(&format!("The log has nothing since {}.", output::local(self.since)));
                }
                return Ok(());
            }
            changes.next(Duration::from_secs(60)).await;
        }
    }
}

pub fn line(entry: &LogEntry) -> String {
    format!("{} {entry}", output::local(entry.at))
}

pub fn past(text: &str) -> Result<Timestamp, String> {
    when::parse(text, Direction::Past, host::now(), &TimeZone::system())
}
