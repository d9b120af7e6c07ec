//! Measures what the plugin costs a real session, beside one without it in the same run:
//! `cargo bench --bench plugin`.

#[allow(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::time::Duration;

use serde_json::json;
use support::{Agent, Lab, overloaded, until};

const PAIRS: usize = 6;
const ROUNDS: usize = 3;
const CALLS: usize = 25;
const IDLE_FOR: Duration = Duration::from_secs(60);
const TURNED_OFF: &str = r#"{"enabledPlugins": {"fleet-atc@skills-dir": false}}"#;

fn main() {
    support::isolate::isolated(&[], "the benchmark", || measure(&Lab::new()));
}

fn measure(lab: &Lab) {
    lab.ok(&["plugin", "install"]);
    // The same call is made many times over.
    let _daemon = lab.start(
        "loop.action = 'off'\n[recover]\nbackoff = ['0s']\nhuman_grace = '0s'\nmax_per_day = 1000",
    );
    // Two processes of one kind can differ by more than the plugin costs, so there are several.
    let pairs = Vec::from_iter((0..PAIRS).map(|index| {
        let [without, with] = ["without", "with"].map(|it| format!("{it}{index}"));
        let pair = [lab.claude_with(&without, &["--settings", TURNED_OFF], &[]), lab.claude(&with)];
        until("the plugin", || lab.until_state(&with, "idle")["via"] == "plugin");
        assert_eq!(lab.until_state(&without, "idle")["via"], "pane");
        pair
    }));

    compare("a tool call and the next request, no ceiling", &pairs, |it| tool_calls(lab, it));
    lab.ok(&["limit", "--budget", "100000 USD"]);
    compare("the same under a budget", &pairs, |it| tool_calls(lab, it));
    lab.ok(&["limit", "--clear"]);
    compare("a 529 to `continue`", &pairs, |agent| {
        let retry = |_| {
            let first = agent.requests().len();
            agent.go([overloaded(1)]);
            let took = agent.until_request(first + 1) - agent.until_request(first);
            lab.until_state(&agent.name, "idle");
            took
        };
        (0..2).map(retry).collect()
    });
    idle(lab);
}

/// The two take turns, so that both meet the same machine.
fn compare(what: &str, pairs: &[[Agent; 2]], mut round: impl FnMut(&Agent) -> Vec<f64>) {
    let mut times = [Vec::new(), Vec::new()];
    for agents in (0..ROUNDS).flat_map(|_| pairs) {
        agents.iter().zip(&mut times).for_each(|(agent, times)| times.extend(round(agent)));
    }
    let count = times[0].len();
    let [without, with] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[count / 2] * 1e3
    });
    println!(
        "{what}, median of {count}: {with:.1} ms with the plugin, {without:.1} ms without ({:+.1} ms)",
        with - without
    );
}

/// The times from one request to the next.
fn tool_calls(lab: &Lab, agent: &Agent) -> Vec<f64> {
    let (first, path) = (agent.requests().len(), lab.write("project/note.txt", "a note"));
    agent.go([
        json!({"tool": "Read", "input": {"file_path": path}, "times": CALLS, "at_once": true}),
    ]);
    agent.until_request(first + CALLS);
    lab.until_state(&agent.name, "idle");
    let at =
        Vec::from_iter(agent.requests()[first..].iter().map(|it| it["time"].as_f64().unwrap()));
    agent.enter("/clear");
    std::thread::sleep(Duration::from_millis(500));
    at.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// The kernel counts a thread's time on a core in nanoseconds, and how often it was put on one.
fn idle(lab: &Lab) {
    let read = |path: String| std::fs::read_to_string(path).unwrap_or_default();
    let used = |pid: &str| {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let rows = threads.map(|it| read(format!("{}/schedstat", it.path().display())));
        rows.fold([0.0; 2], |[time, runs], row| {
            let each = Vec::from_iter(row.split_whitespace().map(|it| it.parse::<f64>().unwrap()));
            [time + each[0] / 1e6, runs + each[2]]
        })
    };
    // The CLI runs all mods in a worker, which has timers of its own.
    lab.write("empty/.claude-plugin/plugin.json", r#"{"name": "empty"}"#);
    lab.write("empty/hooks/hooks.json", r#"{"modules": ["./none.js"]}"#);
    lab.write(
        "empty/hooks/none.js",
        "export const register = (on) => { on('turn.start', (_, e, next) => next(e)) }",
    );
    let folder = lab.home().join("empty");
    let empty = lab.claude_with(
        "empty",
        &["--settings", TURNED_OFF, "--plugin-dir", folder.to_str().unwrap()],
        &[],
    );
    let plain = lab.claude_with("plain", &["--settings", TURNED_OFF], &[]);
    let [without, with, empty] = [plain, lab.claude("ours"), empty]
        .map(|it| lab.until_state(&it.name, "idle")["pid"].to_string());
    until("the plugin", || lab.until_state("ours", "idle")["via"] == "plugin");
    let reader =
        support::Ran::of(lab.command("pgrep").args(["-xP", &with, "cat"])).out.trim().to_owned();
    std::thread::sleep(IDLE_FOR / 2);
    let all = [
        ("without the plugin", without),
        ("with it", with),
        ("with a mod that does nothing", empty),
        ("the pipe's reader", reader),
    ];
    let before = all.each_ref().map(|(_, pid)| used(pid));
    std::thread::sleep(IDLE_FOR);
    for ((what, pid), [time, runs]) in all.iter().zip(before) {
        let after = used(pid);
        let rollup = read(format!("/proc/{pid}/smaps_rollup"));
        let memory =
            rollup.lines().find_map(|it| it.strip_prefix("Private_Dirty:")).unwrap().trim();
        println!(
            "idle for a minute, {what}: {:.0} ms of CPU, {} wake-ups, {memory} of its own",
            after[0] - time,
            after[1] - runs
        );
    }
}
