//! CPU, memory and disk, beside a poller that captures each pane every five seconds.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};

use crate::support::{Daemon, Lab, Ran, Receiver, bash, overloaded};
use crate::{crowd, percentile, row};

const WINDOW: Duration = Duration::from_secs(60);
/// For the first look at every screen to be over.
const SETTLING: Duration = Duration::from_secs(12);
const POLL_EVERY: Duration = Duration::from_secs(5);

pub struct Cost {
    /// In percent of a core.
    pub cpu: f64,
    /// Its PSS.
    pub mib: f64,
    commits: i64,
}

/// Seconds, of all its threads and of the children that it has waited for.
pub fn cpu_of(pid: &str) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let children = stat.rsplit(')').next().unwrap().split(' ').skip(14).take(2);
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let threads =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
    children.map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum::<f64>()
        + threads
            .map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9)
            .sum::<f64>()
}

/// Seconds, of those that have been waited for.
fn cpu_of_children() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    [usage.user_time(), usage.system_time()]
        .map(|it| it.tv_sec() as f64 + it.tv_usec() as f64 / 1e6)
        .iter()
        .sum()
}

/// Milliseconds, of the verb, of its children and of the daemon; the median of five.
pub fn cpu_of_verb(lab: &Lab, daemon: &Daemon, args: &[&str]) -> f64 {
    let cpu = || cpu_of_children() + cpu_of(&daemon.0.id().to_string());
    let run = |_| {
        // Commands that follow each other sooner share a pass.
        std::thread::sleep(Duration::from_millis(600));
        let before = cpu();
        let ran = lab
            .atc()
            .args(args)
            .current_dir(lab.home())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
        // A stand-in with no pane refuses a broadcast, and there is no brain or plugin to show.
        let (ran, may_lack) = (ran.unwrap(), matches!(args[0], "broadcast" | "brain" | "plugin"));
        assert!(ran.success() || (may_lack && ran.code() == Some(3)), "{args:?}");
        1e3 * (cpu() - before)
    };
    percentile(&Vec::from_iter((0..5).map(run)), 0.5)
}

/// All that the tmux server uses counts, whoever has caused it.
pub fn measure(lab: &Lab, daemon: &Daemon) -> Cost {
    let server = Ran::of(lab.command("tmux").args(["display-message", "-p", "#{pid}"])).out;
    let pids = Vec::from_iter(
        [daemon.0.id().to_string()].into_iter().chain(server.lines().map(String::from)),
    );
    let cpu = || pids.iter().map(|pid| cpu_of(pid)).sum::<f64>();
    std::thread::sleep(SETTLING);
    let open = |name| {
        rusqlite::Connection::open(lab.home().join(".local/state/fleet-atc").join(name)).unwrap()
    };
    let databases = ["state.db", "meter.db"].map(open);
    let versions = || {
        databases.each_ref().map(|it| {
            it.pragma_query_value(None, "data_version", |row| row.get::<_, i64>(0)).unwrap()
        })
    };
    let (mut last, mut commits, before, started) = (versions(), 0, cpu(), Instant::now());
    while started.elapsed() < WINDOW {
        std::thread::sleep(Duration::from_secs(1));
        commits += i64::from(std::mem::replace(&mut last, versions()) != last);
    }
    let cpu = 100.0 * (cpu() - before) / started.elapsed().as_secs_f64();
    let memory = fs::read_to_string(format!("/proc/{}/smaps_rollup", daemon.0.id())).unwrap();
    let kib = memory
        .lines()
        .find_map(|it| it.strip_prefix("Pss:")?.trim_end_matches("kB").trim().parse::<f64>().ok());
    Cost { cpu, mib: kib.unwrap() / 1024.0, commits }
}

/// The captures and the server's work for them. The poller's own loop is not counted.
fn baseline(lab: &Lab, panes: &[&String]) -> f64 {
    const ROUNDS: u32 = 4;
    let server = lab.tmux(&["display-message", "-p", "#{pid}"]);
    let cpu = || cpu_of_children() + cpu_of(&server);
    let (before, started) = (cpu(), Instant::now());
    for round in 1..=ROUNDS {
        panes.iter().for_each(|pane| drop(lab.tmux(&["capture-pane", "-p", "-t", pane])));
        std::thread::sleep(
            (started + POLL_EVERY * round).saturating_duration_since(Instant::now()),
        );
    }
    100.0 * (cpu() - before) / started.elapsed().as_secs_f64()
}

fn against(cost: &Cost, baseline: f64) -> String {
    format!(
        "{:.2}% of a core against {baseline:.2}%, or 1/{:.0}; {:.1} MiB",
        cost.cpu,
        baseline / cost.cpu,
        cost.mib
    )
}

pub fn real(lab: &Lab) {
    let hook = Receiver::start();
    let agents: Vec<_> = (0..20).map(|index| lab.claude(&format!("a{index}"))).collect();
    let daemon = lab.start(&format!(
        "notify.hold = '0s'\n[recover]\nbackoff = ['0s']\nhuman_grace = '0s'\n{}",
        hook.channel()
    ));
    let mut delays = Vec::new();
    for agent in agents.iter().chain(&agents) {
        let first = agent.requests().len();
        agent.go([overloaded(1)]);
        delays.push(1e3 * (agent.until_request(first + 1) - agent.until_request(first)));
        lab.until_state(&agent.name, "idle");
    }
    // The HTTP client has to have run for its memory to count.
    agents[0].go([bash("touch marker")]);
    hook.until_post(0);
    agents[0].press("Escape");
    hook.until_post(1);

    let cost = measure(lab, &daemon);
    drop(daemon);
    let baseline = baseline(lab, &Vec::from_iter(agents.iter().map(|agent| &agent.pane)));
    row(
        "20 idle real sessions",
        "CPU at most 1/5 of the baseline",
        cost.cpu <= baseline / 5.0,
        against(&cost, baseline),
    );
    let (median, worst) = (percentile(&delays, 0.5), percentile(&delays, 1.0));
    row(
        "A real session's 529 to `continue`, both at the API",
        "",
        true,
        format!("median {median:.0} ms, worst of 40 {worst:.0} ms"),
    );
}

pub fn idle(lab: &Lab) {
    let members = crowd::gather(lab, "idle", 100, &["say:Done."], &[]);
    let daemon = lab.start("");
    // Until its first passes have changed nothing.
    lab.scan_for(10);
    let cost = measure(lab, &daemon);
    drop(daemon);
    let baseline = baseline(lab, &Vec::from_iter(members.iter().map(|member| &member.pane)));
    row(
        "100 idle sessions",
        "CPU at most 1/200 of the baseline; 12 MiB; no disk write except a rare health mark",
        cost.cpu <= baseline / 200.0 && cost.mib <= 12.0 && cost.commits <= 1,
        format!("{}; {} commit in a minute", against(&cost, baseline), cost.commits),
    );
}
