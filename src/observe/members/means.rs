//! Works out all that has to be ended before a member can be called stopped.

use super::Scene;
use super::terminal::Terminal;
use super::trace::{cli_of, is_busy};
use crate::engine;
use crate::host::process;
use crate::model::{Means, Member, PaneRef, Route, Sighting};

/// The means that a member's engine offers reach only one of its sessions, and no turn in a server.
pub fn complete(member: &Member, sessions: &[&Sighting], scene: &Scene) -> Means {
    let served = sessions.iter().filter(|seen| seen.process.part.is_some());
    let offered = Some(member.means.clone()).filter(|it| !matches!(it, Means::None(_)));
    if sessions.len() < 2 && served.clone().next().is_none() {
        return offered.or(member.process.map(Means::Signal)).unwrap_or(member.means.clone());
    }
    let end = |seen: &&Sighting| Means::Session(seen.engine, seen.process, seen.route.clone());
    let clis = served.clone().filter_map(|seen| end_cli(seen, scene));
    let steps = sessions.iter().map(end).chain(clis).chain(offered);
    // A CLI that held a message back starts a turn with it when the first is interrupted.
    Means::Each(steps.chain(served.map(end)).collect())
}

/// With its pane, where a draft may be.
fn end_cli(seen: &Sighting, scene: &Scene) -> Option<Means> {
    let cli = process::same(cli_of(seen)?).ok()??;
    let route = match scene.panes.iter().find(|(_, pane)| pane.pid == cli.leader) {
        Some((socket, pane)) => Route::Pane(PaneRef { socket: socket.to_path_buf(), id: pane.id }),
        None => Route::None(Route::NO_PANE.into()),
    };
    Some(Means::Session(seen.engine, cli.id, route))
}

/// Why a terminal in which no session is known may be spending all the same.
pub fn blind_spot(terminal: &Terminal, scene: &Scene) -> Option<String> {
    let is_untied =
        |seen: &&Sighting| cli_of(seen).is_none() && seen.activity.is_live() && is_busy(seen);
    let seen = scene.sightings.iter().filter(is_untied).find(|seen| {
        terminal.runs(|pid, command| engine::named(seen.engine).is_session(pid, command))
    })?;
    let advice = seen.tags.advice.as_ref().map_or(String::new(), |it| format!(", or {it}"));
    Some(format!(
        "its {} server does not say which session is its own, and closing its pane would end no turn; first end that session with `fleet-atc stop`{advice}",
        seen.engine
    ))
}
