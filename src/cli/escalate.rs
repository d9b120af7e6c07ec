//! `escalate`

use anyhow::Result;

use super::{Context, client};
use crate::model::Command;

/// Pass a question on to the person's phone; meant for agents
///
/// With a need's id it sends that need, with your reason. With text alone it opens a need of your
/// session's, and the person's answer comes back to you as a message.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet-atc escalate k7 \"both would work, and it is hard to undo\"\n  fleet-atc escalate \"Which staging account may I use?\""
)]
pub struct Escalate {
    #[arg(required = true, value_name = "[NEED] TEXT")]
    words: Vec<String>,
}

impl Escalate {
    pub async fn run(self, context: &Context) -> Result<()> {
        client::order(context, Command::Escalate { words: self.words }).await
    }
}
