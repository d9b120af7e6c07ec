//! Sends a request, and reads its outcome without ever repeating its address, which may hold a token.

use std::error::Error;
use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, RequestBuilder, Response, StatusCode, redirect};
use serde_json::Value;
use url::Url;

use super::reveal;
use crate::model::{Posted, Span, text};
use crate::policy::{Policy, Secret, web_address};

/// No answer that matters is longer, and a batch of Telegram's updates is the longest.
const LONGEST: usize = 4 << 20;
const TIMEOUT: Duration = Duration::from_secs(15);
const SHARED_FOR: Duration = Duration::from_secs(2);

pub struct Answer {
    pub status: StatusCode,
    pub retry_after: Option<Span>,
    /// `Null` if the body is not JSON.
    pub json: Value,
    pub body: Vec<u8>,
}

/// Making one reads every root certificate, so a burst of alerts shares it. Alerts are otherwise rare, and
/// so neither a client nor a connection is kept.
pub fn client() -> Result<Client, String> {
    static SHARED: Mutex<Option<Client>> = Mutex::new(None);
    let shared = || SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(client) = shared().clone() {
        return Ok(client);
    }
    let client = builder().timeout(TIMEOUT).pool_max_idle_per_host(0).build().map_err(describe)?;
    *shared() = Some(client.clone());
    tokio::spawn(async move {
        tokio::time::sleep(SHARED_FOR).await;
        *shared() = None;
    });
    Ok(client)
}

/// For a request that stays open, and counts as broken after this much silence.
pub fn patient_client(silence: Duration) -> Result<Client, String> {
    builder().connect_timeout(TIMEOUT).read_timeout(silence).build().map_err(describe)
}

fn builder() -> reqwest::ClientBuilder {
    let agent = concat!("fleet-atc/", env!("CARGO_PKG_VERSION"));
    Client::builder().user_agent(agent).redirect(redirect::Policy::none())
}

pub async fn address(url: &Secret, policy: &Policy) -> Result<Url, String> {
    Ok(web_address(&reveal(url, policy).await?)?)
}

/// The address with these segments added to its path.
pub fn below(base: &Url, segments: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

pub fn with_json(request: RequestBuilder, body: &Value) -> RequestBuilder {
    request.header("content-type", "application/json").body(body.to_string())
}

pub async fn send(request: RequestBuilder) -> Result<Answer, String> {
    Ok(read(request.send().await.map_err(describe)?).await)
}

/// The status stands even if the body breaks off.
pub async fn read(mut response: Response) -> Answer {
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let retry_after = retry_after.and_then(|value| wait(value, Timestamp::now()));
    let mut body = Vec::new();
    while let (Ok(Some(chunk)), true) = (response.chunk().await, body.len() < LONGEST) {
        body.extend(chunk);
    }
    let json = serde_json::from_slice(&body).unwrap_or_default();
    Answer { status: response.status(), retry_after, json, body }
}

impl Answer {
    pub fn reason(&self) -> String {
        format!("the receiver answered {}", self.status)
    }

    /// With the service's own words, where it is known to keep secrets out of them.
    pub fn explained(&self, words: &Value) -> String {
        let words =
            words.as_str().map(|words| format!(" ({})", text::clip(&text::one_line(words), 160)));
        self.reason() + &words.unwrap_or_default()
    }

    /// For a receiver that has no error body of its own, where only a 410 is final.
    pub fn outcome(&self) -> Posted {
        self.judged(self.status == StatusCode::GONE, self.reason())
    }

    /// A service's `is_final` comes from the body, since a proxy can send any status.
    pub fn judged(&self, is_final: bool, reason: String) -> Posted {
        match self.status.as_u16() {
            200..300 => Posted::Delivered,
            400..500 if is_final => Posted::Rejected(reason),
            _ => Posted::Failed { reason, retry_after: self.retry_after },
        }
    }

    /// Takes a wait that the body gives in seconds.
    pub fn waiting(mut self, pointer: &str) -> Answer {
        let seconds = self.json.pointer(pointer).and_then(Value::as_f64);
        let wait =
            seconds.map(|seconds| Span::millis((seconds.clamp(0.0, 86_400.0) * 1e3).ceil() as i64));
        self.retry_after = self.retry_after.max(wait);
        self
    }
}

/// `Retry-After` is a number of seconds or a date.
fn wait(value: &str, now: Timestamp) -> Option<Span> {
    let date =
        || jiff::fmt::rfc2822::parse(value).ok().map(|at| Span::between(now, at.timestamp()));
    format!("{}s", value.trim()).parse().ok().or_else(date)
}

pub fn describe(error: reqwest::Error) -> String {
    explain(anyhow::Error::new(error.without_url()).root_cause(), cfg!(target_os = "macos"))
}

/// From macOS 15, a launchd agent that may not use the local network is told that there is no route.
fn explain(cause: &(dyn Error + 'static), is_macos: bool) -> String {
    match cause.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(io::ErrorKind::HostUnreachable) if is_macos => format!(
            "{cause}; for an address on your own network, allow fleet-atc under System Settings > Privacy & Security > Local Network"
        ),
        _ => cause.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_route_on_macos_names_the_setting_that_may_be_the_cause() {
        let said = |code, is_macos| explain(&io::Error::from_raw_os_error(code), is_macos);
        assert!(said(nix::libc::EHOSTUNREACH, true).ends_with("Local Network"));
        assert!(!said(nix::libc::EHOSTUNREACH, false).contains("Local Network"));
        assert!(!said(nix::libc::ECONNREFUSED, true).contains("Local Network"));
    }

    #[test]
    fn reads_both_forms_of_retry_after() {
        let now = "2027-01-04T02:10:00Z".parse().unwrap();
        assert_eq!(wait("120", now), Some(Span::mins(2)));
        assert_eq!(wait("Mon, 04 Jan 2027 02:12:00 GMT", now), Some(Span::mins(2)));
        assert_eq!(wait("soon", now), None);
    }
}
