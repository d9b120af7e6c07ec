//! A daemon's link to its hub. It runs beside the loop, and connects again for as long as it lives.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use tokio::sync::{oneshot, watch};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::calls::{self, Call};
use super::connect::{Connection, Login, unreachable};
use super::keys::{BEATS, CALLS};
use super::lease::{self, Listening};
use super::shared::{News, Page, Shared, Wanted};
use super::{beats, ledgers, once, publish, receive};
use crate::model::{
    ChannelId, HostName, HostState, HubSighting, HubTrouble, Peer, Posted, Reach, Span,
};
use crate::policy::Policy;

/// Seconds after each failure in a row; the last repeats.
const WAITS: [u64; 5] = [0, 1, 1, 2, 5];
/// The others have answered a new host's first heartbeat by then.
const GREETING: Duration = Duration::from_millis(300);
/// After it has connected, a host looks for this long for presses of its own buttons that it missed.
const CATCH_UP: Span = Span::secs(10);
const GARBLED_FOR: Span = Span::mins(10);

pub struct Link {
    shared: Arc<Shared>,
    task: AbortHandle,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(super) fn duplicate(name: HostName) -> HubTrouble {
    HubTrouble::Refused(format!(
        "another host there is called {name} too; give this one another `name` under [hub]"
    ))
}

impl Link {
    /// `fleets` is OpenFleet's directory of them.
    pub fn start(
        policy: Arc<Policy>,
        fleets: PathBuf,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Link {
        let shared = Arc::new(Shared {
            name: policy.host,
            run: fastrand::u32(..),
            fleets,
            tell: Box::new(tell),
            wanted: watch::Sender::new(Wanted {
                policy,
                state: None,
                pages: Arc::default(),
                deaf: BTreeSet::new(),
            }),
            stirred: watch::Sender::new(()),
            seen: Default::default(),
        });
        Link { task: tokio::spawn(keep(shared.clone())).abort_handle(), shared }
    }

    /// After every turn. With no `pages`, those stay as they were.
    pub fn publish(
        &self,
        policy: Arc<Policy>,
        state: HostState,
        pages: Option<BTreeMap<u64, Bytes>>,
        deaf: BTreeSet<ChannelId>,
    ) {
        self.shared.wanted.send_modify(|wanted| {
            let pages = pages.map_or(wanted.pages.clone(), Arc::new);
            *wanted = Wanted { policy, state: Some(state.into()), pages, deaf };
        });
    }

    pub fn sighting(&self, now: Timestamp) -> HubSighting {
        let mut seen = self.shared.seen();
        seen.garbled.retain(|_, at| (*at - Span::secs(1)..*at + GARBLED_FOR).contains(&now));
        let garbled =
            seen.garbled.keys().map(|it| format!("a message on the hub {it}, and is ignored"));
        let (mut problems, mut peers) = (Vec::from_iter(garbled), BTreeMap::new());
        for (&name, other) in &seen.hosts {
            let (is_heard, skew) = (other.pulse.is_fresh(now), other.skew());
            if let Some(version) = other.version.as_ref() {
                let own = env!("CARGO_PKG_VERSION");
                problems.push(format!("{name} runs fleet-atc {version}, which cannot work with this {own}, so it is left out; upgrade the older"));
            } else if is_heard && !skew.is_zero() {
                let way = if skew.is_positive() { "ahead of" } else { "behind" };
                let minutes = (skew.abs().as_secs() + 30) / 60;
                problems.push(format!("the clock of {name} is about {minutes} min {way} this host's; set the wrong one right"));
            }
            if other.has_left || other.state.is_some() {
                let state = other.state.clone().filter(|_| !other.has_left);
                peers.insert(
                    name,
                    Peer {
                        state,
                        is_heard: is_heard && other.version.is_none(),
                        heard_at: other.pulse.at,
                        skew,
                    },
                );
            }
        }
        let reach = match &seen.reach {
            // After a sleep, the others are not the ones that have been silent.
            Reach::Connected(_) if !seen.echo.is_fresh(now) => Reach::Untried,
            reach => reach.clone(),
        };
        HubSighting { reach, peers, own: seen.own.clone(), problems }
    }

    /// As they last were, also while the host or the hub is out of reach.
    pub fn pages(&self, host: HostName) -> BTreeMap<u64, Page> {
        self.shared.seen().hosts.get(&host).map(|it| it.pages.clone()).unwrap_or_default()
    }

    pub fn complain(&self, what: String) {
        self.shared.complain(what);
    }

    pub fn call(&self, host: HostName) -> Call {
        Call { shared: self.shared.clone(), host }
    }

    pub fn listening(&self, channel: &ChannelId, now: Timestamp) -> Listening {
        let seen = self.shared.seen();
        match seen.reach {
            _ if seen.leases.get(channel).is_some_and(|&until| now < until) => Listening::ForAll,
            Reach::Connected(at)
                if now >= at + CATCH_UP && seen.channels.values().any(|it| it == channel) =>
            {
                Listening::Not
            }
            Reach::Untried => Listening::Not,
            _ => Listening::ForItself,
        }
    }

    /// The two-way channels, by what every host calls them.
    pub fn channels(&self) -> BTreeMap<String, ChannelId> {
        self.shared.seen().channels.clone()
    }

    /// Makes the post, unless another host has told of its topic.
    pub fn once<P, T>(&self, topic: T, post: P) -> impl Future<Output = Posted> + use<P, T>
    where
        P: Future<Output = Posted>,
        T: Future<Output = Option<String>>,
    {
        let (connection, host) = (self.shared.seen().connection.clone(), self.shared.name);
        async move {
            match connection.zip(topic.await) {
                Some((connection, topic)) => once::tell(&connection, host, &topic, post).await,
                None => post.await,
            }
        }
    }

    /// Gives up the leases, and tells the others that this host has stopped, or has left for good.
    pub async fn close(self, is_leaving: bool) {
        let (shared, connection) = (self.shared.clone(), self.shared.seen().connection.clone());
        drop(self);
        let Some(connection) = connection else { return };
        shared.seen().written.clear();
        shared.wanted.send_modify(|it| {
            it.state.iter_mut().for_each(|it| Arc::make_mut(it).is_stopped = true)
        });
        let farewell = async {
            publish::state(&shared, &connection).await?;
            lease::release(&shared, &connection).await;
            if is_leaving { connection.remove(shared.name).await } else { Ok(()) }
        };
        let _ = timeout(Duration::from_secs(2), farewell).await;
    }
}

async fn keep(shared: Arc<Shared>) {
    let _ = shared.wanted.subscribe().wait_for(|it| it.state.is_some()).await.map(drop);
    let mut failures = 0;
    loop {
        let Err(trouble) = connected(&shared).await;
        let is_refused = matches!(trouble, HubTrouble::Refused(_));
        let before = {
            let mut seen = shared.seen();
            (seen.connection, seen.leases, seen.written, seen.echo) = Default::default();
            std::mem::replace(&mut seen.reach, Reach::Failed(trouble.clone()))
        };
        failures = if matches!(before, Reach::Connected(at) if at + CATCH_UP < Timestamp::now()) {
            0
        } else {
            failures + 1
        };
        (before != Reach::Failed(trouble)).then(|| shared.changed());
        let wait = if is_refused { 10 } else { WAITS[failures.min(WAITS.len() - 1)] };
        sleep(Duration::from_secs(wait)).await;
    }
}

async fn connected(shared: &Shared) -> Result<Infallible, HubTrouble> {
    let policy = shared.wanted.borrow().policy.clone();
    let connection = Arc::new(Login::of(&policy).await?.connect().await?);
    if connection.is_answered_by(shared.name).await {
        return Err(duplicate(shared.name));
    }
    let Connection { client, broken, .. } = &*connection;
    let calls = client.subscribe(format!("{CALLS}.{}", shared.name)).await.map_err(unreachable)?;
    let beats = client.subscribe(format!("{BEATS}.*")).await.map_err(unreachable)?;
    let (caught_up, has_caught_up) = oneshot::channel();
    let receive = async {
        // With one key there, the start has an end that can be seen.
        publish::state(shared, &connection).await?;
        receive::follow(shared, &connection, caught_up).await
    };
    let take_part = async {
        tokio::join!(has_caught_up, sleep(GREETING)).0.map_err(unreachable)?;
        {
            let mut seen = shared.seen();
            (seen.reach, seen.connection) =
                (Reach::Connected(Timestamp::now()), Some(connection.clone()));
        }
        shared.changed();
        let caught_up = async {
            sleep(CATCH_UP.std()).await;
            shared.changed();
            std::future::pending().await
        };
        tokio::select! {
            ended = publish::keep(shared, &connection) => ended,
            ended = lease::keep(shared, &connection) => ended,
            ended = ledgers::send(shared, &connection) => ended,
            never = caught_up => never,
        }
    };
    tokio::select! {
        biased;
        () = broken.notified() => Err(unreachable("it has hung up")),
        ended = beats::keep(shared, &connection, beats) => ended,
        ended = calls::serve(shared, &connection, calls) => ended,
        ended = receive => ended,
        ended = take_part => ended,
    }
}
