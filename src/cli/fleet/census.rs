//! One look at the fleets and the sessions, with or without a daemon, and at who is asking.

use std::collections::HashMap;

use anyhow::{Context as _, Result};

use crate::cli::{Context, in_force, spend, state};
use crate::decide::{self, Pass, members};
use crate::model::{Caller, Exit, Member, Memory, Observation, Stint};
use crate::observe::Observer;
use crate::openfleet::SYSOP;
use crate::policy::Policy;
use crate::store::{self, Saved};
use crate::{daemon, host};

pub struct Census {
    pub policy: Policy,
    pub observer: Observer,
    pub observation: Observation,
    /// A copy, which is never stored.
    pub memory: Memory,
    /// A daemon is at work on these very fleets.
    pub is_watched: bool,
    /// The member that is asking; unset for a person.
    pub agent: Option<String>,
    saved: Saved,
}

struct Known {
    policy: Policy,
    memory: Memory,
    is_watched: bool,
    saved: Saved,
}

impl Known {
    async fn find(context: &Context) -> Result<Known> {
        let daemon = in_force::snapshot(context, state::PATIENCE).await?;
        let policy = in_force::policy(context, daemon.as_ref())?;
        let saved = store::read(&context.dirs.database());
        Ok(match daemon {
            Some(daemon) => Known {
                policy,
                is_watched: daemon.health.openfleet == context.dirs.openfleet,
                memory: daemon.memory,
                saved: saved.unwrap_or_default(),
            },
            None => {
                let saved = saved?;
                anyhow::ensure!(
                    saved.bad_rows.is_empty(),
                    "part of the database cannot be read; start the daemon, which sets it aside"
                );
                Known::alone(policy, saved)
            }
        })
    }

    fn guess(context: &Context) -> Known {
        let policy = context.source.load().unwrap_or_else(|_| context.source.defaults());
        Known::alone(policy, store::read(&context.dirs.database()).unwrap_or_default())
    }

    fn alone(policy: Policy, saved: Saved) -> Known {
        Known { policy, memory: saved.memory.clone(), is_watched: false, saved }
    }
}

impl Census {
    /// For a verb that acts. It fails unless the policy and the state in force are known.
    pub async fn take(context: &Context) -> Result<Census> {
        let known = Known::find(context).await.context("nothing was changed")?;
        Ok(Census::of(context, known).await)
    }

    /// For one that can also just show. With an error, the census is good for nothing else.
    pub async fn take_anyway(context: &Context) -> (Census, Option<anyhow::Error>) {
        match Known::find(context).await {
            Ok(known) => (Census::of(context, known).await, None),
            Err(error) => (Census::of(context, Known::guess(context)).await, Some(error)),
        }
    }

    async fn of(context: &Context, Known { policy, memory, is_watched, saved }: Known) -> Census {
        let (observer, observation) =
            (state::observer(context, &saved.bookmarks), Observation::default());
        let mut census =
            Census { policy, observer, observation, memory, is_watched, agent: None, saved };
        census.refresh().await;
        let named = std::env::var("OPENFLEET_MEMBER").ok().filter(|id| !id.trim().is_empty());
        census.agent = named.or_else(|| census.session_asking());
        census
    }

    fn session_asking(&self) -> Option<String> {
        let Caller::Agent(key) = daemon::identify(nix::unistd::getpid().as_raw(), &self.memory)
        else {
            return None;
        };
        let session = &self.memory.sessions[&key];
        let member = session.membership.as_ref().map(|place| place.member.clone());
        member.or(session.seen.id.clone().map(|id| id.0)).or(Some(key.to_string()))
    }

    pub async fn refresh(&mut self) {
        let stints = self.observation.stints.clone();
        self.observation =
            Observation { stints, ..self.observer.once(&self.policy, &self.memory).await };
        decide::track(
            &mut Pass::new(&self.policy, host::now()),
            &mut self.memory,
            &self.observation,
        );
        members::enrol(&mut self.memory, &self.observation);
        members::widen(&self.memory, &mut self.observation);
    }

    /// A session that works on after its member ended has to be a member before it can be stopped.
    pub async fn start_successors(&mut self, context: &Context) {
        let rolls = self.observation.rolls.iter();
        let successors = Vec::from_iter(rolls.flat_map(|roll| roll.successors.clone()));
        for successor in &successors {
            let Some(fleet) = self.observer.members.fleet(&successor.fleet) else { continue };
            if let Err(error) = fleet.get().start_successor(successor, self.by()) {
                context
                    .out
                    .note(&format!("{} works on after its end: {error:#}", successor.continues));
            }
        }
        if !successors.is_empty() {
            self.refresh().await;
        }
    }

    /// Brings the members' spend up to date.
    pub fn count(&mut self, context: &Context) {
        let stints = members::all(&self.observation).map(|member| member.stint.clone());
        let stints: Vec<Stint> = stints.filter(|stint| !stint.conversations.is_empty()).collect();
        if stints.is_empty() {
            return;
        }
        let meter = spend::of_everything(context, &self.policy, &self.saved);
        match meter.and_then(|mut meter| meter.stints(&stints, &HashMap::new(), &self.policy)) {
            Ok(counted) => self.observation.stints = counted.into(),
            Err(error) => context.out.note(&format!("Spend is not up to date: {error:#}")),
        }
    }

    pub fn member(&self, fleet: &str, id: &str) -> Option<&Member> {
        members::all(&self.observation)
            .find(|member| member.place.member == id && member.place.fleet == fleet)
    }

    /// Who the lines that this verb writes are by.
    pub fn by(&self) -> &str {
        self.agent.as_deref().unwrap_or(SYSOP)
    }

    /// Rule 2.
    pub fn refuse_agents(&self, what: &str) -> Result<()> {
        let Some(agent) = &self.agent else { return Ok(()) };
        let why = format!(
            "refused: only a person may {what}, and this was run as the agent {agent} (by OPENFLEET_MEMBER, or from inside its session)"
        );
        Err(Exit::Refused.because(why).into())
    }

    pub fn caution_if_unwatched(&self, context: &Context) {
        if !self.is_watched {
            let home = context.dirs.openfleet.display();
            context.out.note(&format!(
                "No daemon watches {home}, so budgets and deadlines are enforced only when you run `fleet-atc fleet tree`. Start one with `fleet-atc service install`."
            ));
        }
    }
}
