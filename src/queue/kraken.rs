//! kraken: tasks are GitHub issues, and a worker's claim file names its session.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::{At, System, has_words, records};
use crate::host::{self, dirs};
use crate::model::{
    Board, Desk, Handed, Matter, NeedKind, SessionId, Span, Tie, is_plain_name, text,
};

pub const STATE_DIR: &str = "KRAKEN_STATE_DIR";
pub const TTL: &str = "KRAKEN_LEASE_TTL_SECONDS";
/// Its exit code for a lease that is someone else's.
const LEASE_LOST: i32 = 10;
/// Each costs a call, so only this many questions are relayed at a time.
const QUESTIONS: usize = 20;

pub struct Kraken;

#[derive(Deserialize)]
struct Claim {
    repo: String,
    issue: Value,
    worker: String,
    session: String,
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
}

#[derive(Deserialize)]
struct Thread {
    comments: Vec<Remark>,
}

#[derive(Deserialize)]
struct Remark {
    body: String,
}

fn state_dir(home: &Path) -> PathBuf {
    dirs::from_env(STATE_DIR).unwrap_or(home.join(".kraken"))
}

fn names<'a>(at: At<'a>) -> [&'a str; 2] {
    [&at.entry.repo, &at.entry.project].map(|name| name.as_deref().unwrap_or_default())
}

fn status(at: At) -> Result<Status> {
    let [repo, project] = names(at);
    at.run(&["status", repo, "--project", project, "--json"])?.json()
}

/// The question is on the issue's thread, in the last comment that is marked as one.
fn decision(at: At, task: &Task) -> Result<Matter> {
    let (number, [repo, _]) = (task.number.to_string(), names(at));
    let arguments = ["issue", "view", &number, "--repo", repo, "--json", "comments"];
    let Thread { comments } = at.run_other(&["gh".into()], &arguments)?.json()?;
    let is_marker = |line: &&str| line.trim_start().starts_with("<!-- kraken");
    let asks = |it: &&Remark| {
        it.body.lines().filter(is_marker).any(|line| line.contains("needs-decision"))
    };
    let body = comments.iter().rfind(asks).or(comments.last()).map_or("", |it| &it.body);
    let question = body.lines().filter(|line| !is_marker(line)).collect::<Vec<_>>().join("\n");
    Ok(Matter {
        // Any comment requeues the task, so another count is another question.
        id: format!("decision {number} {}", comments.len()),
        kind: NeedKind::Ask,
        text: format!("Task {number}, {}, needs a decision.\n{}", task.title, question.trim()),
        task: number,
    })
}

impl System for Kraken {
    fn trace(&self, home: &Path, _: Option<&Path>) -> Option<PathBuf> {
        Some(state_dir(home)).filter(|dir| dir.is_dir())
    }

    fn ties(&self, at: At) -> Vec<Tie> {
        let tie = |claim: Claim| {
            let issue = claim.issue.as_u64().or_else(|| claim.issue.as_str()?.parse().ok())?;
            let is_ours =
                claim.repo.eq_ignore_ascii_case(names(at)[0]) && is_plain_name(&claim.worker);
            is_ours.then(|| at.tie(claim.worker, claim.session, Some(issue.to_string())))
        };
        records(&state_dir(&at.policy.home), "claim-").into_iter().filter_map(tie).collect()
    }

    fn is_parked(&self, command: &[String]) -> bool {
        has_words(command, &["kraken.py", "watch"])
    }

    fn read(&self, at: At, _: &BTreeSet<String>, _: &Board) -> Result<Board> {
        let (now, [repo, project]) = (host::now(), names(at));
        let listing = at.run(&["list-startable", repo, project])?.success()?.out;
        let number =
            |line: &str| Some(line.split('\t').next()?.trim().parse::<u64>().ok()?.to_string());
        let startable = listing
            .lines()
            .filter(|line| !line.trim().is_empty())
            .map(number)
            .collect::<Option<_>>();
        let startable = startable.with_context(|| {
            format!(
                "`list-startable` printed something unexpected: {}",
                text::one_line(&at.policy.redactor.clip(&listing, 100))
            )
        })?;
        let Status { review_queue, decision_queue, in_flight } = status(at)?;
        let ttl = std::env::var(TTL).ok().and_then(|it| it.parse().ok()).unwrap_or(1800u32);
        let desk = |task: Task| {
            let renewed_at =
                task.heartbeat_age_seconds.map(|age| now - Span::secs(age.clamp(0.0, 1e7) as i64));
            let lease_ends = renewed_at.map(|at| at + Span::secs(ttl.into()));
            Some((
                task.worker?,
                Desk {
                    task: Some(task.number.to_string()),
                    title: Some(task.title),
                    lease_ends,
                    waiting: Vec::new(),
                },
            ))
        };
        let reviews = review_queue.into_iter().map(|Task { number, title, pr_url, .. }| {
            let text =
                format!("Task {number}, {title}, waits for review. {}", pr_url.unwrap_or_default());
            Ok(Matter {
                id: format!("review {number}"),
                kind: NeedKind::Idle,
                task: number.to_string(),
                text,
            })
        });
        let decisions = decision_queue.iter().take(QUESTIONS).map(|task| decision(at, task));
        Ok(Board {
            at: now,
            workers: in_flight.into_iter().filter_map(desk).collect(),
            startable,
            matters: decisions.chain(reviews).collect::<Result<_>>()?,
        })
    }

    fn hand_back(
        &self,
        at: At,
        worker: &str,
        sessions: &BTreeSet<SessionId>,
        reason: &str,
        release: bool,
    ) -> Result<Handed> {
        let claim = self
            .ties(at)
            .into_iter()
            .find(|it| it.worker == worker && sessions.contains(&it.session));
        let Some(issue) = claim.and_then(|claim| claim.task) else {
            let (dir, name) = (state_dir(&at.policy.home), format!("claim-{worker}.json"));
            let is_torn = dir.join(&name).exists() && records::<Claim>(&dir, &name).is_empty();
            ensure!(!is_torn, "its claim file {name} cannot be read");
            return Ok(Handed::Nothing);
        };
        if !release {
            return Ok(Handed::Kept(issue));
        }
        match at.run(&["release", names(at)[0], &issue, worker, reason])? {
            ran if ran.code == Some(LEASE_LOST) => Ok(Handed::Nothing),
            ran => ran.success().map(|_| Handed::Released(issue)),
        }
    }

    /// A comment would also requeue a task that has since been delivered, so it is looked at again.
    fn answer(&self, at: At, matter: &Matter, text: &str) -> Result<()> {
        let asking =
            status(at)?.decision_queue.into_iter().find(|it| it.number.to_string() == matter.task);
        let now = asking.map(|task| decision(at, &task)).transpose()?;
        ensure!(now.is_some_and(|now| now.id == matter.id), "it is no longer being asked");
        let body = text.replace("<!--", "&lt;!--");
        let arguments = ["issue", "comment", &matter.task, "--repo", names(at)[0], "--body", &body];
        at.run_other(&["gh".into()], &arguments)?.success().map(drop)
    }
}
