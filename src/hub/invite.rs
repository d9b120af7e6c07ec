//! All that another host needs to join, as one word that can be pasted. It never goes through the hub.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Login;
use crate::policy::{Channel, HubUrl, Policy, reveal};

/// `policy/secrets.toml` has it too, so that an invite is blanked wherever an agent prints one.
const PREFIX: &str = "atchub1_";
const LONGEST: usize = 64 << 10;

#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Invite {
    pub url: HubUrl,
    pub user: Option<String>,
    pub token: Option<String>,
    pub credentials: Option<String>,
    /// The certificate itself.
    pub ca: Option<String>,
    /// The keys of each `[[channel]]`, with its secrets written out.
    pub channels: Vec<Map<String, Value>>,
}

impl Invite {
    pub async fn of(policy: &Policy, url: Option<HubUrl>) -> Result<Invite, String> {
        let login = Login::of(policy).await.map_err(|it| it.to_string())?;
        let read = |path: &std::path::PathBuf| {
            crate::host::file::read_text(path)
                .map_err(|error| format!("{} cannot be read: {error}", path.display()))
        };
        let mut channels = Vec::new();
        for channel in policy.channels().filter(|it| it.recipient().is_some()) {
            channels.push(written_out(channel, policy).await?);
        }
        let Login { user, token, credentials, .. } = login;
        let ca = login.ca.as_ref().map(read).transpose()?;
        Ok(Invite { url: url.unwrap_or(login.url), user, token, credentials, ca, channels })
    }

    pub fn write(&self) -> String {
        let json = serde_json::to_vec(self).unwrap_or_default();
        format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(json))
    }

    /// It may have the command in front, or be in quotes, or have been wrapped on its way.
    pub fn read(pasted: &str) -> Result<Invite, &'static str> {
        let (_, rest) = pasted.split_once(PREFIX).filter(|_| pasted.len() < LONGEST).ok_or(
            "this is neither an invite nor a hub's address; `fleet-atc hub invite` on a host that has joined prints one",
        )?;
        let word = rest.replace(|c: char| c.is_whitespace() || "'\"`\\".contains(c), "");
        let json = BASE64_URL_SAFE_NO_PAD.decode(word).ok();
        json.and_then(|it| serde_json::from_slice(&it).ok())
            .ok_or("the invite is cut short or changed; copy all of it again")
    }
}

async fn written_out(channel: &Channel, policy: &Policy) -> Result<Map<String, Value>, String> {
    let Ok(Value::Object(mut keys)) = serde_json::to_value(channel) else { return Ok(Map::new()) };
    for (key, secret) in channel.named_secrets() {
        keys.insert(key.into(), reveal(secret, policy).await?.into());
    }
    keys.retain(|_, value| !value.is_null());
    Ok(keys)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invite_is_read_however_it_was_pasted_and_refused_if_cut() {
        let (user, credentials, ca, channels) = Default::default();
        let invite = Invite {
            url: "tls://dev".parse().unwrap(),
            token: Some("t".into()),
            user,
            credentials,
            ca,
            channels,
        };
        let word = invite.write();
        let wrapped =
            format!("\u{feff} fleet-atc hub join '{}\r\n  {}'\r\n", &word[..20], &word[20..]);
        assert_eq!(Invite::read(&wrapped).unwrap().write(), word);
        assert!(Invite::read(&word[..word.len() - 4]).is_err() && Invite::read("t0ken").is_err());
    }
}
