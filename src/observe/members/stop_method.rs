//! Works out all that has to be ended before a member can be called stopped.

use super::Machine;
use super::check::{cli_of, is_busy};
use super::terminal::Terminal;
use crate::engine;
use crate::host::process;
use crate::model::{Member, Routes, Sighting, StopMethod};

/// The means that a member's engine offers reach only one of its sessions, and no turn in a server.
pub fn complete(member: &Member, sessions: &[&Sighting], machine: &Machine) -> StopMethod {
    let served = sessions.iter().filter(|seen| seen.process.part.is_some());
    let offered = Some(member.stop_method.clone()).filter(|it| !matches!(it, StopMethod::None(_)));
    if sessions.len() < 2 && served.clone().next().is_none() {
        let signal = member.process.map(StopMethod::Signal);
        return offered.or(signal).unwrap_or(member.stop_method.clone());
    }
    let end =
        |seen: &&Sighting| StopMethod::Session(seen.engine, seen.process, seen.routes.clone());
    let clis = served.clone().filter_map(|seen| end_cli(seen, machine));
    let steps = sessions.iter().map(end).chain(clis).chain(offered);
    // A CLI that held a message back starts a turn with it when the first is interrupted.
    StopMethod::Each(steps.chain(served.map(end)).collect())
}

/// With its pane, where a draft may be.
fn end_cli(seen: &Sighting, machine: &Machine) -> Option<StopMethod> {
    let cli = process::same(cli_of(seen)?).ok()??;
    let pane = machine.panes.iter().find(|pane| pane.listed.pid == cli.leader);
    let route = Routes::pane(pane.map(|it| it.reference()));
    Some(StopMethod::Session(seen.engine, cli.id, route))
}

/// Why a terminal in which no session is known may be spending all the same.
pub fn blind_spot(terminal: &Terminal, machine: &Machine) -> Option<String> {
    let is_untied =
        |seen: &&Sighting| cli_of(seen).is_none() && seen.activity.is_live() && is_busy(seen);
    let seen = machine.sightings.iter().map(|it| &**it).filter(is_untied).find(|seen| {
        terminal.runs(|pid, command| engine::named(seen.engine).is_session(pid, command))
    })?;
    let advice = seen.details.advice.as_ref().map_or(String::new(), |it| format!(", or {it}"));
    Some(format!(
        "its {} server does not say which session is its own, and closing its pane would end no turn; first end that session with `fleet-atc stop`{advice}",
        seen.engine
    ))
}
