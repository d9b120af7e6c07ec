//! `brain setup`

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use super::{folder, status};
use crate::act;
use crate::cli::{Context, in_force, output, service, state};
use crate::host::{file, tmux};
use crate::model::{Cadence, Charter, Command, Exit, Pacer, Span};
use crate::service::{Manager, Native};

/// Start a brain, or repair or change one; its notes are never overwritten
///
/// An option that you leave out stays as it was, but for the two that start with --no.
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc brain setup tower --interval 10m")]
pub struct Setup {
    #[arg(value_parser = super::name)]
    name: String,
    /// Between heartbeats; or five cron fields, in local time [default: 15m]
    #[arg(long, alias = "cron")]
    interval: Option<Cadence>,
    /// Once no session has stirred for this long, only a question wakes it [default: 60m]
    #[arg(long)]
    idle_pause: Option<Span>,
    /// Start no session, and print the command that does
    #[arg(long)]
    no_spawn: bool,
    /// Nudge it only when you run `brain heartbeat`
    #[arg(long)]
    no_heartbeat: bool,
    /// Make this session the brain, with the permissions that it has
    #[arg(long)]
    session: Option<String>,
}

impl Setup {
    pub async fn run(self, context: &Context) -> Result<()> {
        // A slow daemon must not pass for none, whose brain would then be started a second time.
        let look = async || {
            let daemon = in_force::snapshot(context, state::PATIENCE).await?;
            let view =
                state::look_with(context, || in_force::policy(context, daemon.as_ref())).await?;
            ensure!(
                view.health.is_some() || daemon.is_none(),
                "the daemon has stopped answering; run setup again"
            );
            Ok(view)
        };
        let view = look().await?;
        state::refuse_agents(context).await?;
        let (name, dir) = (&self.name, context.dirs.brain(&self.name));
        if let Some(wanted) = &self.session {
            view.memory.find(wanted)?;
        }
        context.dirs.create_state()?;
        let unwritable = || format!("cannot write in {}", dir.display());
        file::private_dir(&dir).with_context(unwritable)?;
        // Two set-ups at once would each start a session.
        let turn = file::open_dir(&dir)?;
        turn.try_lock()
            .map_err(|_| Exit::Failed.because(format!("{name} is being set up already")))?;
        folder::write(&dir, name).with_context(unwritable)?;

        let (view, manager) = (look().await?, Native::find(&context.dirs).await);
        let before = view.memory.fleet.brains.get(name);
        let old = before.map(|brain| &brain.charter);
        let is_live = before
            .and_then(|it| view.memory.sessions.get(&it.session?))
            .is_some_and(|it| it.is_live());
        let cadence = self
            .interval
            .or(old.map(|it| it.cadence.clone()))
            .unwrap_or(Cadence::Every(Span::mins(15)));
        let every = match cadence {
            Cadence::Every(span) if !self.no_heartbeat && manager.check().is_ok() => {
                Some(span.std())
            }
            _ => None,
        };
        let around = std::env::var("TMUX").ok().and_then(|variable| tmux::socket_of(&variable));
        let charter = Charter {
            dir: dir.canonicalize()?,
            pacer: every
                .map_or(if self.no_heartbeat { Pacer::Hand } else { Pacer::Daemon }, |_| {
                    Pacer::Timer
                }),
            cadence,
            idle_pause: self.idle_pause.or(old.map(|it| it.idle_pause)).unwrap_or(Span::hours(1)),
            socket: around.unwrap_or_else(|| tmux::socket_dir().join("default")),
            adopted: self.session.is_some() || (is_live && old.is_some_and(|it| it.adopted)),
        };
        // In this order, the timer and the daemon never both keep time.
        if every.is_none() {
            manager.unschedule(name).await?;
        }
        let appoint =
            |session| Command::Appoint { name: name.clone(), charter: charter.clone(), session };
        state::carry_out(context, appoint(self.session.clone())).await?;
        if let Some(every) = every {
            manager.schedule(name, &service::spec(context)?, every).await?;
        }

        let launch = act::brain::launch(name, &charter.dir);
        let is_running = async || {
            let memory = look().await?.memory;
            let session =
                memory.fleet.brains.get(name).and_then(|it| memory.sessions.get(&it.session?));
            anyhow::Ok(session.is_some_and(|session| session.is_live()))
        };
        let mut notes = Vec::new();
        match (is_running().await?, self.no_spawn) {
            (true, _) if charter.adopted => notes.push("It keeps its own permissions, so it may ask before it runs fleet-atc. Its nudges point it to its instructions.".into()),
            (true, _) => {}
            (false, true) => {
                let words = shlex::try_join(launch.words.iter().map(String::as_str))?;
                notes.push(format!("To start it, run this in tmux:\n  cd {} && {words}", shlex::try_quote(&charter.dir.to_string_lossy())?));
            }
            (false, false) => {
                let policy = view.policy(context)?;
                act::brain::start(name, &charter, &launch, &policy).await.context("the brain is set up, but its session is not ready (run setup again when this is put right)")?;
                for _ in 0..50 {
                    if is_running().await? {
                        break;
                    }
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                // With no daemon, this puts its session on record.
                state::carry_out(context, appoint(None)).await?;
            }
        }
        if self.no_heartbeat {
            let patience = view.policy(context)?.settings.brain.patience;
            notes.push(format!("A question waits up to {patience} for you to run `fleet-atc brain heartbeat {name}`, and then goes to the phone."));
        }
        status::show(context, &look().await?, name).await?;
        notes.push(format!(
            "Tell it what you would decide at the end of {}.",
            output::short_path(&dir.join("CLAUDE.md"), &context.dirs.home)
        ));
        notes.iter().for_each(|note| context.out.note(note));
        Ok(())
    }
}
