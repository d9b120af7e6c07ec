//! Where the daemon's log lines go as they happen.

use std::fmt;

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{self, Writer};
use tracing_subscriber::prelude::*;

use super::output;
use crate::host;

pub fn start(json: bool) {
    // Libraries are left out: an HTTP client's lines can hold a URL.
    let ours = Targets::new().with_target("fleet_atc", LevelFilter::INFO);
    let lines = tracing_subscriber::fmt::layer().log_internal_errors(false);
    let journal = is_journal().then(tracing_journald::layer).and_then(Result::ok);
    let layer = if let Some(journal) = journal {
        journal.with_syslog_identifier("fleet-atc".into()).boxed()
    } else if json {
        lines.json().flatten_event(true).with_target(false).boxed()
    } else {
        let clock: fn(&mut Writer<'_>) -> fmt::Result =
            |writer| writer.write_str(&output::local(host::now()));
        // The message already says in words what the other fields hold.
        let message = format::debug_fn(|writer, field: &Field, value| match field.name() {
            "message" => write!(writer, "{value:?}"),
            _ => Ok(()),
        });
        let plain = lines.with_writer(std::io::stderr).with_ansi(false).with_timer(clock);
        plain.with_target(false).with_level(false).fmt_fields(message).boxed()
    };
    tracing_subscriber::registry().with(layer).with(ours).init();
}

/// Whether standard error leads to the journal. A terminal can inherit the variable from a unit.
fn is_journal() -> bool {
    let stream = nix::sys::stat::fstat(std::io::stderr())
        .map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}
