//! The secrets in a policy, which are never printed.

use std::fmt;

use base64::Engine;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use url::Url;

use super::settings::FullPath;

/// A value, or where to get it each time that it is needed.
/// The derived functions are for those that are not literal.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum Secret {
    #[serde(skip)]
    Literal(String),
    Env(String),
    File(FullPath),
    Command(Vec<String>),
}

/// Checks an address without repeating it.
pub fn web_address(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("this is not a web address; write it in full, starting with https:// or http://")
}

pub(super) const KEY_PREFIX: &str = "whsec_";

/// A secret in the form that Standard Webhooks gives it.
pub fn written_key(key: &[u8]) -> String {
    format!("{KEY_PREFIX}{}", base64::prelude::BASE64_STANDARD.encode(key))
}

/// The bytes of a `whsec_` secret, as Standard Webhooks has it, or else the text itself.
pub fn signing_key(secret: &str) -> Result<Vec<u8>, &'static str> {
    let key = match secret.strip_prefix(KEY_PREFIX) {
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

pub fn key<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Secret>, D::Error> {
    deserializer.deserialize_any(Checked(|text| signing_key(text).map(drop))).map(Some)
}

pub fn token<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Secret>, D::Error> {
    deserializer.deserialize_any(Checked(check_token)).map(Some)
}

pub fn any<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Secret>, D::Error> {
    let check = |text: &str| {
        if text.is_empty() { Err("it is empty; fill it in or remove the key") } else { Ok(()) }
    };
    deserializer.deserialize_any(Checked(check)).map(Some)
}

pub fn topic<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Secret>, D::Error> {
    deserializer.deserialize_any(Checked(check_topic)).map(Some)
}

/// A token goes into a path or a header, where other signs would mean something.
pub fn check_token(text: &str) -> Result<(), &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-:.".contains(c);
    let fault = "this is not a token, which has only letters, digits and _-:. in it; copy it again";
    if !text.is_empty() && text.chars().all(is_plain) { Ok(()) } else { Err(fault) }
}

pub fn check_topic(text: &str) -> Result<(), &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let fault = "a topic is up to 64 letters, digits, - and _; the server's address goes in `url`";
    if (1..=64).contains(&text.len()) && text.chars().all(is_plain) { Ok(()) } else { Err(fault) }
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
        match Secret::deserialize(MapAccessDeserializer::new(map))? {
            Secret::Command(words) if words.is_empty() => {
                Err(de::Error::custom("the command is empty; name a program"))
            }
            secret => Ok(secret),
        }
    }
}

pub fn origin_only<S: Serializer>(url: &Secret, serializer: S) -> Result<S::Ok, S::Error> {
    match url {
        Secret::Literal(text) if let Ok(url) = web_address(text) => {
            serializer.collect_str(&format_args!("{}/[hidden]", url.origin().ascii_serialization()))
        }
        reference => reference.serialize(serializer),
    }
}

impl Secret {
    /// Tells one secret from another. It is only ever hashed.
    pub(super) fn identity(&self) -> String {
        match self {
            Secret::Literal(value) => value.clone(),
            reference => format!("{reference:?}"),
        }
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Secret::Literal(_) => serializer.serialize_str("[hidden]"),
            _ => Secret::serialize(self, serializer),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
