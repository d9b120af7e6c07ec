//! What a decision asks the daemon to do.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Ceiling, Charter, Choice, Chore, DeliveryId, Denial, Dialog, EngineName, Gauge, Launch, MailId,
    NeedId, Outcome, PaneRef, ProcessId, QueueJob, Route, Session, SessionKey, Site, Span, State,
    StopOrder, Warrant, text,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Take a mail through the gate.
    Send(Job),
    /// Press Enter for a mail that was pasted earlier, if the box holds exactly its text.
    Finish(Job),
    /// Put an answer into a dialog.
    Answer(Box<Errand>),
    /// Make one attempt at a delivery in the outbox.
    Post(DeliveryId),
    /// Take one step of a session's stop.
    Stop(Box<StopOrder>),
    /// Let the suspended run of a restart loop go on.
    Release(ProcessId),
    /// Put right the terminal of a session that a person has brought back from our suspension.
    RestoreTerminal(ProcessId),
    /// End a member of a fleet, and write its end line.
    Expel(Box<Warrant>),
    /// Add a line to a fleet's ledger.
    Enter(Chore),
    /// Hand a lease back to a queue, or post an answer there.
    Queue(Site, QueueJob),
    /// Send the short form of the report on the time since then.
    Report { since: Timestamp },
    /// Start a lost brain again, as it was or else afresh.
    Restart { key: SessionKey, name: String, charter: Charter, launch: Option<Launch> },
    /// Start a lost session again, in a new window near its old pane.
    Revive { key: SessionKey, pane: PaneRef, launch: Launch },
}

/// All that the gate needs to know about one send.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub mail: MailId,
    pub text: String,
    pub engine: EngineName,
    pub process: ProcessId,
    pub route: Route,
    /// The process and the pane that show a session which runs in a server.
    pub viewer: Option<(ProcessId, PaneRef)>,
    pub human_grace: Span,
    /// Input to the pane up to this time was our own, or a prompt that has been submitted.
    pub touched_at: Option<Timestamp>,
    /// A limit menu in the way may be closed.
    pub may_dismiss: bool,
}

impl Job {
    pub fn new(mail: MailId, text: String, session: &Session, human_grace: Span) -> Job {
        Job {
            mail,
            text,
            engine: session.seen.engine,
            process: session.seen.process,
            route: session.seen.route.clone(),
            viewer: session.seen.tags.viewer.zip(session.seen.pane.clone()),
            human_grace,
            touched_at: session.touched_at.max(session.prompted_at),
            may_dismiss: session.state == State::Limited,
        }
    }

    /// The same job, for the process in the pane.
    pub fn at_viewer(&self) -> Option<Job> {
        let (process, pane) = self.viewer.clone()?;
        Some(Job { process, route: Route::Pane(pane), viewer: None, ..self.clone() })
    }
}

/// One answer, and the dialog that it is for.
#[derive(Clone, Debug, PartialEq)]
pub struct Errand {
    pub need: NeedId,
    /// It has no text of its own.
    pub job: Job,
    pub dialog: Dialog,
    pub choices: Vec<Choice>,
    /// The dialog may only just have been drawn.
    pub is_new: bool,
}

/// One line of the log: a verdict or an action, and its reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    pub key: Option<SessionKey>,
    pub name: Option<String>,
    pub action: String,
    pub reason: String,
    /// When what it tells of began, if that was earlier.
    pub since: Option<Timestamp>,
}

impl std::fmt::Display for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let (Some(key), Some(name)) = (self.key, &self.name) {
            write!(f, "{} ({key}) ", text::one_line(name))?;
        }
        write!(f, "{}: {}", self.action, text::one_line(&self.reason))
    }
}

#[derive(Debug, Default)]
pub struct Decision {
    pub actions: Vec<Action>,
    pub log: Vec<Entry>,
    /// The mail that has left the mailbox.
    pub settled: Vec<(MailId, Outcome)>,
    /// The answers to dialogs that have arrived, or never will.
    pub answered: Vec<(NeedId, Result<String, Denial>)>,
    /// The ceilings in force, each with how much of its budget is spent.
    pub ceilings: Vec<(Ceiling, Option<Gauge>)>,
    /// The machine should not go to sleep for being idle.
    pub stay_awake: bool,
    /// When to decide again even if nothing happens.
    pub wake: Option<Timestamp>,
}
