//! `brain`

mod folder;
mod setup;
mod status;

use anyhow::{Context as _, Result};
pub use status::checked;

use super::{Context, client, look, stop};
use crate::model::{BrainSetup, Command, HeartbeatSource, text};
use crate::service::{Manager, Native};
use crate::store::Extent;
use crate::view::{BrainView, Select};

/// Have a supervising agent answer the questions that need no person
#[derive(clap::Subcommand)]
#[command(after_help = "Example: fleet-atc brain setup tower")]
pub enum Brain {
    Setup(setup::Setup),
    /// Say how a brain is doing; exits 3 if it cannot take a question
    #[command(after_help = "Example: fleet-atc brain status tower")]
    Status {
        /// It can be left out if there is only one
        #[arg(value_parser = name)]
        name: Option<String>,
    },
    /// List the brains
    #[command(after_help = "Example: fleet-atc brain list")]
    List,
    /// End a brain and its timer; its notes stay
    #[command(after_help = "Example: fleet-atc brain teardown tower")]
    Teardown {
        #[arg(value_parser = name)]
        name: String,
        /// Delete its folder too, with its notes and your own
        #[arg(long)]
        purge: bool,
    },
    /// Nudge a brain, if anything is new; its timer runs this
    #[command(after_help = "Example: fleet-atc brain heartbeat tower")]
    Heartbeat {
        #[arg(value_parser = name)]
        name: String,
    },
}

/// It becomes part of a path, a unit's name and a tmux session's.
fn name(written: &str) -> Result<String, &'static str> {
    let name = written.trim().to_lowercase();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    let rule = "a name is up to 32 letters, digits, - and _, and starts with a letter or a digit";
    (name.len() <= 32 && starts_well && name.chars().all(is_plain)).then_some(name).ok_or(rule)
}

impl Brain {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Brain::Setup(setup) => setup.run(context).await,
            Brain::Status { name } => status::one(context, name).await,
            Brain::List => status::all(context, &look::at(context, Select::None).await?).await,
            Brain::Teardown { name, purge } => teardown(context, name, purge).await,
            Brain::Heartbeat { name } => client::order(context, Command::Heartbeat { name }).await,
        }
    }
}

/// A timer would fail at every beat once the service has gone, so any later daemon keeps time
/// instead. Returns a line for each brain.
pub async fn without_timers(context: &Context, manager: &Native, dry_run: bool) -> Result<String> {
    let stored = look::stored(context, look::any_policy(context), Extent::Common);
    let unknown = "If there is a brain, its timer stays until `fleet-atc brain teardown`";
    let brains = match stored.and_then(|local| Ok(local.overview(&Select::None)?)) {
        Ok(view) => view.brains,
        Err(error) => return Ok(format!("\n{unknown}: {error:#}")),
    };
    let mut lines = String::new();
    for BrainView { status, setup, .. } in brains {
        let name = status.name;
        lines += &format!(
            "\nThe brain {name} stays, with no timer; `fleet-atc brain teardown {name}` ends it."
        );
        if setup.heartbeat_source == HeartbeatSource::Timer && !dry_run {
            manager.unschedule(&name).await?;
            let setup = BrainSetup { heartbeat_source: HeartbeatSource::Daemon, ..setup };
            let appoint = Command::SetUpBrain { name, setup, session: None };
            if let Err(error) = client::carry_out(context, appoint).await {
                lines += &format!(
                    " To use it again, run `brain setup` once this is put right: {error:#}"
                );
            }
        }
    }
    Ok(lines)
}

async fn teardown(context: &Context, name: String, purge: bool) -> Result<()> {
    let done = client::carry_out(context, Command::TearDownBrain { name: name.clone() }).await?;
    Native::find(&context.dirs).await.unschedule(&name).await?;
    let (mut words, dir) = (done.message.clone(), context.dirs.brain(&name));
    stop::outcome(context, done).await?;
    let place = text::short_path(&dir, &context.dirs.home);
    if purge && dir.exists() {
        std::fs::remove_dir_all(&dir).with_context(|| format!("cannot delete {place}"))?;
        words += &format!(" Deleted {place}.");
    } else if dir.exists() {
        words += &format!(" Its notes stay in {place}; --purge deletes them.");
    }
    context.out.done(&words)
}
