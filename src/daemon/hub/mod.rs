//! The daemon's side of its link to a hub: it keeps the link as the policy says, and tells it how
//! things stand after each turn.

mod phone;
mod relay;
mod serve;

use std::collections::BTreeMap;

use bytes::Bytes;
pub use phone::Heard;
pub use relay::Place;
pub use serve::{Call, Served};

use super::Daemon;
use super::message::Message;
use crate::hub::server::Server;
use crate::hub::{Link, News};
use crate::model::{Counts, HostState, HubSighting, Spend};
use crate::observe::meter::Meter;
use crate::policy::Policy;
use crate::store::Ledger;
use crate::view::pages::{FIRST_PAGE, Page};
use crate::view::{Overview, Select, cost};
use crate::{decide, host};

pub struct Joined {
    pub link: Link,
    /// The policy that the link was made by.
    policy: std::sync::Arc<Policy>,
    runs_hub: bool,
    meter: Option<Meter>,
    /// The saves and the spend that the pages were last made from.
    paged: Option<(u64, Spend)>,
}

impl Daemon {
    /// A dry run stays away, since it would take the real daemon's place there.
    pub(super) fn follow_hub(&mut self) {
        let policy = self.runner.policy.clone();
        let is_wanted = policy.settings.hub.url.is_some() && !self.is_dry_run();
        if let Some(old) = self.hub.take_if(|it| !it.policy.has_same_hub(&policy)) {
            self.tasks.start(old.link.close(!is_wanted), |_| None);
        }
        if self.hub.is_some() || !is_wanted {
            return;
        }
        let (lines, wake) = (self.lines.clone(), self.waking.wake.clone());
        let tell = move |news| match news {
            News::Changed => wake.notify_one(),
            News::Pages => lines.changes.send_modify(|count| *count += 1),
            News::Call { body, expires, reply } => {
                drop(lines.messages.send(Message::Call(body, expires, reply)))
            }
        };
        let link = Link::start(policy.clone(), self.runner.dirs.openfleet.join("fleets"), tell);
        let runs_hub = Server::of(&self.runner.dirs).setup().is_some();
        self.hub = Some(Joined { link, policy, runs_hub, meter: None, paged: None });
    }

    pub(super) fn link(&self) -> Option<&Link> {
        self.hub.as_ref().map(|it| &it.link)
    }

    pub(super) fn see_hub(&self) -> Option<HubSighting> {
        Some(self.link()?.sighting(host::now()))
    }

    pub(super) fn tell_hub(&mut self) {
        let Some(joined) = &mut self.hub else { return };
        let basis = Some((self.saves, self.meter.worker.count().entered));
        let (has_changed, runs_hub) =
            (std::mem::replace(&mut joined.paged, basis) != basis, joined.runs_hub);
        let pages = has_changed.then(|| self.pages()).flatten();
        let channels = self.memory().notify.channels.iter();
        let deaf = channels.filter(|(_, it)| it.deaf.is_some()).map(|it| it.0.clone()).collect();
        let state = HostState { runs_hub, ..decide::host_state(self.memory()) };
        self.link().inspect(|link| link.publish(self.runner.policy.clone(), state, pages, deaf));
    }

    fn pages(&mut self) -> Option<BTreeMap<u64, Bytes>> {
        let mut overview = self.runner.view().overview(&Select::All, None).ok()?;
        self.add_spend(&mut overview);
        let pages = self.runner.view().pages(overview).into_iter();
        pages.map(|(number, page)| Some((number, serde_json::to_vec(&page).ok()?.into()))).collect()
    }

    /// If the meter cannot be read, the rows go without their spend, and its own problem says why.
    fn add_spend(&mut self, overview: &mut Overview) {
        let Some(Joined { meter, .. }) = &mut self.hub else { return };
        if meter.is_none() && self.runner.dirs.ledger().exists() {
            *meter = Ledger::open(&self.runner.dirs.ledger()).ok().map(Meter::new);
        }
        meter.take_if(|meter| {
            cost::total(meter, &self.runner.policy, &mut overview.sessions).is_err()
        });
    }

    /// Those of the other hosts that are heard.
    pub(super) fn counts_elsewhere(&self) -> impl Iterator<Item = Counts> {
        self.memory().hub.heard().filter_map(|(host, _)| {
            let page = self.link()?.pages(host).remove(&FIRST_PAGE)?;
            Some(serde_json::from_str::<Page>(page.get()).ok()?.head?.counts)
        })
    }
}
