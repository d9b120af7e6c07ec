//! Barkpark: orders are on a server, and name their worker. Offline there does not mean dead.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::Deserialize;
use serde_json::Value;

use super::{At, System, has_words};
use crate::host::process::Environment;
use crate::host::{self, dirs};
use crate::model::{Board, Desk, Handed, Holder, Matter, NeedKind, Span, is_plain_name};

pub const HOME: &str = "FLEET_HOME";
/// The variables that name a worker, first the one that counts most.
const NAMES: [&str; 4] = ["PELLE_ROLE", "FLEET_WORKER", "BARKPARK_WORKER", "WORKER"];
const LEASE: Span = Span::mins(45);

pub struct Barkpark;

#[derive(Deserialize)]
struct Roster {
    documents: Vec<Listener>,
}

#[derive(Deserialize)]
struct Listener {
    worker: String,
    status: String,
    task: Option<String>,
    #[serde(default)]
    capacity: Value,
}

#[derive(Deserialize)]
struct Ready {
    /// Some versions of `--all` rename it.
    #[serde(alias = "documents")]
    docs: Vec<Order>,
}

#[derive(Deserialize)]
struct Order {
    doc_id: String,
    assignee: Option<String>,
}

#[derive(Deserialize)]
struct Claim {
    worker: Option<String>,
    epoch: Option<u64>,
    ts_iso: Option<Timestamp>,
}

fn folder(home: &Path) -> PathBuf {
    dirs::from_env(HOME).unwrap_or(home.join(".barkpark-fleet"))
}

fn roster(at: At) -> Result<Vec<Listener>> {
    Ok(at.run(&["fleet", "roster", "-o", "json"])?.json::<Roster>()?.documents)
}

/// Each order once, by the id that the roster has for it. An order that was never published is
/// listed as `drafts.<id>`, and every verb takes the bare id too.
fn ready(at: At) -> Result<Vec<Order>> {
    let ran = at.run(&["task", "ready", "--all", "-o", "json"])?;
    if serde_json::from_str::<Value>(&ran.out).is_ok_and(|it| it["reason"] == "no_ready") {
        return Ok(Vec::new());
    }
    let (Ready { mut docs }, mut seen) = (ran.json()?, BTreeSet::new());
    docs.retain_mut(|Order { doc_id, .. }| {
        *doc_id = doc_id.strip_prefix("drafts.").unwrap_or(doc_id).to_owned();
        seen.insert(doc_id.clone())
    });
    Ok(docs)
}

/// That of this worker on this order, if it has one.
fn claim(at: At, order: &str, worker: &str) -> Result<Option<Claim>> {
    ensure!(is_plain_name(order), "the roster names an order {order:?}");
    let mut doc = at.run(&["task", "get", order, "-o", "json"])?.json::<Value>()?["doc"].take();
    ensure!(doc["lifecycle_status"].is_string(), "`bp task get` printed something unexpected");
    let claim: Option<Claim> = serde_json::from_value(doc["claim"].take())?;
    Ok(claim.filter(|it| {
        it.worker.as_deref() == Some(worker) && doc["lifecycle_status"] == "in_progress"
    }))
}

impl System for Barkpark {
    fn trace(&self, home: &Path, _: Option<&Path>) -> Option<PathBuf> {
        Some(folder(home)).filter(|dir| dir.is_dir())
    }

    /// Its runner exports only the prompt, which begins with the name, and outranks any variable
    /// that the runner has inherited.
    fn worker(&self, environment: &Environment) -> Option<String> {
        let prompted = environment
            .get("FLEET_PROMPT")
            .and_then(|prompt| prompt.strip_prefix("You are fleet worker '")?.split('\'').next());
        let named = NAMES.iter().filter_map(|it| Some(environment.get(*it)?.trim()));
        let name = prompted.into_iter().chain(named).find(|it| !it.is_empty());
        name.filter(|it| is_plain_name(it)).map(String::from)
    }

    fn is_parked(&self, command: &[String]) -> bool {
        has_words(command, &["bp", "listen"])
    }

    fn read(&self, at: At, workers: &BTreeSet<String>, before: &Board) -> Result<Board> {
        let mut board = Board { at: host::now(), ..Board::default() };
        let (listeners, orders) = (roster(at)?, ready(at)?);
        let mut matter = |id: String, kind, task: &str, text| {
            board.matters.push(Matter { id, kind, task: task.into(), text })
        };
        for Listener { worker, status, task, capacity } in listeners {
            let order = task.as_deref().unwrap_or_default();
            if status == "blocked" {
                let on = task.as_ref().map_or(String::new(), |order| format!(" on order {order}"));
                matter(
                    format!("blocked {worker}"),
                    NeedKind::Wait,
                    order,
                    format!("Worker {worker} is blocked{on}."),
                );
            }
            // A parked worker goes offline and comes back, and that resolves nothing.
            let stood = |id: &str| before.matters.iter().find(|it| it.id == id);
            if let Some(it) = stood(&format!("blocked {worker}"))
                .filter(|it| status == "offline" && it.task == order && task.is_some())
            {
                matter(it.id.clone(), it.kind, order, it.text.clone());
            }
            let capacity =
                capacity.as_str().and_then(|it| serde_json::from_str(it).ok()).unwrap_or(capacity);
            let id = format!("budget {worker}");
            if capacity["budget"].as_f64() == Some(0.0)
                && (status != "offline" || workers.contains(&worker) || stood(&id).is_some())
            {
                matter(
                    id,
                    NeedKind::Budget,
                    order,
                    format!(
                        "Worker {worker} has used up its FLEET_SPEND_CAP, and gets no more orders."
                    ),
                );
            }
            let held = task
                .as_ref()
                .filter(|_| workers.contains(&worker))
                .map(|it| claim(at, it, &worker));
            let lease_ends = held
                .transpose()?
                .flatten()
                .and_then(|claim| claim.ts_iso?.checked_add(LEASE.std()).ok());
            board.workers.insert(worker, Desk { task, lease_ends, ..Desk::default() });
        }
        for Order { doc_id, assignee } in orders {
            let Some(worker) = assignee else { continue };
            // A release clears the assignee, and an expiry does not.
            let id = format!("expired {doc_id}");
            let was_held =
                before.workers.get(&worker).is_some_and(|it| it.task.as_ref() == Some(&doc_id));
            if was_held || before.matters.iter().any(|it| it.id == id) {
                matter(
                    id,
                    NeedKind::Err,
                    &doc_id,
                    format!(
                        "The lease of {worker} on order {doc_id} has expired, and the order is open again."
                    ),
                );
            }
            board.workers.entry(worker).or_default().waiting.push(doc_id);
        }
        Ok(board)
    }

    fn hand_back(
        &self,
        at: At,
        Holder { worker, .. }: &Holder,
        _: &str,
        release: bool,
    ) -> Result<Handed> {
        let listener = roster(at)?.into_iter().find(|it| it.worker == *worker);
        let Some(order) = listener.and_then(|it| it.task) else { return Ok(Handed::Nothing) };
        let Some(held) = claim(at, &order, worker)? else { return Ok(Handed::Nothing) };
        if !release {
            return Ok(Handed::Kept(order));
        }
        let epoch = held.epoch.context("its claim has no epoch")?.to_string();
        at.run(&["task", "release", &order, worker, &epoch, "--yes", "-o", "json"])?.success()?;
        // Its own runner does not trust the exit code either.
        ensure!(
            claim(at, &order, worker)?.is_none(),
            "order {order} is still claimed after `bp task release`"
        );
        Ok(Handed::Released(order))
    }
}

/// One order's row in a worker's `spend.jsonl`.
#[derive(Deserialize)]
pub struct Spent {
    pub ts: Timestamp,
    order_id: String,
    pub agent: String,
    pub cost_usd: Option<Decimal>,
    pub tokens: Option<u64>,
    #[serde(skip)]
    pub worker: String,
}

impl Spent {
    /// The name of the directory that its turn ran in.
    pub fn folder(&self) -> String {
        format!("{}-{}", self.order_id, self.worker)
    }
}

/// Every worker's rows, and how many lines are not rows.
pub fn spent(home: &Path) -> (Vec<Spent>, usize) {
    let (mut rows, mut unread) = (Vec::new(), 0);
    for worker in folder(home).read_dir().into_iter().flatten().flatten() {
        let Ok(file) = crate::host::file::open(worker.path().join("spend.jsonl")) else { continue };
        for line in std::io::BufReader::new(file).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            let is_sane = |row: &Spent| {
                (Decimal::ZERO..Decimal::from(1_000_000))
                    .contains(&row.cost_usd.unwrap_or_default())
                    && row.tokens < Some(1 << 40)
            };
            match serde_json::from_str(line.trim_start_matches('\u{feff}')).ok().filter(is_sane) {
                Some(row) => {
                    rows.push(Spent { worker: worker.file_name().to_string_lossy().into(), ..row })
                }
                None => unread += usize::from(!line.trim().is_empty()),
            }
        }
    }
    (rows, unread)
}
