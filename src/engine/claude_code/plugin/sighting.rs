//! Adds to a sighting what the plugin knows better than the CLI's files and screen.

use jiff::Timestamp;

use super::report::{Link, Quota, Report, Window};
use crate::engine::PassInput;
use crate::engine::claude_code::session::Session;
use crate::engine::claude_code::{CLI, fold};
use crate::engine::shared::sighting::classed;
use crate::engine::shared::{Context, ErrorLine, SETTLE, Verdict};
use crate::model::prose::LastWords;
use crate::model::{Activity, Question, QuotaWindow, Rest, Sighting, Span, text};

/// The registry file says this soon that a dialog has closed.
const CLOSES_WITHIN: Span = Span::secs(1);

pub fn amend(session: &Session, seen: &mut Sighting, pass: &PassInput) {
    if let Some(quota) = session.own.live.plugin.as_deref().and_then(|it| it.report.quota.as_ref())
    {
        // Its screen may tell of it a reply sooner, and cannot say when it began.
        let shown = seen.details.overage;
        let seen_at = quota.past_full_at.and_then(time).or(shown.map(|(_, at)| at));
        seen.details.overage = quota.full_from.and_then(time).zip(seen_at).or(shown);
        seen.details.quota = windows(quota);
    }
    let Some(link) = session.own.live.plugin.as_deref().filter(|it| it.is_up()) else { return };
    let report = &link.report;
    // It tells of a prompt before the turn's first request, and the transcript only later.
    seen.prompted_at = seen.prompted_at.max(report.prompted_at.and_then(time));
    let waits_for = session.registry().and_then(|it| it.waiting_for.as_deref());
    let verdict = match session.status() {
        _ if !seen.activity.is_live() || session.one_shot => None,
        Some("waiting") if matches!(waits_for, Some("permission prompt" | "input needed")) => {
            at_dialog(session, link, seen, pass.now)
        }
        Some("idle" | "shell") if session.unrecorded || is_cut_short(report, seen) => {
            after_turn(session, report, pass)
        }
        _ => None,
    };
    if let Some((activity, since, reason)) = verdict {
        (seen.activity, seen.since, seen.evidence) = (activity, since, vec![reason]);
    }
}

fn time(milliseconds: i64) -> Option<Timestamp> {
    Timestamp::from_millisecond(milliseconds).ok()
}

fn windows(quota: &Quota) -> Vec<QuotaWindow> {
    let window = |it: &Window| {
        let window = match it.kind.as_str() {
            "five_hour" => "5h",
            "seven_day" => "7d",
            other => other,
        };
        let (used, resets_at) = (it.percent_used, it.resets_at);
        Some(QuotaWindow {
            window: text::clip(&text::one_line(window), 40),
            used,
            resets_at,
            seen_at: time(quota.at)?,
        })
    };
    quota.windows.iter().filter_map(window).collect()
}

fn at_dialog(session: &Session, link: &Link, seen: &Sighting, now: Timestamp) -> Option<Verdict> {
    // The plugin hears late of a refusal at the keyboard.
    let is_open = |it: &&Question| {
        it.dialog.as_ref().is_some_and(|it| it.resolution(&seen.resolutions, now).is_none())
    };
    let since = session.status_since();
    if let Some(question) = link.questions.iter().find(is_open) {
        let reason = "its plugin says that a tool call waits for an answer".into();
        return Some((Activity::Asking(question.clone()), since, reason));
    }
    // The screen can be ahead of the report, and a need by the one would give way to a need by the other.
    let is_only_shown = seen.activity.dialog().is_some_and(|it| it.unrecorded);
    if is_only_shown && (since..since + SETTLE).contains(&now) {
        return Some((Activity::working(true), since, "what it waits for is not known yet".into()));
    }
    let is_closing = link.closed_at.is_some_and(|at| at >= since && now < at + CLOSES_WITHIN);
    (is_closing || link.report.answered > 0).then(|| {
        (Activity::working(true), since, "its plugin says that its dialog is answered".into())
    })
}

/// The plugin's interrupt leaves no line in the transcript.
fn is_cut_short(report: &Report, seen: &Sighting) -> bool {
    let aborted = report.turn.as_ref().filter(|it| it.reason.as_deref() == Some("aborted"));
    aborted.is_some_and(|it| time(it.at) >= seen.prompted_at)
        && matches!(seen.activity, Activity::Working(_) | Activity::Idle(Rest::Interrupted))
}

/// For where the transcript does not tell.
fn after_turn(session: &Session, report: &Report, pass: &PassInput) -> Option<Verdict> {
    let turn = report.turn.as_ref()?;
    let (at, reason) = (time(turn.at)?, turn.reason.as_deref());
    let activity = match (reason, &report.error) {
        (None, _) => Activity::working(false),
        (Some("aborted"), _) => Activity::Idle(Rest::Interrupted),
        (Some("answer"), _) => {
            let words = LastWords::Statement(String::new());
            Activity::Idle(Rest::Finished { words, background: session.status() == Some("shell") })
        }
        (Some(_), None) => return None,
        (Some(_), Some(error)) => {
            let context = Context { at, ..Context::new(pass, session.zone.as_deref()) };
            let (author, codes) = (fold::author(&error.text), vec![error.kind.clone()]);
            let error = ErrorLine::new(&error.text, author, codes, &context);
            Activity::Failed(classed(&error, at, &CLI, pass).0)
        }
    };
    Some((activity, at, "its plugin says how its last turn ended".into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::shared::{asked, harness};
    use crate::model::Form;

    #[test]
    fn a_dialog_that_only_the_screen_shows_waits_a_moment_for_the_report() {
        let session: Session = harness::session(&CLI, "/config".as_ref(), Timestamp::now());
        let since = session.status_since();
        let dialog = asked::on_page(Form::Permission, "digest".into(), since);
        let activity = Activity::Asking(Question::approval("Allow this?".into(), dialog));
        let seen = Sighting { activity, ..Sighting::default() };
        let amended = |now| at_dialog(&session, &Link::default(), &seen, now).map(|it| it.0);
        assert_eq!(amended(since + Span::millis(100)), Some(Activity::working(true)));
        assert_eq!(amended(since + SETTLE), None);
    }
}
