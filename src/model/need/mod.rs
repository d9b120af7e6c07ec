//! Something that waits for a person.

mod alert;
mod cause;
pub mod choose;
mod dialog;
mod remedy;
mod thread;

pub use alert::*;
pub use cause::*;
pub use dialog::*;
pub use remedy::*;
pub use thread::*;

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    ChannelId, HostName, NeedId, OnHost, PaneId, SessionId, SessionKey, text, words,
};

words! {
    #[derive(Default)]
    NeedKind {
        /// A question, a permission prompt, a plan or another dialog.
        Ask = "ask",
        /// An error that the daemon will not or cannot clear.
        Err = "err",
        #[default]
        Idle = "idle",
        /// The agent wrote a `WAITING:` line.
        Wait = "wait",
        Stall = "stall",
        Lost = "lost",
        Budget = "budget",
        Deadline = "deadline",
        Daemon = "daemon",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    pub fields: NeedFields,
    pub cause: Cause,
    /// Listed, and never pushed.
    pub quiet: bool,
    /// It is not urgent, whatever its kind, since a person could do nothing about it yet.
    pub can_wait: bool,
    /// The channels whose outbox has been given it.
    pub pushed: BTreeSet<ChannelId>,
}

/// A need as `needs --json` and the channels show it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NeedFields {
    pub id: NeedId,
    pub kind: NeedKind,
    pub key: Option<SessionKey>,
    pub session: Option<SessionId>,
    pub name: String,
    pub pane: Option<PaneId>,
    pub cwd: Option<PathBuf>,
    pub text: String,
    pub options: Vec<String>,
    pub since: Timestamp,
    /// Unset if `answer` cannot reach it.
    pub form: Option<Form>,
    #[serde(default)]
    pub questions: Vec<Part>,
    /// For an approval: `text` is all that would be approved, with nothing cut or blanked.
    #[serde(default)]
    pub whole: bool,
    /// Who has escalated it, and why.
    pub note: Option<String>,
    /// How many sessions it is about, if that is its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sessions: Option<usize>,
    #[serde(default)]
    pub actions: Vec<Offer>,
    /// Set where it is shown among the needs of other hosts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<HostName>,
}

impl NeedKind {
    /// Words can settle it.
    pub fn is_question(self) -> bool {
        matches!(self, NeedKind::Ask | NeedKind::Wait)
    }

    /// A person can reply to it: a question, or a finished turn.
    pub fn takes_reply(self) -> bool {
        self.is_question() || self == NeedKind::Idle
    }

    /// What follows a session's name in a title.
    pub fn headline(self) -> &'static str {
        match self {
            NeedKind::Ask => "asks",
            NeedKind::Err => "is stuck",
            NeedKind::Idle => "is idle",
            NeedKind::Wait => "is waiting",
            NeedKind::Stall => "is making no progress",
            NeedKind::Lost => "is lost",
            NeedKind::Budget => "is at its budget",
            NeedKind::Deadline => "is at its deadline",
            NeedKind::Daemon => "is not running",
        }
    }
}

impl NeedFields {
    /// About no session, and with no words yet.
    pub fn blank(id: NeedId, kind: NeedKind, since: Timestamp) -> NeedFields {
        NeedFields { id, kind, since, ..NeedFields::default() }
    }

    /// Its id, as a person has to write it.
    pub fn full_id(&self) -> OnHost<NeedId> {
        OnHost { host: self.host, id: self.id }
    }

    pub fn full_key(&self) -> Option<OnHost<SessionKey>> {
        Some(OnHost { host: self.host, id: self.key? })
    }

    /// What follows its name in a title.
    pub fn headline(&self) -> String {
        match (self.sessions, self.key) {
            (Some(_), _) if self.kind == NeedKind::Budget => "are at their budget",
            (Some(_), _) if self.kind == NeedKind::Deadline => "are at their deadline",
            (Some(_), _) if self.kind == NeedKind::Lost => "are lost",
            (Some(_), _) => "are stuck",
            // The watchdog's need, about this host's own daemon, has no number.
            (None, None) if self.kind == NeedKind::Daemon && self.id.0 > 0 => "has gone silent",
            (None, None) if self.kind == NeedKind::Err => "is failing",
            (None, _) => self.kind.headline(),
        }
        .into()
    }

    /// What an answer has to cover. An approval is one part.
    pub fn parts(&self) -> Vec<Part> {
        match self.form {
            Some(Form::Questions) => self.questions.clone(),
            Some(Form::Text) | None => Vec::new(),
            Some(Form::Permission | Form::Plan) => {
                vec![Part { options: self.options.clone(), ..Part::default() }]
            }
        }
    }

    /// The options of a question in prose, each of which is answered by sending its label.
    pub fn replies(&self) -> &[String] {
        if self.form == Some(Form::Text) { &self.options } else { &[] }
    }

    /// Its options, unless it is a question in prose, whose text has them already.
    pub fn unlisted_options(&self) -> &[String] {
        if self.form == Some(Form::Text) && self.options.len() > 1 { &[] } else { &self.options }
    }

    /// A question on which a brain may use its judgement.
    pub fn is_for_brain(&self) -> bool {
        self.kind.is_question()
            && matches!(self.form, Some(Form::Questions | Form::Text))
            && self.note.is_none()
            && self.key.is_some()
    }

    pub fn is_approval(&self) -> bool {
        self.form.is_some_and(Form::is_approval)
    }

    /// Whether a message with this much room shows all that would be approved.
    pub fn fits(&self, room: usize) -> bool {
        self.whole && text::printable(&self.text).chars().map(text::in_json).sum::<usize>() <= room
    }

    /// With nothing that an agent wrote.
    pub fn without_excerpts(&self) -> NeedFields {
        use NeedKind::{Budget, Daemon, Deadline, Stall};
        let is_ours = matches!(self.kind, Stall | Budget | Deadline | Daemon);
        NeedFields {
            text: if is_ours { self.text.clone() } else { String::new() },
            cwd: None,
            options: Vec::new(),
            questions: Vec::new(),
            whole: false,
            note: None,
            ..self.clone()
        }
    }
}
