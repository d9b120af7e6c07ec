//! Finds the host that a command or a question is for, and takes it there.

use std::time::Duration;

use futures_util::future::join_all;
use itertools::Itertools;
use tokio::sync::oneshot;

use super::Call;
use crate::control::Reply;
use crate::daemon::Daemon;
use crate::model::{
    Caller, Command, Denial, Done, Exit, HostName, Load, NeedId, NeedKind, OnHost, PaneId,
    ProcessId, SessionKey, turn_down,
};
use crate::view::pages::{Named, Names};
use crate::{decide, host};

/// For a send or an answer, whose outcome takes a while. It is less than its verb waits.
const DELIVERY: Duration = Duration::from_secs(50);
const QUERY: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Here,
    On(HostName),
    Everywhere,
}

impl Daemon {
    pub(in crate::daemon) fn place_of_host(&self, host: HostName) -> Place {
        if host == self.memory().hub.name { Place::Here } else { Place::On(host) }
    }

    /// A key or a pane with no host is this host's. A name may be any host's, if it is only one's.
    /// `None` if no session is known to have it.
    pub(in crate::daemon) fn locate(&self, wanted: &str) -> Result<Option<Place>, Denial> {
        let (memory, wanted) = (self.memory(), wanted.trim());
        let (own, lower) = (memory.named(wanted), wanted.to_lowercase());
        let is_own = own.as_ref().map_or_else(|why| why.exit == Exit::Usage, |_| true);
        if let Some((_, host)) = HostName::split(wanted).filter(|_| !is_own) {
            return Ok(Some(self.place_of_host(host)));
        }
        let is_id =
            SessionKey::try_from(lower.clone()).is_ok() || PaneId::try_from(lower.clone()).is_ok();
        let Some(link) = self.link().filter(|_| !is_id) else {
            return Ok(is_own.then_some(Place::Here));
        };
        let pages = memory.hub.hosts.keys().flat_map(|&host| link.pages(host).into_values());
        let rows = Vec::from_iter(pages.flat_map(|it| {
            serde_json::from_str(it.get()).map_or(Vec::new(), |it: Names| it.sessions)
        }));
        let id =
            |it: &Named| it.status.id.as_ref().map(|id| id.0.to_lowercase()).unwrap_or_default();
        let mut found = Vec::from_iter(
            rows.iter().filter(|it| it.status.name.to_lowercase() == lower || id(it) == lower),
        );
        if found.is_empty() && !is_own {
            let title = |it: &Named| it.status.title.as_ref().map(|it| it.to_lowercase());
            found.extend(rows.iter().filter(|it| title(it).as_ref() == Some(&lower)));
        }
        if found.is_empty() && lower.len() >= 4 && memory.find(wanted).is_err() {
            found.extend(rows.iter().filter(|it| id(it).starts_with(&lower)));
        }
        let found = found.iter().filter_map(|it| Some((it.status.key.host?, it.is_live)));
        let own =
            is_own.then(|| (memory.hub.name, own.is_err() || own.is_ok_and(|it| it.is_live())));
        let hosts = Vec::from_iter(
            own.into_iter()
                .chain(found)
                .max_set_by_key(|it| it.1)
                .into_iter()
                .map(|it| it.0)
                .unique(),
        );
        if hosts.len() > 1 {
            let each = hosts.iter().map(|host| format!("{wanted}@{host}")).join(" or ");
            turn_down!(Usage, "{wanted:?} is on several hosts; write {each}");
        }
        Ok(hosts.first().map(|&host| self.place_of_host(host)))
    }

    /// An id with no host is this host's. If that is no question and another host's is, the host has
    /// most likely been left off, and the answer must not become a prompt here.
    fn refuse_likely_slip(&self, id: NeedId) -> Result<(), Denial> {
        let memory = self.memory();
        let is_asked_here =
            memory.needs.get(&id).is_some_and(|it| it.fields.kind != NeedKind::Idle);
        let Some(link) = self.link().filter(|_| !is_asked_here) else { return Ok(()) };
        let asks = |host: &&HostName| {
            let pages = link
                .pages(**host)
                .into_values()
                .filter_map(|it| serde_json::from_str::<Names>(it.get()).ok());
            pages.flat_map(|it| it.needs).any(|it| it.id == id && it.kind.is_question())
        };
        let theirs =
            memory.hub.hosts.keys().filter(asks).map(|host| format!("{id}@{host}")).join(" or ");
        if !theirs.is_empty() {
            let own = memory.hub.name;
            turn_down!(
                Usage,
                "{id} is no question on this host; write {theirs}, or {id}@{own} if you do mean this host's"
            );
        }
        Ok(())
    }

    pub(in crate::daemon) fn place_of(&self, command: &mut Command) -> Result<Place, Denial> {
        let may_cross = command.may_cross_hub();
        let host = match command {
            Command::Pause { session: None, .. } | Command::Resume { session: None } => {
                return Ok(if self.memory().hub.hosts.is_empty() {
                    Place::Here
                } else {
                    Place::Everywhere
                });
            }
            Command::Answer { need, .. } => {
                let id = need.parse::<OnHost<NeedId>>().ok();
                id.filter(|it| it.host.is_none())
                    .map(|it| self.refuse_likely_slip(it.id))
                    .transpose()?;
                id.and_then(|it| it.host)
            }
            Command::Remedy { need, .. } => need.host,
            _ => {
                let Some(wanted) = command.session_mut() else { return Ok(Place::Here) };
                let is_here = !may_cross && self.memory().find(wanted).is_ok();
                return Ok(if is_here { None } else { self.locate(wanted)? }.unwrap_or(Place::Here));
            }
        };
        Ok(host.map_or(Place::Here, |host| self.place_of_host(host)))
    }

    /// Its reply, or why there is none.
    pub(in crate::daemon) fn call(
        &self,
        host: HostName,
        call: &Call,
    ) -> impl Future<Output = Reply> + use<> {
        let patience = match call {
            Call::Command(
                _,
                Command::Send { .. } | Command::Answer { .. } | Command::Remedy { .. },
            ) => DELIVERY,
            Call::Query(_) => QUERY,
            _ => Duration::ZERO,
        };
        let call_of = self.link().map(|link| link.call(host));
        let (obstacle, body) =
            (self.memory().hub.obstacle(host, host::now()), serde_json::to_vec(call));
        async move {
            let (Some(call), None, Ok(body)) = (call_of, &obstacle, body) else {
                return Reply::Denied(
                    obstacle.unwrap_or(Exit::Missing.because("this host has no hub")),
                );
            };
            let reply = call
                .make(&body, patience)
                .await
                .map_err(|error| Exit::Missing.because(format!("{host} {error}")));
            let unread = |_| Exit::Failed.because(format!("the reply of {host} cannot be read"));
            reply
                .and_then(|it| serde_json::from_slice(&it).map_err(unread))
                .unwrap_or_else(Reply::Denied)
        }
    }

    pub(in crate::daemon) fn call_each(
        &self,
        hosts: Vec<HostName>,
        call: &Call,
    ) -> impl Future<Output = Vec<(HostName, Reply)>> + use<> {
        let calls = Vec::from_iter(hosts.iter().map(|&host| self.call(host, call)));
        async { hosts.into_iter().zip(join_all(calls).await).collect() }
    }

    pub(in crate::daemon) fn other_hosts(&self) -> Vec<HostName> {
        self.memory().hub.hosts.keys().copied().collect()
    }

    /// Answers a verb from beside the loop.
    pub(in crate::daemon) fn answer_later(
        &mut self,
        to: oneshot::Sender<Reply>,
        reply: impl Future<Output = Reply> + Send + 'static,
    ) {
        self.tasks.start(reply, |reply| {
            let _ = to.send(reply.unwrap_or_else(|why| Reply::Denied(Exit::Failed.because(why))));
            None
        });
    }

    /// An agent stays an agent. One that is not on record has no key to show.
    fn caller(&self, agent: Option<ProcessId>) -> Caller {
        let (memory, Some(process)) = (self.memory(), agent) else { return Caller::Person };
        let id = memory
            .live()
            .find(|it| it.seen.process == process)
            .map(|it| it.key)
            .unwrap_or_default();
        let key = OnHost { host: Some(memory.hub.name), id };
        Caller::AgentElsewhere { key, is_brain: memory.brain_name(id).is_some() }
    }

    pub(in crate::daemon) fn relay(
        &mut self,
        host: HostName,
        agent: Option<ProcessId>,
        mut command: Command,
        to: oneshot::Sender<Reply>,
    ) {
        let known = self.memory().hub.hosts.get(&host);
        if known.is_some() && !command.may_cross_hub() {
            return drop(to.send(Reply::Denied(decide::stays_at_home())));
        }
        if let (Command::Limit { deadline: Some(at), .. }, Some(known)) = (&mut command, known) {
            *at = at.checked_add(known.skew).unwrap_or(*at);
        }
        let reply = self.call(host, &Call::Command(self.caller(agent), command));
        self.answer_later(to, async move {
            let mut reply = reply.await;
            match &mut reply {
                Reply::Sent(receipt) => {
                    (receipt.key.host, receipt.name) =
                        (Some(host), format!("{}@{host}", receipt.name))
                }
                Reply::Done(Done { key: Some(key), .. }) => key.host = Some(host),
                Reply::Done(done) => done.message = format!("On {host}: {}", done.message),
                _ => {}
            }
            reply
        });
    }

    /// Returns where this host's own verdict goes. It fails if a host that may be at work was not reached.
    pub(in crate::daemon) fn relay_to_all(
        &mut self,
        command: Command,
        to: oneshot::Sender<Reply>,
    ) -> oneshot::Sender<Reply> {
        let (hub, (own, verdict)) = (&self.memory().hub, oneshot::channel());
        let is_busy = |it: &crate::model::KnownHost| {
            it.silent_since.is_none() || (it.state.load == Load::AtWork && !it.state.is_stopped)
        };
        let (busy, name) =
            (Vec::from_iter(hub.hosts.iter().filter(|it| is_busy(it.1)).map(|it| *it.0)), hub.name);
        let others = self.call_each(self.other_hosts(), &Call::Command(Caller::Person, command));
        self.answer_later(to, async move {
            let (own, others) = tokio::join!(verdict, others);
            let (mut lines, mut exit) = (Vec::new(), None);
            for (host, reply) in own.map(|it| (name, it)).into_iter().chain(others) {
                lines.push(match reply {
                    Reply::Done(done) => format!("On {host}: {}", done.message),
                    other => {
                        let denial = other.into_denial();
                        exit =
                            exit.or((host == name || busy.contains(&host)).then_some(denial.exit));
                        format!("Not on {host}: {denial}.")
                    }
                });
            }
            let message = lines.join("\n");
            exit.map_or_else(
                || Reply::Done(Done { message: message.clone(), key: None }),
                |exit| Reply::Denied(exit.because(&message)),
            )
        });
        own
    }
}
