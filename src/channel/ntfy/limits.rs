//! What ntfy's refusals mean, and how long to stay away after each.
//!
//! A stock server gives each address 60 requests and one more every 5 s, for alerts, taps and
//! subscriptions together. It also allows 30 bad tokens and one more a minute, and after those
//! refuses good ones too. Neither 429 names a wait.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use reqwest::RequestBuilder;
use tokio::time::sleep;

use super::Server;
use crate::channel::Disconnect;
use crate::channel::http::{self, Answer};
use crate::model::{Posted, Span};

const REFILL: Duration = Duration::from_secs(5);
/// Longer than a refused alert waits, so that its next attempt finds what has been refilled.
const RESERVED_FOR: Duration = Duration::from_secs(15);
/// A tap can wait on the server, and still must not wait for ever.
const YIELDS_FOR: Duration = Duration::from_secs(120);

/// For each server, until when its allowance is kept for alerts.
static RESERVED: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());

/// Each is displayed as what is added to the server's own words.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Cause {
    #[strum(to_string = "; this address is over the server's rate limit, which lifts by itself")]
    Allowance,
    #[strum(to_string = "; the server takes no more messages until its day ends")]
    DailyQuota,
    #[strum(to_string = "; the server does not know the token, which may have expired")]
    BadToken,
    #[strum(
        to_string = "; something at this address has sent bad tokens, so for now the server refuses all"
    )]
    LockedOut,
    #[strum(to_string = "; the server wants a token that may use this topic")]
    Forbidden,
    #[strum(to_string = "; the url has a path that ntfy does not serve")]
    NoSuchPath,
    /// The only one that is final. ntfy also answers 401 and 403 when it cannot read its own
    /// database of users, and 404 when a proxy hands it the wrong path.
    #[strum(to_string = "")]
    BadMessage,
    #[strum(to_string = "; that is not ntfy's answer, but perhaps a proxy's")]
    NotNtfy,
    #[strum(to_string = "")]
    Other,
}

#[derive(Debug)]
pub struct Failure {
    pub cause: Cause,
    pub why: String,
    retry_after: Option<Span>,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Whose request it is, and so what it does when the allowance is used up.
#[derive(Clone, Copy, PartialEq)]
pub enum Retry {
    /// It fails, and is not repeated here.
    Never,
    /// It is one of several that an alert needs. It waits for the refill, since all of them
    /// together might never fit.
    ForAlert,
    /// The same, after any alert that waits.
    ForReply,
}

impl Failure {
    /// An error is ntfy's own if its body has ntfy's code for that status.
    pub fn of(answer: &Answer) -> Failure {
        let status = u64::from(answer.status.as_u16());
        let code = answer.json["code"].as_u64().filter(|code| code / 100 == status);
        let cause = match (status, code) {
            (429, Some(42901) | None) => Cause::Allowance,
            (_, Some(42908)) => Cause::DailyQuota,
            (_, Some(42909)) => Cause::LockedOut,
            (401, Some(_)) => Cause::BadToken,
            (403, Some(_)) => Cause::Forbidden,
            (404, Some(_)) => Cause::NoSuchPath,
            (400 | 413, Some(_)) => Cause::BadMessage,
            (_, Some(_)) => Cause::Other,
            (_, None) => Cause::NotNtfy,
        };
        let why = code.map_or_else(|| answer.reason(), |_| answer.explained(&answer.json["error"]));
        Failure { cause, why: format!("{why}{cause}"), retry_after: answer.retry_after }
    }
}

impl From<String> for Failure {
    fn from(why: String) -> Failure {
        Failure { cause: Cause::Other, why, retry_after: None }
    }
}

/// With a bad token, alerts and the listener together stay under one request a minute.
impl From<Failure> for Posted {
    fn from(failure: Failure) -> Posted {
        let wait = match failure.cause {
            Cause::BadMessage => return Posted::Rejected(failure.why),
            Cause::Allowance => Some(Span::secs(10)),
            Cause::BadToken | Cause::LockedOut => Some(Span::secs(90)),
            Cause::DailyQuota => Some(Span::mins(10)),
            Cause::Forbidden | Cause::NoSuchPath | Cause::NotNtfy | Cause::Other => None,
        };
        Posted::Failed { reason: failure.why, retry_after: failure.retry_after.max(wait) }
    }
}

impl From<Failure> for Disconnect {
    fn from(failure: Failure) -> Disconnect {
        let waits: &[u64] = match failure.cause {
            Cause::Allowance => &[15, 30, 60],
            Cause::BadToken | Cause::LockedOut | Cause::DailyQuota => &[30, 60, 120, 300],
            Cause::Forbidden | Cause::NoSuchPath | Cause::BadMessage => &[2, 10, 30, 60],
            Cause::NotNtfy | Cause::Other => Disconnect::USUAL,
        };
        Disconnect { why: failure.why, waits, retry_after: failure.retry_after }
    }
}

/// An answer, whatever its status, and how long it took.
type Timed = (Answer, Duration);

impl Server {
    pub(super) async fn ask(&self, request: RequestBuilder, retry: Retry) -> Result<Timed> {
        let mut repeats = match retry {
            Retry::Never => 0,
            Retry::ForAlert => 3,
            Retry::ForReply => 12,
        };
        loop {
            if retry == Retry::ForReply {
                self.yield_to_alerts().await;
            }
            let copy =
                request.try_clone().ok_or_else(|| "the request cannot be repeated".to_owned())?;
            let asked_at = Instant::now();
            let answer = http::send(copy).await?;
            let is_short = Failure::of(&answer).cause == Cause::Allowance;
            let is_reserved = is_short && retry != Retry::ForReply;
            if is_reserved && let Ok(mut reserved) = RESERVED.lock() {
                reserved.insert(self.url.to_string(), Instant::now() + RESERVED_FOR);
            }
            if !is_short || repeats == 0 || answer.retry_after.is_some() {
                return Ok((answer, asked_at.elapsed()));
            }
            repeats -= 1;
            sleep(REFILL).await;
        }
    }

    pub(super) async fn yield_to_alerts(&self) {
        let latest = Instant::now() + YIELDS_FOR;
        let reserved = || RESERVED.lock().ok()?.get(self.url.as_str()).copied();
        while let Some(until) =
            reserved().map(|it| it.min(latest)).filter(|&it| it > Instant::now())
        {
            tokio::time::sleep_until(until.into()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn failure(status: u16, code: Option<u32>) -> Failure {
        let (status, json) = (status.try_into().unwrap(), json!({"code": code}));
        Failure::of(&Answer { status, retry_after: None, json, body: Default::default() })
    }

    #[test]
    fn only_ntfys_own_word_on_a_message_is_final() {
        let is_final = |status, code| matches!(failure(status, code).into(), Posted::Rejected(_));
        assert!(is_final(400, Some(40018)) && is_final(413, Some(41303)));
        for status in 300..600 {
            assert!(!is_final(status, None) && !is_final(status, Some(status.into())), "{status}");
        }
        for code in [40101, 40301, 40401, 42901, 42908, 42909, 50001] {
            assert!(!is_final((code / 100) as u16, Some(code)), "{code}");
        }
    }

    #[test]
    fn a_bad_token_is_tried_less_often_than_the_server_forgives_one() {
        let Posted::Failed { retry_after: Some(wait), .. } = failure(401, Some(40101)).into()
        else {
            panic!("it names no wait")
        };
        let disconnect = Disconnect::from(failure(401, Some(40101)));
        let a_minute = |wait: Duration| 60.0 / wait.as_secs_f64();
        assert!(a_minute(wait.std()) + a_minute(disconnect.wait(usize::MAX)) < 1.0);
    }
}
