//! `status`

use anyhow::Result;
use console::Color;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::json;

use super::hosts::{self, Hosts};
use super::look::{self, Look};
use super::output;
use super::table::cell;
use super::{Context, client, spend};
use crate::model::{NeedFields, Span, Spend, State, text, when};
use crate::view::{self, QueueView, Select, SessionView, Worker};

pub const NO_SESSIONS: &str =
    "No sessions. Start an agent, such as `claude`, and it will be found.";

/// List the sessions, and what each is doing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet-atc status --json\n  tmux set -g status-right '#(fleet-atc status --line)'"
)]
pub struct Status {
    /// Print one short line, for a tmux status bar
    #[arg(long, conflicts_with = "host")]
    line: bool,
    #[command(flatten)]
    hosts: Hosts,
}

#[derive(serde::Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    rest: serde_json::Value,
    sessions: Vec<&'a view::Status>,
}

impl Status {
    pub async fn run(self, context: &Context) -> Result<()> {
        if self.line {
            let line = client::health(context).await.ok().map(|health| health.summary);
            return context.out.done(line.as_deref().unwrap_or("fleet-atc is NOT running"));
        }
        let mut view = look::at(context, Select::Listed).await?;
        spend::add_to(context, &mut view);
        self.hosts.add_to(context, &mut view).await?;
        let sessions = &view.sessions;
        if context.out.json {
            let rest = json!({
                "daemon": view.daemon_json(),
                "policy_differs": view.policy_drift(context).is_some(),
                "paused": view.pause.is_some(),
                "present": view.present,
                "quiet_until": view.quiet_until.map(view::stamp),
                "problems": view.problems,
                "sources": view.sources,
                "queues": view.queues,
                "quota": view.quotas,
                "hosts": view.hosts,
            });
            // A tree of values for thousands of sessions would take longer than all the rest.
            let sessions = sessions.iter().map(|it| &it.status).collect();
            return context.out.pretty(&serde_json::to_string(&Json { rest, sessions })?);
        }
        if sessions.is_empty() {
            context.out.text(NO_SESSIONS)?;
        } else {
            table(context, &view)?;
        }
        let mut lines = queued(sessions);
        lines.extend(quota(&view));
        lines.extend(warnings(&view));
        lines.extend(view.policy_drift(context));
        if let count @ 1.. = view.pressing().count() {
            let needs = text::counted(count, "thing needs", "things need");
            lines.push(format!("{needs} a person: see `fleet-atc needs`."));
        }
        lines.iter().try_for_each(|line| context.out.text(line))
    }
}

fn table(context: &Context, view: &Look) -> Result<()> {
    let (sessions, needs) = (&view.sessions, view.pressing_by_session());
    let columns = [
        ("KEY", true),
        ("NAME", true),
        ("TITLE", sessions.iter().any(|it| it.title.is_some())),
        ("HOST", view.hosts.len() > 1),
        ("STATE", true),
        ("FOR", true),
        ("SPEND", true),
        ("PANE", true),
        ("VIA", true),
        ("FLEET", sessions.iter().any(|it| it.fleet.is_some())),
        ("DIR", true),
        ("NOTE", true),
    ];
    let rows = sessions.iter().map(|session| {
        let cells = [
            cell(session.key),
            cell(&session.name),
            cell(text::clip(session.title.as_deref().unwrap_or_default(), 40)),
            cell(session.host),
            cell(session.state).coloured(colour(session.state)),
            cell(Span::between(session.since, view.now).rough()),
            cell(session.spend.as_ref().map_or("?".into(), Spend::to_string)),
            cell(session.status.pane.map_or("-".into(), |pane| pane.to_string())),
            cell(session.via.as_deref().unwrap_or("-")),
            cell(fleet_and_swarm(session)),
            cell(text::short_path(&session.cwd, &context.dirs.home)),
            cell(remark(session, needs.get(&session.key).copied(), view)),
        ];
        cells.into_iter().zip(columns).filter(|(_, it)| it.1).map(|(cell, _)| cell).collect()
    });
    let header = Vec::from_iter(columns.iter().filter(|it| it.1).map(|it| it.0));
    context.out.table(&header, &["NAME", "TITLE", "FLEET", "DIR", "NOTE"], rows.collect())
}

fn queued(sessions: &[SessionView]) -> Vec<String> {
    let lines = sessions.iter().flat_map(|session| {
        let named = |line| format!("  {} ({}): {line}", session.name, session.key);
        session.queued.lines().into_iter().map(named)
    });
    let lines = Vec::from_iter(lines);
    let heading = lines.first().map(|_| "Queued, until `fleet-atc cancel SESSION`:".to_owned());
    heading.into_iter().chain(lines).collect()
}

/// Each window that has a figure, and each subscription with a reserve that has none.
pub fn quota(view: &Look) -> impl Iterator<Item = String> {
    view.quotas.iter().flat_map(|quota| {
        let blind = quota.unknown.as_ref().filter(|_| quota.keep.is_some());
        let blind = blind.map(|how| format!("unknown, so its reserve cannot hold; {how}"));
        let lines = quota.windows.iter().map(|it| it.text.clone()).chain(blind);
        lines.map(|line| format!("Quota of {}, {line}.", quota.title()))
    })
}

fn colour(state: State) -> Option<Color> {
    match state {
        State::Working => Some(Color::Green),
        State::Asking | State::Limited | State::Unknown => Some(Color::Yellow),
        State::Error | State::Stalled | State::Looping | State::Lost => Some(Color::Red),
        State::Idle | State::Ended => None,
    }
}

pub fn fleet_and_swarm(session: &SessionView) -> String {
    let place = [&session.fleet, &session.swarm].into_iter().flatten();
    place.cloned().reduce(|fleet, swarm| format!("{fleet}/{swarm}")).unwrap_or("-".into())
}

/// The one thing most worth knowing about a session.
pub fn remark(session: &SessionView, need: Option<&NeedFields>, view: &Look) -> String {
    let (now, mut absent) = (view.now, view.hosts.iter().filter(|it| !it.online));
    if let Some(age) = absent.find(|it| it.name == session.host).and_then(|it| it.age(now)) {
        return format!("offline; as of {age} ago");
    }
    let ignored = session.ignored.then(|| "ignored by a rule".into());
    if let Some(remark) = ignored.or(session.hold.clone()) {
        return remark;
    }
    let waiting = session.delay.as_ref().map(|(why, until)| match until {
        Some(at) => format!("a text waits {}: {why}", Span::between(now, *at).rough()),
        None => format!("a text waits: {why}"),
    });
    let plan = session.next.as_ref().map(|plan| match plan.at {
        Some(at) => format!("{}: {}", when::countdown(at, now), plan.text),
        None => plan.text.clone(),
    });
    let parts = [
        session.brain.as_ref().map(|_| "the brain".into()),
        session.lineage.clone(),
        session.worker.as_ref().map(|it| worker(it, now)),
        session.paused.then(|| "paused".into()),
        session.queued.summary(),
        session.is_unmetered.then(|| "its spend is not counted".into()),
        waiting.or(plan).or(need.map(|it| it.text.clone())).or(session.missing.first().cloned()),
    ];
    text::clip(&parts.into_iter().flatten().join("; "), 120)
}

fn worker(worker: &Worker, now: Timestamp) -> String {
    let lease = worker.lease_ends.map(|at| match at > now {
        true => format!("lease ends {}", when::countdown(at, now)),
        false => "lease expired".into(),
    });
    let parts = [
        worker.task.as_ref().map(|task| format!("task {task}")),
        lease,
        worker.parked.then(|| "parked".into()),
        Some(worker.waiting.map_or("queue unknown".into(), |count| format!("{count} waiting"))),
    ];
    format!("{}: {}", worker.name, parts.into_iter().flatten().join(", "))
}

pub fn warnings(view: &Look) -> Vec<String> {
    let mut lines =
        Vec::from_iter(view.problems.iter().map(|problem| format!("Problem: {problem}")));
    if let Some(why) = view.health().and_then(|health| health.sleep_refusal.as_ref()) {
        lines.push(format!("The machine may go to sleep while agents work: {why}"));
    }
    lines.extend(view.health().and_then(|health| health.reload_error.clone()));
    lines.extend(view.queues.iter().filter_map(
        |QueueView { name, error, review, .. }| match error {
            Some(error) => Some(format!("The queue {name} is unknown: {error}")),
            None if review.is_empty() => None,
            None => Some(format!("In {name}, these wait for review: {}.", review.join(", "))),
        },
    ));
    if let Some(pause) = view.pause {
        let until = pause.until.map_or("`fleet-atc resume`".into(), output::local);
        lines.push(format!("Sessions are paused until {until}."));
    }
    lines.extend(view.paused_hosts.iter().map(|host| format!("Sessions on {host} are paused.")));
    lines.extend(hosts::absent(view));
    let quiet = view.quiet_until.map(output::local);
    lines.extend(quiet.map(|end| format!("Quiet hours hold all but urgent alerts until {end}.")));
    lines
}
