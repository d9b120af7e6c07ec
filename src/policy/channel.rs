//! `[[channel]]` entries, and the secrets in them, which are never printed.

use std::fmt;

use base64::Engine;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest, Sha256};
use url::Url;

use super::settings::Place;
use crate::model::{ChannelId, words};

words! {
    ChannelKind {
        Webhook = "webhook",
        Desktop = "desktop",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", try_from = "Written")]
pub enum Channel {
    Webhook {
        /// A secret too, since many services put their token in it.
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

/// The keys of all kinds together, so that a mistake in one is reported at its own line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[channel]] section")]
struct Written {
    kind: ChannelKind,
    #[serde(default, deserialize_with = "address")]
    url: Option<Secret>,
    #[serde(default, deserialize_with = "key")]
    secret: Option<Secret>,
}

impl TryFrom<Written> for Channel {
    type Error = &'static str;

    fn try_from(Written { kind, url, secret }: Written) -> Result<Channel, Self::Error> {
        match (kind, url) {
            (ChannelKind::Webhook, Some(url)) => Ok(Channel::Webhook { url, secret }),
            (ChannelKind::Webhook, None) => Err("a webhook needs the key `url`"),
            (ChannelKind::Desktop, None) if secret.is_none() => {
                Ok(Channel::Desktop { optional: false })
            }
            (ChannelKind::Desktop, _) => Err("the desktop takes no `url` or `secret`; remove them"),
        }
    }
}

/// A value, or where to get it each time that it is needed.
#[derive(Clone)]
pub enum Secret {
    Literal(String),
    Env(String),
    File(Place),
    Command(Vec<String>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reference {
    Env(String),
    File(Place),
    Command(Vec<String>),
}

impl Channel {
    pub fn id(&self) -> ChannelId {
        let digest = match self {
            Channel::Desktop { .. } => return ChannelId(ChannelKind::Desktop.to_string()),
            Channel::Webhook { url: Secret::Literal(url), .. } => Sha256::digest(url),
            Channel::Webhook { url, .. } => Sha256::digest(format!("{url:?}")),
        };
        ChannelId(format!(
            "{}-{:02x}{:02x}{:02x}",
            ChannelKind::Webhook,
            digest[0],
            digest[1],
            digest[2]
        ))
    }

    /// Its id, with its host where that is no secret.
    pub fn label(&self) -> String {
        match self {
            Channel::Webhook { url: Secret::Literal(url), .. }
                if let Ok(url) = web_address(url) =>
            {
                format!("{} ({})", self.id().0, url.host_str().unwrap_or_default())
            }
            _ => self.id().0,
        }
    }

    pub fn is_optional(&self) -> bool {
        matches!(self, Channel::Desktop { optional: true })
    }

    pub(super) fn secrets(&self) -> Vec<&Secret> {
        match self {
            Channel::Webhook { url, secret } => [url].into_iter().chain(secret).collect(),
            Channel::Desktop { .. } => Vec::new(),
        }
    }
}

/// Checks an address without repeating it.
pub fn web_address(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("this is not a web address; write it in full, starting with https:// or http://")
}

/// The bytes of a `whsec_` secret, as Standard Webhooks has it, or else the text itself.
pub fn signing_key(secret: &str) -> Result<Vec<u8>, &'static str> {
    let key = match secret.strip_prefix("whsec_") {
        Some(encoded) => base64::prelude::BASE64_STANDARD_NO_PAD
            .decode(encoded.trim_end_matches('='))
            .map_err(|_| "what follows whsec_ is not base64; copy the secret again")?,
        None => secret.into(),
    };
    if key.is_empty() { Err("the secret is empty; fill it in or remove the key") } else { Ok(key) }
}

pub fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Secret>, D::Error> {
    deserializer.deserialize_any(Checked(|text| web_address(text).map(drop))).map(Some)
}

fn key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Secret>, D::Error> {
    deserializer.deserialize_any(Checked(|text| signing_key(text).map(drop))).map(Some)
}

/// Reads a secret, and applies this check to a literal one.
struct Checked(fn(&str) -> Result<(), &'static str>);

impl<'de> de::Visitor<'de> for Checked {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"text in quotes, { env = "NAME" }, { file = "PATH" } or { command = [...] }"#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Secret, E> {
        self.0(text.trim()).map_err(E::custom)?;
        Ok(Secret::Literal(text.trim().to_owned()))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Secret, A::Error> {
        Ok(match Reference::deserialize(MapAccessDeserializer::new(map))? {
            Reference::Env(name) => Secret::Env(name),
            Reference::File(path) => Secret::File(path),
            Reference::Command(words) if words.is_empty() => {
                return Err(de::Error::custom("the command is empty; name a program"));
            }
            Reference::Command(words) => Secret::Command(words),
        })
    }
}

fn origin_only<S: Serializer>(url: &Secret, serializer: S) -> Result<S::Ok, S::Error> {
    match url {
        Secret::Literal(text) if let Ok(url) = web_address(text) => {
            serializer.collect_str(&format_args!("{}/[hidden]", url.origin().ascii_serialization()))
        }
        reference => reference.serialize(serializer),
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.clone() {
            Secret::Literal(_) => serializer.serialize_str("[hidden]"),
            Secret::Env(name) => Reference::Env(name).serialize(serializer),
            Secret::File(path) => Reference::File(path).serialize(serializer),
            Secret::Command(words) => Reference::Command(words).serialize(serializer),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
