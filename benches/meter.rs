//! Measures `cost` over a gigabyte of transcripts beside ccusage, and how promptly ceilings and
//! recovery act on real sessions, during that first read too: `cargo bench --bench meter`.

#[allow(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use jiff::Timestamp;
use nix::sys::resource::{UsageWho, getrusage};
use serde_json::{Value, json};
use support::isolate::{is_inside, isolated, repo};
use support::{Lab, Ran, bash, overloaded, until_some};

const CCUSAGE: &str = "ccusage@20.0.24";
const CORPUS_BYTES: usize = 1_000_000_000;
const POLICY: &str =
    "[recover]\nbackoff = ['0s']\nhuman_grace = '0s'\n[ceiling]\nwarn_at = 100\nwrap_up = '0s'";

fn tools() -> PathBuf {
    repo().join("target/bench-tools")
}

fn main() {
    if !is_inside() {
        let installed = Command::new("npm")
            .args(["install", "--silent", "--prefix"])
            .arg(tools())
            .arg(CCUSAGE)
            .status();
        assert!(installed.is_ok_and(|status| status.success()), "cannot install {CCUSAGE}");
    }
    isolated(&[], "the benchmark", || {
        let lab = Lab::new();
        let (files, replies) = write_corpus(&lab);
        println!("{} MB in {files} files, {replies} replies", CORPUS_BYTES / 1_000_000);
        compare(&lab);
        recovery_during_the_first_read(&lab);
        stops(&lab);
    });
}

/// Seeded. A turn is a reply of one to three lines and a tool result of up to 16 kB; one file in
/// five is a subagent's, and one in ten starts with a copy of the one before, as a fork does.
fn write_corpus(lab: &Lab) -> (usize, usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut written, mut files, mut replies, mut previous) = (0, 0, 0, String::new());
    let filler = "    let total = items.iter().map(|item| \"naïve\".len()).sum();\n".repeat(300);
    while written < CORPUS_BYTES {
        let session =
            format!("{:08}-0000-4000-8000-000000000000", files - usize::from(files % 5 == 4));
        let mut text = if files % 10 == 2 { previous } else { String::new() };
        for turn in 0..random.usize(10..200) {
            let at = format!(
                "{:.3}",
                Timestamp::from_second(1_790_000_000 + files as i64 * 3000 + turn as i64 * 20)
                    .unwrap()
            );
            let mut line = |kind: &str, message: Value| {
                let line = json!({"parentUuid": null, "isSidechain": files % 5 == 4, "message": message, "requestId": format!("req_{replies}"),
                    "type": kind, "uuid": format!("{:032x}", text.len()), "timestamp": at, "cwd": "/src/app", "sessionId": session, "version": "2.1.358"});
                writeln!(text, "{line}").unwrap();
            };
            let usage = json!({"input_tokens": random.u32(..50), "cache_creation_input_tokens": random.u32(..5000),
                "cache_read_input_tokens": random.u32(..150_000), "output_tokens": random.u32(1..2000), "service_tier": "standard"});
            for _ in 0..random.usize(1..4) {
                let content = json!([{"type": "text", "text": &filler[..filler.floor_char_boundary(random.usize(..1500))]}]);
                line(
                    "assistant",
                    json!({"id": format!("msg_{replies}"), "role": "assistant", "model": "claude-opus-4-5-20251101", "content": content, "usage": usage}),
                );
            }
            let result = &filler[..filler.floor_char_boundary(random.usize(..16_000))];
            line(
                "user",
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": result}]}),
            );
            replies += 1;
        }
        let name = if files % 5 == 4 { format!("{session}/subagents/agent-a") } else { session };
        lab.write(&format!(".claude/projects/-src-p{}/{name}.jsonl", files / 50), &text);
        (written, files, previous) = (written + text.len(), files + 1, text);
    }
    (files, replies)
}

fn timed(command: &mut Command) -> (f64, Value) {
    let started = Instant::now();
    let ran = Ran::of(command);
    (
        started.elapsed().as_secs_f64(),
        serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}")),
    )
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn forget_state(lab: &Lab) {
    let _ = std::fs::remove_dir_all(lab.home().join(".local"));
}

fn compare(lab: &Lab) {
    let cost = || timed(lab.atc().args(["cost", "--period", "all", "--json"]));
    // The largest child so far: ours runs before theirs does.
    let peak = || getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as f64 / 1024.0;
    let (tokens, our_peak) = (cost().1["total"]["tokens"].clone(), peak());
    let second = median((0..9).map(|_| cost().0).collect());
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        let (seconds, report) =
            timed(lab.command(tools().join("node_modules/.bin/ccusage")).args([
                "claude",
                "daily",
                "--json",
                "--offline",
            ]));
        assert_eq!(report["totals"]["totalTokens"], tokens);
        theirs.push(seconds);
        forget_state(lab);
        ours.push(cost().0);
    }
    let (ours, theirs) = (median(ours), median(theirs));
    println!("both count {tokens} tokens");
    println!(
        "first cost: {ours:.2} s, at most {our_peak:.0} MiB; {CCUSAGE}: {theirs:.2} s, {:.0} MiB; ratio {:.2}",
        peak(),
        ours / theirs
    );
    println!("second cost: {:.0} ms", second * 1e3);
}

fn recovery_during_the_first_read(lab: &Lab) {
    let agent = lab.claude("api");
    let recover = || {
        let first = agent.requests().len();
        agent.go([overloaded(1)]);
        let delay = agent.until_request(first + 1) - agent.until_request(first);
        (delay * 1e3, lab.home().join(".local/state/fleet-atc/meter.db"))
    };
    let files_read = |ledger: &PathBuf| -> i64 {
        let ledger = rusqlite::Connection::open(ledger).unwrap();
        ledger.query_row("SELECT count(*) FROM file", [], |row| row.get(0)).unwrap()
    };
    let (mut during, mut after, mut still_reading) = (Vec::new(), Vec::new(), 0);
    for _ in 0..5 {
        forget_state(lab);
        let _daemon = lab.start(POLICY);
        let (delay, ledger) = recover();
        let read = files_read(&ledger);
        during.push(delay);
        lab.scan_for(6);
        still_reading += usize::from(read < files_read(&ledger));
        after.push(recover().0);
        lab.until_state("api", "idle");
    }
    println!(
        "529 to `continue`: {:.0} ms during the first read ({still_reading} of 5 within it), {:.0} ms after it",
        median(during),
        median(after)
    );
}

/// To the log's entry for the Escape, which is made after the key has gone in.
fn stops(lab: &Lab) {
    let agent = lab.claude_with("runaway", &["--allowedTools", "Bash"], &[]);
    let _daemon = lab.start(POLICY);
    let instant = |value: &Value| value.as_str().unwrap().parse::<Timestamp>().unwrap();
    let escapes = || {
        let log = lab.json(&["log"])["log"].as_array().unwrap().clone();
        log.iter()
            .filter(|entry| entry["action"] == "interrupted")
            .map(|entry| instant(&entry["at"]))
            .collect::<Vec<_>>()
    };
    let (mut budget, mut deadline) = (Vec::new(), Vec::new());
    for round in 0..20 {
        let until = Timestamp::from_second(Timestamp::now().as_second() + 4).unwrap();
        let terms =
            if round % 2 == 0 { ["--budget", "1 tokens"] } else { ["--until", &until.to_string()] };
        let before = escapes().len();
        lab.ok(&[&["limit", "runaway"], &terms[..]].concat());
        agent.go([bash("tail -f /dev/null")]);
        std::thread::sleep(std::time::Duration::from_secs(5));
        let escape = until_some("an Escape", || escapes().get(before).copied());
        let transcript = std::fs::read_to_string(
            lab.json(&["explain", "runaway"])["transcript"].as_str().unwrap(),
        )
        .unwrap();
        let reply: Value = serde_json::from_str(
            transcript
                .lines()
                .rfind(|line| line.contains("\"tool_use\"") && line.contains("\"usage\""))
                .unwrap(),
        )
        .unwrap();
        let (list, from) = if round % 2 == 0 {
            (&mut budget, instant(&reply["timestamp"]))
        } else {
            (&mut deadline, until)
        };
        list.push(escape.duration_since(from).as_secs_f64() * 1e3);
        lab.until_state("runaway", "idle");
        lab.ok(&["limit", "runaway", "--clear"]);
    }
    for (from, delays) in [("the line that crosses a budget", budget), ("a deadline", deadline)] {
        let worst = delays.iter().copied().fold(0.0, f64::max);
        println!(
            "{from} to Escape, 10 times: median {:.0} ms, worst {worst:.0} ms",
            median(delays)
        );
    }
}
