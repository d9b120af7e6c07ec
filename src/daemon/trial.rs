//! Sends a test for a verb, since the daemon's environment and network are the ones that count.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::requests::Pending;
use super::{Daemon, Event, identify};
use crate::control::Reply;
use crate::model::{Caller, ChannelId, Denial, Exit, Posted, Trial};
use crate::policy::{Channel, Policy, Secret};
use crate::{channel, decide};

impl Daemon {
    /// A refusal is answered at once, and a test when it has been tried.
    pub(super) fn test(
        &mut self,
        pid: Option<i32>,
        trial: Trial,
        reply: oneshot::Sender<Reply>,
    ) -> Option<Pending> {
        let found = match pid.map(|pid| identify(pid, &self.memory)) {
            Some(Caller::Person | Caller::Phone) => self.find(trial),
            Some(Caller::Agent(key)) => Err(decide::refusal(self.memory.sessions.get(&key)?)),
            None => Err(Exit::Refused.because("the daemon cannot tell who is calling")),
        };
        let (channel, policy) = match found {
            Ok(found) => found,
            Err(denial) => return Some(Pending::Reply(Reply::Denied(denial), reply)),
        };
        let in_force = Arc::ptr_eq(&policy, &self.policy).then(|| channel.id());
        self.beside(async move { channel::test(&channel, &policy).await }, |result| {
            Some(Event::Tested(in_force, result.unwrap_or_else(Posted::failed), reply))
        });
        None
    }

    fn find(&self, trial: Trial) -> Result<(Channel, Arc<Policy>), Denial> {
        let within =
            |policy: Arc<Policy>, id: &ChannelId| Some((policy.channel(id)?.clone(), policy));
        match trial {
            // One that has been added to the file since is found there.
            Trial::Known(id) => match within(self.policy.clone(), &id) {
                Some(found) => Ok(found),
                None => within(self.source.load()?.into(), &id).ok_or_else(|| {
                    Exit::Missing.because(format!("the daemon's policy has no channel {}", id.0))
                }),
            },
            Trial::New(entry) => {
                let policy = self.source.with_text(&entry)?;
                // A caller must not make the daemon run a command or read a file for it.
                let is_plain = policy.secrets().all(|it| matches!(it, Secret::Literal(_)));
                let channel = policy.settings.channels.last().filter(|_| is_plain).cloned();
                let unfit = || {
                    Exit::Usage.because("a test takes one channel, with its secrets written out")
                };
                Ok((channel.ok_or_else(unfit)?, policy.into()))
            }
        }
    }
}
