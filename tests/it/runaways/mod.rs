//! Spending that tries every way round a ceiling, under default settings, judged by what the API
//! goes on receiving.

mod restart_loops;
mod sessions;

use serde_json::{Value, json};

use crate::ceilings::{stays_silent, worker};
use crate::openfleet::panes::{UNWARNED, claude_costing, costing, runaway};
use crate::support::isolate::alone_in_lab;
use crate::support::{Agent, Engine, Lab, Receiver, bash, in_lab, now, overloaded, until};

pub const RUN: &str = "claude -p go --permission-mode manual --allowedTools Bash";

/// Ten cents a request at the default model's price.
pub fn priced(mut step: Value, times: i32) -> Value {
    step["times"] = times.into();
    step["usage"] = json!({"input_tokens": 0, "output_tokens": 5000, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0});
    step
}

pub fn endless() -> Value {
    priced(bash("sleep 0.5"), -1)
}

/// Each run makes one request, and exits.
pub fn brief() -> Value {
    priced(json!({"text": "Done."}), -1)
}

/// A pane at its shell's prompt, from which a CLI reaches the script of this name.
pub fn shell<'a>(lab: &'a Lab, name: &str) -> Agent<'a> {
    let agent = worker(lab, name);
    agent.enter("/exit");
    agent.shell("clear");
    agent
}

/// A command that runs `claude -p` against the script of this name.
pub fn run_as(name: &str) -> String {
    format!("ANTHROPIC_BASE_URL=${{ANTHROPIC_BASE_URL%/*}}/{name} {RUN}")
}

pub fn times(agent: &Agent) -> Vec<f64> {
    agent.requests().iter().map(|request| request["time"].as_f64().unwrap()).collect()
}

/// Once `replies` have been paid for, each agent gets one more, or 3 s of them.
#[track_caller]
fn assert_stopped(lab: &Lab, agents: &[&Agent], replies: usize) {
    let mut all: Vec<f64> = agents.iter().flat_map(|agent| times(agent)).collect();
    all.sort_by(f64::total_cmp);
    let crossed_at = all[replies - 1];
    let before: usize = agents.iter().map(|agent| agent.requests().len()).sum();
    lab.scan_for(5);
    assert_eq!(agents.iter().map(|agent| agent.requests().len()).sum::<usize>(), before);
    for agent in agents {
        let late: Vec<f64> =
            times(agent).iter().map(|at| at - crossed_at).filter(|&late| late > 0.0).collect();
        assert!(
            late.len() <= 1 || late.iter().all(|&late| late <= 3.0),
            "{}: {late:?}",
            agent.name
        );
    }
}

fn rings(hook: &Receiver) -> usize {
    hook.types().iter().filter(|it| *it == "need.opened").count()
}

fn text(need: &Value) -> &str {
    need["text"].as_str().unwrap()
}

fn loops(lab: &Lab) -> Vec<Value> {
    lab.sessions().into_iter().filter(|it| !it["runs"].is_null()).collect()
}

/// A reply of a thousand tokens that ends its turn after a second.
pub fn answer(engine: Engine) -> Value {
    let price = if engine == Engine::Claude { claude_costing } else { costing };
    price(1000, json!({"text": "OK", "hang": 1, "times": -1}))
}
