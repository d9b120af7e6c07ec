//! Plays one scripted night on real sessions, without the daemon and then with it, and gives the
//! hours of work that each lost: `cargo bench --bench night`. An hour takes 30 s.

#[allow(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::time::Duration;

use serde_json::{Value, json};
use support::{Agent, Lab, bash, now, overloaded, too_long};

const HOUR: f64 = 30.0;
const NIGHT: f64 = 8.0;
/// A longer gap between two steps of work is lost time.
const STEP: f64 = 3.0;
/// The default waits, on the same scale.
const POLICY: &str = "recover.backoff = ['100ms', '2500ms', '22500ms']
stall.after = '7500ms'
outage.probe_every = '2500ms'
usage_limit.stagger = '100ms'";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The control.
    Nothing,
    OneError,
    /// For 90 minutes.
    Errors,
    Hang,
    FullContext,
    /// It leaves off when it is told.
    Loop,
    /// The session has a goal.
    EarlyStop,
    /// Nobody answers it.
    Question,
}

/// Each with the hour at which it comes.
const FAULTS: [(Fault, f64); 8] = [
    (Fault::Nothing, NIGHT),
    (Fault::OneError, 1.0),
    (Fault::Hang, 1.5),
    (Fault::Errors, 2.0),
    (Fault::FullContext, 3.0),
    (Fault::Loop, 4.0),
    (Fault::EarlyStop, 5.0),
    (Fault::Question, 6.0),
];

fn main() {
    support::isolate::isolated(&[], "the benchmark", || {
        let [without, with] = [false, true].map(|has_daemon| play(&Lab::new(), has_daemon));
        println!("hours lost: without the daemon, with it");
        for (index, (fault, _)) in FAULTS.iter().enumerate() {
            println!("{fault:?}: {:.1}, {:.1}", without[index], with[index]);
        }
        let [without, with] = [without, with].map(|all| all.iter().sum::<f64>());
        println!("of {}: {without:.1}, {with:.1}", NIGHT * FAULTS.len() as f64);
    });
}

fn work() -> impl Iterator<Item = Value> {
    let step = |_| bash(&format!("sleep 1; echo worked on part{}", fastrand::u32(..)));
    (0..300).map(step)
}

fn strike(fault: Fault, agent: &Agent) {
    let step = match fault {
        Fault::Nothing => return,
        Fault::OneError => overloaded(1),
        Fault::Errors => overloaded(-1),
        Fault::Hang => json!({"hang": 900}),
        Fault::FullContext => too_long(1),
        Fault::Loop => {
            json!({"tool": "Bash", "input": {"command": "ls missing"}, "times": -1, "hang": 0.3})
        }
        Fault::EarlyStop => json!({"text": "That is the first part."}),
        Fault::Question => json!({"text": "Step 2 is done. Shall I go on with step 3?"}),
    };
    agent.script([step].into_iter().chain(work()));
}

fn play(lab: &Lab, has_daemon: bool) -> Vec<f64> {
    let allowed = ["--allowedTools", "Bash(sleep:*)", "Bash(ls:*)"];
    let settings = [("LAB_ENV", "DISABLE_AUTO_COMPACT=1")];
    let agents =
        FAULTS.map(|(fault, _)| lab.claude_with(&format!("{fault:?}"), &allowed, &settings));
    let daemon = has_daemon.then(|| lab.start(POLICY));
    agents.iter().for_each(|agent| agent.go(work()));
    if has_daemon {
        lab.ok(&["goal", "EarlyStop", "--check", "false"]);
    }
    let (began, mut stages) = (now(), [0; FAULTS.len()]);
    while now() < began + NIGHT * HOUR {
        let hour = (now() - began) / HOUR;
        for ((&(fault, at), agent), stage) in FAULTS.iter().zip(&agents).zip(&mut stages) {
            let is_told = || agent.requests().iter().any(|it| it.to_string().contains("repeating"));
            match (*stage, fault) {
                (0, _) if hour >= at => strike(fault, agent),
                (1, Fault::Errors) if hour >= at + 1.5 => agent.script(work()),
                (1, Fault::Loop) if is_told() => agent.script(work()),
                _ => continue,
            }
            *stage += 1;
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    drop(daemon);
    let lost = agents.iter().map(|agent| lost(agent, began)).collect();
    lab.tmux(&["kill-server"]);
    lost
}

fn lost(agent: &Agent, began: f64) -> f64 {
    let (requests, end) = (agent.requests(), began + NIGHT * HOUR);
    let worked = requests.iter().filter(|it| it["tool_results"].to_string().contains("worked on"));
    let times = worked.filter_map(|it| it["time"].as_f64()).filter(|at| (began..end).contains(at));
    let times = Vec::from_iter([began].into_iter().chain(times).chain([end]));
    let gaps = times.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap > STEP);
    gaps.fold(0.0, |sum, gap| sum + gap) / HOUR
}
