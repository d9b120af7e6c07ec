//! kraken: tasks are GitHub issues, and a claim file names its worker and perhaps its session.

mod thread;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_with::{DefaultOnError, DisplayFromStr, PickFirst, serde_as};
use thread::Thread;

use super::{Client, HandBack, System, Workers, has_words, item, records};
use crate::host::{self, dirs};
use crate::model::{
    LeaseHolder, LeaseResult, NeedKind, QueueItem, QueueSnapshot, SessionId, Span, WorkerLink,
    WorkerStatus, is_plain_name, text,
};

pub const STATE_DIR: &str = "KRAKEN_STATE_DIR";
pub const TTL: &str = "KRAKEN_LEASE_TTL_SECONDS";
/// Its exit code for a lease that is someone else's.
const LEASE_LOST: i32 = 10;
/// Each costs a call, so only this many questions are relayed at a time.
const QUESTIONS: usize = 20;

pub struct Kraken;

#[serde_as]
#[derive(Deserialize)]
struct Claim {
    repo: String,
    #[serde_as(as = "DefaultOnError<Option<PickFirst<(_, DisplayFromStr)>>>")]
    issue: Option<u64>,
    worker: String,
    /// kraken knows only some CLIs' session ids.
    session: Option<String>,
}

impl Claim {
    fn session(&self) -> Option<SessionId> {
        self.session.clone().filter(|id| !id.is_empty()).map(SessionId)
    }
}

#[derive(Deserialize)]
struct Status {
    review_queue: Vec<Task>,
    decision_queue: Vec<Task>,
    in_flight: Vec<Task>,
}

#[derive(Deserialize)]
struct Task {
    number: u64,
    #[serde(default)]
    title: String,
    worker: Option<String>,
    heartbeat_age_seconds: Option<f64>,
    pr_url: Option<String>,
    /// Its pull request has been merged, and only its issue is still open.
    #[serde(default)]
    orphan: bool,
}

fn state_dir(home: &Path) -> PathBuf {
    dirs::from_env(STATE_DIR).unwrap_or(home.join(".kraken"))
}

fn status(cli: Client) -> Result<Status> {
    let [repo, project] = cli.entry.repo_and_project();
    cli.run(&["status", repo, "--project", project, "--json"])?.json()
}

fn startable(cli: Client) -> Result<Vec<String>> {
    let [repo, project] = cli.entry.repo_and_project();
    let ran = cli.run(&["list-startable", repo, project])?;
    let listing = ran.success()?;
    let number =
        |line: &str| Some(line.split('\t').next()?.trim().parse::<u64>().ok()?.to_string());
    let rows = listing.lines().filter(|line| !line.trim().is_empty());
    rows.map(number).collect::<Option<_>>().with_context(|| {
        let start = text::one_line(&cli.policy.redactor.clip(listing, 100));
        format!("`list-startable` printed something unexpected: {start}")
    })
}

fn claims(cli: Client) -> impl Iterator<Item = Claim> {
    let is_ours = move |it: &Claim| {
        it.repo.eq_ignore_ascii_case(cli.entry.repo_and_project()[0]) && is_plain_name(&it.worker)
    };
    records(&state_dir(&cli.policy.home), "claim-").into_iter().filter(is_ours)
}

/// `None` if its question has been answered, and kraken has yet to requeue it.
fn decision(cli: Client, task: &Task) -> Result<Option<QueueItem>> {
    let (number, [repo, _]) = (task.number.to_string(), cli.entry.repo_and_project());
    let arguments = ["issue", "view", &number, "--repo", repo, "--json", "comments"];
    let thread: Thread = cli.run_other(&["gh".into()], &arguments)?.json()?;
    Ok(thread.question().map(|(place, question)| {
        let text = format!("Task {number}, {}, needs a decision.\n{question}", task.title);
        item(format!("decision {number} {place}"), NeedKind::Ask, &number, text)
    }))
}

fn review(Task { number, title, pr_url, .. }: Task) -> QueueItem {
    let text = format!("Task {number}, {title}, waits for review. {}", pr_url.unwrap_or_default());
    item(format!("review {number}"), NeedKind::Idle, &number.to_string(), text)
}

impl System for Kraken {
    fn trace(&self, home: &Path, _: Option<&Path>) -> Option<PathBuf> {
        Some(state_dir(home)).filter(|dir| dir.is_dir())
    }

    fn links(&self, cli: Client) -> Vec<WorkerLink> {
        let link = |it: Claim| {
            let (task, session) = (it.issue?.to_string(), it.session()?);
            Some(cli.link(it.worker, session.0, Some(task)))
        };
        claims(cli).filter_map(link).collect()
    }

    fn is_parked(&self, command: &[String]) -> bool {
        has_words(command, &["kraken.py", "watch"])
    }

    fn read(&self, cli: Client, _: &Workers, _: &QueueSnapshot) -> Result<QueueSnapshot> {
        let (now, startable) = (host::now(), startable(cli)?);
        let Status { review_queue, decision_queue, in_flight } = status(cli)?;
        let ttl = std::env::var(TTL).ok().and_then(|it| it.parse().ok()).unwrap_or(1800u32);
        let status = |Task { number, title, worker, heartbeat_age_seconds: age, .. }| {
            let renewed_at = age.map(|age| now - Span::secs(age.clamp(0.0, 1e7) as i64));
            let lease_ends = renewed_at.map(|at| at + Span::secs(ttl.into()));
            let (task, title) = (Some(number.to_string()), Some(title));
            Some((worker?, WorkerStatus { task, title, lease_ends, ..WorkerStatus::default() }))
        };
        let reviews = review_queue.into_iter().filter(|task| !task.orphan).map(review).map(Ok);
        let asking = decision_queue.iter().take(QUESTIONS);
        let decisions = asking.filter_map(|task| decision(cli, task).transpose());
        Ok(QueueSnapshot {
            at: now,
            workers: in_flight.into_iter().filter_map(status).collect(),
            startable,
            items: decisions.chain(reviews).collect::<Result<_>>()?,
        })
    }

    fn hand_back(&self, cli: Client, request: HandBack) -> Result<LeaseResult> {
        let LeaseHolder { worker, sessions, owns_name } = request.holder;
        let is_its = |it: &Claim| it.session().map_or(*owns_name, |id| sessions.contains(&id));
        let mut own = claims(cli).filter(|it| it.worker == *worker && is_its(it));
        let Some((issue, claim)) = own.find_map(|it| Some((it.issue?.to_string(), it))) else {
            let (dir, name) = (state_dir(&cli.policy.home), format!("claim-{worker}.json"));
            let is_torn = dir.join(&name).exists() && records::<Claim>(&dir, &name).is_empty();
            ensure!(!is_torn, "its claim file {name} cannot be read");
            return Ok(LeaseResult::Nothing);
        };
        // Such a file may be an earlier session's, and the versions that never name a session
        // release a task whoever holds it.
        let holds =
            |task: &Task| task.number.to_string() == issue && task.worker.as_ref() == Some(worker);
        if claim.session().is_none() && !status(cli)?.in_flight.iter().any(holds) {
            return Ok(LeaseResult::Nothing);
        }
        if !request.release {
            return Ok(LeaseResult::Kept(issue));
        }
        let [repo, _] = cli.entry.repo_and_project();
        match cli.run(&["release", repo, &issue, worker, request.reason])? {
            ran if ran.output.status.code() == Some(LEASE_LOST) => Ok(LeaseResult::Nothing),
            ran => ran.success().map(|_| LeaseResult::Released(issue)),
        }
    }

    /// A comment would also requeue a task that has since been delivered, so it is looked at again.
    fn answer(&self, cli: Client, item: &QueueItem, text: &str) -> Result<()> {
        let asking =
            status(cli)?.decision_queue.into_iter().find(|it| it.number.to_string() == item.task);
        let now = asking.map(|task| decision(cli, &task)).transpose()?.flatten();
        ensure!(now.is_some_and(|now| now.id == item.id), "it is no longer being asked");
        let (body, [repo, _]) = (text.replace("<!--", "&lt;!--"), cli.entry.repo_and_project());
        let arguments = ["issue", "comment", &item.task, "--repo", repo, "--body", &body];
        cli.run_other(&["gh".into()], &arguments)?.success().map(drop)
    }
}
