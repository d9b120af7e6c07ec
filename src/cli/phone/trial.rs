//! Tests a channel through the daemon if one runs, since a terminal can reach what a service cannot.

use std::time::Duration;

use anyhow::Result;

use jiff::Timestamp;

use crate::cli::{Context, client};
use crate::control::{Health, Reply, Request};
use crate::model::{Posted, TestChannel};
use crate::policy::{Channel, Policy};
use crate::{channel, host};

/// Longer than a channel's secrets and its request can take together.
const PATIENCE: Duration = Duration::from_secs(150);

#[derive(Clone, Copy, PartialEq, strum::Display, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sender {
    #[strum(to_string = "the daemon")]
    Daemon,
    #[strum(to_string = "this terminal")]
    Terminal,
}

fn note_path(context: &Context, channel: &Channel) -> std::path::PathBuf {
    context.dirs.state.join(format!("tested/{}.json", channel.id().0))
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
        let result = self.send(context, TestChannel::Known(channel.id()), channel, policy).await?;
        if result.failure().is_none() && result != Posted::Skipped {
            self.note_success(context, channel);
        }
        Ok(result)
    }

    /// For `doctor`, since a daemon keeps track only of the channels that it has in force.
    pub fn note_success(self, context: &Context, channel: &Channel) {
        let note = serde_json::json!((self, host::now())).to_string();
        let write =
            |()| Ok(host::file::replace_durably(&note_path(context, channel), note.as_bytes())?);
        // Without the note, `doctor` only asks for another test.
        let _: Result<()> = context.dirs.create_state().and_then(write);
    }

    pub fn last_success(context: &Context, channel: &Channel) -> Option<(Sender, Timestamp)> {
        serde_json::from_str(&host::file::read_text(note_path(context, channel)).ok()?).ok()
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
