//! The ways to reach a session that need no set-up.

use super::session::Session;
use crate::engine::PassInput;
use crate::model::{Activity, Route, Routes};

pub fn of(session: &Session, activity: &Activity, pass: &PassInput) -> Routes {
    let (own, has_transcript) = (&session.own, session.transcript.is_some());
    let reason = if session.one_shot {
        "it runs in print mode, which takes no input"
    } else if own.registry.is_none() && own.teammate.is_none() && !has_transcript {
        "it has no registry file, so its state and transcript are not known"
    } else if session.parked_job().is_some() {
        "its pane shows the agents view or another session"
    } else if session.unrecorded || (!has_transcript && activity.failure().is_some()) {
        "it keeps no transcript, so nothing could confirm a send"
    } else {
        match (session.job().map(|job| &job.messaging_socket_path), session.pane(pass)) {
            (Some(Some(socket)), _) => return Route::Socket(socket.clone()).into(),
            (Some(None), _) => "it is a background job with no socket",
            (None, pane) => return Routes::pane(pane.cloned()),
        }
    };
    Routes::none(reason)
}
