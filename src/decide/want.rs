//! How a rule says that something needs a person. It says so on every pass, for as long as that holds.

use std::collections::BTreeMap;

use crate::model::{Cause, NeedKind, Session, SessionKey};

pub type Wants = BTreeMap<Cause, Wanted>;

pub struct Wanted {
    pub kind: NeedKind,
    pub about: About,
    pub text: String,
    /// The answers that a question in prose offers.
    pub options: Vec<String>,
    /// It is the question that its session, or its queue, has open.
    pub is_open: bool,
    pub note: Option<String>,
    /// Listed, and never pushed.
    pub quiet: bool,
    /// Not urgent, whatever its kind.
    pub can_wait: bool,
}

pub enum About {
    Session(SessionKey),
    Sessions(usize),
    Other(String),
}

impl Wanted {
    pub fn new(about: About, kind: NeedKind, text: String) -> Wanted {
        let options = Vec::new();
        Wanted {
            kind,
            about,
            text,
            options,
            is_open: false,
            note: None,
            quiet: false,
            can_wait: false,
        }
    }

    pub fn about(session: &Session, kind: NeedKind, text: String) -> Wanted {
        Wanted::new(About::Session(session.key), kind, text)
    }

    /// About `count` sessions, of which this is one.
    pub fn about_all(session: &Session, count: usize, kind: NeedKind, text: String) -> Wanted {
        let about = if count == 1 { About::Session(session.key) } else { About::Sessions(count) };
        Wanted::new(about, kind, text)
    }

    /// About something that is no session.
    pub fn named(name: impl ToString, kind: NeedKind, text: String) -> Wanted {
        Wanted::new(About::Other(name.to_string()), kind, text)
    }

    pub fn quiet(self, quiet: bool) -> Wanted {
        Wanted { quiet, ..self }
    }
}
