//! Several hosts in one view: the pages that each puts on the hub, and how the others read them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::hosts::check;
use super::overview::Overview;
use super::quota::QuotaView;
use super::session::SessionView;
use super::source::Source;
use crate::model::{
    Counts, Denial, HostName, NeedFields, NeedId, NeedKind, OnHost, SessionId, SessionKey, text,
};

/// A change to one session sends its whole page again.
const ROWS: u64 = 16;
pub const FIRST_PAGE: u64 = 0;
/// From here on they hold the needs of no session.
const LOOSE_PAGES: u64 = 1 << 32;

#[derive(Default, Serialize, Deserialize)]
pub struct Page {
    /// The first page has this and nothing else.
    pub head: Option<Head>,
    pub sessions: Vec<SessionView>,
    pub needs: Vec<NeedFields>,
}

#[derive(Serialize, Deserialize)]
pub struct Head {
    pub counts: Counts,
    problems: Vec<String>,
    is_paused: bool,
    /// Those with no figure. The others are in the host's state.
    quotas: Vec<QuotaView>,
}

/// As much of a page as it takes to find a session by its name, or a need by its id.
#[derive(Deserialize)]
pub struct Names {
    pub sessions: Vec<Named>,
    pub needs: Vec<Numbered>,
}

#[derive(Deserialize)]
pub struct Numbered {
    pub id: NeedId,
    pub kind: NeedKind,
}

#[derive(Deserialize)]
pub struct Named {
    pub status: Identity,
    pub is_live: bool,
}

#[derive(Deserialize)]
pub struct Identity {
    pub key: OnHost<SessionKey>,
    pub id: Option<SessionId>,
    pub name: String,
    pub title: Option<String>,
}

impl Source<'_> {
    /// `overview` is this host's, with the sessions that it lists.
    pub fn pages(self, mut overview: Overview) -> BTreeMap<u64, Page> {
        overview.for_others();
        // Each host finds the faults of the hub for itself.
        overview.problems.retain(|it| !self.memory.hub.problems.contains(it));
        overview.quotas.retain(|it| it.unknown.is_some());
        let Overview { sessions, needs, problems, pause, quotas, .. } = overview;
        let counts = Counts { problems: problems.len(), ..self.memory.counts(self.now) };
        let head = Some(Head { counts, problems, is_paused: pause.is_some(), quotas });
        let mut pages = BTreeMap::from([(FIRST_PAGE, Page { head, ..Page::default() })]);
        for mut session in sessions {
            session.transcript = None;
            session.last_words = session.last_words.map(|it| text::clip(&it, 300));
            pages.entry(1 + session.key.id.0 / ROWS).or_default().sessions.push(session);
        }
        for need in needs {
            let number = need.key.map_or(LOOSE_PAGES + need.id.0 / ROWS, |key| 1 + key.0 / ROWS);
            pages.entry(number).or_default().needs.push(need);
        }
        pages
    }
}

impl Overview {
    pub fn own_host(&self) -> HostName {
        self.hosts.first().map(|it| it.name).unwrap_or_default()
    }

    /// Every id says whose it is, and nothing is left that would name a pane or a conversation of the reader's.
    pub fn for_others(&mut self) {
        let host = Some(self.own_host());
        for session in &mut self.sessions {
            session.status.key.host = host;
            session.status.parent.iter_mut().for_each(|it| it.host = host);
            (session.pane, session.conversations) = Default::default();
        }
        self.needs.iter_mut().for_each(|it| it.host = host);
        self.quotas.iter_mut().for_each(|it| it.is_elsewhere = true);
    }

    pub fn add(&mut self, host: HostName, Page { head, sessions, needs }: Page) {
        // An id with no host would be taken for one of ours.
        self.sessions.extend(
            sessions.into_iter().filter(|it| it.key.host == Some(host) && it.pane.is_none()),
        );
        self.needs.extend(needs.into_iter().filter(|it| it.host == Some(host)));
        let Some(Head { problems, is_paused, quotas, .. }) = head else { return };
        self.problems.extend(problems.iter().map(|it| format!("on {host}, {it}")));
        self.paused_hosts.extend(is_paused.then_some(host));
        self.quotas.extend(quotas);
    }

    /// Takes away all that is not this host's, or is not to be asked of it.
    pub fn narrow_to(&mut self, host: HostName) -> Result<(), Denial> {
        check(&self.hosts, host)?;
        let own = self.own_host();
        self.sessions.retain(|it| it.host == host);
        self.needs.retain(|it| it.host.unwrap_or(own) == host);
        self.quotas.retain(|it| it.hosts.contains(&host));
        Ok(())
    }
}
