//! The names of things, each with a type of its own.

use std::path::PathBuf;

use derive_more::Display;
use serde::{Deserialize, Serialize};

/// Declares ids that are a number behind a fixed prefix.
macro_rules! numbered {
    ($($(#[$doc:meta])* $name:ident = $prefix:literal,)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, Display)]
        #[display("{}{_0}", $prefix)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(pub u64);

        impl From<$name> for String {
            fn from(id: $name) -> String {
                id.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let number = text.strip_prefix($prefix).and_then(|rest| rest.parse().ok());
                number.map(Self).ok_or_else(|| format!("{text:?} is not like {}7", $prefix))
            }
        }
    )+};
}

numbered! {
    /// Our name for a session. It outlasts a cleared conversation, a resume and a restart.
    SessionKey = "s",
    /// One thing that needs a person.
    NeedId = "k",
    /// One text on its way to a session.
    MailId = "m",
    /// One alert on its way to one channel.
    DeliveryId = "d",
    /// A tmux pane. The numbers repeat across servers, so only a [`PaneRef`] is a target.
    PaneId = "%",
}

/// The engine's own id for a conversation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(pub String);

/// A channel's kind and a digest of its address: stable across reloads, and safe to print.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
pub struct ChannelId(pub String);

/// A pid with its start time, which tells a process from a later one with the same number.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct ProcessId {
    pub pid: i32,
    /// In the platform's own unit; only ever compared.
    pub start: u64,
    /// Tells apart the sessions that one process serves. Such a process is never signalled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<u32>,
}

impl ProcessId {
    /// For a session that is known only from a file.
    pub const NONE: ProcessId = ProcessId::new(0, 0);

    pub const fn new(pid: i32, start: u64) -> ProcessId {
        ProcessId { pid, start, part: None }
    }

    pub fn whole(self) -> ProcessId {
        ProcessId { part: None, ..self }
    }
}

/// A pane on a particular tmux server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PaneRef {
    pub socket: PathBuf,
    pub id: PaneId,
}
