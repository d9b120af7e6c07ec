//! The options that choose the sessions for `broadcast` and `sequence`.

use anyhow::Result;
use regex::{Regex, RegexBuilder};

use super::Context;
use crate::daemon;
use crate::model::{Caller, Exit, Memory, Session};

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct Targets {
    /// Every live session
    #[arg(long, conflicts_with_all = ["filter", "cwd"])]
    all: bool,
    /// Those whose name or group has a match, in any letter case
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    filter: Option<Regex>,
    /// Those whose directory has this text in it; with --filter, both must hold
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    cwd: Option<String>,
}

/// An empty one, as from a variable that is not set, would choose everybody.
fn pattern(written: &str) -> Result<Regex, String> {
    match written.trim() {
        "" => Err("it is empty; use --all for every session".into()),
        _ => RegexBuilder::new(written)
            .case_insensitive(true)
            .build()
            .map_err(|error| error.to_string()),
    }
}

impl Targets {
    /// With the caller. Never a brain, the caller's own session, or one that a rule ignores.
    pub fn choose<'a>(&self, memory: &'a Memory) -> Result<(Vec<&'a Session>, Caller)> {
        let caller = daemon::identify(nix::unistd::getpid().as_raw(), memory);
        let is_chosen = |session: &&Session| {
            let seen = &session.seen;
            let mut names = seen.names().chain(seen.tags.group.as_deref());
            session.is_supervised()
                && !seen.one_shot
                && caller != Caller::Agent(session.key)
                && memory.brain_name(session.key).is_none()
                && self.filter.as_ref().is_none_or(|filter| names.any(|name| filter.is_match(name)))
                && self.cwd.as_ref().is_none_or(|part| {
                    seen.cwd.to_string_lossy().contains(part.strip_prefix('~').unwrap_or(part))
                })
        };
        let chosen: Vec<&Session> = memory.sessions.values().filter(is_chosen).collect();
        if chosen.is_empty() {
            return Err(Exit::Missing
                .because("no session matches; `fleet-atc status` lists them, and brains, `claude -p` runs and ignored ones are left out")
                .into());
        }
        Ok((chosen, caller))
    }
}

pub fn caution_if_command(context: &Context, text: &str, raw: bool) {
    if !raw && text.trim_start().starts_with('/') {
        context.out.note(&format!("{text:?} goes as plain text. A slash command needs --raw."));
    }
}
