//! `log`

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::{Context, client, look, output};
use crate::control::{Changes, Reply, Request};
use crate::host;
use crate::model::when::{self, Direction};
use crate::model::{LogEntry, SessionKey, text};
use crate::store::{self, Extent, Query};
use crate::view::Select;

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
        let session = match &self.session {
            Some(wanted) => Some(key_of(context, wanted).await?),
            None => None,
        };
        let mut changes = Changes::new(&context.dirs.state);
        let mut query = Query { since: Some(self.since), session, ..Query::default() };
        client::note_absence(context, "nothing is being added to the log").await;
        loop {
            let rows = store::read_log(&database, &query)?;
            if out.json && !self.follow {
                return out.value(&json!({"log": Vec::from_iter(rows.iter().map(|row| &row.1))}));
            }
            for rows in rows.chunks(1000) {
                let lines = rows.iter().map(|(_, it)| {
                    if out.json { json!(it).to_string() } else { text::printable(&line(it)) }
                });
                out.pretty(&Vec::from_iter(lines).join("\n"))?;
            }
            query.after = rows.last().map_or(query.after, |row| row.0);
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

/// A daemon has its sessions at hand. Only the stored state knows of a key that it has forgotten.
async fn key_of(context: &Context, wanted: &str) -> Result<SessionKey> {
    let request = Request::Overview(Select::One(wanted.into()));
    if let Ok(Reply::Overview(reply)) = client::request(context, request, client::PATIENCE).await
        && let [session] = &reply.0.sessions[..]
        && session.key.host.is_none()
    {
        return Ok(session.key.id);
    }
    Ok(look::stored(context, look::any_policy(context), Extent::Sessions)?
        .view()
        .logged_key(wanted)?)
}

pub fn line(entry: &LogEntry) -> String {
    format!("{} {entry}", output::local(entry.at))
}

pub fn past(text: &str) -> Result<Timestamp, String> {
    when::parse(text, Direction::Past, host::now(), &TimeZone::system())
}
