//! The texts that wait, by their ids and by their sessions.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Mail, MailId, SessionKey};

/// Only `readdress` may change whose a mail is.
#[derive(Clone, Debug, Default, PartialEq, derive_more::Deref)]
pub struct Mailbox {
    #[deref]
    all: BTreeMap<MailId, Mail>,
    index: BTreeSet<(SessionKey, MailId)>,
}

impl From<BTreeMap<MailId, Mail>> for Mailbox {
    fn from(all: BTreeMap<MailId, Mail>) -> Mailbox {
        Mailbox { index: all.iter().map(|(&id, mail)| (mail.session, id)).collect(), all }
    }
}

impl Mailbox {
    /// Oldest first.
    pub fn of(&self, key: SessionKey) -> impl Iterator<Item = &Mail> {
        self.index.range((key, MailId(0))..=(key, MailId(u64::MAX))).map(|(_, id)| &self.all[id])
    }

    pub fn insert(&mut self, id: MailId, mail: Mail) {
        self.remove(&id);
        self.index.insert((mail.session, id));
        self.all.insert(id, mail);
    }

    pub fn remove(&mut self, id: &MailId) -> Option<Mail> {
        let mail = self.all.remove(id)?;
        self.index.remove(&(mail.session, *id));
        Some(mail)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&MailId, &mut Mail) -> bool) {
        self.extract(|id, mail| !keep(id, mail));
    }

    /// Takes out those that are meant.
    pub fn extract(
        &mut self,
        is_meant: impl FnMut(&MailId, &mut Mail) -> bool,
    ) -> Vec<(MailId, Mail)> {
        let taken = Vec::from_iter(self.all.extract_if(.., is_meant));
        taken.iter().for_each(|(id, mail)| _ = self.index.remove(&(mail.session, *id)));
        taken
    }

    pub fn get_mut(&mut self, id: &MailId) -> Option<&mut Mail> {
        self.all.get_mut(id)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Mail> {
        self.all.values_mut()
    }

    pub fn readdress(&mut self, from: SessionKey, to: SessionKey) {
        self.values_mut().filter(|mail| mail.session == from).for_each(|mail| mail.session = to);
        *self = std::mem::take(&mut self.all).into();
    }
}

#[test]
fn a_session_s_mail_is_found_after_every_change() {
    let (mut mailbox, [one, two]) = (Mailbox::default(), [1, 2].map(SessionKey));
    for (id, session) in (1..).zip([one, two, one, two, one]) {
        mailbox.insert(MailId(id), Mail { session, text: id.to_string(), ..Mail::default() });
    }
    let texts = |mailbox: &Mailbox, key| mailbox.of(key).map(|it| &*it.text).collect::<String>();
    mailbox.retain(|id, _| id.0 != 3);
    mailbox.remove(&MailId(4));
    assert_eq!([one, two].map(|key| texts(&mailbox, key)), ["15", "2"]);
    mailbox.readdress(two, one);
    assert_eq!([one, two].map(|key| texts(&mailbox, key)), ["125", ""]);
}
