//! Sends a request, and reads its outcome without ever repeating its address, which may hold a token.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, RequestBuilder, StatusCode, redirect};

use crate::model::{Posted, Span};

/// Alerts are rare, so no client is kept between them.
pub fn client() -> Result<Client, String> {
    let builder = Client::builder()
        .user_agent(concat!("fleet-atc/", env!("CARGO_PKG_VERSION")))
        .timeout(Duration::from_secs(15))
        .redirect(redirect::Policy::none());
    builder.build().map_err(describe)
}

pub async fn send(request: RequestBuilder) -> Result<Posted, String> {
    let response = request.send().await.map_err(describe)?;
    let reason = format!("the receiver answered {}", response.status());
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    Ok(match response.status() {
        status if status.is_success() => Posted::Delivered,
        StatusCode::GONE => Posted::Rejected(reason),
        _ => Posted::Failed {
            reason,
            retry_after: retry_after.and_then(|value| wait(value, Timestamp::now())),
        },
    })
}

/// `Retry-After` is a number of seconds or a date.
fn wait(value: &str, now: Timestamp) -> Option<Span> {
    let date =
        || jiff::fmt::rfc2822::parse(value).ok().map(|at| Span::between(now, at.timestamp()));
    format!("{}s", value.trim()).parse().ok().or_else(date)
}

fn describe(error: reqwest::Error) -> String {
    anyhow::Error::new(error.without_url()).root_cause().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_forms_of_retry_after() {
        let now = "2027-01-04T02:10:00Z".parse().unwrap();
        assert_eq!(wait("120", now), Some(Span::mins(2)));
        assert_eq!(wait("Mon, 04 Jan 2027 02:12:00 GMT", now), Some(Span::mins(2)));
        assert_eq!(wait("soon", now), None);
    }
}
