//! The one machine by which a session, or a member of a fleet, is stopped.
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    CeilingId, Launch, Membership, NeedKind, Origin, ProcessId, Recipient, Scope, SessionKey, Span,
};

/// Each stage is on record before its key or signal, so that an exit is never taken for a loss.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stop {
    /// Unset if a person asked for the stop, or its ceiling has been lifted since.
    pub hold: Option<Hold>,
    pub stage: StopStage,
    /// The runs that are suspended for it. A launcher like `xargs -P` has several.
    pub held_runs: Vec<ProcessId>,
    /// An order is under way. Not stored: a restart ends it.
    pub busy: bool,
}

/// A reached ceiling's hold on one session: nothing automatic is sent to it, and no turn is let run.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub ceiling: CeilingId,
    pub scope: Scope,
    /// `Budget` or `Deadline`.
    pub kind: NeedKind,
    /// Which ceiling was reached, and how to lift it.
    pub reason: String,
    pub remedy: String,
    /// When the ceiling was reached.
    pub at: Timestamp,
    /// Its ceiling ended at this deadline, so only a person lifts it.
    pub lasts_from: Option<Timestamp>,
    /// It had a turn running or pending.
    pub affected: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StopStage {
    /// It spends nothing, or only on a person's own prompt.
    Held {
        interrupted_at: Option<Timestamp>,
        /// The end of the grace for such a prompt.
        spared_until: Option<Timestamp>,
    },
    /// Until it has been quiet for a moment.
    Interrupting {
        since: Timestamp,
        tries: u8,
        tried_at: Option<Timestamp>,
        /// What kept the last key from going in.
        obstacle: Option<String>,
    },
    /// Until its end has been seen.
    Ending { since: Timestamp, why: EndReason },
    /// It spends no more.
    Ended { at: Timestamp, why: EndReason, how: End },
    /// It is tried again at `retry_at`.
    Failed { why: EndReason, error: String, retry_at: Timestamp },
}

/// Why an interrupt will not do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum EndReason {
    #[error("a person asked for it")]
    ByHand,
    #[error("its brain was torn down")]
    BrainRemoved,
    #[error("it cannot be interrupted")]
    NoControls,
    #[error("it could not be interrupted ({0})")]
    Obstacle(String),
    #[error("it went on after being interrupted")]
    WentOn,
    #[error("it started again by itself")]
    Restarted,
    #[error("its loop started another run")]
    NextRun,
    /// OpenFleet's rule 6.
    #[error("it is {0}")]
    Member(Membership),
}

/// What an ending came to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// With where the text in its input box was saved.
    Exited { draft: Option<PathBuf> },
    /// Its work was ended inside a process that serves other sessions too.
    LeftOpen,
    /// An exit might have lost a draft.
    Suspended,
    /// The next run of its loop is suspended, and the loop waits for it.
    LoopHeld(ProcessId),
    /// Its loop was an interactive shell's, and got a Ctrl-C.
    LoopBroken,
}

/// The stop of a member that is no watched session.
#[derive(Clone, Debug, PartialEq)]
pub struct MemberStop {
    pub place: Membership,
    pub stop: Stop,
}

/// Whom an order is for.
#[derive(Clone, Debug, PartialEq)]
pub enum StopSubject {
    Session(SessionKey),
    Member(Membership),
}

/// All that is needed for one step of a session's stop.
#[derive(Clone, Debug, PartialEq)]
pub struct StopOrder {
    pub key: SessionKey,
    pub step: StopStep,
    pub to: Recipient,
    /// It waits while a person is typing, until then at most.
    pub yields_until: Option<Timestamp>,
    /// The engine's own command for ending it, in place of a signal.
    pub stop_command: Option<Arc<Launch>>,
    pub kill_after: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StopStep {
    Interrupt,
    End(EndReason),
    /// Hold back the next run that is started as the last one was.
    HoldLoop {
        origin: Origin,
        /// Runs that began earlier are not meant.
        since: Timestamp,
        /// Unset if a run in any directory is meant.
        dir: Option<PathBuf>,
        /// The runs that are suspended already, for any session.
        held: Vec<ProcessId>,
    },
}

/// How an order went.
#[derive(Clone, Debug, PartialEq)]
pub enum StopResult {
    /// The key went in; the meter and the session's files will say whether it worked.
    Interrupted,
    Ended(End),
    /// Nothing was done: the loop has started no run, or the order was called off.
    NoRun,
    Failed(String),
}

impl Stop {
    pub fn held(hold: Hold) -> Stop {
        Stop { hold: Some(hold), ..Stop::default() }
    }

    /// Set once it has been decided that an interrupt will not do.
    pub fn end_reason(&self) -> Option<&EndReason> {
        match &self.stage {
            StopStage::Held { .. } | StopStage::Interrupting { .. } => None,
            StopStage::Ending { why, .. }
            | StopStage::Ended { why, .. }
            | StopStage::Failed { why, .. } => Some(why),
        }
    }

    pub fn end(&self) -> Option<&End> {
        match &self.stage {
            StopStage::Ended { how, .. } => Some(how),
            _ => None,
        }
    }

    pub fn is_by_hand(&self) -> bool {
        self.end_reason().is_some_and(EndReason::is_by_hand)
    }

    /// Those of its times that are never in the future.
    pub fn times(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        let times = match &mut self.stage {
            StopStage::Held { interrupted_at, .. } => [interrupted_at.as_mut(), None],
            StopStage::Interrupting { since, tried_at, .. } => [Some(since), tried_at.as_mut()],
            StopStage::Ending { since: at, .. } | StopStage::Ended { at, .. } => [Some(at), None],
            StopStage::Failed { .. } => [None, None],
        };
        times.into_iter().flatten().chain(self.hold.as_mut().map(|hold| &mut hold.at))
    }

    /// Its spending has not been seen to end.
    pub fn is_unfinished(&self) -> bool {
        !matches!(self.stage, StopStage::Held { .. } | StopStage::Ended { .. })
    }
}

impl StopStage {
    pub const AT_REST: StopStage = StopStage::Held { interrupted_at: None, spared_until: None };
}

impl Default for StopStage {
    fn default() -> StopStage {
        StopStage::AT_REST
    }
}

impl EndReason {
    pub fn is_by_hand(&self) -> bool {
        matches!(self, EndReason::ByHand | EndReason::BrainRemoved)
    }
}
