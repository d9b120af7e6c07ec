//! Writes the `[hub]` section and an invite's channels into the policy, and leaves the rest as it was.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use toml_edit::{DocumentMut, InlineTable, Item, Table, value};

use crate::cli::phone::entry::{self, Entry};
use crate::cli::{Context, client, look};
use crate::host::file;
use crate::hub::{self, Login};
use crate::model::{Exit, HostName, text};
use crate::view::Select;

/// The keys that a join writes, and a leave takes away. `name` and `offline_after` stay.
const KEYS: [&str; 5] = ["url", "user", "token", "credentials", "ca"];
const SECRETS: [&str; 3] = ["hub", "hub.creds", "hub-ca.pem"];

fn secret_path(context: &Context, name: &str) -> PathBuf {
    context.source.path.with_file_name("secrets").join(name)
}

/// Where an invite's certificate is kept.
pub fn authority_path(context: &Context) -> PathBuf {
    secret_path(context, SECRETS[2])
}

fn edit(
    context: &Context,
    change: impl FnOnce(&mut dyn toml_edit::TableLike) -> Result<()>,
) -> Result<()> {
    let (old, path) = (entry::policy(context)?.text, &context.source.path);
    let mut document: DocumentMut = old.parse()?;
    let name = document
        .iter()
        .map(|it| it.0)
        .find(|it| it.eq_ignore_ascii_case("hub"))
        .unwrap_or("hub")
        .to_owned();
    let section = document.entry(&name).or_insert(Item::Table(Table::new()));
    let section = section.as_table_like_mut().context("`hub` in the policy is no section")?;
    let written = Vec::from_iter(section.iter().map(|it| it.0.to_owned()));
    written
        .iter()
        .filter(|it| KEYS.contains(&&*it.to_lowercase()))
        .for_each(|key| drop(section.remove(key)));
    change(section)?;
    let mut text = document.to_string();
    if old.contains("\r\n") {
        text = text.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    context.source.with_text(&text)?;
    file::replace_durably(path, text.as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The name is written out, since a laptop's own can change with its network.
pub fn save(context: &Context, login: &Login, name: HostName) -> Result<()> {
    let short = |path: &PathBuf| text::short_path(path, &context.dirs.home);
    edit(context, |section| {
        section.insert("url", value(login.url.to_string()));
        let written = section
            .iter()
            .map(|it| it.0)
            .find(|it| it.eq_ignore_ascii_case("name"))
            .unwrap_or("name")
            .to_owned();
        section.insert(&written, value(name.to_string()));
        login.user.as_ref().inspect(|user| drop(section.insert("user", value(*user))));
        login.ca.as_ref().inspect(|path| drop(section.insert("ca", value(short(path)))));
        for (key, name, secret) in
            [("token", SECRETS[0], &login.token), ("credentials", SECRETS[1], &login.credentials)]
        {
            let (path, Some(secret)) = (secret_path(context, name), secret) else { continue };
            file::replace_durably(&path, secret.as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))?;
            section.insert(key, value(InlineTable::from_iter([("file", short(&path))])));
        }
        Ok(())
    })
}

pub fn remove(context: &Context) -> Result<()> {
    edit(context, |_| Ok(()))?;
    SECRETS.iter().try_for_each(|name| crate::service::remove(&secret_path(context, name)))
}

/// Returns the names of those that the policy did not have.
pub async fn add_channels(
    context: &Context,
    channels: &[serde_json::Map<String, serde_json::Value>],
) -> Result<Vec<String>> {
    let mut added = Vec::new();
    for keys in channels {
        let unknown =
            |why| Exit::Usage.because(format!("a channel of the invite cannot be used: {why}"));
        let (policy, (entry, channel)) =
            (entry::policy(context)?, Entry::of(keys).map_err(unknown)?);
        let (address, mut is_new) = (hub::address(&channel, &policy).await, true);
        for own in policy.channels() {
            is_new &= hub::address(own, &policy).await != address;
        }
        if is_new {
            entry.write(context, &channel)?;
            added.push(channel.label());
        }
    }
    Ok(added)
}

/// Has the daemon take the policy up. Returns how it then stands with the hub, for a person.
pub async fn reload(context: &Context, is_joining: bool) -> Result<String> {
    if client::health(context).await.is_err() {
        let start = "No daemon is running here; start one with `fleet-atc service install` or `fleet-atc run`.";
        return Ok(if is_joining { start.into() } else { String::new() });
    } else if !entry::reload(context).await {
        return Ok("The daemon that is running reads another policy.".into());
    }
    let (digest, mut problem) = (entry::policy(context)?.digest(), None);
    for _ in 0..100 {
        let view = look::quietly(context, Select::None).await?;
        match &view.hub {
            _ if view.health().is_none_or(|it| it.policy_digest != digest) => {}
            None => return Ok(String::new()),
            Some(hub) if hub.connected => return Ok("The daemon is connected.".into()),
            Some(hub) => problem = hub.problems.first().cloned(),
        }
        tokio::time::sleep(Duration::from_millis(150)).await;
    }
    let why = problem.unwrap_or("it does not say why".into());
    Err(Exit::Missing
        .because(format!("the policy is saved, but the daemon has not connected: {why}"))
        .into())
}
