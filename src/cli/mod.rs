//! The command line: one file for each verb, and the rendering that they share.

mod answer;
mod brain;
mod broadcast;
mod cancel;
mod client;
mod cost;
mod doctor;
mod escalate;
mod explain;
mod fleet;
mod goal;
mod help;
mod hook;
mod hooks;
mod hosts;
mod hub;
mod limit;
mod log;
mod logging;
mod look;
mod manual;
mod needs;
mod output;
mod pause;
mod phone;
mod plugin;
mod policy;
mod presence;
mod quota;
mod report;
mod revive;
mod run;
mod send;
mod sequence;
mod service;
mod setup;
mod spend;
mod status;
mod stop;
mod table;
mod targets;
mod top;
mod watchdog;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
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
    /// `--format json` is the same as --json
    #[arg(long, global = true, value_enum, ignore_case = true, conflicts_with = "json")]
    format: Option<Format>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Cli {
    fn wants_json(&self) -> bool {
        self.json || self.format == Some(Format::Json)
    }
}

const AFTER_HELP: &str = "\
Example: fleet-atc setup && fleet-atc top

A SESSION is a key (s12), a name, a title, a pane id (%3), a session id or the start of one; api@dev is api on the host dev.
Exit codes: 0 done, 1 failed, 2 bad usage or value, 3 not found or not delivered, 4 refused.";

#[derive(Subcommand)]
enum Verb {
    Setup(setup::Setup),
    Run(run::Run),
    #[command(visible_alias = "standup")]
    Status(status::Status),
    Top(top::Top),
    Report(report::Report),
    Needs(needs::Needs),
    Explain(explain::Explain),
    Log(log::Log),
    Pause(pause::Pause),
    Resume(pause::Resume),
    Away(presence::Away),
    Back(presence::Back),
    Send(send::Send),
    Answer(answer::Answer),
    Escalate(escalate::Escalate),
    Broadcast(broadcast::Broadcast),
    Sequence(sequence::Sequence),
    Cancel(cancel::Cancel),
    Goal(goal::Goal),
    Stop(stop::Stop),
    Revive(revive::Revive),
    Cost(cost::Cost),
    Quota(quota::Quota),
    Limit(limit::Limit),
    Fleet(fleet::Fleet),
    #[command(subcommand)]
    Hub(hub::Hub),
    #[command(subcommand)]
    Brain(brain::Brain),
    #[command(subcommand)]
    Plugin(plugin::Plugin),
    Hooks(hooks::Hooks),
    Hook(hook::Hook),
    #[command(subcommand)]
    Policy(policy::Policy),
    #[command(subcommand)]
    Service(service::Service),
    #[command(subcommand)]
    Phone(phone::Phone),
    Watchdog(watchdog::Watchdog),
    Doctor(doctor::Doctor),
    Completions(manual::Completions),
    Man(manual::Man),
}

/// What every verb starts with.
#[derive(Clone)]
struct Context {
    dirs: Dirs,
    source: Source,
    out: Output,
}

impl Context {
    fn of(cli: &Cli) -> Result<Context> {
        let dirs = Dirs::of_user()?;
        let source = Source {
            named: cli.policy.is_some(),
            path: std::path::absolute(cli.policy.clone().unwrap_or_else(|| dirs.policy()))?,
            home: dirs.home.clone(),
        };
        Ok(Context { dirs, source, out: Output { json: cli.wants_json(), ..Output::default() } })
    }

    fn muted(&self) -> Context {
        Context { out: Output { muted: true, ..self.out }, ..self.clone() }
    }
}

/// Two verbs have exit codes that are not ours to choose: 2 from a hook would block the agent, and
/// OpenFleet's reference tool keeps 2 for a bad value.
fn misuse(error: &clap::Error) -> ExitCode {
    // The grouped list of verbs takes time to make, so it is made only for what may show it.
    let is_help = matches!(
        error.kind(),
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
    );
    let grouped = is_help.then(|| help::grouped(Cli::command()).try_get_matches().err()).flatten();
    let _ = grouped.as_ref().unwrap_or(error).print();
    let matches = Cli::command().ignore_errors(true).try_get_matches().ok();
    let is_value = matches!(error.kind(), ErrorKind::ValueValidation | ErrorKind::InvalidValue);
    ExitCode::from(match matches.as_ref().and_then(|matches| matches.subcommand_name()) {
        _ if !error.use_stderr() => 0,
        Some("hook") => 0,
        Some("fleet") if !is_value => Exit::Failed as u8,
        _ => Exit::Usage as u8,
    })
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return misuse(&error),
    };
    if let Verb::Hook(hook) = &cli.verb {
        return Context::of(&cli).map_or(ExitCode::SUCCESS, |context| hook.run(&context));
    }
    // The reference tool's errors are plain text, even with --json.
    let out = Output {
        json: cli.wants_json() && !matches!(cli.verb, Verb::Fleet(_)),
        ..Output::default()
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(dispatch(cli));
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
    let advice = if crate::store::is_damage(&error) {
        "; the next daemon to start sets a damaged database aside, and says what is lost"
    } else {
        ""
    };
    out.error(&format!("{error:#}{advice}"));
    ExitCode::from(exit_of(&error) as u8)
}

fn exit_of(error: &anyhow::Error) -> Exit {
    error.downcast_ref::<Denial>().map_or(Exit::Failed, |denial| denial.exit)
}

async fn dispatch(cli: Cli) -> Result<()> {
    let context = &Context::of(&cli)?;
    match cli.verb {
        Verb::Setup(verb) => verb.run(context).await,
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
        Verb::Answer(verb) => verb.run(context).await,
        Verb::Phone(verb) => verb.run(context).await,
        Verb::Escalate(verb) => verb.run(context).await,
        Verb::Broadcast(verb) => verb.run(context).await,
        Verb::Sequence(verb) => verb.run(context).await,
        Verb::Cancel(verb) => verb.run(context).await,
        Verb::Goal(verb) => verb.run(context).await,
        Verb::Brain(verb) => verb.run(context).await,
        Verb::Stop(verb) => verb.run(context).await,
        Verb::Revive(verb) => verb.run(context).await,
        Verb::Cost(verb) => verb.run(context).await,
        Verb::Quota(verb) => verb.run(context).await,
        Verb::Limit(verb) => verb.run(context).await,
        Verb::Fleet(verb) => verb.run(context).await,
        Verb::Hub(verb) => verb.run(context).await,
        Verb::Plugin(verb) => verb.run(context).await,
        Verb::Hooks(verb) => verb.run(context).await,
        Verb::Hook(_) => unreachable!("it runs with no runtime"),
        Verb::Policy(verb) => verb.run(context),
        Verb::Service(verb) => verb.run(context).await,
        Verb::Watchdog(verb) => verb.run(context).await,
        Verb::Doctor(verb) => verb.run(context).await,
        Verb::Top(verb) => verb.run(context),
        Verb::Report(verb) => verb.run(context).await,
        Verb::Completions(verb) => verb.run(context),
        Verb::Man(verb) => verb.run(context),
    }
}
