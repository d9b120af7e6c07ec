//! Writes, beside the loop and from a copy of the memory, the scheduled report and what a chat or a
//! verb has asked to see.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::ready;
use jiff::Timestamp;

use crate::act::launch;
use crate::control::{Query, Reply};
use crate::daemon::Daemon;
use crate::daemon::guard::PANICKED;
use crate::daemon::hub::Call;
use crate::decide::{self, Core, Input};
use crate::host::{self, dirs::Dirs};
use crate::model::{
    ChannelId, ChatList, Denial, Exit, HostName, Inquiry, SessionKey, Span, WriteUp,
};
use crate::observe::meter::{Accounts, Meter};
use crate::policy::Policy;
use crate::store::Ledger;
use crate::view::{
    Limits, LimitsQuery, Source, chat::Chat, cost::By, describe_quotas, report::Report,
};

/// A person waits, so a longer backlog of transcripts is left to the daemon's own meter.
const COUNTS_FOR: Duration = Duration::from_secs(5);

pub struct Desk {
    dirs: Dirs,
    policy: Arc<Policy>,
    core: Core,
    accounts: Accounts,
}

impl Desk {
    fn meter(&self) -> Result<Meter> {
        let (mut meter, began) = (Meter::new(Ledger::open(&self.dirs.ledger())?), Instant::now());
        meter.sweep(&self.accounts)?;
        while meter.backlog() > 0 && began.elapsed() < COUNTS_FOR {
            meter.advance(1, &self.policy)?;
        }
        Ok(meter)
    }

    pub async fn report(self, since: Timestamp) -> Result<Report, String> {
        self.write(move |it, dirs, meter| Report::of(since, None, &dirs.database(), meter, it))
            .await
    }

    /// The meter is opened only if there is something to count.
    pub async fn limits(self, query: LimitsQuery) -> Result<Limits, Denial> {
        let limits = move || {
            let count = |starts: &_| self.meter()?.tallies(starts, &self.policy);
            Source::new(&self.core, &self.policy, host::now()).limits(query, count)
        };
        let limits = tokio::task::spawn_blocking(limits)
            .await
            .map_err(|_| Exit::Failed.because(PANICKED))?;
        limits.map_err(|error| {
            error.downcast().unwrap_or_else(|it| Exit::Failed.because(format!("{it:#}")))
        })
    }

    pub async fn write<T: Send + 'static>(
        self,
        text: impl FnOnce(Source, &Dirs, &mut Meter) -> Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let write = move || {
            let mut meter = self.meter()?;
            text(Source::new(&self.core, &self.policy, host::now()), &self.dirs, &mut meter)
        };
        let written = tokio::task::spawn_blocking(write).await.map_err(|_| PANICKED)?;
        written.map_err(|error| format!("{error:#}"))
    }
}

impl Daemon {
    pub(super) fn write_up(&mut self, what: WriteUp) {
        match what {
            WriteUp::Asked(channel, inquiry) => self.reply(channel, inquiry),
            WriteUp::Scheduled { since } => {
                let failed = |why| format!("The report could not be made: {why}");
                self.tasks.run(self.report(since), move |it| {
                    Input::Report(it.flatten().map_or_else(failed, |it| it.short()))
                });
            }
        }
    }

    /// Of all hosts.
    fn report(&self, since: Timestamp) -> impl Future<Output = Result<Report, String>> + use<> {
        let query = Call::Query(Query::Report(Span::between(since, host::now())));
        let (own, others) = (self.desk().report(since), self.call_each(self.other_hosts(), &query));
        async {
            let (own, others) = tokio::join!(own, others);
            Ok(own?.with(others.into_iter().map(|(host, it)| (host, it.into_report())).collect()))
        }
    }

    fn lists(
        &self,
        channel: &ChannelId,
        list: ChatList,
    ) -> impl Future<Output = Vec<(HostName, String)>> + use<> {
        let (memory, address) = (self.memory(), self.address_of(channel).unwrap_or_default());
        let own = (
            memory.hub.name,
            decide::chat_list(list, memory, &self.runner.policy, channel, host::now()),
        );
        let others = self.call_each(self.other_hosts(), &Call::List(address, list));
        let words = |reply| match reply {
            Reply::Done(done) => done.message,
            other => format!("{}.", other.into_denial()),
        };
        async move {
            [own]
                .into_iter()
                .chain(others.await.into_iter().map(|(host, it)| (host, words(it))))
                .collect()
        }
    }

    pub(in crate::daemon) fn desk(&self) -> Desk {
        let (dirs, policy) = (self.runner.dirs.clone(), self.runner.policy.clone());
        let accounts = self.runner.observer.accounts(&policy);
        Desk { dirs, policy, core: Core::new(self.memory().clone()), accounts }
    }

    fn reply(&mut self, channel: ChannelId, inquiry: Inquiry) {
        let Some(chat) = self.runner.policy.channel(&channel).map(Chat::of) else { return };
        let name = |key: SessionKey| self.memory().session(key).map_or("", |it| &it.seen.name);
        let (title, text) = match inquiry {
            Inquiry::List(list) => (
                list.to_string(),
                self.lists(&channel, list).map(move |it| Ok(chat.lists(&it))).boxed(),
            ),
            Inquiry::Screen(key) => {
                let (pane, policy) =
                    (chat.pane(self.runner.view(), key), self.runner.policy.clone());
                let screen = async move { Ok(chat.screen(&launch::rows(&pane?).await?, &policy)) };
                (format!("the screen of {}", name(key)), screen.boxed())
            }
            Inquiry::Explain(key) => (
                name(key).into(),
                self.desk()
                    .write(move |it, dirs, meter| chat.explain(it, dirs, meter, key))
                    .boxed(),
            ),
            Inquiry::Cost(period) => {
                let own =
                    self.desk().write(move |it, _, meter| it.costs(By::Session, period, meter));
                let others = self
                    .call_each(self.other_hosts(), &Call::Query(Query::Costs(By::Session, period)));
                let costs = async move {
                    let (own, others) = tokio::join!(own, others);
                    Ok(chat.cost(&own?.with(
                        others.into_iter().map(|(host, it)| (host, it.into_costs())).collect(),
                    )))
                };
                ("cost".into(), costs.boxed())
            }
            Inquiry::Quota => (
                "quota".into(),
                ready(Ok(describe_quotas(&self.runner.view().quotas_everywhere()))).boxed(),
            ),
            Inquiry::Report => {
                let report = self.report(self.runner.view().usual_report_start());
                ("report".into(), report.map(move |it| Ok(chat.report(&it?))).boxed())
            }
        };
        self.tasks.run(text, move |text| {
            let text = text.flatten().unwrap_or_else(|why| format!("That cannot be shown: {why}."));
            Input::WrittenUp(channel, title, text)
        });
    }
}
