//! `brain status` and `brain list`

use anyhow::Result;
use serde_json::{Value, json};

use crate::cli::Context;
use crate::cli::output::{self, cell};
use crate::cli::state::{self, View};
use crate::decide::brain;
use crate::model::{Brain, Cadence, Exit, Pacer, text};
use crate::service::{Manager, Native};

/// What keeps it from its work, if anything does. A timer that fires proves nothing.
pub async fn trouble(view: &View, manager: &Native, name: &str, brain: &Brain) -> Option<String> {
    match brain::fit(&view.memory, brain) {
        Err(why) => Some(why),
        _ if view.health.is_none() => Some("no daemon is at work, so nothing nudges it".into()),
        _ if brain.charter.pacer == Pacer::Timer && !manager.is_scheduled(name).await => {
            Some("its timer is not running".into())
        }
        Ok(_) => None,
    }
}

fn duty(view: &View, name: &str, trouble: Option<&String>) -> String {
    match (trouble, brain::on_duty(&view.memory)) {
        (Some(why), _) => format!("off duty: {why}"),
        (None, Some((other, _))) if other != name => format!("stands by for {other}"),
        _ => "on duty".into(),
    }
}

fn heartbeat(brain: &Brain) -> String {
    let when = match &brain.charter.cadence {
        Cadence::Every(span) => format!("every {span}"),
        Cadence::Cron(fields) => format!("at \"{fields}\""),
    };
    match brain.charter.pacer {
        Pacer::Timer => format!("{when}, from the system's timer"),
        Pacer::Daemon => format!("{when}, from the daemon"),
        Pacer::Hand => "only by `fleet-atc brain heartbeat`".into(),
    }
}

fn to_json(view: &View, name: &str, brain: &Brain, trouble: Option<&String>) -> Value {
    let session = brain.session.and_then(|key| view.memory.sessions.get(&key));
    json!({
        "name": name, "dir": brain.charter.dir, "problem": trouble,
        "on_duty": trouble.is_none() && brain::on_duty(&view.memory).is_some_and(|(chosen, _)| chosen == name),
        "running": session.is_some_and(|it| it.is_live()), "state": session.map(|it| it.state),
        "key": brain.session, "session": session.map(|it| &it.seen.id),
        "pane": session.and_then(|it| it.seen.pane.as_ref()).map(|pane| pane.id),
        "heartbeat": brain.charter.pacer, "interval": brain.charter.cadence, "idle_pause": brain.charter.idle_pause,
        "last_heartbeat": output::stamp(brain.beat_at), "last_nudge": brain.nudged_at.map(output::stamp),
        "restarts": brain.restarts.len(),
    })
}

/// Returns whether it can do its work.
pub async fn show(context: &Context, view: &View, name: &str) -> Result<bool> {
    let unknown = || {
        Exit::Missing
            .because(format!("there is no brain {name}; `fleet-atc brain list` shows them"))
    };
    let brain = view.memory.fleet.brains.get(name).ok_or_else(unknown)?;
    let trouble = trouble(view, &Native::find(&context.dirs).await, name, brain).await;
    if context.out.json {
        context.out.value(&to_json(view, name, brain, trouble.as_ref()))?;
        return Ok(trouble.is_none());
    }
    let session = brain.session.and_then(|key| view.memory.sessions.get(&key)).map(|it| {
        let pane = it.seen.pane.as_ref().map(|pane| format!(", in pane {}", pane.id));
        format!("{} ({}), {}{}", it.seen.name, it.key, it.state, pane.unwrap_or_default())
    });
    let rows = [
        ("Brain", format!("{name}, {}", duty(view, name, trouble.as_ref()))),
        ("Session", session.unwrap_or("none".into())),
        ("Heartbeat", heartbeat(brain)),
        ("Last nudge", brain.nudged_at.map_or("never".into(), output::local)),
        ("Budget", format!("{} a day", view.policy(context)?.settings.brain.budget)),
        ("Folder", output::short_path(&brain.charter.dir, &context.dirs.home)),
    ];
    context.out.text(&rows.map(|(label, value)| format!("{label:<12}{value}")).join("\n"))?;
    Ok(trouble.is_none())
}

pub async fn one(context: &Context, name: Option<String>) -> Result<()> {
    let view = state::look(context).await?;
    let mut names = view.memory.fleet.brains.keys();
    let name = match (name, names.next(), names.next()) {
        (Some(name), ..) => name,
        (None, Some(only), None) => only.clone(),
        (None, Some(_), Some(_)) => return all(context).await,
        (None, None, _) => return Err(Exit::Missing.because(NONE).into()),
    };
    show(context, &view, &name).await?.then_some(()).ok_or(output::Reported(Exit::Missing).into())
}

const NONE: &str = "there is no brain; `fleet-atc brain setup NAME` makes one";

pub async fn all(context: &Context) -> Result<()> {
    let (view, manager) = (state::look(context).await?, Native::find(&context.dirs).await);
    let mut brains = Vec::new();
    for (name, brain) in &view.memory.fleet.brains {
        brains.push((name, brain, trouble(&view, &manager, name, brain).await));
    }
    if context.out.json {
        let rows = brains
            .iter()
            .map(|(name, brain, trouble)| to_json(&view, name, brain, trouble.as_ref()));
        return context.out.value(&json!({"brains": rows.collect::<Vec<_>>()}));
    } else if brains.is_empty() {
        return context.out.text(&text::sentence(NONE));
    }
    let rows = brains.iter().map(|(name, brain, trouble)| {
        vec![cell(name), cell(heartbeat(brain)), cell(duty(&view, name, trouble.as_ref()))]
    });
    context.out.table(&["NAME", "HEARTBEAT", "STANDING"], &["STANDING"], rows.collect())
}
