//! What the tasks of a link and the daemon's loop have in common.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use serde_json::value::RawValue;
use tokio::sync::{oneshot, watch};

use super::connect::{Connection, unreachable};
use super::keys::Key;
use crate::model::{ChannelId, HostName, HostState, HubTrouble, Reach, Span};
use crate::policy::Policy;

/// JSON on one line, which the link only carries.
pub type Page = Arc<Box<RawValue>>;

pub enum News {
    /// The rules have something to look at.
    Changed,
    /// Only what the verbs show has changed.
    Pages,
    /// Another host asks for something, which must not be begun after that time.
    Call { body: Bytes, expires: Timestamp, reply: oneshot::Sender<Vec<u8>> },
}

pub struct Shared {
    pub name: HostName,
    /// Random, and so tells this daemon from another with the same name.
    pub run: u32,
    pub fleets: PathBuf,
    pub tell: Box<dyn Fn(News) + Send + Sync>,
    /// It is sent after every turn, changed or not.
    pub wanted: watch::Sender<Wanted>,
    /// Sent when a task may have something new to do in `seen`.
    pub stirred: watch::Sender<()>,
    pub seen: Mutex<Seen>,
}

/// What the loop wants on the hub.
#[derive(Clone)]
pub struct Wanted {
    pub policy: Arc<Policy>,
    pub state: Option<Arc<HostState>>,
    pub pages: Arc<BTreeMap<u64, Bytes>>,
    /// The channels whose replies this host cannot fetch.
    pub deaf: BTreeSet<ChannelId>,
}

#[derive(Default)]
pub struct Seen {
    pub reach: Reach,
    pub connection: Option<Arc<Connection>>,
    pub hosts: BTreeMap<HostName, Other>,
    pub own: Arc<HostState>,
    /// Our own last heartbeat, as it came back.
    pub echo: Pulse,
    /// A digest of the value of each of our own keys, as the hub has it.
    pub written: BTreeMap<Key, u64>,
    /// By their addresses.
    pub channels: BTreeMap<String, ChannelId>,
    /// Each until when it is surely ours.
    pub leases: BTreeMap<ChannelId, Timestamp>,
    /// What could not be read, and when.
    pub garbled: BTreeMap<String, Timestamp>,
}

#[derive(Default)]
pub struct Other {
    pub state: Option<Arc<HostState>>,
    pub has_left: bool,
    /// Set if that is one which we cannot work with.
    pub version: Option<String>,
    pub pages: BTreeMap<u64, Page>,
    pub pulse: Pulse,
    /// How far ahead its clock was at each of its last heartbeats. A delay only lowers one.
    offsets: VecDeque<SignedDuration>,
    /// That of the last one that came in time, and when the very last came.
    timely: Option<(SignedDuration, Timestamp)>,
}

#[derive(Clone, Copy, Default)]
pub struct Pulse {
    pub at: Timestamp,
    /// When the next is overdue.
    pub until: Timestamp,
}

impl Pulse {
    /// By the wall clock, which runs on while the machine sleeps, and may be set back.
    pub fn is_fresh(self, now: Timestamp) -> bool {
        (self.at - Span::secs(1)..self.until).contains(&now)
    }
}

impl Other {
    /// Less than this does no harm, and may be no more than a slow network.
    const SKEW: SignedDuration = SignedDuration::from_secs(30);

    const OFFSETS: usize = 4;
    const LATE: SignedDuration = SignedDuration::from_secs(2);
    /// Half of the shortest time between two heartbeats.
    const APART: SignedDuration = SignedDuration::from_millis(500);

    /// Takes a heartbeat that was sent at this time by its clock. Those that a cut has held up all come
    /// at once when it ends, perhaps from a connection that their host has given up, and are no sign of
    /// life. After a change of clocks, they are all late alike and come at their usual pace.
    pub fn hear(&mut self, sent_at: Timestamp, pulse: Pulse, is_new: bool) {
        if is_new {
            (self.offsets, self.timely) = Default::default();
        }
        let offset = sent_at.duration_since(pulse.at);
        let is_alike = self.offsets.back().is_some_and(|&it| (offset - it).abs() < Other::APART);
        let is_late = |&(usual, last_at): &(SignedDuration, Timestamp)| {
            let is_steady = is_alike && pulse.at.duration_since(last_at) >= Other::APART;
            offset < usual - Other::LATE && !is_steady
        };
        let late = self.timely.filter(is_late);
        self.timely = Some((late.map_or(offset, |it| it.0), pulse.at));
        self.offsets.push_back(offset);
        self.offsets.drain(..self.offsets.len().saturating_sub(Other::OFFSETS));
        if late.is_none() {
            self.pulse = pulse;
        }
    }

    pub fn skew(&self) -> SignedDuration {
        let offset = self.offsets.iter().max().filter(|it| it.abs() > Other::SKEW);
        offset.map_or(SignedDuration::ZERO, |it| {
            SignedDuration::from_secs(it.as_secs_f64().round() as i64)
        })
    }
}

pub fn digest(value: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Shared {
    const MOST_GARBLED: usize = 5;

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn changed(&self) {
        self.stirred.send_replace(());
        (self.tell)(News::Changed);
    }

    /// `what` follows "a message on the hub".
    pub fn complain(&self, what: String) {
        let garbled = &mut self.seen().garbled;
        if garbled.len() < Shared::MOST_GARBLED || garbled.contains_key(&what) {
            garbled.insert(what, Timestamp::now()).is_none().then(|| (self.tell)(News::Changed));
        }
    }

    /// Sends nothing if the hub has that already.
    pub async fn put(
        &self,
        connection: &Connection,
        key: Key,
        value: Bytes,
    ) -> Result<(), HubTrouble> {
        let new = digest(&value);
        if self.seen().written.insert(key.clone(), new) != Some(new) {
            connection.store.put(key.to_string(), value).await.map_err(unreachable)?;
        }
        Ok(())
    }

    /// Deletes these of our own keys.
    pub async fn sweep(
        &self,
        connection: &Connection,
        is_old: impl Fn(&Key) -> bool,
    ) -> Result<(), HubTrouble> {
        let old = Vec::from_iter(self.seen().written.extract_if(.., |key, _| is_old(key)));
        for (key, _) in old {
            connection.store.delete(key.to_string()).await.map_err(unreachable)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each heartbeat is the second at which it was sent, and that at which it came.
    fn heard(beats: &[(i64, i64)]) -> Vec<bool> {
        let (mut other, at) = (Other::default(), |second| Timestamp::from_second(second).unwrap());
        let hear = |&(sent, came): &(i64, i64)| {
            other.hear(at(sent), Pulse { at: at(came), until: at(came + 1) }, false);
            other.pulse.is_fresh(at(came))
        };
        beats.iter().map(hear).collect()
    }

    #[test]
    fn heartbeats_that_a_cut_has_held_up_are_no_sign_of_life() {
        let held = (101..109).map(|sent| (sent, 115));
        let beats = Vec::from_iter([(100, 100)].into_iter().chain(held).chain([(120, 120)]));
        assert_eq!(heard(&beats), [&[true][..], &[false; 8], &[true]].concat());
    }

    #[test]
    fn a_clock_that_is_changed_costs_one_heartbeat_at_most() {
        assert_eq!(
            heard(&[(100, 100), (41, 101), (42, 102), (43, 103)]),
            [true, false, true, true]
        );
        assert_eq!(heard(&[(100, 100), (161, 101), (162, 102)]), [true; 3]);
    }
}
