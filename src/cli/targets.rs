//! The options that choose the sessions for `broadcast` and `sequence`.

use anyhow::{Result, ensure};
use regex::{Regex, RegexBuilder};

use super::Context;
use crate::model::Exit;
use crate::view::{Overview, SessionView};

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct Targets {
    /// Every live session
    #[arg(long, conflicts_with_all = ["filter", "cwd"])]
    all: bool,
    /// Those whose name, title or group has a match, in any letter case
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    filter: Option<Regex>,
    /// Those whose directory has this text in it; with --filter, both must hold
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    cwd: Option<String>,
}

/// An empty one, as from a variable that is not set, would choose everybody.
fn pattern(written: &str) -> Result<Regex, String> {
    if written.trim().is_empty() {
        return Err("it is empty; use --all for every session".into());
    }
    RegexBuilder::new(written).case_insensitive(true).build().map_err(|error| error.to_string())
}

impl Targets {
    /// Never a brain, the caller's own session, or one that a rule ignores.
    pub fn choose<'a>(&self, view: &'a Overview) -> Result<Vec<&'a SessionView>> {
        let is_chosen = |it: &&SessionView| {
            let is_in = |part: &String| {
                it.cwd.to_string_lossy().contains(part.strip_prefix('~').unwrap_or(part))
            };
            it.names.iter().any(|name| self.filter.as_ref().is_none_or(|it| it.is_match(name)))
                && view.agent.as_ref().is_none_or(|(key, _)| it.key != (*key).into())
                && self.cwd.as_ref().is_none_or(is_in)
        };
        let chosen = Vec::from_iter(view.sessions.iter().filter(is_chosen));
        let nobody = "no session matches; `fleet-atc status` lists them, and brains, `claude -p` runs and ignored ones are left out";
        ensure!(!chosen.is_empty(), Exit::Missing.because(nobody));
        Ok(chosen)
    }
}

pub fn caution_if_command(context: &Context, text: &str, raw: bool) {
    if !raw && text.trim_start().starts_with('/') {
        context.out.note(&format!("{text:?} goes as plain text. A slash command needs --raw."));
    }
}
