//! Adds a `[[channel]]` to the end of the policy, which leaves every byte before it as it was.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context as _, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use toml::Value;

use super::Sender;
use crate::cli::{Context, client};
use crate::host::file;
use crate::model::{Exit, TestChannel, text};
use crate::policy::{Channel, ChannelKind, Policy, Source};

pub struct Entry {
    kind: ChannelKind,
    /// With whether each goes in a file of its own, since people keep a policy among their dotfiles.
    keys: Vec<(String, Value, bool)>,
}

/// The policy as it stands. Unlike elsewhere, a file that was named need not exist yet.
pub fn policy(context: &Context) -> Result<Policy> {
    Ok(Source { named: false, ..context.source.clone() }.load()?)
}

/// Returns whether a daemon that reads this policy has been told to read it again.
pub async fn reload(context: &Context) -> bool {
    let daemon =
        client::health(context).await.ok().filter(|it| it.policy_path == context.source.path);
    daemon.is_some_and(|it| kill(Pid::from_raw(it.pid), Signal::SIGHUP).is_ok())
}

impl Entry {
    pub fn new(kind: ChannelKind) -> Entry {
        Entry { kind, keys: Vec::new() }
    }

    pub fn key(mut self, name: &'static str, value: impl Into<Value>) -> Entry {
        self.keys.push((name.into(), value.into(), false));
        self
    }

    pub fn secret(mut self, name: &'static str, value: String) -> Entry {
        self.keys.push((name.into(), value.into(), true));
        self
    }

    fn added_to(&self, old: &str, in_file: impl Fn(&str) -> Option<String>) -> String {
        let line = |(name, value, is_secret): &(String, Value, bool)| match in_file(name) {
            Some(path) if *is_secret => format!("{name} = {{ file = {} }}\n", Value::from(path)),
            _ => format!("{name} = {value}\n"),
        };
        let gap = match old.chars().last() {
            None => "",
            Some('\n') => "\n",
            Some(_) => "\n\n",
        };
        let keys: String = self.keys.iter().map(line).collect();
        let entry = format!("{gap}[[channel]]\nkind = \"{}\"\n{keys}", self.kind);
        old.to_owned() + &if old.contains("\r\n") { entry.replace('\n', "\r\n") } else { entry }
    }

    /// From the keys that an invite has for it.
    pub fn of(
        keys: &serde_json::Map<String, serde_json::Value>,
    ) -> Result<(Entry, Channel), String> {
        let channel: Channel =
            serde_json::from_value(keys.clone().into()).map_err(|it| it.to_string())?;
        let is_usual = |value: &serde_json::Value| value.as_str() == channel.kind().usual_url();
        let mut entry = Entry::new(channel.kind());
        for (name, value) in keys.iter().filter(|(name, value)| {
            *name != "kind" && !(*name == "url" && is_usual(value) && value.is_string())
        }) {
            let is_secret = channel.named_secrets().iter().any(|it| it.0 == name);
            entry.keys.push((
                name.clone(),
                Value::try_from(value).map_err(|it| it.to_string())?,
                is_secret,
            ));
        }
        Ok((entry, channel))
    }

    /// Returns whether the policy named its secrets already, so that only those were written.
    pub fn write(&self, context: &Context, channel: &Channel) -> Result<bool> {
        let (before, path) = (policy(context)?, &context.source.path);
        let secret_file = |name: &str| format!("secrets/{}-{name}", channel.id().0);
        let secret_path = |name: &str| path.with_file_name(secret_file(name));
        let text = self.added_to(&before.text, |name| {
            Some(text::short_path(&secret_path(name), &context.dirs.home))
        });
        let secrets = || self.keys.iter().filter(|(.., is_secret)| *is_secret);
        let is_there = secrets().any(|(name, ..)| before.text.contains(&secret_file(name)));
        let write = || {
            for (name, value, _) in secrets() {
                let value = value.as_str().unwrap_or_default();
                file::replace_durably(&secret_path(name), value.as_bytes())?;
            }
            // The name of a topic is a secret too.
            if path.exists() {
                std::fs::set_permissions(path, Permissions::from_mode(0o600))?;
            }
            if is_there { Ok(()) } else { file::replace_durably(path, text.as_bytes()) }
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(is_there)
    }

    /// Only a channel that has taken a test is saved. Returns it, and the words for the person.
    pub async fn save(self, context: &Context) -> Result<(Channel, String)> {
        let (before, path) = (policy(context)?, &context.source.path);
        let with_it = self.added_to(&before.text, |_| None);
        let trial = Policy::parse(&with_it, &before.home, before.zone.clone()).map_err(|it| {
            let why = format!("the channel cannot be added to {}: {}", path.display(), it.cause);
            Exit::Usage.because(why)
        })?;
        let channel = trial.settings.channels.last().context("the channel was not added")?.clone();
        let sender = Sender::find(context).await?;
        let entry = TestChannel::New(self.added_to("", |_| None));
        if let Some(why) = sender.send(context, entry, &channel, &trial).await?.failure() {
            let name = channel.label();
            let why =
                format!("nothing was saved, since a test from {sender} to {name} failed: {why}");
            return Err(Exit::Missing.because(why).into());
        }

        let is_there = self.write(context, &channel)?;
        // Its id depends on where its secrets are, so it is read back.
        let written = policy(context)?.settings.channels.pop().filter(|_| !is_there);
        written.inspect(|it| sender.note_success(context, it));
        let next = match client::health(context).await {
            Ok(_) if reload(context).await => "The daemon uses it from now on.",
            Ok(_) => "The daemon that is running reads another policy.",
            Err(_) => {
                "Start the daemon with `fleet-atc service install` or `fleet-atc run`, and try it from there with `fleet-atc phone test`."
            }
        };
        let path = text::short_path(path, &context.dirs.home);
        let others =
            before.settings.channels.iter().filter(|it| it.kind() == self.kind && !is_there);
        let others: String = others
            .map(|it| format!(" {} is there too, and still gets alerts.", it.label()))
            .collect();
        let saved = format!("the channel is saved in {path}. {next}{others}");
        Ok((channel, format!("A test has been sent from {sender}, and {saved}")))
    }
}

/// For a channel that is in the policy already.
pub async fn confirm(context: &Context, channel: &Channel, policy: &Policy) -> Result<String> {
    let (sender, name) = (Sender::find(context).await?, channel.label());
    if let Some(why) = sender.test(context, channel, policy).await?.failure() {
        let why =
            format!("{name} is in the policy already, and a test from {sender} failed: {why}");
        return Err(Exit::Missing.because(why).into());
    }
    Ok(format!("This channel is in the policy already, and a test has been sent from {sender}."))
}
