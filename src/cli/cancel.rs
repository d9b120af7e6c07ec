//! `cancel`

use anyhow::Result;

use super::{Context, client};
use crate::model::{Command, QueuedParts, WorkCommand};

/// Take back what is queued for a session: its goal, its sequences and its waiting messages
///
/// `status` shows these. A turn that is under way goes on. An agent may cancel only the sequences
/// that it has started.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  fleet-atc cancel api\n  fleet-atc cancel --all --steps")]
pub struct Cancel {
    /// A key, a name, a pane id, a session id or the start of one
    #[arg(required_unless_present = "all")]
    session: Option<String>,
    /// For every session
    #[arg(long, conflicts_with = "session")]
    all: bool,
    /// Only the goal
    #[arg(long)]
    goal: bool,
    /// Only the steps of sequences
    #[arg(long)]
    steps: bool,
    /// Only the messages from `send` and `broadcast`
    #[arg(long)]
    messages: bool,
}

impl Cancel {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Cancel { session, goal, steps, messages, .. } = self;
        let is_all = !(goal || steps || messages);
        let parts = QueuedParts {
            goal: goal || is_all,
            steps: steps || is_all,
            messages: messages || is_all,
        };
        client::change(context, Command::Work(WorkCommand::Cancel { session, parts })).await
    }
}
