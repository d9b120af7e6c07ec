//! `hook`

use std::io::Read;
use std::process::ExitCode;
use std::rc::Rc;

use super::Context;
use crate::engine;

use crate::openfleet::hook::{self, Answer, Help};
use crate::openfleet::{Home, install};

/// A payload holds the whole of a file that is about to be written.
const LARGEST: u64 = 64 << 20;
/// The exit code with which the CLI drops a prompt.
const BLOCK: u8 = 2;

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
        let source = context.source.clone();
        let redactor = std::cell::LazyCell::new(move || source.redactor());
        let help = Help {
            redact: Rc::new(move |text| redactor.redact(text)),
            last_turn: engine::last_turn,
            settings: install::default_path(&context.dirs.home),
        };
        match hook::run(&Home::at(context.dirs.openfleet.clone()), &self.event, &payload, help) {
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
