//! `explain`

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Context, log, look, needs, output, spend, status};
use crate::model::{Account, Pause, QuotaWindow, Span, text, when};
use crate::store::{self, Query};
use crate::view::{Detail, Select, SessionView};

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
        context.out.either(&words, &value)
    }
}

/// For a person, and for a script.
pub async fn explain(context: &Context, wanted: &str) -> Result<(String, Value)> {
    let mut view = look::at(context, Select::One(wanted.into())).await?;
    spend::add_to(context, &mut view);
    let found = view.sessions.first().and_then(|it| Some((it, it.detail.as_ref()?)));
    let (session, detail) = found.context("the daemon has sent no session")?;
    let query = Query { session: Some(session.key), limit: Some(12), ..Query::default() };
    let entries: Vec<_> =
        store::read_log(&context.dirs.database(), &query)?.into_iter().map(|row| row.1).collect();
    let open = Vec::from_iter(view.needs.iter().filter(|need| need.key == Some(session.key)));

    let mut value = json!(session.status);
    value["daemon"] = view.daemon_json();
    value["transcript"] = json!(session.transcript);
    value["account"] = json!(session.account);
    value["provider"] = json!(detail.provider);
    value["route"] = json!(detail.route);
    value["quota"] = json!(detail.quota);
    value["evidence"] = json!(detail.evidence);
    value["mailbox"] = json!(detail.mailbox);
    value["needs"] = json!(open);
    value["log"] = json!(entries);

    let fault = session.fault.map_or(String::new(), |fault| format!(" ({fault})"));
    let age = Span::between(session.since, view.now).rough();
    let head = format!("{} ({}): {}{fault}, for {age}", session.name, session.key, session.state);
    let mut lines = vec![head, String::new()];
    for (label, values) in facts(session, detail, view.now) {
        let rows = std::iter::once(label).chain(std::iter::repeat("")).zip(values);
        lines.extend(rows.map(|(label, it)| format!("{label:<11}{}", text::one_line(&it))));
    }
    lines.extend(open.iter().map(|need| format!("\n{}", needs::describe(need, view.now))));
    lines.extend(entries.first().map(|_| String::new()));
    lines.extend(entries.iter().map(log::line));
    Ok((lines.join("\n"), value))
}

/// A label, and its lines.
type Fact = (&'static str, Vec<String>);

fn facts(session: &SessionView, detail: &Detail, now: Timestamp) -> Vec<Fact> {
    let moment = |at| format!("{} ({})", output::local(at), when::countdown(at, now));
    let next = session.next.iter().map(|plan| match plan.at {
        Some(at) => format!("{}, at {}", plan.text, moment(at)),
        None => plan.text.clone(),
    });
    let member =
        session.member.iter().map(|it| format!("{it} of {}", status::fleet_and_swarm(session)));
    let until = |pause: Pause| pause.until.map_or("`fleet-atc resume`".into(), moment);
    let pause = detail.pause.map(|pause| format!("paused until {}", until(pause)));
    let ignored = session.ignored.then(|| "a [[rule]] in the policy ignores it".to_owned());
    let incident = detail.incident.iter().map(|&(since, sends)| {
        let retries = text::counted(session.retries, "retry", "retries");
        let daily = text::counted(sends, "continue counts", "continues count");
        format!("since {}, {retries}; {daily} against the daily cap", output::local(since))
    });
    let fate = session.stop.as_ref().map(|stop| format!("It {}.", stop.text));
    let (version, pid) =
        (session.version.as_deref().unwrap_or("(version unknown)"), session.pid.unwrap_or(0));
    let process = format!("{} {version}, pid {pid}, in {}", session.engine, session.cwd.display());
    let Account { dir, billing } = &session.account;
    let account = format!("{} (billing: {billing}), through {}", dir.display(), detail.provider);
    let quota = |it: &QuotaWindow| {
        let resets =
            it.resets_at.map(|at| format!("; resets at {}", moment(at))).unwrap_or_default();
        format!(
            "{}: {}% used, {} ago{resets}",
            it.window,
            it.used,
            Span::between(it.seen_at, now).rough()
        )
    };
    vec![
        ("Because", detail.evidence.clone()),
        ("Next", next.collect()),
        ("Member", member.collect()),
        ("Resets", Vec::from_iter(detail.resets_at.map(moment))),
        ("Hands off", pause.into_iter().chain(ignored).collect()),
        ("Ceiling", detail.ceiling.iter().flatten().cloned().chain(fate).collect()),
        ("Lineage", Vec::from_iter(session.lineage.clone())),
        ("Incident", incident.collect()),
        ("Missing", session.missing.clone()),
        ("To mend", detail.advice.iter().map(|[_, advice]| advice.clone()).collect()),
        ("Process", vec![process]),
        ("Session id", session.id.iter().map(|id| id.0.clone()).collect()),
        ("Transcript", session.transcript.iter().map(|it| it.display().to_string()).collect()),
        ("Account", vec![account]),
        ("Quota", detail.quota.iter().map(quota).collect()),
        ("Route", Vec::from_iter(detail.route.clone())),
        ("Spend", session.spend.iter().map(|it| format!("{it}, {} tokens", it.tokens)).collect()),
        ("Mailbox", detail.mailbox.clone()),
    ]
}
