//! Answers a verb's read from the last turn's memory.

use super::Daemon;
use super::hub::{Call, Place};
use super::message::{Connection, Read, Reading, unknown_caller};
use crate::control::{Health, PROTOCOL, Query, Reply};
use crate::host;
use crate::model::HostName;
use crate::view::{Overview, Select};

impl Daemon {
    pub(super) fn read(&mut self, Read(reading, caller): Read) {
        let reply = match reading {
            Reading::Health => Reply::Health(self.health()),
            Reading::Limits(query) => {
                let limits = self.desk().limits(query);
                return self.answer_later(caller.reply, async {
                    limits.await.map_or_else(Reply::Denied, Reply::Limits)
                });
            }
            Reading::Rehearse(sends) => match caller.pid {
                Some(pid) => Reply::Rehearsed(self.runner.rehearse(pid, sends.commands())),
                None => Reply::Denied(unknown_caller()),
            },
            Reading::Pages => {
                let pages = |host| {
                    self.link().into_iter().flat_map(move |link| link.pages(host).into_values())
                };
                let each = self
                    .other_hosts()
                    .into_iter()
                    .map(|host| (host, pages(host).map(|it| (*it).clone()).collect()));
                Reply::Pages(each.collect())
            }
            Reading::Ask(hosts, query) => {
                let replies = self.call_each(hosts, &Call::Query(query));
                return self.answer_later(caller.reply, async { Reply::Each(replies.await) });
            }
            Reading::Overview(select) => {
                let place =
                    if let Select::One(wanted) = &select { self.locate(wanted) } else { Ok(None) };
                match (place, select) {
                    (Ok(Some(Place::On(host))), Select::One(wanted)) => {
                        return self.read_elsewhere(host, wanted, caller);
                    }
                    (Ok(_), select) => self.overview(&select, caller.pid),
                    (Err(denial), _) => Reply::Denied(denial),
                }
            }
        };
        let _ = caller.reply.send(reply);
    }

    fn overview(&self, select: &Select, pid: Option<i32>) -> Reply {
        let (agent, health) = (pid.and_then(|pid| self.runner.agent_of(pid)), self.health());
        let whole = |it| {
            Reply::Overview((Overview { summary: health.summary.clone(), ..it }, health).into())
        };
        self.runner.view().overview(select, agent).map_or_else(Reply::Denied, whole)
    }

    /// It is this host's overview, with that host's session in it.
    fn read_elsewhere(&mut self, host: HostName, wanted: String, caller: Connection) {
        let (mut own, theirs) = (
            self.overview(&Select::None, caller.pid),
            self.call(host, &Call::Query(Query::Session(wanted))),
        );
        self.answer_later(caller.reply, async move {
            match (theirs.await, &mut own) {
                (Reply::Session(theirs), Reply::Overview(reply)) => {
                    (reply.0.sessions, reply.0.needs, reply.0.log) =
                        (theirs.sessions, theirs.needs, theirs.log);
                    own
                }
                (other, _) => Reply::Denied(other.into_denial()),
            }
        });
    }

    fn health(&self) -> Health {
        Health {
            protocol: PROTOCOL,
            pid: nix::unistd::getpid().as_raw(),
            last_scan: self.runner.last_scan.unwrap_or_default(),
            starts: self.memory().install.starts,
            summary: self.memory().summary(self.counts_elsewhere(), host::now()),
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
