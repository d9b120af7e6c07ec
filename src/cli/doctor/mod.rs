//! `doctor`: checks each link between an agent's error and a person, and gives the fix for each.

mod agents;
mod alerts;
mod fleets;
mod queues;
mod rivals;
mod running;
mod webhooks;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::{Context, output, state};
use crate::model::{Exit, text, words};
use crate::service::Native;

/// Check everything between an agent's error and you; exits 1 on a real problem
#[derive(clap::Args)]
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
    check: &'static str,
    status: Level,
    detail: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn ok(&mut self, check: &'static str, detail: impl ToString) {
        self.0.push(Finding { check, status: Level::Ok, detail: detail.to_string(), fix: None });
    }

    fn warn(&mut self, check: &'static str, detail: impl ToString, fix: impl ToString) {
        self.add(Level::Warn, check, detail, fix);
    }

    fn fail(&mut self, check: &'static str, detail: impl ToString, fix: impl ToString) {
        self.add(Level::Fail, check, detail, fix);
    }

    fn add(
        &mut self,
        status: Level,
        check: &'static str,
        detail: impl ToString,
        fix: impl ToString,
    ) {
        self.0.push(Finding {
            check,
            status,
            detail: detail.to_string(),
            fix: Some(fix.to_string()),
        });
    }
}

impl Doctor {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut findings = Findings::default();
        let policy = match context.source.load() {
            Ok(policy) => policy,
            Err(mistake) => {
                findings.fail("policy", mistake, "correct it; the checks below go by the defaults");
                context.source.defaults()
            }
        };
        let policy = std::sync::Arc::new(policy);
        let (health, manager) = (state::health(context).await, Native::find(&context.dirs).await);
        let is_valid = findings.0.is_empty();
        if self.test && health.is_ok() {
            state::refuse_agents(context).await?;
        }
        if is_valid {
            running::policy(&mut findings, context, &policy, health.as_ref().ok());
            webhooks::check(&mut findings, &policy).await;
        }
        running::daemon(&mut findings, &manager, &health);
        running::service(&mut findings, context, &manager, health.as_ref().ok()).await;
        running::sleep(&mut findings, &policy, health.as_ref().ok()).await;
        agents::tmux(&mut findings).await;
        let view = state::look_with(context, || Ok(&*policy)).await;
        match &view {
            Ok(view) => agents::sessions(&mut findings, view, &policy).await,
            Err(error) => findings.fail(
                "state",
                format!("{error:#}"),
                "start the daemon again; it sets a damaged file aside, and says what is lost",
            ),
        }
        if let Ok(view) = &view {
            agents::brains(&mut findings, view, &manager).await;
            queues::check(&mut findings, view, &policy).await;
        }
        fleets::check(&mut findings, context, health.as_ref().ok());
        rivals::check(&mut findings, context, &manager);
        if is_valid {
            alerts::channels(&mut findings, context, view.as_ref().ok(), &policy, self.test).await;
        }

        let [failures, warnings] = [Level::Fail, Level::Warn]
            .map(|level| findings.0.iter().filter(|finding| finding.status == level).count());
        if context.out.json {
            context.out.value(&json!({"ok": failures == 0, "checks": findings.0}))?;
        } else {
            for Finding { check, status, detail, fix } in &findings.0 {
                let fix = fix.as_ref().map_or(String::new(), |fix| {
                    format!("\n{:17}fix: {}", "", text::one_line(fix))
                });
                context
                    .out
                    .text(&format!("{status:<6}{check:<11}{}{fix}", text::one_line(detail)))?;
            }
            let problems = text::counted(failures, "problem", "problems");
            let warnings = text::counted(warnings, "warning", "warnings");
            context.out.text(&format!("\n{problems}, {warnings}."))?;
        }
        if failures == 0 { Ok(()) } else { Err(output::Reported(Exit::Failed).into()) }
    }
}
