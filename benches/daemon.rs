//! Measures the release daemon beside twenty real Claude Code sessions: `cargo bench`.

#[allow(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::time::Duration;

use support::{Agent, Lab, Receiver, bash, overloaded};

const SESSIONS: usize = 20;
const IDLE_SECS: u64 = 60;
const SCAN_SECS: u64 = 3;

fn main() {
    support::isolate::isolated(&[], "the benchmark", || measure(&Lab::new()));
}

fn measure(lab: &Lab) {
    let hook = Receiver::start();
    let agents: Vec<Agent> = (0..SESSIONS).map(|index| lab.claude(&format!("a{index}"))).collect();
    let policy = format!(
        "notify.hold = '0s'\n[recover]\nbackoff = ['0s']\nhuman_grace = '0s'\n{}",
        hook.channel()
    );
    let daemon = lab.start(&policy);

    // From the request that fails to the one that says "continue", both by the API's clock.
    let mut delays = Vec::new();
    for agent in agents.iter().chain(&agents) {
        let first = agent.requests().len();
        agent.go([overloaded(1)]);
        delays.push(agent.until_request(first + 1) - agent.until_request(first));
        lab.until_state(&agent.name, "idle");
    }
    delays.sort_by(f64::total_cmp);
    let (median, worst) = (delays[delays.len() / 2] * 1e3, delays[delays.len() - 1] * 1e3);
    println!(
        "529 to `continue` at the API, {} errors: median {median:.0} ms, worst {worst:.0} ms",
        delays.len()
    );

    // The HTTP client has to have run for its memory to count.
    agents[0].go([bash("touch marker")]);
    hook.until_post(0);
    agents[0].press("Escape");
    hook.until_post(1);

    lab.wrap_tmux(r#"echo >>~/calls; real "$@""#);
    let cpu_before = cpu_ms(daemon.0.id());
    std::thread::sleep(Duration::from_secs(IDLE_SECS));
    let cpu = (cpu_ms(daemon.0.id()) - cpu_before) / (IDLE_SECS as f64 * 10.0);
    let calls = std::fs::read(lab.home().join("calls")).unwrap_or_default().len();
    let mib = |name| daemon.memory_kb(name) as f64 / 1024.0;
    println!("{SESSIONS} idle sessions for {IDLE_SECS} s:");
    println!("  RSS {:.1} MiB, at its peak {:.1} MiB", mib("VmRSS"), mib("VmHWM"));
    println!("  {calls} tmux calls in {} scans", IDLE_SECS / SCAN_SECS);
    println!("  {cpu:.2}% of a core, the daemon's main thread alone");
}

fn cpu_ms(pid: u32) -> f64 {
    let schedstat = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap();
    schedstat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e6
}
