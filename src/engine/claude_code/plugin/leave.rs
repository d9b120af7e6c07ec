//! How a session comes to ask for leave before each request to its model, and what it says then.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;

use super::{folder, tell_all};
use crate::host::file;
use crate::model::{Spend, Tariff, Usage};
use crate::policy::Policy;

/// Has the sessions of a config directory ask at this socket, or with none, stop asking.
pub fn invite(config: &Path, socket: Option<&Path>) -> io::Result<()> {
    let (folder, wanted) = (folder(config), socket.map(|it| it.as_os_str().as_bytes()));
    let path = folder.join("ask");
    match wanted {
        _ if !folder.is_dir() || file::read(&path).ok().as_deref() == wanted => return Ok(()),
        Some(socket) => file::replace(&path, socket)?,
        None => std::fs::remove_file(path)?,
    }
    tell_all(config, "ask");
    Ok(())
}

/// The replies that a session has had since it last asked. Its transcript may not have them yet.
#[derive(Default, Deserialize)]
pub struct Spent {
    since: i64,
    replies: Vec<Reply>,
    /// Its report has a new figure for its quota.
    #[serde(default, rename = "isQuotaNew")]
    pub is_quota_new: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    model: String,
    input_tokens: u64,
    output_tokens: u64,
    cache_creation_input_tokens: u64,
    cache_read_input_tokens: u64,
}

impl Spent {
    /// From the target of its HTTP request.
    pub fn of(target: &str) -> Option<Spent> {
        let query = target.strip_prefix("/leave?")?;
        let mut pairs = url::form_urlencoded::parse(query.as_bytes());
        serde_json::from_str(&pairs.find(|(key, _)| key == "spent")?.1).ok()
    }

    /// When the request for the latest of them was made.
    pub fn since(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.since).ok().filter(|_| !self.replies.is_empty())
    }

    /// The plugin does not know their tariff, so they count at the dearest.
    pub fn at_most(&self, policy: &Policy) -> Spend {
        let cost = |it: &Reply| {
            let model = it.model.clone();
            let tariff =
                Tariff { model, fast: true, us_only: true, long: true, ..Tariff::default() };
            policy.prices.rates(&tariff).apply(Usage {
                input: it.input_tokens,
                output: it.output_tokens,
                cache_write_1h: it.cache_creation_input_tokens,
                cache_read: it.cache_read_input_tokens,
                ..Usage::default()
            })
        };
        self.replies.iter().map(cost).sum()
    }
}
