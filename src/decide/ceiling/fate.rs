//! Words how a stop has gone, for an alert, the log and the verbs.

use crate::model::{End, Session, Stop, StopStage};

/// What follows a session's name in an account of its stop.
pub fn of(session: &Session) -> String {
    session.stop.as_deref().map_or("goes on".into(), |stop| describe(stop, Some(session)))
}

pub fn describe(stop: &Stop, session: Option<&Session>) -> String {
    let has_exited = session.is_some_and(|it| !it.is_live());
    let is_loop = session.is_some_and(|it| it.is_loop() && it.awaits_run());
    let the_loop = || {
        let launcher = session.and_then(|it| {
            let runs = it.runs.as_deref()?;
            runs.launcher.as_ref().or(runs.origin.ancestors.last())
        });
        let label =
            launcher.map_or(String::new(), |it| format!(" ({}, pid {})", it.label, it.process.pid));
        let place = session.map_or(String::new(), |it| match &it.last_known.pane {
            Some(pane) => format!(" in pane {}", pane.id),
            None => format!(" in {}", it.seen.cwd.display()),
        });
        format!("is a restart loop{place}{label}")
    };
    match &stop.stage {
        StopStage::Ended { how: End::LoopHeld(run), .. } => {
            let when = match session.filter(|_| stop.is_by_hand()) {
                Some(session) => format!("at `fleet-atc resume {}`", session.key),
                None => "when the ceiling is lifted".into(),
            };
            format!("{}, and its next run (pid {}) is suspended; the loop goes on {when}", the_loop(), run.pid)
        }
        StopStage::Ended { how: End::LoopBroken, .. } => {
            format!("{}, and was broken off as by Ctrl-C; to let it go on, run its command again", the_loop())
        }
        _ if is_loop => format!("{}, and its next run will be held back", the_loop()),
        StopStage::Ended { why, how: End::Exited { draft }, .. } => {
            let Some(session) = session else { return "was ended".into() };
            let draft = draft.as_ref().map(|path| format!("; its draft is in {}", path.display()));
            let resume = session.seen.resume_line.as_ref().map(|line| format!("; to reopen it, run `{line}`"));
            format!("was ended, since {why}{}{}", draft.unwrap_or_default(), resume.unwrap_or_default())
        }
        StopStage::Ended { how: End::LeftOpen, .. } => {
            "has had its turn and its commands ended; it stays open, since its process serves other sessions and its own pane is not known".into()
        }
        _ if has_exited => "has exited".into(),
        StopStage::Ended { why, how: End::Suspended, .. } => {
            format!("was suspended, since {why} and may hold a draft; to take it up, run `fg` in its terminal")
        }
        StopStage::Failed { .. } => "could not be stopped".into(),
        StopStage::Interrupting { .. } | StopStage::Ending { .. } => "is being stopped".into(),
        StopStage::Held { .. } if session.is_some_and(|it| it.seen.details.is_suspended) => "is suspended".into(),
        StopStage::Held { spared_until, .. } if session.is_some_and(Session::is_unstopped) => match spared_until {
Some(_) if session.is_some_and(Session::is_held_by_reserve) => "is working on your own prompt, which may use the reserve".into(),
Some(_) => "is working on your own prompt, and will be interrupted when your grace is over".into(),
None => "is being stopped".into(),
},
        StopStage::Held { interrupted_at: Some(_), .. } => "was interrupted, and is held".into(),
        StopStage::Held { interrupted_at: None, .. } => "is held".into(),
    }
}
