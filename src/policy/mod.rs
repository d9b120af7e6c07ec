//! Turns `policy.toml` and the built-in data into checked settings.

mod channel;
mod dialect;
mod hub;
mod parse;
mod pattern;
mod plain_key;
mod prices;
mod queue;
mod redact;
mod reveal;
mod rivals;
mod rule;
mod secret;
mod settings;
mod wording;

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use sha2::{Digest, Sha256};

pub use channel::{Channel, ChannelKind, Endpoint, Ntfy, Pushover, Telegram};
pub use dialect::{Dialect, Layout};
pub use hub::HubUrl;
pub use pattern::Pattern;
pub use prices::Prices;
pub use queue::Queue;
pub use redact::{Redactor, is_excerpt_of};
pub use reveal::reveal;
pub use rivals::rivals;
pub use rule::Terms;
pub use secret::{Secret, check_token, check_topic, signing_key, web_address, written_key};
pub use settings::{LoopAction, Settings};
pub use wording::{Verdict, Wording};

use crate::host::file;
use crate::model::{ChannelId, Denial, Exit, HostName, NeedKind};

/// The brain's instructions, in which `{name}` stands for its name.
pub const BRAIN_PROMPT: &str = include_str!("../../policy/brain.md");
const LARGEST_FILE: u64 = 1 << 20;

pub struct Policy {
    /// The file as it was read, secrets and all.
    pub text: String,
    pub settings: Settings,
    pub redactor: Redactor,
    pub prices: Prices,
    /// What `~` stands for.
    pub home: PathBuf,
    /// What this host is called among several.
    pub host: HostName,
    /// The zone in which times are told to a person.
    pub zone: TimeZone,
    dialects: dialect::Dialects,
}

/// Where the policy comes from.
#[derive(Clone, Debug)]
pub struct Source {
    pub path: PathBuf,
    /// The user named the file, so it has to exist.
    pub named: bool,
    pub home: PathBuf,
}

impl Source {
    pub fn defaults(&self) -> Policy {
        Policy::parse("", &self.home, crate::host::zone()).expect("the built-in policy is valid")
    }

    /// For a hook, which has no time to build a whole policy. `None` if the text has a mistake.
    pub fn redactor(text: &str) -> Option<Redactor> {
        Some(Redactor::new(&parse::settings(text).ok()?.notify.redact))
    }

    pub fn load(&self) -> Result<Policy, Denial> {
        self.with_text(&self.read()?)
    }

    /// Empty if there is no file, and none has to be.
    pub fn read(&self) -> Result<String, Denial> {
        let path = self.path.display();
        let mut text = String::new();
        let file =
            if self.named { file::open_argument(&self.path) } else { file::open(&self.path) };
        let read = file.and_then(|file| file.take(LARGEST_FILE + 1).read_to_string(&mut text));
        Err(Exit::Usage.because(match read {
            Ok(size) if size as u64 > LARGEST_FILE => {
                format!("{path} is over 1 MiB, which is more than a policy may be")
            }
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                format!("{path} is not UTF-8 text; save it again as UTF-8")
            }
            Err(error) if self.named || error.kind() != ErrorKind::NotFound => {
                format!("cannot read the policy {path}: {error}")
            }
            _ => return Ok(text),
        }))
    }

    /// As if the file held this text.
    pub fn with_text(&self, text: &str) -> Result<Policy, Denial> {
        let path = self.path.display();
        Err(Exit::Usage.because(match Policy::parse(text, &self.home, crate::host::zone()) {
            Ok(policy) if let Some(pair) = policy.repeated_queue() => {
                let [first, line] = pair.map(|index| parse::line_of_entry(text, "queue", index));
                format!("{path}:{line}: this is the same queue as on line {first}; merge the two")
            }
            Ok(mut policy) => {
                policy.resolve_rule_dirs();
                return Ok(policy);
            }
            Err(mistake) => format!("{path}:{mistake}"),
        }))
    }
}

impl Policy {
    /// The built-in settings with those of `text` laid over them.
    pub fn parse(text: &str, home: &Path, zone: TimeZone) -> Result<Policy, parse::Mistake> {
        let settings = parse::settings(text)?;
        Ok(Policy {
            redactor: Redactor::new(&settings.notify.redact),
            prices: Prices::with(&settings.prices),
            dialects: Default::default(),
            host: settings.hub.name.unwrap_or_else(|| HostName::of_machine(&crate::host::name())),
            settings,
            text: text.to_owned(),
            home: home.to_owned(),
            zone,
        })
    }

    /// Those that are written, and the desktop unless it is among them or turned off.
    pub fn channels(&self) -> impl Iterator<Item = &Channel> {
        let written = &self.settings.channels;
        let add = self.settings.notify.desktop
            && !written.iter().any(|channel| channel.kind() == ChannelKind::Desktop);
        written.iter().chain(add.then_some(Channel::DESKTOP))
    }

    pub fn channel(&self, id: &ChannelId) -> Option<&Channel> {
        self.channels().find(|channel| channel.id() == *id)
    }

    /// Whether needs of this kind go to this channel.
    pub fn pushes(&self, channel: &Channel, kind: NeedKind) -> bool {
        channel.kinds.as_ref().unwrap_or(&self.settings.notify.push).contains(&kind)
    }

    pub fn reaches_beyond_the_desktop(&self) -> bool {
        self.channels().any(|channel| channel.kind() != ChannelKind::Desktop)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let Settings { watchdog, hub, .. } = &self.settings;
        let others = [&watchdog.ping_url, &hub.token, &hub.credentials].into_iter().flatten();
        self.channels().flat_map(Channel::secrets).chain(others)
    }

    /// Whether a link that was made by the one can go on under the other.
    pub fn has_same_hub(&self, other: &Policy) -> bool {
        let [a, b] =
            [self, other].map(|Policy { host, settings: Settings { hub, .. }, .. }| {
                (host, &hub.url, &hub.user, &hub.token, &hub.credentials, &hub.ca)
            });
        a == b
    }

    /// What alerts call this machine.
    pub fn sender(&self) -> String {
        let hub = &self.settings.hub;
        if hub.url.is_some() || hub.name.is_some() {
            self.host.to_string()
        } else {
            crate::host::name()
        }
    }

    /// Tells one text of the file from another.
    pub fn digest(&self) -> [u8; 32] {
        Sha256::digest(&self.text).into()
    }

    /// A path from the policy, with a leading `~` filled in.
    pub fn path(&self, written: &Path) -> PathBuf {
        written.strip_prefix("~").map_or_else(|_| written.to_owned(), |rest| self.home.join(rest))
    }

    /// An instant as a person reads it, with its date unless that is today's.
    pub fn clock(&self, at: Timestamp, now: Timestamp) -> String {
        let [at, now] = [at, now].map(|instant| instant.to_zoned_datetime(self.zone.clone()));
        let format = if at.date() == now.date() { "%H:%M %Z" } else { "%a %-d %b %H:%M %Z" };
        at.strftime(format).to_string()
    }

    /// What is valid, and still may not be what its author meant.
    pub fn warnings(&self) -> Vec<String> {
        let blanket = self.settings.rules.last().is_some_and(rule::Rule::ignores_everything);
        let warning =
            "the last [[rule]] has no cwd, name, group or engine, so it ignores every session";
        let blanket = blanket.then(|| warning.to_owned());
        blanket.into_iter().chain(self.idle_worker_rules()).chain(self.key_warnings()).collect()
    }
}
