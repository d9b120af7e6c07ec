//! Answers a verb's read from the last turn's memory.

use super::Daemon;
use super::message::Read;
use crate::control::{Health, PROTOCOL, Reply};
use crate::host;

impl Daemon {
    pub(super) fn read(&self, Read(select, caller): Read) {
        let agent = || self.runner.agent_of(caller.pid?);
        let reply = match select.map(|select| self.runner.view().overview(&select, agent())) {
            None => Reply::Health(self.health()),
            Some(Ok(overview)) => Reply::Overview((overview, self.health()).into()),
            Some(Err(denial)) => Reply::Denied(denial),
        };
        let _ = caller.reply.send(reply);
    }

    fn health(&self) -> Health {
        Health {
            protocol: PROTOCOL,
            pid: nix::unistd::getpid().as_raw(),
            last_scan: self.runner.last_scan.unwrap_or_default(),
            starts: self.memory().install.starts,
            summary: self.memory().summary(host::now()),
            is_metered: self.meter.worker.count().is_whole(),
            binary: self.binary,
            openfleet: self.runner.dirs.openfleet.clone(),
            policy_path: self.source.path.clone(),
            policy_digest: self.runner.policy.digest(),
            policy: self.runner.policy.text.clone(),
            reload_error: self.troubles.reload.clone(),
            sleep_refusal: self.troubles.sleep.clone(),
        }
    }
}
