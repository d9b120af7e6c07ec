//! Who started a one-shot run, and the restart loop that such runs can make.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Failure, ProcessId, Span};

/// How a one-shot run came to be started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    /// The session whose tool started it.
    pub owner: Option<ProcessId>,
    /// From its parent up to the first interactive shell or manager.
    pub ancestors: Vec<Ancestor>,
    /// When that shell had last read from its terminal. It reads nothing while it runs a loop.
    pub input_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ancestor {
    pub process: ProcessId,
    pub kind: AncestorKind,
    /// Its program, with the name of its script.
    pub label: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AncestorKind {
    /// An interactive one, which goes on to its next command if a job is suspended.
    Shell,
    /// A shell that runs a script or a command line.
    Script,
    Program,
    /// Cron, a service manager, a tmux server or an agent: it starts much else too.
    #[default]
    Manager,
}

/// The one-shot runs that a session is made of. More than one are a restart loop.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runs {
    pub count: u32,
    /// When the first began.
    pub since: Timestamp,
    /// That of the latest.
    pub origin: Origin,
    /// What starts them, once there have been two.
    pub launcher: Option<Ancestor>,
    /// The kind of its nearest ancestor that is still there.
    pub waits_on: AncestorKind,
    /// No further run can follow.
    pub is_over: bool,
    /// The latest error, and since when every run has ended in one.
    pub failing: Option<(Timestamp, Failure)>,
}

impl AncestorKind {
    /// The longest gap between two runs of one loop.
    pub fn longest_gap(self) -> Span {
        match self {
            AncestorKind::Shell | AncestorKind::Script => Span::hours(1),
            AncestorKind::Program => Span::mins(15),
            AncestorKind::Manager => Span::mins(2),
        }
    }
}

impl Origin {
    /// What started both this run and an earlier one, unless a person came between them.
    pub fn launcher_shared_with(&self, earlier: &Origin) -> Option<&Ancestor> {
        let is_shared =
            |it: &&Ancestor| earlier.ancestors.iter().any(|old| old.process == it.process);
        let launcher = self.ancestors.iter().find(is_shared)?;
        (launcher.kind != AncestorKind::Shell || self.input_at == earlier.input_at)
            .then_some(launcher)
    }
}

impl Runs {
    pub fn is_loop(&self) -> bool {
        self.count > 1
    }
}
