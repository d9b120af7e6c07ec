//! What every read model is made from.

use jiff::Timestamp;

use crate::model::{Ceiling, Denial, Gauge, Memory, SessionKey};
use crate::observe::meter::Item;
use crate::policy::Policy;

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub(super) memory: &'a Memory,
    /// As the last turn found them.
    pub(super) ceilings: &'a [(Ceiling, Option<Gauge>)],
    pub policy: &'a Policy,
    pub now: Timestamp,
}

/// A time as the JSON has it.
pub fn stamp(at: Timestamp) -> String {
    format!("{at:.0}")
}

impl<'a> Source<'a> {
    pub fn new(core: &'a crate::decide::Core, policy: &'a Policy, now: Timestamp) -> Source<'a> {
        Source { memory: core.memory(), ceilings: core.ceilings(), policy, now }
    }

    /// The log outlasts the memory of a session, so a key that was once given out is taken as it is.
    pub fn logged_key(self, wanted: &str) -> Result<SessionKey, Denial> {
        let key = SessionKey::try_from(wanted.to_owned()).ok();
        let given = key.filter(|key| key.0 <= self.memory.last.session);
        given.map_or_else(|| self.memory.find(wanted).map(|session| session.key), Ok)
    }

    /// For an item of spend: what tells its session from others, and that session's name.
    pub fn spender(self) -> impl Fn(&Item) -> (String, String) + use<'a> {
        let holders = self.memory.holders();
        move |item| item.owner(holders.get(&item.conversation.id).copied())
    }
}
