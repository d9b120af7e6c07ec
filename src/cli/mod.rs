//! The command line: one file for each verb, and the rendering that they share.

mod cost;
mod doctor;
mod explain;
mod limit;
mod log;
mod logging;
mod needs;
mod output;
mod pause;
mod policy;
mod presence;
mod run;
mod send;
mod service;
mod spend;
mod state;
mod status;
mod stop;
mod watchdog;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use output::Output;

use crate::host::dirs::Dirs;
use crate::model::{Denial, Exit};
use crate::policy::Source;

/// Gets a fleet of unattended coding agents through the night.
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP)]
struct Cli {
    /// Read this policy in place of ~/.config/fleet-atc/policy.toml
    #[arg(long, global = true, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    verb: Verb,
}

const AFTER_HELP: &str = "\
A SESSION is a key (s12), a name, a pane id (%3), a session id or the start of one.
Exit codes: 0 done, 1 failed, 2 bad usage or value, 3 not found or not delivered, 4 refused.";

#[derive(Subcommand)]
enum Verb {
    Run(run::Run),
    #[command(visible_alias = "standup")]
    Status(status::Status),
    Needs(needs::Needs),
    Explain(explain::Explain),
    Log(log::Log),
    Pause(pause::Pause),
    Resume(pause::Resume),
    Away(presence::Away),
    Back(presence::Back),
    Send(send::Send),
    Stop(stop::Stop),
    Cost(cost::Cost),
    Limit(limit::Limit),
    #[command(subcommand)]
    Policy(policy::Policy),
    #[command(subcommand)]
    Service(service::Service),
    Watchdog(watchdog::Watchdog),
    Doctor(doctor::Doctor),
}

/// What every verb starts with.
struct Context {
    dirs: Dirs,
    source: Source,
    out: Output,
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let out = Output { json: cli.json };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(dispatch(cli, out));
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        result
    });
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error.is::<output::Closed>() {
        return ExitCode::SUCCESS;
    }
    if let Some(&output::Reported(exit)) = error.downcast_ref() {
        return ExitCode::from(exit as u8);
    }
    out.error(&format!("{error:#}"));
    ExitCode::from(error.downcast_ref::<Denial>().map_or(Exit::Failed, |denial| denial.exit) as u8)
}

async fn dispatch(cli: Cli, out: Output) -> Result<()> {
    let dirs = Dirs::of_user()?;
    let source = Source {
        named: cli.policy.is_some(),
        path: std::path::absolute(cli.policy.unwrap_or_else(|| dirs.policy()))?,
        home: dirs.home.clone(),
    };
    let context = &Context { dirs, source, out };
    match cli.verb {
        Verb::Run(verb) => verb.run(context).await,
        Verb::Status(verb) => verb.run(context).await,
        Verb::Needs(verb) => verb.run(context).await,
        Verb::Explain(verb) => verb.run(context).await,
        Verb::Log(verb) => verb.run(context).await,
        Verb::Pause(verb) => verb.run(context).await,
        Verb::Resume(verb) => verb.run(context).await,
        Verb::Away(verb) => verb.run(context).await,
        Verb::Back(verb) => verb.run(context).await,
        Verb::Send(verb) => verb.run(context).await,
        Verb::Stop(verb) => verb.run(context).await,
        Verb::Cost(verb) => verb.run(context).await,
        Verb::Limit(verb) => verb.run(context).await,
        Verb::Policy(verb) => verb.run(context),
        Verb::Service(verb) => verb.run(context).await,
        Verb::Watchdog(verb) => verb.run(context).await,
        Verb::Doctor(verb) => verb.run(context).await,
    }
}
