//! The `rate_limits` that a log has after each reply, and after the error at a limit.

use jiff::Timestamp;
use serde_json::Value;

use crate::engine::shared::TranscriptState;
use crate::model::{Billing, QuotaWindow};

/// Only a subscription has windows.
pub fn take(state: &mut TranscriptState, count: &Value, at: Timestamp) {
    let limits = &count["rate_limits"];
    let both = [&limits["primary"], &limits["secondary"]];
    let windows = Vec::from_iter(both.into_iter().filter_map(|it| window(it, at)));
    // Of two that are used up, the later is the one to wait for.
    let spent = both.into_iter().filter(|it| it["used_percent"].as_f64() >= Some(100.0));
    let named = |it: &Value| Some((reset(it)?, format!("{} minutes", it["window_minutes"])));
    state.limit = spent.filter_map(named).max();
    if windows.is_empty() {
        return;
    }
    state.billing = Some(Billing::Subscription);
    // Any other limit is one model's.
    if limits["limit_id"].as_str().is_some_and(|id| id != "codex") {
        return;
    }
    let is_full = |all: &[QuotaWindow]| all.iter().any(|it| it.is_full() && at < it.ends());
    let tokens = count["info"]["total_token_usage"]["total_tokens"].as_u64();
    let log = state.quota.get_or_insert_default();
    let has_replied = tokens.is_some_and(|it| it != std::mem::replace(&mut log.tokens, it));
    if !is_full(&windows) || !is_full(&log.windows) {
        let asked_at = log.windows.first().map(|it| it.seen_at).max(state.since).unwrap_or(at);
        (log.full_from, log.past_full_at) = (is_full(&windows).then_some(asked_at), None);
    } else if has_replied && limits["credits"]["has_credits"] != false {
        log.past_full_at = Some(at);
    }
    log.windows = windows;
}

fn reset(window: &Value) -> Option<Timestamp> {
    Timestamp::from_second(window["resets_at"].as_i64()?).ok()
}

/// `primary` can be the week, so it is named by its length, which can be a minute short.
fn window(it: &Value, seen_at: Timestamp) -> Option<QuotaWindow> {
    let window = match it["window_minutes"].as_u64().filter(|&it| (1..1_000_000).contains(&it)) {
        None => QuotaWindow::UNNAMED.into(),
        Some(minutes) if (minutes + 1) % 1440 <= 1 => format!("{}d", minutes.div_ceil(1440)),
        Some(minutes) if (minutes + 1) % 60 <= 1 => format!("{}h", minutes.div_ceil(60)),
        Some(minutes) => format!("{minutes}m"),
    };
    Some(QuotaWindow { window, used: it["used_percent"].as_f64()?, resets_at: reset(it), seen_at })
}
