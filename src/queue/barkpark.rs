//! Barkpark: orders are on a server, and name their worker. Offline there does not mean dead.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::Deserialize;
use serde_json::Value;

use super::{Client, HandBack, System, Workers, has_words, item};
use crate::host::process::Environment;
use crate::host::{self, dirs};
use crate::model::{LeaseResult, NeedKind, QueueSnapshot, Span, WorkerStatus, is_plain_name};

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

fn roster(cli: Client) -> Result<Vec<Listener>> {
    Ok(cli.run(&["fleet", "roster", "-o", "json"])?.json::<Roster>()?.documents)
}

/// Each order once, by the id that the roster has for it. An order that was never published is
/// listed as `drafts.<id>`, and every verb takes the bare id too.
fn ready(cli: Client) -> Result<Vec<Order>> {
    let ran = cli.run(&["task", "ready", "--all", "-o", "json"])?;
    if serde_json::from_str::<Value>(&ran.output.out).is_ok_and(|it| it["reason"] == "no_ready") {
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
fn claim(cli: Client, order: &str, worker: &str) -> Result<Option<Claim>> {
    ensure!(is_plain_name(order), "the roster names an order {order:?}");
    let mut doc = cli.run(&["task", "get", order, "-o", "json"])?.json::<Value>()?["doc"].take();
    ensure!(doc["lifecycle_status"].is_string(), "`bp task get` printed something unexpected");
    let claim: Option<Claim> = serde_json::from_value(doc["claim"].take())?;
    let is_open = doc["lifecycle_status"] == "in_progress";
    Ok(claim.filter(|it| is_open && it.worker.as_deref() == Some(worker)))
}

/// A capacity may be JSON inside a string.
fn budget(capacity: Value) -> Option<f64> {
    let inner = capacity.as_str().and_then(|it| serde_json::from_str(it).ok());
    inner.unwrap_or(capacity)["budget"].as_f64()
}

impl System for Barkpark {
    fn trace(&self, home: &Path, _: Option<&Path>) -> Option<PathBuf> {
        Some(folder(home)).filter(|dir| dir.is_dir())
    }

    /// Its runner exports only the prompt, which begins with the name, and outranks any variable
    /// that the runner has inherited.
    fn worker(&self, environment: &Environment) -> Option<String> {
        let prompt = environment.get("FLEET_PROMPT");
        let prompted =
            prompt.and_then(|it| it.strip_prefix("You are fleet worker '")?.split('\'').next());
        let named = NAMES.iter().filter_map(|it| Some(environment.get(*it)?.trim()));
        let name = prompted.into_iter().chain(named).find(|it| !it.is_empty());
        name.filter(|it| is_plain_name(it)).map(String::from)
    }

    fn is_parked(&self, command: &[String]) -> bool {
        has_words(command, &["bp", "listen"])
    }

    fn read(&self, cli: Client, local: &Workers, before: &QueueSnapshot) -> Result<QueueSnapshot> {
        let mut snapshot = QueueSnapshot { at: host::now(), ..QueueSnapshot::default() };
        let QueueSnapshot { items, workers, .. } = &mut snapshot;
        let (listeners, orders) = (roster(cli)?, ready(cli)?);
        let stood = |id: &str| before.items.iter().find(|it| it.id == id);
        for Listener { worker, status, task, capacity } in listeners {
            let (id, order) = (format!("blocked {worker}"), task.as_deref().unwrap_or_default());
            if status == "blocked" {
                let on = task.as_ref().map_or(String::new(), |order| format!(" on order {order}"));
                let text = format!("Worker {worker} is blocked{on}.");
                items.push(item(id, NeedKind::Wait, order, text));
            } else if status == "offline" && task.is_some() {
                // A parked worker goes offline and comes back, and that resolves nothing.
                items.extend(stood(&id).filter(|it| it.task == order).cloned());
            }
            let id = format!("budget {worker}");
            let counts = status != "offline" || local.contains(&worker) || stood(&id).is_some();
            if counts && budget(capacity) == Some(0.0) {
                let text = format!(
                    "Worker {worker} has used up its FLEET_SPEND_CAP, and gets no more orders."
                );
                items.push(item(id, NeedKind::Budget, order, text));
            }
            let is_held = task.is_some() && local.contains(&worker);
            let held = if is_held { claim(cli, order, &worker)? } else { None };
            let lease_ends = held.and_then(|claim| claim.ts_iso?.checked_add(LEASE.std()).ok());
            workers.insert(worker, WorkerStatus { task, lease_ends, ..WorkerStatus::default() });
        }
        for Order { doc_id, assignee } in orders {
            let Some(worker) = assignee else { continue };
            // A release clears the assignee, and an expiry does not.
            let id = format!("expired {doc_id}");
            let held = before.workers.get(&worker).and_then(|it| it.task.as_ref());
            if held == Some(&doc_id) || stood(&id).is_some() {
                let text = format!(
                    "The lease of {worker} on order {doc_id} has expired, and the order is open again."
                );
                items.push(item(id, NeedKind::Err, &doc_id, text));
            }
            workers.entry(worker).or_default().waiting.push(doc_id);
        }
        Ok(snapshot)
    }

    fn hand_back(&self, cli: Client, request: HandBack) -> Result<LeaseResult> {
        let worker = &request.holder.worker;
        let listener = roster(cli)?.into_iter().find(|it| it.worker == *worker);
        let Some(order) = listener.and_then(|it| it.task) else { return Ok(LeaseResult::Nothing) };
        let Some(held) = claim(cli, &order, worker)? else { return Ok(LeaseResult::Nothing) };
        if !request.release {
            return Ok(LeaseResult::Kept(order));
        }
        let epoch = held.epoch.context("its claim has no epoch")?.to_string();
        cli.run(&["task", "release", &order, worker, &epoch, "--yes", "-o", "json"])?.success()?;
        // Its own runner does not trust the exit code either.
        let is_free = claim(cli, &order, worker)?.is_none();
        ensure!(is_free, "order {order} is still claimed after `bp task release`");
        Ok(LeaseResult::Released(order))
    }
}

/// One order's row in a worker's `spend.jsonl`.
#[derive(Deserialize)]
pub struct SpendRow {
    pub ts: Timestamp,
    order_id: String,
    pub agent: String,
    pub cost_usd: Option<Decimal>,
    pub tokens: Option<u64>,
    #[serde(skip)]
    pub worker: String,
}

impl SpendRow {
    /// The name of the directory that its turn ran in.
    pub fn folder(&self) -> String {
        format!("{}-{}", self.order_id, self.worker)
    }

    fn is_sane(&self) -> bool {
        let costs = Decimal::ZERO..Decimal::from(1_000_000);
        costs.contains(&self.cost_usd.unwrap_or_default()) && self.tokens < Some(1 << 40)
    }
}

/// Every worker's rows, and how many lines are not rows.
pub fn spent(home: &Path) -> (Vec<SpendRow>, usize) {
    let (mut rows, mut unread) = (Vec::new(), 0);
    for worker in folder(home).read_dir().into_iter().flatten().flatten() {
        let Ok(file) = crate::host::file::open(worker.path().join("spend.jsonl")) else { continue };
        let name = worker.file_name().to_string_lossy().into_owned();
        for line in std::io::BufReader::new(file).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);

            let row = serde_json::from_str(line.trim_start_matches('\u{feff}')).ok();
            match row.filter(SpendRow::is_sane) {
                Some(row) => rows.push(SpendRow { worker: name.clone(), ..row }),
                None => unread += usize::from(!line.trim().is_empty()),
            }
        }
    }
    (rows, unread)
}
