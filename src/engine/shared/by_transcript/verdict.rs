//! Combines transcript and screen into one verdict, with its evidence.

use crate::engine::PassInput;
use crate::engine::shared::session::Session;
use crate::engine::shared::{Cli, REDRAW, SETTLE, Turn, Verdict, sighting};
use crate::model::prose::LastWords;
use crate::model::{Activity, Question, Rest, text};

/// With `is_early`, its screen is about to say what it waits for.
pub fn of<I>(session: &Session<I>, cli: &Cli, is_early: bool, pass: &PassInput) -> Verdict {
    let state = &session.state;
    let since = state.since.unwrap_or(session.attached_at);
    let at_work = Activity::working(!state.calls.is_empty());
    if let Some(doubt) = &session.live.doubt {
        return (Activity::Unknown, since, doubt.clone());
    }
    // It waits for nobody, and an error of its own is told of as it exits.
    if session.one_shot {
        return (at_work, session.attached_at, "it runs until its one turn is over".into());
    }
    // The daemon before this one may have read a dialog there, whose need has to stay open.
    if is_unseen(session, pass) {
        return (Activity::Unknown, since, "its screen has not been read yet".into());
    }
    // An approval after an error is a subagent's, and nothing can be typed until it is answered. In
    // a server the main turn can be continued meanwhile.
    let is_held_up = state.calls.iter().any(|call| call.question.is_some())
        || (session.asked.is_some() && session.process.part.is_none());
    let failed = sighting::failed(session, cli, pass).filter(|_| !is_held_up);
    if let Some(it) = failed.or_else(|| asking(session, is_early, pass)) {
        return it;
    }
    let changed_at = state.progress_at.unwrap_or(since);
    let shown_after = |pause| session.snapshot_since(changed_at + pause);
    let title_after = |pause| shown_after(pause).map_or("", |it| &it.title);
    let dialect = pass.policy.dialect(cli.name);
    let working = |reason: &str| (at_work, since, reason.into());
    let (rest, reason) = match &state.turn {
        _ if is_early => return working("what it waits for is not known yet"),
        Turn::Open if changed_at < session.attached_at => {
            (Rest::Interrupted, "its last turn was cut off before this process took it up")
        }
        Turn::Open if dialect.matches(|it| &it.ready_title, title_after(SETTLE)) => {
            (Rest::Interrupted, "its last turn stopped short with no error, as after an interrupt")
        }
        Turn::Open | Turn::Replied => return working("its log shows a turn under way"),
        _ if shown_after(REDRAW).is_some_and(|it| it.has_busy_title) => {
            return working("the title of its pane says so");
        }
        Turn::Finished => {
            let plan = state.plan_question().map(|it| text::excerpt(&it));
            let words = plan.or(state.aside.clone()).map(|it| LastWords::Question(it.into()));
            let words = words.or_else(|| state.words.clone());
            let words = words.unwrap_or(LastWords::Statement(String::new()));
            (Rest::Finished { words, background: false }, "its last turn finished")
        }
        Turn::Interrupted => (Rest::Interrupted, "its last turn was interrupted"),
        Turn::None | Turn::Failed(_) => (Rest::Fresh, "no turn is on record"),
    };
    (Activity::Idle(rest), since, reason.into())
}

/// It was found with a call open, and only its screen can tell whether that waits for an approval.
fn is_unseen<I>(session: &Session<I>, pass: &PassInput) -> bool {
    let (state, live) = (&session.state, &session.live);
    let has_own_screen = session.socket.is_some() && session.process.part.is_none();
    let is_first_look = live.snapshot.is_none() && session.asked.is_none() && session.is_running();
    let may_wait = state.calls.iter().any(|call| !call.asks) || state.plan.is_some();
    has_own_screen
        && is_first_look
        && may_wait
        && state.progress_at < live.found_at
        && session.is_screen_due(session.attached_at, pass)
}

fn asking<I>(session: &Session<I>, is_early: bool, pass: &PassInput) -> Option<Verdict> {
    let state = &session.state;
    let changed_at = state.progress_at.unwrap_or(session.attached_at);
    let calls = || state.calls.iter().filter(|_| changed_at >= session.attached_at);
    let logged =
        |asks| calls().filter(|call| call.asks == asks).find_map(|call| call.question.clone());

    let (question, since, reason) = if let Some((since, question)) = &session.asked {
        (question.clone(), *since, "a dialog waits for an answer")
    } else if let Some(question) = logged(true).or(logged(false).filter(|_| !is_early)) {
        (question, changed_at, "its log shows a call that waits for an answer")
    } else {
        // A viewer's dialog holds up nothing in the server.
        let shown = session.snapshot_since(changed_at + REDRAW);
        let shown = shown.filter(|_| session.process.part.is_none())?;
        let words = pass.policy.redactor.excerpt_of_rows(shown.dialog()?);
        (Question::on_screen(words), shown.since, "a dialog is open")
    };
    let lead_in = state.last_words.clone().filter(|_| state.is_leading);
    Some((Activity::Asking(Question { lead_in, ..question }), since, reason.into()))
}
