//! Tokens and money. Money is exact, and always at API list prices.

use std::path::PathBuf;

use derive_more::{Add, AddAssign, Sum};
use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::model::{Billing, EngineName, SessionId};

/// What one or more replies used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cache_write_5m: u64,
    pub cache_write_1h: u64,
    pub cache_read: u64,
    pub searches: u64,
}

impl Usage {
    pub fn counts(self) -> [u64; 6] {
        let Usage { input, output, cache_write_5m, cache_write_1h, cache_read, searches } = self;
        [input, output, cache_write_5m, cache_write_1h, cache_read, searches]
    }

    pub fn of(counts: [u64; 6]) -> Usage {
        let [input, output, cache_write_5m, cache_write_1h, cache_read, searches] = counts;
        Usage { input, output, cache_write_5m, cache_write_1h, cache_read, searches }
    }

    /// From counts as OpenAI gives them, with the cached tokens inside the prompt's.
    pub fn within([prompt, cache_read, cache_write_5m, output]: [u64; 4]) -> Usage {
        let input = prompt.saturating_sub(cache_read + cache_write_5m);
        Usage { input, output, cache_read, cache_write_5m, ..Usage::default() }
    }

    pub fn prompt(self) -> u64 {
        self.input + self.cache_write_5m + self.cache_write_1h + self.cache_read
    }

    pub fn tokens(self) -> u64 {
        self.prompt() + self.output
    }
}

/// All that decides the rates for a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Tariff {
    pub model: String,
    /// Anthropic's fast mode, or OpenAI's priority tier.
    pub fast: bool,
    /// Any other tier but the standard one, by its provider's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<String>,
    pub us_only: bool,
    /// Its prompt was over the model's threshold.
    pub long: bool,
    /// Unset if its own file does not say.
    pub billing: Option<Billing>,
}

/// One reply, as one line of a transcript reports it.
#[derive(Clone, Debug, PartialEq)]
pub struct Charge {
    /// The same in every line and every file that repeats the reply.
    pub id: String,
    /// The provider's id for it, where that is not `id`. A ledger from version 0.1 has the reply
    /// under this one, merged with any others that were given the same.
    pub given_id: Option<String>,
    pub at: Timestamp,
    pub tariff: Tariff,
    pub usage: Usage,
    /// Tokens in one prompt, which is less than `usage` has if that covers several.
    pub prompt: u64,
}

impl Charge {
    pub fn new(id: String, at: Timestamp, tariff: Tariff, usage: Usage) -> Charge {
        Charge { id, given_id: None, at, tariff, usage, prompt: usage.prompt() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Add, AddAssign, Sum)]
pub struct Spend {
    /// Unpriced tokens are in this at the dearest usual rates.
    #[serde(serialize_with = "as_number")]
    pub usd: Decimal,
    pub tokens: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unpriced_tokens: u64,
}

/// A star marks an amount that holds an unpriced model's tokens.
impl std::fmt::Display for Spend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "${}{}", dollars(self.usd), if self.unpriced_tokens > 0 { "*" } else { "" })
    }
}

/// A conversation and its subagents, whether or not any process holds it now.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Conversation {
    pub engine: EngineName,
    pub account: PathBuf,
    pub id: SessionId,
}

/// What a transcript says of its conversation, as far as it has been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ConversationInfo {
    /// Where it started.
    pub cwd: Option<PathBuf>,
    pub title: Option<String>,
    pub billing: Option<Billing>,
}

/// What one conversation has spent since some time.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    pub conversation: Conversation,
    pub cwd: PathBuf,
    pub spend: Spend,
}

/// What one recent reply cost.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub at: Timestamp,
    pub tally: Tally,
}

/// By the time from which they count. A time that is absent has not been counted yet.
pub type Tallies = std::collections::BTreeMap<Timestamp, Vec<Tally>>;

/// A decimal of up to fifteen digits goes through a float unchanged.
pub fn float(usd: Decimal) -> f64 {
    usd.to_string().parse().unwrap_or_default()
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn as_number<S: serde::Serializer>(usd: &Decimal, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(float(*usd))
}

/// Cents, and more places only for an amount that would otherwise read as nothing.
pub fn dollars(usd: Decimal) -> String {
    let places = if usd.is_zero() || usd >= Decimal::new(1, 1) { 2 } else { 4 };
    format!("{:.*}", places as usize, usd.round_dp(places))
}
