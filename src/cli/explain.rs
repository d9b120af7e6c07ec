//! `explain`

use anyhow::Result;
use serde_json::{Value, json};

use super::state::{self, View};
use super::{Context, log, needs, output, spend, status};
use crate::decide::ceiling::alerts;
use crate::model::{Mail, Route, Session, Span, text};
use crate::policy::Redactor;
use crate::store::{self, Query};

/// Say what a session is doing, on what evidence, and what happens next
#[derive(clap::Args)]
#[command(after_help = "Example: fleet-atc explain api")]
pub struct Explain {
    /// A key, a name, a pane id, a session id or the start of one
    session: String,
}

impl Explain {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (words, value) = explain(context, &self.session).await?;
        if context.out.json { context.out.value(&value) } else { context.out.text(&words) }
    }
}

/// For a person, and for a script.
pub async fn explain(context: &Context, wanted: &str) -> Result<(String, Value)> {
    let view = state::look(context).await?;
    let session = view.memory.find(wanted)?;
    let query = Query { session: Some(session.key), limit: Some(12), ..Query::default() };
    let entries: Vec<_> =
        store::read_log(&context.dirs.database(), &query)?.into_iter().map(|row| row.1).collect();
    let open = view.memory.needs.values().map(|need| &need.fields);
    let open: Vec<_> = open.filter(|need| need.key == Some(session.key)).collect();
    let mut mail = view.memory.mail_for(session.key).peekable();
    let policy = mail.peek().map(|_| view.policy(context)).transpose()?;
    let mailbox =
        Vec::from_iter(mail.filter_map(|it| Some(describe_mail(it, &policy.as_ref()?.redactor))));
    let spent = spend::by_session(context, &view, &[session]).remove(&session.key);
    let mut value = status::session_json(&view, session, spent.as_ref());
    value["daemon"] = view.daemon_json();
    value["transcript"] = json!(session.seen.transcript);
    value["account"] = json!(session.seen.account);
    value["provider"] = json!(session.seen.provider);
    value["route"] = json!(route(session));
    value["evidence"] = json!(session.seen.evidence);
    value["mailbox"] = json!(mailbox);
    value["needs"] = json!(open);
    value["log"] = json!(entries);

    let mut lines = vec![headline(&view, session), String::new()];
    for (label, values) in facts(&view, session).into_iter().chain([
        ("Spend", Vec::from_iter(spent.map(|spent| format!("{spent}, {} tokens", spent.tokens)))),
        ("Mailbox", mailbox),
    ]) {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        lines.extend(
            labels
                .zip(values)
                .map(|(label, value)| format!("{label:<11}{}", text::one_line(&value))),
        );
    }
    lines.extend(open.iter().map(|need| format!("\n{}", needs::describe(need, view.now))));
    lines.extend(entries.first().map(|_| String::new()));
    lines.extend(entries.iter().map(log::line));
    Ok((lines.join("\n"), value))
}

fn headline(view: &View, session: &Session) -> String {
    let fault = session
        .seen
        .activity
        .failure()
        .map_or(String::new(), |failure| format!(" ({})", failure.fault));
    let age = Span::between(session.since, view.now).rough();
    format!("{} ({}): {}{fault}, for {age}", session.seen.name, session.key, session.state)
}

fn facts(view: &View, session: &Session) -> Vec<(&'static str, Vec<String>)> {
    let seen = &session.seen;
    let when = |at| format!("{} ({})", output::local(at), output::countdown(at, view.now));
    let next = session.plan.iter().map(|plan| match plan.at {
        Some(at) => format!("{}, at {}", plan.text, when(at)),
        None => plan.text.clone(),
    });
    let pause = (view.memory.pause_of(session).into_iter()).map(|pause| {
        format!("paused until {}", pause.until.map_or("`fleet-atc resume`".into(), when))
    });
    let ignored = session.ignored.then(|| "a [[rule]] in the policy ignores it".to_owned());
    let incident = session.incident.iter().map(|incident| {
        let retries = text::counted(incident.retries, "retry", "retries");
        let daily = text::counted(session.sends.len(), "continue counts", "continues count");
        format!(
            "since {}, {retries}; {daily} against the daily cap",
            output::local(incident.opened_at)
        )
    });
    let fate = session.stop.as_ref().map(|_| format!("It {}.", alerts::fate(session)));
    let version = seen.version.as_deref().unwrap_or("(version unknown)");
    vec![
        ("Because", seen.evidence.clone()),
        ("Next", next.collect()),
        (
            "Member",
            session
                .membership
                .iter()
                .map(|place| format!("{} of {}", place.member, status::fleet_and_swarm(session)))
                .collect(),
        ),
        (
            "Resets",
            seen.activity
                .failure()
                .and_then(|failure| failure.resets_at)
                .map(when)
                .into_iter()
                .collect(),
        ),
        ("Hands off", pause.chain(ignored).collect()),
        (
            "Ceiling",
            session
                .hold()
                .iter()
                .flat_map(|hold| [hold.reason.clone(), hold.remedy.clone()])
                .chain(fate)
                .collect(),
        ),
        ("Lineage", Vec::from_iter(status::lineage(view, session))),
        ("Incident", incident.collect()),
        ("Missing", seen.missing.clone()),
        (
            "Process",
            vec![format!(
                "{} {version}, pid {}, in {}",
                seen.engine,
                seen.process.pid,
                seen.cwd.display()
            )],
        ),
        ("Session id", seen.id.iter().map(|id| id.0.clone()).collect()),
        ("Transcript", seen.transcript.iter().map(|path| path.display().to_string()).collect()),
        (
            "Account",
            vec![format!(
                "{} (billing: {}), through {}",
                seen.account.dir.display(),
                seen.account.billing,
                seen.provider
            )],
        ),
        ("Route", route(session).into_iter().collect()),
    ]
}

fn route(session: &Session) -> Option<String> {
    match &session.seen.route {
        Route::Pane(pane) => Some(format!("pane {} of {}", pane.id, pane.socket.display())),
        Route::Socket(path) => Some(format!("the socket {}", path.display())),
        Route::Broker { port, peer } => {
            Some(format!("the claude-peers broker on port {port}, as {peer}"))
        }
        Route::Server(_) => Some("its engine's shared server".into()),
        Route::Queue(_) => Some("its engine's message queue".into()),
        Route::None(_) => None,
    }
}

fn describe_mail(mail: &Mail, redactor: &Redactor) -> String {
    let standing = mail.stuck.as_ref().or(mail.hold.as_ref().map(|hold| &hold.reason));
    format!(
        "{:?} ({}): {}",
        redactor.clip(&mail.text, 80),
        mail.purpose,
        standing.map_or("on its way", String::as_str)
    )
}
