//! All the sessions, in two parts. Those that rest are passed over by the rules that could have
//! nothing to do for them, and any change to one wakes it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Index;
use std::sync::Arc;

use itertools::{EitherOrBoth::Both, Itertools};
use jiff::Timestamp;

use crate::model::{ProcessId, Seen, Session, SessionKey};

#[derive(Clone, Debug, Default)]
pub struct Sessions {
    awake: BTreeMap<SessionKey, Box<Session>>,
    resting: BTreeMap<SessionKey, Arc<Session>>,
    /// Those that rest, each with the sighting that it was last judged by unless it has exited.
    by_process: HashMap<ProcessId, (SessionKey, Option<Seen>)>,
    /// Those that rest after a run, whose launcher could start another.
    between_runs: BTreeSet<SessionKey>,
    alarms: BTreeSet<(Timestamp, SessionKey)>,
}

impl Sessions {
    pub fn len(&self) -> usize {
        self.awake.len() + self.resting.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, key: &SessionKey) -> Option<&Session> {
        self.awake.get(key).map(Box::as_ref).or_else(|| self.resting.get(key).map(Arc::as_ref))
    }

    pub fn contains_key(&self, key: &SessionKey) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&SessionKey, &Session)> + Clone {
        let awake = self.awake.iter().map(|(key, it)| (key, &**it));
        awake.merge_by(self.resting.iter().map(|(key, it)| (key, &**it)), |a, b| a.0 < b.0)
    }

    /// In the order of their keys.
    pub fn values(&self) -> impl Iterator<Item = &Session> + Clone {
        self.iter().map(|(_, session)| session)
    }

    pub fn awake(&self) -> impl DoubleEndedIterator<Item = &Session> + Clone {
        self.awake.values().map(Box::as_ref)
    }

    pub fn resting_between_runs(&self) -> impl Iterator<Item = &Session> + Clone {
        self.between_runs.iter().map(|key| &self[key])
    }

    /// These include all of which another run can follow. In the order of their keys.
    pub fn awake_or_between_runs(&self) -> impl Iterator<Item = &Session> + Clone {
        self.awake().merge_by(self.resting_between_runs(), |a, b| a.key < b.key)
    }

    pub fn is_resting(&self, key: SessionKey) -> bool {
        self.resting.contains_key(&key)
    }

    pub fn awake_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Session> {
        self.awake.values_mut().map(Box::as_mut)
    }

    pub fn values_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut Session> {
        self.wake_all();
        self.awake_mut()
    }

    pub fn get_mut(&mut self, key: &SessionKey) -> Option<&mut Session> {
        self.wake(*key);
        self.awake.get_mut(key).map(Box::as_mut)
    }

    pub fn change(&mut self, key: SessionKey, change: impl FnOnce(&mut Session)) {
        self.get_mut(&key).map(change);
    }

    pub fn get_or_insert(
        &mut self,
        key: SessionKey,
        new: impl FnOnce() -> Session,
    ) -> &mut Session {
        self.wake(key);
        self.awake.entry(key).or_insert_with(|| new().into())
    }

    pub fn insert(&mut self, key: SessionKey, session: Session) {
        self.wake(key);
        self.awake.insert(key, session.into());
    }

    pub fn remove(&mut self, key: &SessionKey) -> Option<Session> {
        self.wake(*key);
        self.awake.remove(key).map(|session| *session)
    }

    /// It rests until it is changed, until its process is seen otherwise than in `seen`, or until then.
    pub fn rest(&mut self, key: SessionKey, seen: Option<Seen>, until: Option<Timestamp>) {
        let process = self.awake.get(&key).map(|it| it.seen.process);
        if let Some(process) = process.filter(|it| !self.by_process.contains_key(it)) {
            self.between_runs.extend((seen.is_none() && self[&key].may_go_on()).then_some(key));
            self.by_process.insert(process, (key, seen));
            self.resting.extend(self.awake.remove(&key).map(|session| (key, session.into())));
            self.alarms.extend(until.map(|at| (at, key)));
        }
    }

    pub fn wake(&mut self, key: SessionKey) {
        if let Some(session) = self.resting.remove(&key) {
            self.by_process.remove(&session.seen.process);
            self.between_runs.remove(&key);
            self.awake.insert(key, Arc::unwrap_or_clone(session).into());
        }
    }

    pub fn wake_process(&mut self, process: ProcessId) {
        self.by_process.get(&process).map(|it| it.0).inspect(|&key| self.wake(key));
    }

    pub fn wake_all(&mut self) {
        Vec::from_iter(self.resting.keys().copied()).into_iter().for_each(|key| self.wake(key));
    }

    pub fn wake_due(&mut self, now: Timestamp) {
        while let Some(&(_, key)) = self.alarms.first().filter(|(at, _)| *at <= now) {
            self.alarms.pop_first();
            self.wake(key);
        }
    }

    /// Leaves out the sightings of those that may go on resting, and wakes the others.
    pub fn news(&mut self, sightings: &[Seen]) -> Vec<Seen> {
        let is_known = |seen: &Seen| {
            self.by_process.get(&seen.process).is_some_and(|it| it.1.as_ref() == Some(seen))
        };
        let news = Vec::from_iter(sightings.iter().filter(|it| !is_known(it)).cloned());
        news.iter().for_each(|seen| self.wake_process(seen.process));
        let live = || self.by_process.iter().filter(|(_, it)| it.1.is_some()).map(|it| *it.0);
        if live().count() != sightings.len() - news.len() {
            let seen = HashSet::<_>::from_iter(sightings.iter().map(|it| it.process));
            let gone = Vec::from_iter(live().filter(|process| !seen.contains(process)));
            gone.into_iter().for_each(|process| self.wake_process(process));
        }
        news
    }

    /// The keys under which the two differ.
    pub fn differences(&self, other: &Sessions) -> Vec<SessionKey> {
        let pairs = self.iter().merge_join_by(other.iter(), |a, b| a.0.cmp(b.0));
        let differing =
            pairs.filter(|it| !matches!(it, Both(a, b) if std::ptr::eq(a.1, b.1) || a.1 == b.1));
        differing.map(|pair| *pair.into_left().0).collect()
    }

    /// Makes this copy equal to its original again, given their differences. What rests is held only once.
    pub fn catch_up(&mut self, original: &Sessions, differences: &[SessionKey]) {
        for key in differences {
            self.resting.remove(key);
            self.awake.remove(key);
            self.awake.extend(original.get(key).map(|it| (*key, it.clone().into())));
        }
        let pairs = self.resting.iter().merge_join_by(&original.resting, |a, b| a.0.cmp(b.0));
        let apart = pairs.filter(|it| !matches!(it, Both(a, b) if Arc::ptr_eq(a.1, b.1)));
        for (key, session) in Vec::from_iter(apart.filter_map(|it| it.right())) {
            self.awake.remove(key);
            self.resting.insert(*key, session.clone());
        }
    }
}

impl PartialEq for Sessions {
    fn eq(&self, other: &Sessions) -> bool {
        self.differences(other).is_empty()
    }
}

impl Index<&SessionKey> for Sessions {
    type Output = Session;

    fn index(&self, key: &SessionKey) -> &Session {
        self.get(key).expect("the key is that of a session")
    }
}

impl FromIterator<(SessionKey, Session)> for Sessions {
    fn from_iter<I: IntoIterator<Item = (SessionKey, Session)>>(all: I) -> Sessions {
        let awake = all.into_iter().map(|(key, session)| (key, session.into())).collect();
        Sessions { awake, ..Sessions::default() }
    }
}
