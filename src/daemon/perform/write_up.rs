//! Writes, beside the loop and from a copy of the memory, the scheduled report and what a chat has
//! asked to see.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::act::launch;
use crate::daemon::Daemon;
use crate::daemon::guard::PANICKED;
use crate::decide::{Core, Input};
use crate::host::{self, dirs::Dirs};
use crate::model::{ChannelId, Inquiry, SessionKey, WriteUp};
use crate::observe::meter::{Accounts, Meter};
use crate::policy::Policy;
use crate::store::Ledger;
use crate::view::{Source, chat::Chat, report::Report};

/// A person waits, so a longer backlog of transcripts is left to the daemon's own meter.
const COUNTS_FOR: Duration = Duration::from_secs(5);

struct Desk {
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

    async fn write(
        self,
        text: impl FnOnce(Source, &Dirs, &mut Meter) -> Result<String> + Send + 'static,
    ) -> Result<String, String> {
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
                let report = self.desk().write(move |source, dirs, meter| {
                    Ok(Report::of(since, None, &dirs.database(), meter, source)?.short())
                });
                let failed = |why| format!("The report could not be made: {why}");
                self.tasks
                    .run(report, move |it| Input::Report(it.flatten().unwrap_or_else(failed)));
            }
        }
    }

    fn desk(&self) -> Desk {
        let (dirs, policy) = (self.runner.dirs.clone(), self.runner.policy.clone());
        let accounts = self.runner.observer.accounts(&policy);
        Desk { dirs, policy, core: Core::new(self.memory().clone()), accounts }
    }

    fn reply(&mut self, channel: ChannelId, inquiry: Inquiry) {
        let Some(chat) = self.runner.policy.channel(&channel).map(Chat::of) else { return };
        let name = |key: SessionKey| self.memory().session(key).map_or("", |it| &it.seen.name);
        let (title, pane) = match inquiry {
            Inquiry::Screen(key) => {
                (format!("the screen of {}", name(key)), Some(chat.pane(self.runner.view(), key)))
            }
            Inquiry::Explain(key) => (name(key).into(), None),
            Inquiry::Cost(_) => ("cost".into(), None),
            Inquiry::Quota => ("quota".into(), None),
            Inquiry::Report => ("report".into(), None),
        };
        let desk = self.desk();
        let text = async move {
            match (inquiry, pane) {
                (_, Some(pane)) => Ok(chat.screen(&launch::rows(&pane?).await?, &desk.policy)),
                (Inquiry::Explain(key), _) => {
                    desk.write(move |it, dirs, meter| chat.explain(it, dirs, meter, key)).await
                }
                (Inquiry::Cost(period), _) => {
                    desk.write(move |it, _, meter| chat.cost(it, meter, period)).await
                }
                (Inquiry::Quota, _) => {
                    desk.write(|it, _, _| Ok(crate::view::describe_quotas(&it.quotas()))).await
                }
                _ => desk.write(move |it, dirs, meter| chat.report(it, dirs, meter)).await,
            }
        };
        self.tasks.run(text, move |text| {
            let text = text.flatten().unwrap_or_else(|why| format!("That cannot be shown: {why}."));
            Input::WrittenUp(channel, title, text)
        });
    }
}
