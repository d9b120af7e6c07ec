//! Adds to a sighting what the registry, the command line and the other sessions say.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;

use super::session::Session;
use super::{launch, plugin, routes, team};
use crate::engine::PassInput;
use crate::engine::shared::sighting;
use crate::model::{
    Ability, Activity, Launch, ProcessId, Rest, Route, Routes, SessionId, SessionKind, Sighting,
};

pub fn one(session: &Session, mut seen: Sighting, pass: &PassInput) -> Sighting {
    let (own, registry) = (&session.own, session.registry());
    let mate = own.teammate.as_ref();
    if let Some(mate) = mate {
        name(&mut seen, &mate.name, None);
    }
    if let Some((given, registry)) = registry.and_then(|it| it.name.as_ref()).zip(registry) {
        name(&mut seen, given, registry.name_source.as_deref());
    }
    seen.details.is_named = registry.is_some_and(|it| it.name_source.as_deref() == Some("user"));
    if let Some(mate) = mate.filter(|_| !session.one_shot) {
        seen.kind = SessionKind::Teammate(SessionId(mate.lead.clone()));
    }
    seen.continues = own.moved_from.clone().map(SessionId);
    seen.version = registry.and_then(|it| it.version.clone());
    for (_, state) in &own.subagents {
        seen.resolutions.extend_from_slice(&state.resolved);
        seen.progress_at = seen.progress_at.max(state.progress_at);
    }
    note_repetition(session, &mut seen);
    plugin::amend(session, &mut seen, pass);
    if let Activity::Idle(Rest::Finished { .. }) = seen.activity {
        seen.output_at = seen.output_at.max(Some(seen.since));
    }
    let is_due = session.prompted_at().is_some() && seen.activity.is_at_prompt();
    if is_due && seen.transcript.path().is_none() {
        seen.missing.push("its transcript has not been found".into());
    }
    routes::note_lacks(&mut seen);
    if let Some(status) = session.status() {
        let what = registry.and_then(|it| it.waiting_for.as_ref()).map(|it| format!(" ({it})"));
        let said = format!("its registry file says {status}{}", what.unwrap_or_default());
        seen.evidence.insert(0, said);
    }
    let id = session.path().and_then(|path| path.file_stem()?.to_str());
    let config = session.moved_to.as_ref().and(session.config.to_str());
    seen.resume_line = id.and_then(|id| launch::resume_line(id, &own.flags, &session.cwd, config));
    if !seen.activity.is_live() {
        seen.relaunch = relaunch(session, id);
    }
    let job = session.job().and_then(|job| job.job_id.as_deref());
    if let Some((job, environment)) = job.and_then(|job| Some((job, session.environment()?))) {
        let stop = launch::stop_job(session.process.pid, job, &environment, config);
        seen.stop_command = Some(Arc::new(stop));
    }
    seen
}

/// A session that nobody has named is first given a name like `api-6f` by the CLI, and then a title.
pub fn name(seen: &mut Sighting, given: &str, source: Option<&str>) {
    let given = sighting::name(given);
    match source {
        _ if given.is_empty() => {}
        Some("derived") => seen.details.aliases.push(given),
        Some("auto") => seen.details.title = Some(given),
        _ => seen.name = given,
    }
}

/// Adds what it or a subagent repeats, and what can reach that.
fn note_repetition(session: &Session, seen: &mut Sighting) {
    let main = &session.state;
    seen.details.repetition = main.repetition_with(session.states().skip(1));
    let Some(repetition) = &mut seen.details.repetition else { return };
    // A text joins a turn only beside a tool's result, and a Stop hook never lets the turn end.
    seen.details.queues_text = repetition.calls.is_empty();
    // Escape leaves a subagent in the background running, and the plugin stops it.
    repetition.is_out_of_reach = repetition.in_subagent
        && !main.calls.iter().any(|call| call.delegates)
        && !matches!(seen.routes.able(Ability::Interrupt), Ok(Route::Plugin(_)));
}

fn relaunch(session: &Session, id: Option<&str>) -> Option<Result<Arc<Launch>, String>> {
    let ((command, _), environment) = (session.own.live.origin.as_ref()?, &session.environment()?);
    Some(if session.own.teammate.is_some() {
        Err("it is a teammate, which only its lead can start".into())
    } else if session.one_shot || session.job().is_some() {
        Err("it is not an interactive session".into())
    } else {
        launch::resume(command, environment, &session.cwd, id).map(Arc::new)
    })
}

/// Those that `together` may have something to add to, or may need for that.
pub fn entangled(all: &BTreeMap<ProcessId, Session>) -> BTreeSet<ProcessId> {
    let holders = all.values().filter_map(|it| it.id.as_ref()).counts();
    let is_shared = |it: &Session| it.id.as_ref().is_some_and(|id| holders[id] > 1);
    all.values().filter(|it| !it.is_plain() || is_shared(it)).map(|it| it.process).collect()
}

pub fn together(all: &BTreeMap<ProcessId, Session>, sightings: &mut [Sighting], pass: &PassInput) {
    let mut holders: HashMap<_, u32> = HashMap::new();
    for seen in sightings.iter().filter(|it| it.activity.is_live() && it.id.is_some()) {
        let session = &all[&seen.process];
        *holders.entry((&session.config, &session.id)).or_default() += 1;
    }
    for seen in sightings.iter_mut() {
        let session = &all[&seen.process];
        if let Some(job) = session.registry().and_then(|registry| registry.job_id.as_deref()) {
            let viewer = all.values().find(|viewer| viewer.parked_job() == Some(job));
            seen.pane = viewer.and_then(|viewer| viewer.pane(pass)).cloned();
        }
        if holders.get(&(&session.config, &session.id)) > Some(&1) {
            let reason = "two processes hold its conversation, so an error could be either's";
            seen.routes = Routes::none(reason);
        }
    }
    team::note_waiting_leads(sightings);
}
