//! What a decision asks the daemon to do.

use std::path::PathBuf;

use jiff::Timestamp;

use crate::model::{
    BrainSetup, ChannelId, Choice, CostPeriod, DeliveryId, Denial, Dialog, Effect, EngineName,
    Launch, LedgerWrite, LogEntry, MailId, MemberStopOrder, NeedId, Outcome, PaneRef, ProcessId,
    QueueId, QueueJob, Routes, Session, SessionId, SessionKey, Span, State, StopOrder, WorkAction,
    words,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Take a mail through the gate.
    Send(SendOrder),
    /// Press Enter for a mail that was pasted earlier, if the box holds exactly its text.
    Finish(SendOrder),
    /// Put an answer into a dialog.
    Answer(Box<AnswerOrder>),
    /// Make one attempt at a delivery in the outbox.
    Push(DeliveryId),
    /// Interrupt a turn that hangs on the model, if a retry could then be sent.
    /// The text is that retry, where it has to be in the box beforehand.
    Unstick(SessionKey, Box<Recipient>, Option<String>),
    /// Interrupt a turn that loops. Whether that has worked shows in the session.
    Interrupt(SessionKey, Box<Recipient>),
    Work(WorkAction),
    /// Take one step of a session's stop.
    Stop(Box<StopOrder>),
    /// Let the suspended run of a restart loop go on.
    Release(ProcessId),
    /// Put right the terminal of a session that a person has brought back from our suspension.
    RestoreTerminal(ProcessId),
    /// End a member of a fleet, and write its end line.
    EndMember(Box<MemberStopOrder>),
    /// Add a line to a fleet's ledger.
    WriteLedger(LedgerWrite),
    /// Hand a lease back to a queue, or post an answer there.
    Queue(QueueId, QueueJob),
    /// Write something for a person that takes more than the memory.
    Report(WriteUp),
    /// Start a lost brain again, as it was or else afresh.
    Restart {
        key: SessionKey,
        name: String,
        setup: BrainSetup,
        launch: Option<Launch>,
    },
    /// Start a session again in a new window near this pane, unless a process has its conversation.
    Revive {
        key: SessionKey,
        pane: PaneRef,
        launch: Relaunch,
        conversation: Option<SessionId>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Relaunch {
    AsItWas(Launch),
    /// The resume command that a person would run, for their shell.
    Line {
        line: String,
        cwd: PathBuf,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum WriteUp {
    /// The short form of the report on the time since then, for a notice.
    Scheduled { since: Timestamp },
    /// For the chat in which it was asked for.
    Asked(ChannelId, Inquiry),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Inquiry {
    /// Of all hosts.
    List(ChatList),
    Screen(SessionKey),
    Explain(SessionKey),
    Cost(CostPeriod),
    Quota,
    Report,
}

words! {
    ChatList {
        Status = "status",
        Needs = "needs",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SendOrder {
    pub mail: MailId,
    pub text: String,
    pub to: Recipient,
}

/// All that a route needs to know about a session.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Recipient {
    pub engine: EngineName,
    pub process: ProcessId,
    pub routes: Routes,
    /// The process and the pane that show a session which runs in a server.
    pub viewer: Option<(ProcessId, PaneRef)>,
    pub human_grace: Span,
    /// Input to the pane up to this time was our own, or a prompt that has been submitted.
    pub touched_at: Option<Timestamp>,
    /// A limit menu in the way may be closed.
    pub may_dismiss: bool,
    /// A text is meant for the turn that is under way.
    pub may_join_turn: bool,
    /// The digest of a prompt that is submitted in place of the text, if the box holds exactly that.
    #[serde(default)]
    pub returned_prompt: Option<String>,
}

impl Recipient {
    pub fn new(session: &Session, human_grace: Span) -> Recipient {
        Recipient {
            engine: session.seen.engine,
            process: session.seen.process,
            routes: session.seen.routes.clone(),
            viewer: session.seen.details.viewer.zip(session.seen.pane.clone()),
            human_grace,
            touched_at: session.contact.touched_at.max(session.contact.prompted_at),
            may_dismiss: session.state == State::Limited,
            may_join_turn: session.state == State::Working,
            returned_prompt: None,
        }
    }

    /// The process in the pane, for a session that runs in a server.
    pub fn viewer(&self) -> Option<Recipient> {
        let (process, pane) = self.viewer.clone()?;
        Some(Recipient { process, routes: Routes::pane(Some(pane)), viewer: None, ..self.clone() })
    }
}

/// One answer, and the dialog that it is for.
#[derive(Clone, Debug, PartialEq)]
pub struct AnswerOrder {
    pub need: NeedId,
    pub to: Recipient,
    pub dialog: Dialog,
    pub choices: Vec<Choice>,
    /// The dialog may only just have been drawn.
    pub is_new: bool,
}

/// What a request came to.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Whether the gate may take its next step.
    Leave(bool),
    Command(Result<Effect, Denial>),
    /// It is on record, and asks for no answer.
    Noted,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub actions: Vec<Action>,
    pub log: Vec<LogEntry>,
    /// One for each request, in their order.
    pub verdicts: Vec<Verdict>,
    /// The mail that has left the mailbox.
    pub settled: Vec<(MailId, SessionKey, Outcome)>,
    /// The answers to dialogs that have arrived, or never will.
    pub answered: Vec<(NeedId, Result<String, Denial>)>,
    /// The machine should not go to sleep for being idle.
    pub stay_awake: bool,
    /// When to decide again even if nothing happens.
    pub wake: Option<Timestamp>,
}
