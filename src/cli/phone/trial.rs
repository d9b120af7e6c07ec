//! Tests a channel through the daemon if one runs, since a terminal can reach what a service cannot.

use std::time::Duration;

use anyhow::Result;

use crate::channel;
use crate::cli::{Context, client};
use crate::control::{Health, Reply, Request};
use crate::model::{Posted, TestChannel};
use crate::policy::{Channel, Policy};

/// Longer than a channel's secrets and its request can take together.
const PATIENCE: Duration = Duration::from_secs(150);

#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Sender {
    #[strum(to_string = "the daemon")]
    Daemon,
    #[strum(to_string = "this terminal")]
    Terminal,
}

impl Sender {
    /// A daemon that reads another policy will never use these channels.
    pub fn given(context: &Context, daemon: Option<&Health>) -> Sender {
        let is_ours = daemon.is_some_and(|health| health.policy_path == context.source.path);
        if is_ours { Sender::Daemon } else { Sender::Terminal }
    }

    pub async fn find(context: &Context) -> Result<Sender> {
        Ok(Sender::given(context, client::find(context, client::PATIENCE).await?.as_ref()))
    }

    /// For a channel that is in the policy.
    pub async fn test(
        self,
        context: &Context,
        channel: &Channel,
        policy: &Policy,
    ) -> Result<Posted> {
        self.send(context, TestChannel::Known(channel.id()), channel, policy).await
    }

    pub async fn send(
        self,
        context: &Context,
        trial: TestChannel,
        channel: &Channel,
        policy: &Policy,
    ) -> Result<Posted> {
        if self == Sender::Terminal {
            return Ok(channel::test(channel, policy).await);
        }
        match client::request(context, Request::Test(trial), PATIENCE).await? {
            Reply::Tested(result) => Ok(result),
            other => Err(client::unexpected(other)),
        }
    }
}
