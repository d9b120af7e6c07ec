//! One look at the fleets and the sessions, with or without a daemon.

use anyhow::{Context as _, Result, ensure};

use crate::cli::output::Reported;
use crate::cli::{Context, client, look, spend};
use crate::daemon::Local;
use crate::model::Exit;
use crate::openfleet::Terms;
use crate::store;
use crate::view::members::Outcome;

pub struct Fleets {
    pub local: Local,
    /// A daemon is at work on these very fleets.
    pub is_watched: bool,
}

impl Fleets {
    /// For a verb that acts. It fails unless the policy and the state in force are known.
    pub async fn known(context: &Context) -> Result<Fleets> {
        Fleets::in_force(context).await.context("nothing was changed")
    }

    pub async fn in_force(context: &Context) -> Result<Fleets> {
        let daemon = client::in_force(context, client::PATIENCE).await?;
        let policy = client::policy(context, daemon.as_ref())?;
        let saved = store::read(&context.dirs.database(), store::Extent::Everything)?;
        ensure!(
            saved.bad_rows.is_empty(),
            "part of the database cannot be read; start the daemon, which sets it aside"
        );
        let mut local = Local::new(&context.dirs, policy.into(), saved);
        local.find_members().await;
        let is_watched = daemon.is_some_and(|it| it.openfleet == context.dirs.openfleet);
        Ok(Fleets { local, is_watched })
    }

    /// Good only for showing.
    pub async fn guessed(context: &Context) -> Fleets {
        let saved =
            store::read(&context.dirs.database(), store::Extent::Everything).unwrap_or_default();
        let mut local = Local::new(&context.dirs, look::any_policy(context), saved);
        local.find_members().await;
        Fleets { local, is_watched: false }
    }

    pub fn count(&mut self, context: &Context) {
        if let Err(error) = self.local.count(|local| spend::of_everything(context, local)) {
            context.out.note(&format!("Spend is not up to date: {error:#}"));
        }
    }

    pub fn caution_if_unwatched(&self, context: &Context, terms: &Terms) {
        if !self.is_watched && (terms.budget().is_some() || terms.until().is_some()) {
            let home = context.dirs.openfleet.display();
            context.out.note(&format!(
                "No daemon watches {home}, so budgets and deadlines are enforced only when you run `fleet-atc fleet tree`. Start one with `fleet-atc service install`."
            ));
        }
    }
}

/// Exit code 3, if an engine would not stop a member.
pub fn verdict(context: &Context, outcome: &Outcome) -> Result<()> {
    for (member, why) in outcome.failures().filter(|_| context.out.json) {
        context.out.note(&format!("fleet-atc: {member}: {why}"));
    }
    outcome.failures().next().map_or(Ok(()), |_| Err(Reported(Exit::Missing).into()))
}
