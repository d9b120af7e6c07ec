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
    let layer = if json {
        lines.json().flatten_event(true).with_target(false).boxed()
    } else {
        let clock: fn(&mut Writer<'_>) -> fmt::Result =
            |writer| writer.write_str(&output::local(host::now()));
        // The message already says in words what the other fields hold.
        let message = format::debug_fn(|writer, field: &Field, value| match field.name() {
            "message" => write!(writer, "{value:?}"),
            _ => Ok(()),
        });
        let plain = lines
            .with_writer(std::io::stderr)
            .with_ansi(false)
            .with_target(false)
            .with_level(false);
        plain.with_timer(clock).fmt_fields(message).boxed()
    };
    tracing_subscriber::registry().with(layer).with(ours).init();
}
