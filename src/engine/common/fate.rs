//! Tells how a process that is gone went. No log says why, so this goes by what it left.

use jiff::Timestamp;

use super::session::Session;
use super::story::Turn;
use crate::engine::Reading;
use crate::host::process::{self, Facts};
use crate::model::{Loss, ProcessId, Span};

/// A process is gone a moment before its tmux server is.
const LINGERS: Span = Span::millis(400);
/// A dying server hangs up its panes first, so their processes can be gone this long before it is.
const SERVER_LINGERS: Span = Span::secs(2);
/// A process that runs for this long after its terminal was closed does not go because of that.
const HANGS_UP_WITHIN: Span = Span::secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Ended,
    Lost(Loss),
}

fn is_gone(process: Option<ProcessId>) -> bool {
    process.is_some_and(|it| matches!(process::same(it), Ok(None)))
}

impl Session {
    pub fn probe(&mut self, now: Timestamp, reading: &mut Reading) {
        self.live.doubt = None;
        match process::same(self.process) {
            Ok(Some(facts)) => self.note_alive(facts, now),
            // The next run of a loop may be there already. `settle_run` has the last word.
            Ok(None) if self.one_shot => {
                (self.live.facts, self.live.fate) = (None, Some(Fate::Ended));
            }
            Ok(None) => {
                let is_with_pane =
                    self.live.facts.take().is_some() && self.server.is_some() && self.is_hung_up();
                let wait = if is_with_pane { SERVER_LINGERS } else { LINGERS };
                if now < *self.live.judged_at.get_or_insert(now + wait) {
                    self.live.doubt = Some("its process was not found".into());
                    reading.expectant = true;
                } else {
                    self.live.fate = Some(self.judge(now));
                }
            }
            Err(error) => {
                self.live.doubt = Some(format!("its process cannot be examined: {error}"));
            }
        }
    }

    fn note_alive(&mut self, facts: Facts, now: Timestamp) {
        self.boot.confirm();
        if self.shell.is_some_and(|shell| !process::exists(shell.pid))
            && now > *self.live.orphaned_at.get_or_insert(now) + HANGS_UP_WITHIN
        {
            self.shell = None;
        }
        (self.live.leader, self.live.facts) = (Some(facts.leader), Some(facts));
    }

    /// Its pane, its window or its terminal has been closed. Codex and Gemini then die as if killed,
    /// and only the shell that went with them tells the two apart.
    fn is_hung_up(&self) -> bool {
        is_gone(self.shell)
            || self.shell.is_some_and(|it| matches!(process::has_terminal(it.pid), Ok(false)))
    }

    fn judge(&self, now: Timestamp) -> Fate {
        let is_cut_off = self.is_cut_off();
        let is_left = self.token.as_ref().map(|token| token.exists());
        // With no shell to go by, a token that was removed shows that it saw its terminal go.
        let has_cleaned_up = is_left == Some(false)
            && self.process.part.is_none()
            && self.live.leader.is_some_and(|it| matches!(process::has_terminal(it), Ok(false)));
        if self.boot.is_over(self.attached_at, now) {
            Fate::Lost(Loss::Reboot)
        } else if is_gone(self.server)
            && self.process.part.is_none()
            && (is_cut_off || is_left.is_some())
        {
            Fate::Lost(Loss::Server)
        } else if self.is_hung_up() || has_cleaned_up {
            Fate::Ended
        } else if is_cut_off || is_left == Some(true) {
            Fate::Lost(Loss::Killed)
        } else {
            Fate::Ended
        }
    }

    /// Judges a one-shot run that has gone, once the end of its log has been read. A signal that it
    /// can catch ends its turn, or leaves no token.
    pub fn settle_run(&mut self, now: Timestamp) {
        if self.one_shot && self.live.fate.is_some() {
            let is_left = self.token.as_ref().is_some_and(|token| token.exists());
            self.live.fate =
                Some(if is_left && self.is_cut_off() { self.judge(now) } else { Fate::Ended });
        }
    }

    fn is_cut_off(&self) -> bool {
        self.story.turn == Turn::Open && self.story.since > Some(self.attached_at)
    }
}
