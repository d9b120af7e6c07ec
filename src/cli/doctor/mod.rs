//! `doctor`: checks each link between an agent's error and a person, and gives the fix for each.

mod agents;
mod alerts;
mod fleets;
mod guard;
mod hub;
mod plugin;
mod queues;
mod rivals;
mod running;

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::{Context, client, look, output};
use crate::model::{Exit, text, words};
use crate::service::Native;
use crate::view::Select;

/// Check everything between an agent's error and you; exits 1 on a real problem
#[derive(clap::Args, Default)]
#[command(after_help = "Example: fleet-atc doctor --test")]
pub struct Doctor {
    /// Also send a test notice through each channel
    #[arg(long)]
    test: bool,
}

words! {
    Level {
        Ok = "ok",
        /// Worth knowing, and the night can still go well.
        Warn = "warn",
        Fail = "fail",
    }
}

#[derive(Serialize)]
struct Finding {
    status: Level,
    detail: String,
    fix: Option<String>,
}

fn ok(detail: impl ToString) -> Finding {
    Finding { status: Level::Ok, detail: detail.to_string(), fix: None }
}

fn warn(detail: impl ToString, fix: impl ToString) -> Finding {
    Finding { status: Level::Warn, fix: Some(fix.to_string()), ..ok(detail) }
}

fn fail(detail: impl ToString, fix: impl ToString) -> Finding {
    Finding { status: Level::Fail, ..warn(detail, fix) }
}

#[derive(Serialize)]
struct Row {
    check: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Default)]
struct Findings(Vec<Row>);

impl Findings {
    fn add(&mut self, check: &'static str, found: impl IntoIterator<Item = Finding>) {
        self.0.extend(found.into_iter().map(|finding| Row { check, finding }));
    }
}

impl Doctor {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut findings = Findings::default();
        let policy = Arc::new(context.source.load().unwrap_or_else(|mistake| {
            let fix = "correct it; the checks below go by the defaults";
            findings.add("policy", [fail(mistake, fix)]);
            context.source.defaults()
        }));
        let (answer, manager) = (client::health(context).await, Native::find(&context.dirs).await);
        let (health, is_valid) = (answer.as_ref().ok(), findings.0.is_empty());
        if self.test && health.is_some() {
            look::refuse_agents(context).await?;
        }
        if is_valid {
            findings.add("policy", running::policy(context, &policy, health));
            findings.add("policy", alerts::webhook_keys(&policy).await);
        }
        findings.add("daemon", [running::daemon(&manager, &answer)]);
        running::service(&mut findings, context, &manager, health).await;
        findings.add("sleep", [running::sleep(&policy, health).await]);
        let view = look::with_policy(context, Select::Live, || Ok(policy.clone())).await;
        let tmux = agents::tmux(view.as_ref().is_ok_and(|it| it.unseen.is_empty())).await;
        let trial = if tmux.status == Level::Ok && crate::host::tmux::is_installed() {
            Some(guard::trial().await)
        } else {
            None
        };
        findings.add("tmux", [tmux]);
        findings.add("guard", trial);
        match &view {
            Ok(view) => {
                agents::sessions(&mut findings, view, &policy).await;
                findings.add("plugin", plugin::check(context, view, policy.clone()));
                findings.add("guard", guard::panes(view, &policy).await);
                agents::brains(&mut findings, view, &manager).await;
                findings.add("queue", queues::check(view, &policy).await);
            }
            Err(error) => {
                let fix =
                    "start the daemon again; it sets a damaged file aside, and says what is lost";
                findings.add("state", [fail(format!("{error:#}"), fix)]);
            }
        }
        findings.add("hub", hub::check(context, &policy).await);
        findings.add("openfleet", fleets::check(context, health));
        findings.add("rivals", rivals::check(context, &manager));
        if is_valid {
            alerts::channels(&mut findings, context, view.as_ref().ok(), &policy, self.test).await;
        }

        let count = |level| findings.0.iter().filter(|row| row.finding.status == level).count();
        let (failures, warnings) = (count(Level::Fail), count(Level::Warn));
        if context.out.json {
            context.out.value(&json!({"ok": failures == 0, "checks": findings.0}))?;
        } else {
            for Row { check, finding: Finding { status, detail, fix } } in &findings.0 {
                let fix =
                    fix.as_ref().map(|fix| format!("\n{:17}fix: {}", "", text::one_line(fix)));
                let (detail, fix) = (text::one_line(detail), fix.unwrap_or_default());
                context.out.text(&format!("{status:<6}{check:<11}{detail}{fix}"))?;
            }
            let problems = text::counted(failures, "problem", "problems");
            let warnings = text::counted(warnings, "warning", "warnings");
            context.out.text(&format!("\n{problems}, {warnings}."))?;
        }
        if failures == 0 { Ok(()) } else { Err(output::Reported(Exit::Failed).into()) }
    }
}
