//! `hook`

use std::io::Read;
use std::process::ExitCode;
use std::time::Duration;

use super::{Context, client};
use crate::engine::hook_settings::{self, BLOCK};
use crate::openfleet::Home;
use crate::openfleet::hook::{self, Answer};
use crate::policy::{Redactor, Source};

/// A payload holds the whole of a file that is about to be written.
const LARGEST: u64 = 64 << 20;
/// The agent waits for its hook.
const PATIENCE: Duration = Duration::from_secs(3);
/// In place of an agent's text, since a ledger is never rewritten and is copied to other hosts.
const WITHHELD: &str = "[withheld: the policy could not be read]";

/// Handle one Claude Code hook event, with its payload on standard input
///
/// `hooks install` makes the CLI run this. It exits 0 whatever happens, but for a prompt that a
/// ceiling refuses.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc hook SessionStart < payload.json")]
pub struct Hook {
    /// SessionStart, UserPromptSubmit, PreToolUse, Stop or SessionEnd
    event: String,
}

impl Hook {
    pub fn run(&self, context: &Context) -> ExitCode {
        let mut payload = Vec::new();
        let _ = std::io::stdin().take(LARGEST).read_to_end(&mut payload);
        let redactor = std::cell::LazyCell::new(|| redactor(context));
        let redact = |text: &str| redactor.as_ref().map_or(WITHHELD.into(), |it| it.redact(text));
        let home = Home::at(context.dirs.openfleet.clone());
        let settings = hook_settings::default_path(&context.dirs.home);
        match hook::run(&home, &self.event, &payload, &settings, &redact) {
            Answer::Nothing => {}
            Answer::Print(line) => drop(context.out.pretty(&line)),
            Answer::Block(why) => {
                context.out.note(&why);
                return ExitCode::from(BLOCK);
            }
        }
        ExitCode::SUCCESS
    }
}

/// `None` if it is not known which patterns the policy in force adds.
fn redactor(context: &Context) -> Option<Redactor> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
    let text = match runtime.block_on(client::in_force(context, PATIENCE)).ok()? {
        Some(daemon) => daemon.policy,
        None => context.source.read().ok()?,
    };
    Source::redactor(&text)
}
