//! `[[channel]]` entries.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::secret::{self, Secret, origin_only, web_address};
use crate::model::{ChannelId, NeedFields, NeedKind, Span, words};

words! {
    ChannelKind {
        Ntfy = "ntfy",
        Telegram = "telegram",
        Slack = "slack",
        Discord = "discord",
        Pushover = "pushover",
        Webhook = "webhook",
        Desktop = "desktop",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Written")]
pub struct Channel {
    #[serde(flatten)]
    pub endpoint: Endpoint,
    /// Unset, it takes those of `notify.push`.
    pub kinds: Option<Vec<NeedKind>>,
    pub notices: bool,
    pub excerpts: bool,
}

/// An address is a secret too, since many services put their token in it.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Endpoint {
    Ntfy(Ntfy),
    Telegram(Telegram),
    Slack {
        #[serde(serialize_with = "origin_only")]
        url: Secret,
    },
    Discord {
        #[serde(serialize_with = "origin_only")]
        url: Secret,
    },
    Pushover(Pushover),
    Webhook {
        #[serde(serialize_with = "origin_only")]
        url: Secret,
        secret: Option<Secret>,
    },
    Desktop {
        /// It is on by default, and not by an entry of its own.
        #[serde(skip)]
        optional: bool,
    },
}

#[derive(Clone, Debug, Serialize)]
pub struct Ntfy {
    #[serde(serialize_with = "origin_only")]
    pub url: Secret,
    pub topic: Secret,
    pub reply_topic: Option<Secret>,
    pub token: Option<Secret>,
    /// For the buttons, which every reader of the topic can see.
    pub reply_token: Option<Secret>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Telegram {
    #[serde(serialize_with = "origin_only")]
    pub url: Secret,
    pub token: Secret,
    pub user_id: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Pushover {
    #[serde(serialize_with = "origin_only")]
    pub url: Secret,
    pub token: Secret,
    pub user: Secret,
}

/// The keys of all kinds together, so that a mistake in one is reported at its own line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[channel]] section")]
struct Written {
    kind: ChannelKind,
    #[serde(default, deserialize_with = "secret::address")]
    url: Option<Secret>,
    #[serde(default, deserialize_with = "secret::key")]
    secret: Option<Secret>,
    #[serde(default, deserialize_with = "secret::topic")]
    topic: Option<Secret>,
    #[serde(default, deserialize_with = "secret::topic")]
    reply_topic: Option<Secret>,
    #[serde(default, deserialize_with = "secret::token")]
    token: Option<Secret>,
    #[serde(default, deserialize_with = "secret::token")]
    reply_token: Option<Secret>,
    #[serde(default, deserialize_with = "secret::token")]
    user: Option<Secret>,
    user_id: Option<UserId>,
    kinds: Option<Vec<NeedKind>>,
    notices: Option<bool>,
    excerpts: Option<bool>,
}

#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
struct UserId(u64);

impl TryFrom<toml::Value> for UserId {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<UserId, Self::Error> {
        let digits = value.as_str().map_or(value.to_string(), |text| text.trim().to_owned());
        digits.parse().map(UserId).map_err(|_| {
            "this is a user's number, not a name or a group's; `fleet-atc phone setup telegram` finds it"
        })
    }
}

impl ChannelKind {
    /// The address of a service that has a usual one.
    pub fn usual_url(self) -> Option<&'static str> {
        match self {
            ChannelKind::Ntfy => Some("https://ntfy.sh"),
            ChannelKind::Telegram => Some("https://api.telegram.org"),
            ChannelKind::Pushover => Some("https://api.pushover.net"),
            _ => None,
        }
    }
}

impl TryFrom<Written> for Channel {
    type Error = String;

    fn try_from(mut written: Written) -> Result<Channel, String> {
        let kind = written.kind;
        let lacks = |key: &str| format!("a {kind} channel needs the key `{key}`");
        let usual = kind.usual_url().map(|url| Secret::Literal(url.into()));
        let url = || written.url.take().or(usual).ok_or_else(|| lacks("url"));
        let needed = |value: &mut Option<Secret>, key| value.take().ok_or_else(|| lacks(key));
        let endpoint = match kind {
            ChannelKind::Ntfy => Endpoint::Ntfy(Ntfy {
                url: url()?,
                topic: needed(&mut written.topic, "topic")?,
                reply_topic: written.reply_topic.take(),
                token: written.token.take(),
                reply_token: written.reply_token.take(),
            }),
            ChannelKind::Telegram => Endpoint::Telegram(Telegram {
                url: url()?,
                token: needed(&mut written.token, "token")?,
                user_id: written.user_id.take().ok_or_else(|| lacks("user_id"))?.0,
            }),
            ChannelKind::Pushover => Endpoint::Pushover(Pushover {
                url: url()?,
                token: needed(&mut written.token, "token")?,
                user: needed(&mut written.user, "user")?,
            }),
            ChannelKind::Slack => Endpoint::Slack { url: url()? },
            ChannelKind::Discord => Endpoint::Discord { url: url()? },
            ChannelKind::Webhook => {
                Endpoint::Webhook { url: url()?, secret: written.secret.take() }
            }
            ChannelKind::Desktop => Endpoint::Desktop { optional: false },
        };
        let left = [
            ("url", written.url.is_some()),
            ("secret", written.secret.is_some()),
            ("topic", written.topic.is_some()),
            ("reply_topic", written.reply_topic.is_some()),
            ("token", written.token.is_some()),
            ("reply_token", written.reply_token.is_some()),
            ("user", written.user.is_some()),
            ("user_id", written.user_id.is_some()),
        ];
        if let Some((key, _)) = left.iter().find(|(_, is_left)| *is_left) {
            return Err(format!("a {kind} channel takes no `{key}`; remove it"));
        }
        if matches!(&endpoint, Endpoint::Ntfy(ntfy) if ntfy.reply_topic.as_ref() == Some(&ntfy.topic))
        {
            return Err(
                "`reply_topic` has to differ from `topic`, or alerts would be replies".into()
            );
        }
        Ok(Channel {
            endpoint,
            notices: written.notices.unwrap_or(written.kinds.is_none()),
            kinds: written.kinds,
            excerpts: written.excerpts.unwrap_or(true),
        })
    }
}

impl Channel {
    pub(super) const DESKTOP: &Channel = &Channel {
        endpoint: Endpoint::Desktop { optional: true },
        kinds: None,
        notices: true,
        excerpts: true,
    };

    pub fn kind(&self) -> ChannelKind {
        match self.endpoint {
            Endpoint::Ntfy(_) => ChannelKind::Ntfy,
            Endpoint::Telegram(_) => ChannelKind::Telegram,
            Endpoint::Slack { .. } => ChannelKind::Slack,
            Endpoint::Discord { .. } => ChannelKind::Discord,
            Endpoint::Pushover(_) => ChannelKind::Pushover,
            Endpoint::Webhook { .. } => ChannelKind::Webhook,
            Endpoint::Desktop { .. } => ChannelKind::Desktop,
        }
    }

    pub fn id(&self) -> ChannelId {
        let address = match &self.endpoint {
            Endpoint::Desktop { .. } => return ChannelId(self.kind().to_string()),
            Endpoint::Webhook { url, .. } | Endpoint::Slack { url } | Endpoint::Discord { url } => {
                url.identity()
            }
            Endpoint::Ntfy(ntfy) => ntfy.url.identity() + &ntfy.topic.identity(),
            Endpoint::Telegram(bot) => format!("{}{}", bot.token.identity(), bot.user_id),
            Endpoint::Pushover(app) => app.token.identity() + &app.user.identity(),
        };
        ChannelId(format!("{}-{}", self.kind(), hex::encode(&Sha256::digest(address)[..3])))
    }

    /// Its id, with its host where that is no secret.
    pub fn label(&self) -> String {
        match self.secrets().first() {
            Some(Secret::Literal(url)) if let Ok(url) = web_address(url) => {
                let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
                format!("{} ({}{port})", self.id().0, url.host_str().unwrap_or_default())
            }
            _ => self.id().0,
        }
    }

    pub fn is_optional(&self) -> bool {
        matches!(self.endpoint, Endpoint::Desktop { optional: true })
    }

    /// A person reads it and may miss a message, unlike a program or a notification that stays.
    pub fn takes_reminders(&self) -> bool {
        !matches!(self.endpoint, Endpoint::Webhook { .. } | Endpoint::Desktop { .. })
    }

    /// For one that takes answers: the bytes of JSON that an excerpt may have. ntfy cuts a whole
    /// message at 4,000 on its way to a phone, and its buttons take up some of those.
    pub fn room(&self) -> Option<usize> {
        match &self.endpoint {
            Endpoint::Ntfy(ntfy) => ntfy.reply_topic.as_ref().map(|_| Ntfy::ROOM),
            Endpoint::Telegram(_) => Some(Telegram::ROOM),
            _ => None,
        }
    }

    /// The service's own limit on the time between messages.
    pub fn pace(&self) -> Option<Span> {
        match self.endpoint {
            Endpoint::Slack { .. } | Endpoint::Telegram(_) => Some(Span::secs(1)),
            Endpoint::Discord { .. } => Some(Span::millis(500)),
            _ => None,
        }
    }

    /// How many messages may be on their way at once. A chat has to get them in order.
    pub fn most_at_once(&self) -> usize {
        if matches!(self.endpoint, Endpoint::Webhook { .. }) { 16 } else { 1 }
    }

    /// For a service that soon drops a tap which nobody fetches.
    pub fn keeps_taps_for(&self) -> Option<Span> {
        matches!(self.endpoint, Endpoint::Telegram(_)).then_some(Span::secs(150))
    }

    /// The need as this channel may see it.
    pub fn view(&self, need: &NeedFields) -> NeedFields {
        if self.excerpts { need.clone() } else { need.without_excerpts() }
    }

    /// The secret that says whom it reaches. The desktop is another one on each host, and has none.
    pub fn recipient(&self) -> Option<&Secret> {
        let key = match self.kind() {
            ChannelKind::Ntfy => "topic",
            ChannelKind::Telegram => "token",
            ChannelKind::Pushover => "user",
            _ => "url",
        };
        self.named_secrets().into_iter().find(|it| it.0 == key).map(|it| it.1)
    }

    /// Its address comes first.
    pub(super) fn secrets(&self) -> Vec<&Secret> {
        self.named_secrets().into_iter().map(|it| it.1).collect()
    }

    /// Each with its key in the policy.
    pub fn named_secrets(&self) -> Vec<(&'static str, &Secret)> {
        let all = match &self.endpoint {
            Endpoint::Ntfy(Ntfy { url, topic, reply_topic, token, reply_token }) => vec![
                ("url", Some(url)),
                ("topic", Some(topic)),
                ("reply_topic", reply_topic.as_ref()),
                ("token", token.as_ref()),
                ("reply_token", reply_token.as_ref()),
            ],
            Endpoint::Telegram(Telegram { url, token, .. }) => {
                vec![("url", Some(url)), ("token", Some(token))]
            }
            Endpoint::Pushover(Pushover { url, token, user }) => {
                vec![("url", Some(url)), ("token", Some(token)), ("user", Some(user))]
            }
            Endpoint::Slack { url } | Endpoint::Discord { url } => vec![("url", Some(url))],
            Endpoint::Webhook { url, secret } => {
                vec![("url", Some(url)), ("secret", secret.as_ref())]
            }
            Endpoint::Desktop { .. } => Vec::new(),
        };
        all.into_iter().filter_map(|(key, secret)| Some((key, secret?))).collect()
    }
}

impl Ntfy {
    pub const ROOM: usize = 2300;
}

impl Telegram {
    pub const ROOM: usize = 3400;
}
