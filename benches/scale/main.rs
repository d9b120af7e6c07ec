//! What watching costs, and how fast the daemon acts: `cargo bench --bench scale`. Words after `--`
//! choose among the parts: real, idle, writing, threads, thousand, myriad, dead, features, latency, backlog and days.

#[path = "../../examples/demo/stand_in.rs"]
mod stand_in;
#[allow(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

mod cost;
mod crowd;
mod days;
mod engines;
mod features;
mod large;
mod speed;

use support::Lab;
use support::isolate::{is_inside, isolated};

type Part = (&'static str, fn(&Lab));

const PARTS: [Part; 11] = [
    ("real", cost::real),
    ("idle", cost::idle),
    ("writing", engines::writing),
    ("threads", engines::threads),
    ("thousand", large::thousand),
    ("myriad", large::myriad),
    ("dead", large::dead),
    ("features", features::run),
    ("latency", speed::latency),
    ("backlog", speed::backlog),
    ("days", days::run),
];

fn main() {
    if let Some(played) = stand_in::play() {
        return played.unwrap();
    }
    engines::hold_locks();
    let chosen: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if !is_inside() {
        println!("| Work | Must reach | Measured |\n|---|---|---|");
    }
    for (name, part) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            isolated(&[name], name, || part(&Lab::new()));
        }
    }
}

fn row(work: &str, target: &str, is_met: bool, measured: String) {
    println!("| {work} | {target} | {}{measured} |", if is_met { "" } else { "**Missed:** " });
}

/// The value that this share of them is at or below.
fn percentile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() as f64 * share).ceil() as usize).max(1) - 1]
}
