//! `brain status` and `brain list`

use anyhow::Result;
use serde_json::json;

use crate::cli::Context;
use crate::cli::look::{self, Look};
use crate::cli::output;
use crate::cli::table::cell;
use crate::model::{Cadence, Exit, HeartbeatSource, text};
use crate::service::{Manager, Native};
use crate::view::{BrainStatus, BrainView, Select};

const NONE: &str = "there is no brain; `fleet-atc brain setup NAME` makes one";

/// With what keeps it from its work, if anything does. A timer that fires proves nothing.
pub async fn checked(view: &Look, manager: &Native, brain: &BrainView) -> BrainStatus {
    let status = brain.status.clone();
    let problem = match &status.problem {
        Some(why) => why,
        None if !view.is_running() => "no daemon is at work, so nothing nudges it",
        None if status.heartbeat == HeartbeatSource::Timer
            && !manager.is_scheduled(&status.name).await =>
        {
            "its timer is not running"
        }
        None => return status,
    };
    BrainStatus { problem: Some(problem.into()), on_duty: false, ..status }
}

fn duty(view: &Look, brain: &BrainStatus) -> String {
    match (&brain.problem, view.brains.iter().find(|it| it.status.on_duty)) {
        (Some(why), _) => format!("off duty: {why}"),
        (None, Some(other)) if !brain.on_duty => format!("stands by for {}", other.status.name),
        _ => "on duty".into(),
    }
}

fn heartbeat(brain: &BrainStatus) -> String {
    let when = match &brain.interval {
        Cadence::Every(span) => format!("every {span}"),
        Cadence::Cron(fields) => format!("at \"{fields}\""),
    };
    match brain.heartbeat {
        HeartbeatSource::Timer => format!("{when}, from the system's timer"),
        HeartbeatSource::Daemon => format!("{when}, from the daemon"),
        HeartbeatSource::Hand => "only by `fleet-atc brain heartbeat`".into(),
    }
}

/// Returns whether it can do its work.
pub async fn show(context: &Context, view: &Look, name: &str) -> Result<bool> {
    let unknown = format!("there is no brain {name}; `fleet-atc brain list` shows them");
    let brain = view.brain(name).ok_or(Exit::Missing.because(unknown))?;
    let status = checked(view, &Native::find(&context.dirs).await, brain).await;
    if context.out.json {
        context.out.value(&json!(status))?;
        return Ok(status.problem.is_none());
    }
    let pane = status.pane.map(|pane| format!(", in pane {pane}")).unwrap_or_default();
    let session = match (&brain.session_name, status.key, status.state) {
        (Some(name), Some(key), Some(state)) => format!("{name} ({key}), {state}{pane}"),
        _ => "none".into(),
    };
    let rows = [
        ("Brain", format!("{name}, {}", duty(view, &status))),
        ("Session", session),
        ("Heartbeat", heartbeat(&status)),
        ("Last nudge", brain.nudged_at.map_or("never".into(), output::local)),
        ("Budget", format!("{} a day", view.policy(context)?.settings.brain.budget)),
        ("Folder", text::short_path(&status.dir, &context.dirs.home)),
    ];
    context.out.text(&rows.map(|(label, value)| format!("{label:<12}{value}")).join("\n"))?;
    Ok(status.problem.is_none())
}

pub async fn one(context: &Context, name: Option<String>) -> Result<()> {
    let view = look::at(context, Select::None).await?;
    let name = match (name, &view.brains[..]) {
        (Some(name), _) => name,
        (None, [only]) => only.status.name.clone(),
        (None, []) => return Err(Exit::Missing.because(NONE).into()),
        (None, _) => return all(context, &view).await,
    };
    show(context, &view, &name).await?.then_some(()).ok_or(output::Reported(Exit::Missing).into())
}

pub async fn all(context: &Context, view: &Look) -> Result<()> {
    let manager = Native::find(&context.dirs).await;
    let brains = view.brains.iter().map(|brain| checked(view, &manager, brain));
    let brains = futures_util::future::join_all(brains).await;
    if context.out.json {
        return context.out.value(&json!({"brains": brains}));
    } else if brains.is_empty() {
        return context.out.text(&text::sentence(NONE));
    }
    let rows =
        brains.iter().map(|it| vec![cell(&it.name), cell(heartbeat(it)), cell(duty(view, it))]);
    context.out.table(&["NAME", "HEARTBEAT", "STANDING"], &["STANDING"], rows.collect())
}
