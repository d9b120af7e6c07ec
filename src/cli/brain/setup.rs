//! `brain setup`

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};

use super::{folder, status};
use crate::act;
use crate::cli::{Context, client, look, service};
use crate::control::Changes;
use crate::host::{file, tmux};
use crate::model::{BrainSetup, Cadence, Command, Exit, HeartbeatSource, Span, text};
use crate::service::{Manager, Native};
use crate::view::Select;

const APPEARS_WITHIN: Duration = Duration::from_secs(10);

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
        let daemon = client::in_force(context, client::PATIENCE).await?;
        let policy = std::sync::Arc::new(client::policy(context, daemon.as_ref())?);
        let look_at = async |select| {
            let view = look::with_policy(context, select, || Ok(policy.clone())).await?;
            let silent = Exit::Failed.because("the daemon has stopped answering; run setup again");
            if daemon.is_some() { view.with_daemon(silent) } else { Ok(view) }
        };
        let look = async || look_at(Select::None).await;
        look::refuse_agents(context).await?;
        let (name, dir) = (&self.name, context.dirs.brain(&self.name));
        look_at(self.session.clone().map_or(Select::None, Select::One)).await?;
        context.dirs.create_state()?;
        let unwritable = || format!("cannot write in {}", dir.display());
        file::private_dir(&dir).with_context(unwritable)?;
        // Two set-ups at once would each start a session.
        let turn = file::open_dir(&dir)?;
        turn.try_lock()
            .map_err(|_| Exit::Failed.because(format!("{name} is being set up already")))?;
        let instructions = dir.join(policy.brain_instructions());
        folder::write(&dir, name, &instructions).with_context(unwritable)?;

        let (view, manager) = (look().await?, Native::find(&context.dirs).await);
        let before = view.brain(name);
        let old = before.map(|brain| &brain.setup);
        let is_live = before.is_some_and(|it| it.status.running);
        let cadence = self.interval.or(old.map(|it| it.cadence.clone()));
        let cadence = cadence.unwrap_or(Cadence::Every(Span::mins(15)));
        let (heartbeat_source, every) = match cadence {
            _ if self.no_heartbeat => (HeartbeatSource::Hand, None),
            Cadence::Every(span) if manager.check().is_ok() => (HeartbeatSource::Timer, Some(span)),
            _ => (HeartbeatSource::Daemon, None),
        };
        let around = std::env::var("TMUX").ok().and_then(|variable| tmux::socket_of(&variable));
        let setup = BrainSetup {
            dir: dir.canonicalize()?,
            heartbeat_source,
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
            |session| Command::SetUpBrain { name: name.clone(), setup: setup.clone(), session };
        client::carry_out(context, appoint(self.session.clone())).await?;
        if let Some(every) = every {
            manager.schedule(name, &service::spec(context)?, every.std()).await?;
        }

        let launch = act::launch::of_brain(name, &setup.dir);
        let is_running =
            async || anyhow::Ok(look().await?.brain(name).is_some_and(|it| it.status.running));
        let mut notes = Vec::new();
        match (is_running().await?, self.no_spawn) {
            (true, _) if setup.adopted => notes.push("It keeps its own permissions, so it may ask before it runs fleet-atc. Its nudges point it to its instructions.".into()),
            (true, _) => {}
            (false, true) => {
                let words = shlex::try_join(launch.words.iter().map(String::as_str))?;
                notes.push(format!("To start it, run this in tmux:\n  cd {} && {words}", shlex::try_quote(&setup.dir.to_string_lossy())?));
            }
            (false, false) => {
                act::launch::start_brain(name, &setup, &launch, &policy).await.context("the brain is set up, but its session is not ready (run setup again when this is put right)")?;
                let (mut changes, began) = (Changes::new(&context.dirs.state), Instant::now());
while began.elapsed() < APPEARS_WITHIN && !is_running().await? { changes.next(Duration::from_secs(1)).await; }
                // With no daemon, this puts its session on record.
                client::carry_out(context, appoint(None)).await?;
            }
        }
        if self.no_heartbeat {
            let patience = policy.settings.brain.patience;
            notes.push(format!("A question waits up to {patience} for you to run `fleet-atc brain heartbeat {name}`, and then goes to the phone."));
        }
        status::show(context, &look().await?, name).await?;
        let place = text::short_path(&instructions, &context.dirs.home);
        notes.push(format!("Tell it what you would decide at the end of {place}."));
        notes.iter().for_each(|note| context.out.note(note));
        Ok(())
    }
}
