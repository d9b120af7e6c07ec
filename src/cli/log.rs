//! `log`

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::{Context, output, state};
use crate::host;
use crate::model::when::{self, Direction};
use crate::model::{Entry, SessionKey};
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
        let session = self.session.map(|wanted| key(context, &wanted)).transpose()?;
        let mut query = Query { since: Some(self.since), session, ..Query::default() };
        state::note_absence(context, "nothing is being added to the log").await;
        loop {
            let rows = store::read_log(&database, &query)?;
            if out.json && !self.follow {
                return out
                    .value(&json!({"log": rows.iter().map(|row| &row.1).collect::<Vec<_>>()}));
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
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }
}

/// The log outlasts the memory of a session, so a key that was once given out is taken as it is.
fn key(context: &Context, wanted: &str) -> Result<SessionKey> {
    let saved = store::read(&context.dirs.database())?;
    let memory = &saved.memory;
    let given = SessionKey::try_from(wanted.to_owned())
        .ok()
        .filter(|key| key.0 <= memory.fleet.last_session);
    Ok(given.map_or_else(|| memory.find(wanted).map(|session| session.key), Ok)?)
}

pub fn line(entry: &Entry) -> String {
    format!("{} {entry}", output::local(entry.at))
}

pub fn past(text: &str) -> Result<Timestamp, String> {
    when::parse(text, Direction::Past, host::now(), &TimeZone::system())
}
