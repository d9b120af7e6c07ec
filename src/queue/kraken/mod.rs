//! kraken: tasks are GitHub issues, and a claim file names its worker and perhaps its session.

mod thread;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use thread::Thread;

use super::{At, System, has_words, records};
use crate::host::{self, dirs};
use crate::model::{
    Board, Desk, Handed, Holder, Matter, NeedKind, SessionId, Span, Tie, is_plain_name, text,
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
    /// kraken knows only some CLIs' session ids, and not those of Codex and Gemini.
    session: Option<String>,
}

impl Claim {
    fn task(&self) -> Option<String> {
        let number = self.issue.as_u64().or_else(|| self.issue.as_str()?.parse().ok());
        number.map(|number| number.to_string())
    }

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

fn names<'a>(at: At<'a>) -> [&'a str; 2] {
    [&at.entry.repo, &at.entry.project].map(|name| name.as_deref().unwrap_or_default())
}

fn status(at: At) -> Result<Status> {
    let [repo, project] = names(at);
    at.run(&["status", repo, "--project", project, "--json"])?.json()
}

fn claims(at: At) -> impl Iterator<Item = Claim> {
    let is_ours =
        move |it: &Claim| it.repo.eq_ignore_ascii_case(names(at)[0]) && is_plain_name(&it.worker);
    records(&state_dir(&at.policy.home), "claim-").into_iter().filter(is_ours)
}

/// `None` if its question has been answered, and kraken has yet to requeue it.
fn decision(at: At, task: &Task) -> Result<Option<Matter>> {
    let (number, [repo, _]) = (task.number.to_string(), names(at));
    let arguments = ["issue", "view", &number, "--repo", repo, "--json", "comments"];
    let thread: Thread = at.run_other(&["gh".into()], &arguments)?.json()?;
    Ok(thread.question().map(|(place, question)| Matter {
        id: format!("decision {number} {place}"),
        kind: NeedKind::Ask,
        text: format!("Task {number}, {}, needs a decision.\n{question}", task.title),
        task: number,
    }))
}

impl System for Kraken {
    fn trace(&self, home: &Path, _: Option<&Path>) -> Option<PathBuf> {
        Some(state_dir(home)).filter(|dir| dir.is_dir())
    }

    fn ties(&self, at: At) -> Vec<Tie> {
        let tie = |claim: Claim| {
            let (task, session) = (claim.task()?, claim.session()?);
            Some(at.tie(claim.worker, session.0, Some(task)))
        };
        claims(at).filter_map(tie).collect()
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
                    ..Desk::default()
                },
            ))
        };
        let reviews = review_queue.into_iter().filter(|task| !task.orphan).map(
            |Task { number, title, pr_url, .. }| {
                let text = format!(
                    "Task {number}, {title}, waits for review. {}",
                    pr_url.unwrap_or_default()
                );
                Ok(Matter {
                    id: format!("review {number}"),
                    kind: NeedKind::Idle,
                    task: number.to_string(),
                    text,
                })
            },
        );
        let decisions =
            decision_queue.iter().take(QUESTIONS).filter_map(|task| decision(at, task).transpose());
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
        Holder { worker, sessions, owns_name }: &Holder,
        reason: &str,
        release: bool,
    ) -> Result<Handed> {
        let is_its = |claim: &Claim| {
            claim.worker == *worker
                && claim.session().map_or(*owns_name, |id| sessions.contains(&id))
        };
        let Some((issue, claim)) = claims(at).filter(is_its).find_map(|it| Some((it.task()?, it)))
        else {
            let (dir, name) = (state_dir(&at.policy.home), format!("claim-{worker}.json"));
            let is_torn = dir.join(&name).exists() && records::<Claim>(&dir, &name).is_empty();
            ensure!(!is_torn, "its claim file {name} cannot be read");
            return Ok(Handed::Nothing);
        };
        // Such a file may be an earlier session's, and the versions that never name a session
        // release a task whoever holds it.
        let holds =
            |task: &Task| task.number.to_string() == issue && task.worker.as_ref() == Some(worker);
        if claim.session().is_none() && !status(at)?.in_flight.iter().any(holds) {
            return Ok(Handed::Nothing);
        }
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
        let now = asking.map(|task| decision(at, &task)).transpose()?.flatten();
        ensure!(now.is_some_and(|now| now.id == matter.id), "it is no longer being asked");
        let body = text.replace("<!--", "&lt;!--");
        let arguments = ["issue", "comment", &matter.task, "--repo", names(at)[0], "--body", &body];
        at.run_other(&["gh".into()], &arguments)?.success().map(drop)
    }
}
