//! `goal`

use anyhow::Result;
use serde_json::{Value, json};

use super::{Context, client, look};
use crate::act::check;
use crate::model::{Command, Span, WorkCommand};
use crate::view::Select;

/// Keep a session working until a command passes
///
/// Each time the session finishes a turn, the daemon runs the check in the session's directory, with
/// the session's environment and outside the agent's sandbox. If it fails, the agent is sent the end
/// of its output. You are told when it passes, or when the rounds are used up.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  fleet-atc goal api --check \"cargo test\"\n  fleet-atc goal api --clear\n  fleet-atc goal"
)]
pub struct Goal {
    /// A key, a name, a pane id, a session id or the start of one; with no option, show its goal
    session: Option<String>,
    /// A shell command that exits with 0 when the work is done
    #[arg(long, value_name = "COMMAND", requires = "session")]
    check: Option<String>,
    /// How often the agent may be sent back
    #[arg(long, value_name = "N", default_value_t = 5, requires = "check")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1000), allow_negative_numbers = true)]
    max: u32,
    /// For one run of the check, which then counts as failed; a bare number is seconds
    #[arg(long, default_value = "10m", value_parser = timeout, requires = "check")]
    timeout: Span,
    /// Take the goal away, and end its check if that runs
    #[arg(long, requires = "session", conflicts_with_all = ["check", "max", "timeout"])]
    clear: bool,
    /// The daemon runs each check through this
    #[arg(long, hide = true, exclusive = true)]
    keeper: bool,
}

fn timeout(written: &str) -> Result<Span, String> {
    let span = super::sequence::timeout(written)?;
    (span > Span::ZERO).then_some(span).ok_or("no check could finish in no time".into())
}

impl Goal {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Goal { max, timeout, .. } = self;
        let command = match (self.session, self.check) {
            _ if self.keeper => return check::keeper::serve(),
            (Some(session), Some(check)) => {
                if let Some(word) = check::vet(&check).await? {
                    let doubt = "is no command here, and the goal is missed if the session's PATH lacks it too";
                    context.out.note(&format!("Warning: `{word}` {doubt}."));
                }
                WorkCommand::SetGoal { session, check, max, timeout }
            }
            (Some(session), None) if self.clear => WorkCommand::ClearGoal { session },
            (session, _) => return show(context, session).await,
        };
        client::change(context, Command::Work(command)).await
    }
}

async fn show(context: &Context, wanted: Option<String>) -> Result<()> {
    let is_one = wanted.is_some();
    let view = look::at(context, wanted.map_or(Select::Listed, Select::One)).await?;
    let goals = view.sessions.iter().filter_map(|it| Some((it, it.queued.goal.as_ref()?)));
    let (mut lines, mut rows) = (Vec::new(), Vec::<Value>::new());
    for (session, goal) in goals {
        lines.push(format!("{} ({}): {}", session.name, session.key, goal.line()));
        let mut row = json!(goal);
        (row["key"], row["name"]) = (json!(session.key), json!(session.name));
        rows.push(row);
    }
    if lines.is_empty() {
        let one = view.sessions.first().filter(|_| is_one);
        let none =
            one.map_or("No session has a goal".into(), |it| format!("{} has no goal", it.name));
        lines.push(format!("{none}. `fleet-atc report` tells of those that were met."));
    }
    context.out.either(&lines.join("\n"), &json!({"daemon": view.daemon_json(), "goals": rows}))
}
