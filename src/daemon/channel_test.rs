//! Sends a test for a verb, since the daemon's environment and network are the ones that count.

use std::sync::Arc;

use super::Daemon;
use super::message::{Connection, Message, unknown_caller};
use crate::channel;
use crate::control::Reply;
use crate::model::{ChannelId, Denial, Exit, Posted, TestChannel};
use crate::policy::{Channel, Policy, Secret};
use crate::view::Select;

impl Daemon {
    /// A refusal is answered at once, and a test when it has been tried.
    pub(super) fn test(&mut self, wanted: TestChannel, Connection { pid, reply, .. }: Connection) {
        let found = pid.ok_or_else(unknown_caller).and_then(|pid| {
            let agent =
                self.runner.view().overview(&Select::None, self.runner.agent_of(pid))?.agent;
            agent.map_or_else(|| self.find(wanted), |(_, refusal)| Err(refusal))
        });
        let (channel, policy) = match found {
            Ok(found) => found,
            Err(denial) => return drop(reply.send(Reply::Denied(denial))),
        };
        let in_force = Arc::ptr_eq(&policy, &self.runner.policy).then(|| channel.id());
        self.tasks.start(async move { channel::test(&channel, &policy).await }, |result| {
            Some(Message::Tested(in_force, result.unwrap_or_else(Posted::failed), reply))
        });
    }

    fn find(&self, wanted: TestChannel) -> Result<(Channel, Arc<Policy>), Denial> {
        let within =
            |policy: Arc<Policy>, id: &ChannelId| Some((policy.channel(id)?.clone(), policy));
        match wanted {
            // One that has been added to the file since is found there.
            TestChannel::Known(id) => match within(self.runner.policy.clone(), &id) {
                Some(found) => Ok(found),
                None => within(self.source.load()?.into(), &id).ok_or_else(|| {
                    Exit::Missing.because(format!("the daemon's policy has no channel {}", id.0))
                }),
            },
            TestChannel::New(entry) => {
                let policy = self.source.with_text(&entry)?;
                // A caller must not make the daemon run a command or read a file for it.
                let is_plain = policy.secrets().all(|it| matches!(it, Secret::Literal(_)));
                let channel = policy.settings.channels.last().filter(|_| is_plain).cloned();
                let rule = "a test takes one channel, with its secrets written out";
                Ok((channel.ok_or(Exit::Usage.because(rule))?, policy.into()))
            }
        }
    }
}
