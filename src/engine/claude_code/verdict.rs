//! Combines registry, transcript and screen into one verdict, with its evidence.

use jiff::Timestamp;

use super::asked::lead_in;
use super::session::{ByRegistry, Session};
use super::{CLI, fold};
use crate::engine::PassInput;
use crate::engine::shared::sighting::{classed, failed};
use crate::engine::shared::{
    Context, ErrorLine, Interpreter, SETTLE, Snapshot, TranscriptState, Turn, Verdict,
};
use crate::model::prose::LastWords;
use crate::model::{Activity, Failure, Fault, Question, Rest, Span, text};

/// A one-shot run that is still there this long after its turn is judged like any other session.
const LINGERS: Span = Span::secs(10);
/// Two looks this far apart that show no turn are more than a redraw.
const CALM_FOR: Span = Span::secs(1);

const MOVED: &str = "it has moved its conversation to a background job that is not running";

pub fn of(session: &Session, pass: &PassInput) -> Verdict {
    let is_running = session.own.is_single_turn
        && session.one_shot
        && session.run_ended_at().is_none_or(|at| pass.now < at + LINGERS);
    match session.status() {
        _ if let Some(doubt) = &session.live.doubt => unknown(session, doubt),
        _ if session.parked_job().is_some() => unknown(session, MOVED),
        // An error of its own is told of as it exits.
        None | Some("idle" | "shell") if is_running => {
            working(session, "it runs until its one turn is over")
        }
        _ if let Some(failure) = failed_while_busy(session, pass) => failure,
        _ if session.is_in_team() && !session.one_shot => in_team(session, pass),
        Some("busy") if session.may_be_busy_for_others() && is_left_idle(session, pass) => {
            at_rest(session, true, pass)
        }
        Some("busy") => working(session, "a turn is under way"),
        Some("waiting") => waiting(session, pass),
        Some(status @ ("idle" | "shell")) => at_rest(session, status == "shell", pass),
        Some(_) => unknown(session, "that status is not one we know"),
        None => unregistered(session, pass).unwrap_or_else(|| match session.id {
            Some(_) => unknown(session, "no registry file gives its status"),
            None => unknown(session, "there is only its screen to go by"),
        }),
    }
}

fn unknown(session: &Session, reason: &str) -> Verdict {
    (Activity::Unknown, session.status_since(), reason.into())
}

fn working(session: &Session, reason: &str) -> Verdict {
    working_since(session, None, reason)
}

/// Since then, or since its status changed, whichever is later.
fn working_since(session: &Session, at: Option<Timestamp>, reason: &str) -> Verdict {
    // A call that had to be approved is not in the transcript while it runs.
    let is_approved = session.asked.as_ref().is_some_and(|(at, _)| Some(*at) > session.state.since)
        || session.is_back_from_dialog();
    let tool_running = is_approved || session.open_calls().next().is_some();
    let since = session.status_since().max(at.unwrap_or(Timestamp::MIN));
    (Activity::working(tool_running), since, reason.into())
}

fn is_settled(session: &Session, pass: &PassInput) -> bool {
    let changed_at = session.changed_at();
    !(changed_at - SETTLE..=changed_at + SETTLE).contains(&pass.now)
}

fn is_over(state: &TranscriptState, now: Timestamp) -> bool {
    fold::over_at(state).is_some_and(|at| now >= at)
}

fn is_helped(session: &Session, now: Timestamp) -> bool {
    // Outside a team, `busy` bears out that a reply with no end is still coming.
    let is_replying =
        |it: &TranscriptState| it.turn == Turn::Replied && !it.is_final && !session.is_in_team();
    let is_at_work = |it: &TranscriptState| {
        it.since >= Some(session.attached_at) && (is_replying(it) || !is_over(it, now))
    };
    session.own.subagents.iter().any(|(_, it)| is_at_work(it))
}

/// Two looks at its screen have shown no turn. An interrupt before the first byte of a reply leaves
/// no line, so nothing else tells of that.
fn has_stopped(session: &Session) -> bool {
    let snapshot = session.fresh_snapshot();
    snapshot.is_some_and(|it| it.is_calm() && it.at > it.since.max(session.changed_at()) + CALM_FOR)
}

/// Its registry file says `busy` for something that is no turn, such as a team that is not known.
fn is_left_idle(session: &Session, pass: &PassInput) -> bool {
    is_settled(session, pass) && has_stopped(session) && !is_helped(session, pass.now)
}

/// The status stays `busy` after the main turn has failed, for as long as a subagent or a teammate
/// exists. It is also `busy` for a command such as `/compact`, which leaves the error the last line.
fn failed_while_busy(session: &Session, pass: &PassInput) -> Option<Verdict> {
    let is_busy = session.status() == Some("busy") || session.is_in_team();
    let snapshot = session.fresh_snapshot();
    let is_occupied = |it: &Snapshot| {
        let asks = it.signs.waits_for_lead || it.dialog().is_some();
        it.signs.is_working || (asks && session.own.teammate.is_some())
    };
    if !is_busy || session.one_shot || snapshot.is_some_and(is_occupied) {
        return None;
    }
    let (Activity::Failed(failure), at, reason) = failed(session, &CLI, pass)? else { return None };
    let subagents_work = is_helped(session, pass.now);
    let is_explained = subagents_work || session.is_in_team() || session.status_since() < at;
    let by_files = is_explained && session.prompted_at() <= Some(at) && pass.now >= at + SETTLE;
    (by_files || has_stopped(session)).then_some((
        Activity::Failed(Failure { subagents_work, ..failure }),
        at,
        reason,
    ))
}

/// For a teammate, and for a lead whose registry file may say `busy` only because of one.
fn in_team(session: &Session, pass: &PassInput) -> Verdict {
    let (snapshot, now) = (session.fresh_snapshot(), pass.now);
    let at_work = |reason| working_since(session, session.state.turn_at, reason);
    // A lead's registry file tells of its dialogs.
    if let Some(snapshot) = snapshot.filter(|_| session.own.teammate.is_some()) {
        let words = match snapshot.signs.waits_for_lead {
            true => Some("It waits for an answer in the pane of its lead.".into()),
            false => snapshot.dialog().map(|words| pass.policy.redactor.excerpt_of_rows(words)),
        };
        if let Some(asking) = words.map(Question::on_screen).map(Activity::Asking) {
            return (asking, snapshot.since, "its screen shows that it waits".into());
        }
    }
    if is_helped(session, now) {
        at_work("a subagent of its own is at work")
    } else if snapshot.is_some_and(|it| it.signs.is_working) {
        at_work("its screen shows a turn under way")
    } else if has_stopped(session) || is_over(&session.state, now) {
        at_rest(session, false, pass)
    } else {
        at_work("the end of its turn is not in its transcript")
    }
}

/// With no registry file a dialog or an error is still told of. Where there is a transcript, and so
/// a route, it has to bear out the error on the screen.
fn unregistered(session: &Session, pass: &PassInput) -> Option<Verdict> {
    match by_screen(session, pass).filter(|_| session.registry().is_none())? {
        (Activity::Failed(_), ..) if session.transcript.is_some() => failed(session, &CLI, pass),
        verdict => Some(verdict),
    }
}

fn at_rest(session: &Session, background: bool, pass: &PassInput) -> Verdict {
    // The status turns busy only after the time of the prompt is written, and a short turn can be
    // over before any of it is in the transcript. The turn before says nothing of either.
    let unrecorded = session.prompted_at().filter(|&at| Some(at) > session.state.since);
    if unrecorded.is_some() && !is_settled(session, pass) {
        return working_since(session, unrecorded, "its latest turn is not yet in its transcript");
    }
    if let Some(verdict) = failed(session, &CLI, pass) {
        return verdict;
    }
    let state = &session.state;
    let Some(at) = state.since else {
        let on_screen =
            by_screen(session, pass).filter(|(activity, ..)| activity.failure().is_some());
        let fresh =
            (Activity::Idle(Rest::Fresh), session.status_since(), "no turn is on record".into());
        return on_screen.filter(|_| session.transcript.is_none()).unwrap_or(fresh);
    };
    let settled = is_settled(session, pass) || at < session.attached_at;
    let has_ended =
        (settled && state.calls.is_empty()) || (session.is_in_team() && is_over(state, pass.now));
    let (rest, reason) = match &state.turn {
        Turn::Interrupted => (Rest::Interrupted, "its last turn was interrupted"),
        Turn::None => (Rest::Fresh, "its conversation was compacted"),
        turn if *turn == Turn::Finished || (*turn == Turn::Replied && has_ended) => {
            let words = state.words.clone().unwrap_or(LastWords::Statement(String::new()));
            (Rest::Finished { words, background }, "its last turn finished")
        }
        _ if settled => {
            (Rest::Interrupted, "its last turn stopped short with no error, as after an interrupt")
        }
        _ => return working(session, "the end of its turn is not yet in its transcript"),
    };
    (Activity::Idle(rest), at, reason.into())
}

fn waiting(session: &Session, pass: &PassInput) -> Verdict {
    let since = session.status_since();
    let waiting_for =
        session.registry().and_then(|r| r.waiting_for.as_deref()).unwrap_or("a dialog");
    let (snapshot, has_pane) = (session.snapshot_since(since), session.pane(pass).is_some());
    let dialog = snapshot.and_then(|it| Some(pass.policy.redactor.excerpt_of_rows(it.dialog()?)));
    let is_limit = |it: &Verdict| it.0.failure().is_some_and(|it| it.fault == Fault::UsageLimit);
    let is_call = matches!(waiting_for, "input needed" | "permission prompt");
    let recorded = match waiting_for {
        _ if is_call && session.question().is_some() => session.question().cloned(),
        _ if is_call && has_pane && ByRegistry::awaits_dialog(session, pass.now) => None,
        "input needed" => {
            session.open_calls().filter(|it| it.asks).find_map(|it| it.question.clone())
        }
        "permission prompt" => permission(session, dialog.as_deref()),
        // The menu that a limit opens is part of the limit.
        _ if let Some(limit) = failed(session, &CLI, pass).filter(is_limit) => return limit,
        _ => None,
    };
    let (question, reason) = match recorded {
        Some(question) => (lead_in::settle(question, session), "a tool call waits for an answer"),
        None if (since..=since + SETTLE).contains(&pass.now) => {
            // The daemon before this one may have known, and its need has to stay open.
            let verdict = if session.live.found_at > Some(since) { unknown } else { working };
            return verdict(session, "what it waits for is not known yet");
        }
        // A need in vague words would be replaced by another as soon as the screen has been read.
        None if snapshot.is_none() && session.is_screen_due(since, pass) => {
            let reason = "it waits for something, and its screen has not been read yet";
            return unknown(session, reason);
        }
        None => {
            let text = dialog.unwrap_or_else(|| format!("it is waiting: {waiting_for}"));
            (Question::on_screen(text), "a dialog is open")
        }
    };
    (Activity::Asking(question), since, reason.into())
}

/// For a menu that cannot be read. A running call looks like a waiting one, and only words can tell.
fn permission(session: &Session, dialog: Option<&str>) -> Option<Question> {
    let calls = session.open_calls().filter(|call| !call.delegates && !call.asks);
    let mut asked: Vec<&Question> = calls.filter_map(|call| call.question.as_ref()).collect();
    let mark = |it: &Question| Some(text::squeezed(it.dialog.as_ref()?.mark.words()));
    if asked.len() > 1 || dialog.is_some() {
        let shown = text::squeezed(&dialog?.replace('│', ""));
        let marks = asked.iter().filter_map(|question| mark(question));
        let longest = marks.filter(|mark| shown.contains(mark)).max_by_key(String::len)?;
        asked.retain(|question| mark(question).as_ref() == Some(&longest));
    }
    let mut question = (*asked.first()?).clone();
    // Two edits of one file look alike, so nobody can be sure which of them a yes would approve.
    let is_certain = asked.iter().all(|other| other.text == question.text);
    question.dialog.iter_mut().for_each(|dialog| dialog.whole &= is_certain);
    Some(question)
}

/// The fallback where there are no files. It can report, and never leads to typing.
fn by_screen(session: &Session, pass: &PassInput) -> Option<Verdict> {
    let snapshot = session.snapshot_since(session.status_since())?;
    let (redactor, at) = (&pass.policy.redactor, snapshot.since);
    if let Some(words) = snapshot.dialog() {
        let question = Question::on_screen(redactor.excerpt_of_rows(words));
        return Some((Activity::Asking(question), at, "its screen shows a dialog".into()));
    }
    let dialect = pass.policy.dialect(CLI.name);
    let banner = snapshot.signs.banners.iter().find(|banner| {
        let verdict = dialect.classify_banner(banner);
        verdict.is_some_and(|it| it.is_telling || banner.starts_with("API Error"))
    })?;
    let context = Context { at, ..Context::new(pass, session.zone.as_deref()) };
    let error = ErrorLine::new(banner, fold::author(banner), Vec::new(), &context);
    let (failure, because) = classed(&error, at, &CLI, pass);
    let reason = format!("its screen shows an error, {} by {because}", failure.fault);
    Some((Activity::Failed(failure), at, reason))
}
