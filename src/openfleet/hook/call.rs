//! What one run of a hook has to go on.

use std::path::Path;

use crate::engine::hooks::HookedSession;
use crate::engine::{hook_settings, member_word};
use crate::host::process;
use crate::model::{ProcessId, text};
use crate::openfleet::{Approvals, Home, herd};

/// Characters of a reply's end that stand for it.
const SUMMARY: usize = 500;

/// Blanks the secrets in a text. It is slow, and is called only when it has to be.
pub type Redact<'a> = &'a dyn Fn(&str) -> String;

pub struct Call<'a> {
    pub home: &'a Home,
    pub session: HookedSession,
    pub approvals: Approvals,
    pub process: Option<ProcessId>,
    pub redact: Redact<'a>,
    /// The CLI's, for this user.
    pub settings: &'a Path,
}

impl Call<'_> {
    pub fn engine(&self) -> &'static str {
        member_word(self.session.engine, self.session.one_shot)
    }

    /// Whether the reference tool's hooks run beside ours.
    pub fn has_rival(&self) -> bool {
        hook_settings::has_rival(self.settings)
    }

    /// Its environment says that an agent started it.
    pub fn is_started_by_agent(&self) -> bool {
        let in_herd = self.session.environment.get(herd::NAME).is_some_and(|it| !it.is_empty());
        self.session.is_child || in_herd
    }

    /// Its command line, with no secret in it.
    pub fn task(&self) -> String {
        let command = self.session.pid.map(process::command).filter(|words| !words.is_empty());
        command.map_or(self.session.program.into(), |words| (self.redact)(&words.join(" ")))
    }

    /// From a line that starts with `SUMMARY:`, or else the reply's end. The reference tool's hooks
    /// store a reply with its secrets, which go before the cut.
    pub fn summary(&self, reply: &str) -> String {
        let reply = (self.redact)(reply.trim());
        let mut starts = [0].into_iter().chain(reply.match_indices('\n').map(|(at, _)| at + 1));
        let marked = starts.find(|&at| reply[at..].trim_start_matches(' ').starts_with("SUMMARY:"));
        let tail = || reply.char_indices().rev().nth(SUMMARY - 1).map_or(0, |(at, _)| at);
        text::clip(reply[marked.unwrap_or_else(tail)..].trim(), 8 * SUMMARY)
    }
}
