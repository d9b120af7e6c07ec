//! `status`

use anyhow::Result;
use comfy_table::Color;
use serde_json::{Value, json};

use super::output::{self, cell, coloured};
use super::state::{self, View};
use super::{Context, queues, spend};
use crate::decide::ceiling::alerts;
use crate::model::{Metering, NeedFields, ProcessId, Session, Span, Spend, State, text};

pub const NO_SESSIONS: &str =
    "No sessions. Start an agent, such as `claude` in tmux, and it will be found.";

/// List the sessions, and what each is doing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet-atc status --json\n  tmux set -g status-right '#(fleet-atc status --line)'"
)]
pub struct Status {
    /// Print one short line, for a tmux status bar
    #[arg(long)]
    line: bool,
}

impl Status {
    pub async fn run(self, context: &Context) -> Result<()> {
        if self.line {
            // A bar asks every few seconds, so this makes no pass of its own.
            let line = state::health(context).await.ok().map(|health| health.summary);
            return context.out.done(line.as_deref().unwrap_or("fleet-atc is NOT running"));
        }
        let view = state::look(context).await?;
        let sessions: Vec<&Session> =
            view.memory.sessions.values().filter(|s| s.is_listed(view.now)).collect();
        let spent = spend::by_session(context, &view, &sessions);
        if context.out.json {
            let fleet = &view.memory.fleet;
            return context.out.value(&json!({
                "daemon": view.daemon_json(),
                "policy_differs": view.policy_drift(context).is_some(),
"paused": fleet.pause.is_some(),
                "present": fleet.present,
                "quiet_until": fleet.quiet_until.map(output::stamp),
                "problems": view.memory.problems().collect::<Vec<_>>(),
                "sources": fleet.sources,
                "queues": fleet.queues.iter().map(queues::json).collect::<Vec<_>>(),
                "sessions": sessions.iter().map(|session| session_json(&view, session, spent.get(&session.key))).collect::<Vec<_>>(),
            }));
        }
        if sessions.is_empty() {
            context.out.text(NO_SESSIONS)?;
        } else {
            let needs = view.memory.pressing_by_session();
            let in_fleets = sessions.iter().any(|session| session.membership.is_some());
            let rows = sessions.iter().map(|session| {
                let mut cells = vec![
                    cell(session.key),
                    cell(&session.seen.name),
                    coloured(session.state, colour(session.state)),
                    cell(Span::between(session.since, view.now).rough()),
                    cell(spent.get(&session.key).map_or("?".into(), Spend::to_string)),
                    cell(session.seen.pane.as_ref().map_or("-".into(), |pane| pane.id.to_string())),
                    cell(output::short_path(&session.seen.cwd, &context.dirs.home)),
                    cell(remark(&view, session, needs.get(&session.key).copied())),
                ];
                if in_fleets {
                    cells.insert(6, cell(fleet_and_swarm(session)));
                }
                cells
            });
            let mut header =
                vec!["KEY", "NAME", "STATE", "FOR", "SPEND", "PANE", "FLEET", "DIR", "NOTE"];
            header.retain(|&name| in_fleets || name != "FLEET");
            context.out.table(&header, &["NAME", "FLEET", "DIR", "NOTE"], rows.collect())?;
        }
        let needs = Some(view.memory.pressing_needs()).filter(|&count| count > 0).map(|count| {
            format!(
                "{} a person: see `fleet-atc needs`.",
                text::counted(count, "thing needs", "things need")
            )
        });
        warnings(&view)
            .into_iter()
            .chain(view.policy_drift(context))
            .chain(needs)
            .try_for_each(|line| context.out.text(&line))
    }
}

pub fn session_json(view: &View, session: &Session, spent: Option<&Spend>) -> Value {
    let (seen, failure) = (&session.seen, session.seen.activity.failure());
    let place = session.membership.as_ref();
    json!({
        "key": session.key,
        "id": seen.id,
        "name": seen.name,
        "engine": seen.engine,
        "pid": Some(seen.process.pid).filter(|_| seen.process != ProcessId::NONE),
        "pane": seen.pane.as_ref().map(|pane| pane.id),
        "cwd": seen.cwd,
        "state": session.state,
        "fault": failure.map(|failure| failure.fault),
        "resets_at": failure.and_then(|failure| failure.resets_at).map(output::stamp),
        "since": output::stamp(session.since),
        "retries": session.incident.as_ref().map_or(0, |incident| incident.retries),
        "spend": spent,
        "held": session.hold().filter(|_| !session.is_unstopped()).map(|hold| &hold.reason),
        "stop": session.stop.as_ref().map(|stop| json!({"stage": stop.stage.word(), "text": alerts::fate(session)})),
        "parent": session.owner,
        "runs": session.runs.as_ref().map(|runs| runs.count),
        "fleet": place.map(|place| &place.fleet),
        "swarm": place.and_then(|place| place.swarms.last()),
        "member": place.map(|place| &place.member),
        "worker": queues::worker_json(view, session),
        "group": seen.tags.group,
        "brain": view.memory.brain_name(session.key),
        "version": seen.version,
        "paused": view.memory.is_paused(session),
        "ignored": session.ignored,
        "next": session.plan.as_ref().map(|plan| json!({"text": plan.text, "at": plan.at.map(output::stamp)})),
        "missing": seen.missing,
    })
}

pub fn fleet_and_swarm(session: &Session) -> String {
    let Some(place) = &session.membership else { return "-".into() };
    place.swarms.last().map_or(place.fleet.clone(), |swarm| format!("{}/{swarm}", place.fleet))
}

fn colour(state: State) -> Option<Color> {
    match state {
        State::Working => Some(Color::Green),
        State::Asking | State::Limited | State::Unknown => Some(Color::Yellow),
        State::Error | State::Stalled | State::Lost => Some(Color::Red),
        State::Idle | State::Ended => None,
    }
}

/// The one thing most worth knowing about a session.
pub fn remark(view: &View, session: &Session, need: Option<&NeedFields>) -> String {
    if session.ignored {
        return "ignored by a rule".into();
    }
    if let Some(hold) = session.hold() {
        let word = match session.is_live() && !session.seen.tags.is_suspended {
            true if session.is_unstopped() => "over its ceiling",
            true => "held",
            false => "stopped",
        };
        return format!("{word}: {}", hold.reason);
    }
    let hold = view.memory.mail_for(session.key).find_map(|mail| mail.hold.as_ref());
    let waiting = hold.map(|hold| match hold.retry_at.filter(|_| hold.blocked_since.is_none()) {
        Some(at) => format!(
            "a text waits {}: {}",
            Span::between(view.now, at.max(view.now)).rough(),
            hold.reason
        ),
        None => format!("a text waits: {}", hold.reason),
    });
    let plan = session.plan.as_ref().map(|plan| match plan.at {
        Some(at) => format!("{}: {}", output::countdown(at, view.now), plan.text),
        None => plan.text.clone(),
    });
    let remark = waiting.or(plan).or(need.map(|need| need.text.clone())).or(session
        .seen
        .missing
        .first()
        .cloned());
    let paused = view.memory.is_paused(session).then(|| "paused".to_owned());
    let role = view.memory.brain_name(session.key).map(|_| "the brain".to_owned());
    text::clip(
        &role
            .into_iter()
            .chain(lineage(view, session))
            .chain(queues::worker(view, session))
            .chain(paused)
            .chain((session.metering == Metering::Blind).then(|| "its spend is not counted".into()))
            .chain(remark)
            .collect::<Vec<_>>()
            .join("; "),
        120,
    )
}

pub fn lineage(view: &View, session: &Session) -> Option<String> {
    let runs = session.runs.as_ref().filter(|runs| runs.is_loop());
    match (view.memory.owners(session).next(), runs) {
        (Some(owner), _) => Some(format!("started by {}", owner.seen.name)),
        (None, runs) => runs.map(|runs| format!("a loop of {} runs", runs.count)),
    }
}

pub fn warnings(view: &View) -> Vec<String> {
    let mut lines: Vec<String> =
        view.memory.problems().map(|problem| format!("Problem: {problem}")).collect();
    if let Some(why) = view.health.as_ref().and_then(|health| health.sleep_refusal.as_ref()) {
        lines.push(format!("The machine may go to sleep while agents work: {why}"));
    }
    lines.extend(view.health.as_ref().and_then(|health| health.reload_error.clone()));
    lines.extend(view.memory.fleet.queues.iter().filter_map(queues::line));
    if let Some(pause) = view.memory.fleet.pause {
        let until = pause.until.map_or("`fleet-atc resume`".into(), output::local);
        lines.push(format!("Sessions are paused until {until}."));
    }
    let quiet = view.memory.fleet.quiet_until.map(output::local);
    lines.extend(
        quiet.map(|until| format!("Quiet hours hold all but urgent alerts until {until}.")),
    );
    lines
}
