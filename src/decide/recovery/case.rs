//! One session's standing error, and the steps that can follow it.

use jiff::Timestamp;

use crate::model::{Failure, Handling, Incident, Purpose, Session};

pub enum Next {
    /// It is continued when that is due.
    Send { purpose: Purpose, due: Timestamp, reason: String },
    /// Something else has to happen first.
    Wait(String),
    /// The error is listed, and nobody is woken.
    List(String),
    /// It is for a person; a later error of the same incident is judged afresh.
    Escalate(String),
}

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub session: &'a Session,
    pub incident: &'a Incident,
    pub failure: &'a Failure,
}

impl<'a> Case<'a> {
    pub fn of(session: &'a Session) -> Option<Case<'a>> {
        let (incident, failure) = (session.incident.as_deref()?, session.seen.activity.failure()?);
        session.is_supervised().then_some(Case { session, incident, failure })
    }

    /// Why this error is none of the daemon's business, if it is not.
    pub fn bygone(&self) -> Option<&'static str> {
        if self.failure.inherited {
            Some("the error is from before this conversation was resumed")
        } else {
            (self.incident.handling == Handling::Stale)
                .then_some("the error was older than max_age when first seen")
        }
    }
}
