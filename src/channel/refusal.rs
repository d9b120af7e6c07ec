//! Tells a service's own refusal from that of a proxy on the way, which passes.

use super::http::Answer;
use crate::model::Posted;

/// `is_final` comes from the body, since a proxy can send any status.
pub fn outcome(answer: &Answer, is_final: bool, reason: String) -> Posted {
    match answer.status.as_u16() {
        200..300 => Posted::Delivered,
        400..500 if is_final => Posted::Rejected(reason),
        _ => Posted::Failed { reason, retry_after: answer.retry_after },
    }
}
