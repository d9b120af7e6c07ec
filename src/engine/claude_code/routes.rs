//! The ways to reach a session, the best first, and what they leave out.

use super::inbox::Hold;
use super::plugin;
use super::session::Session;
use crate::engine::PassInput;
use crate::model::{Ability, Activity, Route, Routes, Sighting, Unreachable};

const SENDS_ONLY: &str = "its socket only takes text; with `fleet-atc plugin install` its dialogs could be answered, and a ceiling would interrupt it, not end it";

pub fn of(session: &Session, activity: &Activity, pass: &PassInput) -> Routes {
    let (own, has_transcript) = (&session.own, session.transcript.is_some());
    let plugin = own.live.plugin.as_deref().and_then(plugin::Link::route);
    let reason = if session.one_shot {
        "it runs in print mode, which takes no input"
    } else if own.registry.is_none() && own.teammate.is_none() && !has_transcript {
        "it has no registry file, so its state and transcript are not known"
    } else if session.parked_job().is_some() {
        "its pane shows the agents view or another session"
    } else if session.unrecorded || (!has_transcript && activity.failure().is_some()) {
        match plugin {
            Some(plugin) => return plugin.into(),
            None => "it keeps no transcript, so nothing could confirm a send",
        }
    } else {
        return open(session, plugin, activity, pass);
    };
    Routes::none(reason)
}

fn open(session: &Session, plugin: Option<Route>, activity: &Activity, pass: &PassInput) -> Routes {
    let pane = session.pane(pass).filter(|_| session.job().is_none()).cloned().map(Route::Pane);
    let socket = session.registry().and_then(|it| it.messaging_socket_path.clone());
    // While its tmux server does not answer, a person may be at work in a pane that we cannot see.
    let is_hidden = pane.is_none() && pass.is_blind && session.socket.is_some();
    let socket = socket.filter(|_| !is_hidden || session.job().is_some()).map(Route::Socket);
    let has_menu = activity.failure().is_some() && session.status() == Some("waiting");
    let hold = session.own.live.inbox.hold.or(has_menu.then_some(Hold::BehindMenu));
    let hold = hold.filter(|_| socket.is_some());
    let all =
        Vec::from_iter([plugin, pane, socket.filter(|_| hold.is_none())].into_iter().flatten());
    match hold {
        _ if !all.is_empty() => Routes::Open(all),
        Some(hold) => Routes::None(Unreachable::HoldsMessages(hold.explain(&session.config))),
        None if session.job().is_some() => Routes::none("it is a background job with no socket"),
        None => Routes::None(Unreachable::NoPane),
    }
}

/// Puts a pane whose screen is not recognised last, and says what the plugin would add.
pub fn note_lacks(seen: &mut Sighting) {
    let Routes::Open(all) = &mut seen.routes else { return };
    if seen.details.strange_layout {
        all.sort_by_key(|route| matches!(route, Route::Pane(_)));
    }
    if seen.activity.is_live() && matches!(seen.routes.able(Ability::Send), Ok(Route::Socket(_))) {
        seen.missing.insert(0, SENDS_ONLY.into());
        seen.details.advice = Some(plugin::ADVICE.into());
    }
}
