//! One connection to the hub, with its buckets. It is never mended: whoever loses it makes a new one,
//! and then writes all of its keys again, since the hub may have lost them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::{self, kv, stream};
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event};
use futures_util::TryStreamExt;
use tokio::sync::Notify;

use super::keys::{Key, Kind};
use super::ssh::Tunnel;
use crate::model::{HostName, HubTrouble};
use crate::policy::{HubUrl, Policy, reveal};

/// A host that holds a lease has to renew it within this time.
pub const LEASE: Duration = Duration::from_secs(15);
/// For so long it is on record which host has told of a topic.
const TOLD: Duration = Duration::from_secs(12 * 3600);
pub const PATIENCE: Duration = Duration::from_secs(5);

/// Where a hub is, and what lets a host in.
pub struct Login {
    pub url: HubUrl,
    pub user: Option<String>,
    pub token: Option<String>,
    pub credentials: Option<String>,
    pub ca: Option<PathBuf>,
}

pub struct Connection {
    pub(super) client: Client,
    pub(super) store: kv::Store,
    pub(super) leases: kv::Store,
    pub(super) told: kv::Store,
    /// Told when the server has gone.
    pub(super) broken: Arc<Notify>,
    _tunnel: Option<Tunnel>,
}

pub fn unreachable(error: impl ToString) -> HubTrouble {
    HubTrouble::Unreachable(error.to_string())
}

impl Login {
    pub async fn of(policy: &Policy) -> Result<Login, HubTrouble> {
        let hub = &policy.settings.hub;
        let fetch = async |secret: &Option<_>| match secret {
            Some(secret) => reveal(secret, policy).await.map(Some).map_err(HubTrouble::Refused),
            None => Ok(None),
        };
        Ok(Login {
            url: hub.url.clone().ok_or(HubTrouble::Refused("the policy names none".into()))?,
            user: hub.user.clone(),
            token: fetch(&hub.token).await?,
            credentials: fetch(&hub.credentials).await?,
            ca: hub.ca.as_ref().map(|it| policy.path(&it.0)),
        })
    }

    fn options(&self) -> Result<ConnectOptions, HubTrouble> {
        let mut options = match (self.user.clone(), self.token.clone()) {
            (Some(user), token) => {
                ConnectOptions::with_user_and_password(user, token.unwrap_or_default())
            }
            (None, Some(token)) => ConnectOptions::with_token(token),
            (None, None) => ConnectOptions::new(),
        };
        if let Some(text) = &self.credentials {
            let bad =
                |_| HubTrouble::Refused("its credentials are not those of a .creds file".into());
            options = options.credentials(&format!("{text}\n")).map_err(bad)?;
        }
        if let Some(path) = &self.ca {
            let unread =
                |error| HubTrouble::Refused(format!("{} cannot be read: {error}", path.display()));
            crate::host::file::open(path).map_err(unread)?;
            options = options.add_root_certificates(path.clone()).require_tls(true);
        }
        Ok(options)
    }

    pub async fn connect(&self) -> Result<Connection, HubTrouble> {
        let mut tunnel = match self.url.ssh() {
            Some((url, port)) => Some(Tunnel::open(url, port).await.map_err(unreachable)?),
            None => None,
        };
        let servers = match &tunnel {
            Some(tunnel) => vec![format!("nats://{}", tunnel.address)],
            None => self.url.servers().iter().map(ToString::to_string).collect(),
        };
        let broken = Arc::new(Notify::new());
        let told = broken.clone();
        let on_event = move |event| {
            matches!(event, Event::Disconnected | Event::Closed).then(|| told.notify_one());
            async {}
        };
        let options = (self.options()?.name("fleet-atc").event_callback(on_event))
            .max_reconnects(servers.len())
            .ignore_discovered_servers()
            .connection_timeout(if tunnel.is_some() { PATIENCE * 3 } else { PATIENCE })
            .request_timeout(Some(PATIENCE));
        let client = match options.connect(servers).await {
            Ok(client) => client,
            Err(error) => {
                let said =
                    if let Some(tunnel) = &mut tunnel { tunnel.complaint().await } else { None };
                return Err(said.map_or_else(|| self.explain(&error), HubTrouble::Unreachable));
            }
        };
        let context = jetstream::new(client.clone());
        let (store, leases, told) = tokio::try_join!(
            bucket(&context, "fleet-atc", Duration::ZERO),
            bucket(&context, "fleet-atc-leases", LEASE),
            bucket(&context, "fleet-atc-told", TOLD),
        )
        .map_err(|error| match client.server_info().jetstream {
            true => unreachable(format!("its JetStream does not work: {error}")),
            false => HubTrouble::Refused("that server has no JetStream; start it with -js".into()),
        })?;
        Ok(Connection { client, store, leases, told, broken, _tunnel: tunnel })
    }

    fn explain(&self, error: &async_nats::ConnectError) -> HubTrouble {
        let url = &self.url;
        let cause = std::error::Error::source(error).map_or(error.to_string(), ToString::to_string);
        match error.kind() {
            ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Authentication => {
                HubTrouble::Refused(format!(
                    "{url} does not accept its token; join again with a new `fleet-atc hub invite`"
                ))
            }
            _ if error.kind() == ConnectErrorKind::Tls || cause.contains("certificate") => {
                HubTrouble::Refused(format!("TLS with {url} fails: {cause}"))
            }
            ConnectErrorKind::TimedOut => unreachable(format!("{url} does not answer")),
            _ => unreachable(format!("{url}: {cause}")),
        }
    }
}

/// One that is there is taken as it is, so that a cluster's owner can give it replicas.
async fn bucket(
    context: &jetstream::Context,
    name: &str,
    max_age: Duration,
) -> Result<kv::Store, String> {
    if let Ok(store) = context.get_key_value(name).await {
        return Ok(store);
    }
    // The client's own way to make one begins with a question whose answer it cannot read from a
    // server before 2.10, such as Debian 12's. A bucket is a stream like this.
    let config = stream::Config {
        name: format!("KV_{name}"),
        subjects: vec![format!("$KV.{name}.>")],
        max_messages_per_subject: 1,
        max_age,
        allow_rollup: true,
        allow_direct: true,
        deny_delete: true,
        discard: stream::DiscardPolicy::New,
        ..stream::Config::default()
    };
    context.create_stream(config).await.map_err(|error| error.to_string())?;
    context.get_key_value(name).await.map_err(|error| error.to_string())
}

impl Connection {
    async fn keys(&self) -> Result<Vec<Key>, HubTrouble> {
        let keys = self.store.keys().await.map_err(unreachable)?;
        let keys: Vec<String> = keys.try_collect().await.map_err(unreachable)?;
        Ok(keys.iter().filter_map(|it| Key::parse(it)).collect())
    }

    /// Every host that has joined and not left.
    pub async fn hosts(&self) -> Result<BTreeSet<HostName>, HubTrouble> {
        Ok(self.keys().await?.iter().map(|it| it.host).collect())
    }

    /// Takes a name for a host whose daemon has yet to connect.
    pub async fn enrol(&self, host: HostName) -> Result<(), HubTrouble> {
        let state = crate::model::HostState { is_stopped: true, ..Default::default() };
        let value = serde_json::to_vec(&super::keys::Versioned::of(state)).map_err(unreachable)?;
        let key = Key { host, kind: Kind::State }.to_string();
        // A daemon's own state is better.
        let _ = self.store.create(key, value.into()).await;
        Ok(())
    }

    /// Removes all that a host has written. The others forget it when they see that.
    pub async fn remove(&self, host: HostName) -> Result<(), HubTrouble> {
        let keys =
            self.keys().await?.into_iter().filter(|it| it.host == host && it.kind != Kind::State);
        for key in keys.chain([Key { host, kind: Kind::State }]) {
            self.store.delete(key.to_string()).await.map_err(unreachable)?;
        }
        Ok(())
    }
}
