//! Answers what another host asks.

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::control::{Query, Reply};
use crate::daemon::Daemon;
use crate::daemon::requests::Asker;
use crate::decide::{self, Request};
use crate::model::{Caller, ChannelId, ChatList, Command, Denial, Done, Exit, Incoming, Role};
use crate::view::Select;
use crate::view::explain::LOG_ENTRIES;
use crate::{host, store};

/// A `String` is the address of a two-way channel. No verb can make one of these itself, since
/// they say who is calling.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Command(Caller, Command),
    Query(Query),
    List(String, ChatList),
    Claim(String, Incoming),
    Phone(String, Incoming, Role),
}

pub enum Served {
    /// In the turn.
    Judged(Request, Asker),
    /// After it.
    Read(Call, oneshot::Sender<Reply>),
}

impl Daemon {
    fn channel_at(&self, address: &str) -> Result<ChannelId, Denial> {
        let channel = self.link().and_then(|link| link.channels().remove(address));
        channel.ok_or_else(|| {
            Exit::Missing.because(format!(
                "{} does not have this channel in its policy",
                self.memory().hub.name
            ))
        })
    }

    /// `None` for a call that has had its answer, or is too late for one.
    pub(in crate::daemon) fn take_call(
        &mut self,
        body: &Bytes,
        expires: Timestamp,
        to: oneshot::Sender<Vec<u8>>,
    ) -> Option<Served> {
        let (reply, answer) = oneshot::channel();
        self.tasks.start(answer, |reply| {
            to.send(serde_json::to_vec(&reply.ok()?.ok()?).ok()?).ok().and(None)
        });
        let (name, call) = (self.memory().hub.name, serde_json::from_slice(body));
        let served =
            match call {
                _ if host::now() > expires => Err(Exit::Missing
                    .because(format!("{name} got to it too late, and has done nothing"))),
                Err(_) => {
                    self.link()?.complain("for this host is no call that it knows".into());
                    Err(Exit::Usage.because(format!("{name} cannot read the call")))
                }
                Ok(Call::Command(caller, command)) => Ok(Request::Relayed(caller, command.into())),
                Ok(Call::Phone(address, incoming, role)) => {
                    self.channel_at(&address).map(|it| Request::Phone(it, incoming.into(), role))
                }
                Ok(read) => return Some(Served::Read(read, reply)),
            };
        match served {
            Ok(request) => Some(Served::Judged(request, Asker::Verb(reply))),
            Err(denial) => reply.send(Reply::Denied(denial)).ok().and(None),
        }
    }

    pub(in crate::daemon) fn read_for_host(&mut self, call: Call, to: oneshot::Sender<Reply>) {
        let (host, failed) =
            (self.memory().hub.name, |why| Reply::Denied(Exit::Failed.because(why)));
        let reply = match call {
            Call::Query(Query::Costs(by, period)) => {
                let costs = self.desk().write(move |it, _, meter| it.costs(by, period, meter));
                return self.answer_later(to, async move {
                    costs.await.map_or_else(failed, |it| Reply::Costs(it.into()))
                });
            }
            Call::Query(Query::Report(length)) => {
                let report = self.desk().report(host::now() - length);
                let part = async move {
                    report.await.map_or_else(failed, |it| Reply::Report(it.into_part(host).into()))
                };
                return self.answer_later(to, part);
            }
            Call::Query(Query::Session(wanted)) => self.one_session(wanted),
            Call::Claim(address, incoming) => self
                .channel_at(&address)
                .map(|it| Reply::Claim(decide::claim(self.memory(), &it, &incoming))),
            Call::List(address, list) => self.channel_at(&address).map(|channel| {
                let message = decide::chat_list(
                    list,
                    self.memory(),
                    &self.runner.policy,
                    &channel,
                    host::now(),
                );
                Reply::Done(Done { message, key: None })
            }),
            Call::Command(..) | Call::Phone(..) => return,
        };
        let _ = to.send(reply.unwrap_or_else(Reply::Denied));
    }

    fn one_session(&mut self, wanted: String) -> Result<Reply, Denial> {
        let mut overview = self.runner.view().overview(&Select::One(wanted), None)?;
        let key = overview.sessions.first().map(|it| it.key.id);
        let query = store::Query { session: key, limit: Some(LOG_ENTRIES), ..Default::default() };
        let log = store::read_log(&self.runner.dirs.database(), &query).unwrap_or_default();
        overview.log = log.into_iter().map(|row| row.1).collect();
        overview.needs.retain(|it| it.key == key);
        self.add_spend(&mut overview);
        overview.for_others();
        Ok(Reply::Session(overview.into()))
    }
}
