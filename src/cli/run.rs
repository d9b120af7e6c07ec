//! `run`

use anyhow::Result;

use super::{Context, logging};
use crate::daemon;

/// Run the daemon in the foreground
///
/// SIGHUP reloads the policy; SIGTERM or Ctrl-C ends it.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc run --dry-run")]
pub struct Run {
    /// Say what would be done; type, push and store nothing
    #[arg(long)]
    dry_run: bool,
}

impl Run {
    pub async fn run(self, context: &Context) -> Result<()> {
        logging::start(context.out.json);
        daemon::run(&context.dirs, context.source.clone(), self.dry_run).await
    }
}
