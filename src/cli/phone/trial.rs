//! Tests a channel through the daemon if one runs, since a terminal can reach what a service cannot.

use std::time::Duration;

use anyhow::Result;

use crate::channel;
use crate::cli::{Context, state};
use crate::control::{self, Health, Reply, Request};
use crate::model::{Posted, Trial};
use crate::policy::{Channel, Policy};

/// Longer than a channel's secrets and its request can take together.
const PATIENCE: Duration = Duration::from_secs(150);

#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    Daemon,
    Terminal,
}

impl Sender {
    /// A daemon that reads another policy will never use these channels.
    pub fn given(context: &Context, daemon: Option<&Health>) -> Sender {
        let is_ours = daemon.is_some_and(|health| health.policy_path == context.source.path);
        if is_ours { Sender::Daemon } else { Sender::Terminal }
    }

    pub async fn find(context: &Context) -> Result<Sender> {
        match control::ask(&context.dirs.state, &Request::Health, state::PATIENCE).await? {
            Some(Reply::Health(health)) => Ok(Sender::given(context, Some(&health))),
            None => Ok(Sender::Terminal),
            Some(other) => Err(state::unexpected(other)),
        }
    }

    /// For a channel that is in the policy.
    pub async fn test(
        self,
        context: &Context,
        channel: &Channel,
        policy: &Policy,
    ) -> Result<Posted> {
        self.send(context, Trial::Known(channel.id()), channel, policy).await
    }

    pub async fn send(
        self,
        context: &Context,
        trial: Trial,
        channel: &Channel,
        policy: &Policy,
    ) -> Result<Posted> {
        if self == Sender::Terminal {
            return Ok(channel::test(channel, policy).await);
        }
        match control::ask(&context.dirs.state, &Request::Test(trial), PATIENCE).await? {
            Some(Reply::Tested(result)) => Ok(result),
            Some(other) => Err(state::unexpected(other)),
            None => Err(state::no_daemon().into()),
        }
    }
}

impl std::fmt::Display for Sender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Sender::Daemon => "the daemon",
            Sender::Terminal => "this terminal",
        })
    }
}
