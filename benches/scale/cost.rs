//! CPU, memory and disk, beside a poller that captures each pane every five seconds.

use std::fs;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};

use crate::support::{Daemon, Lab, Receiver, bash, overloaded};
use crate::{crowd, percentile, row};

const WINDOW: Duration = Duration::from_secs(60);
/// For the first look at every screen to be over.
const SETTLING: Duration = Duration::from_secs(12);
const POLL_EVERY: Duration = Duration::from_secs(5);

struct Cost {
    /// In percent of a core.
    cpu: f64,
    mib: f64,
    commits: i64,
}

/// Seconds, of all its threads and of the children that it has waited for.
fn cpu_of(pid: &str) -> f64 {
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

/// All that the tmux server uses counts, whoever has caused it.
fn measure(lab: &Lab, daemon: &Daemon) -> Cost {
    let pids = [daemon.0.id().to_string(), lab.tmux(&["display-message", "-p", "#{pid}"])];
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
    Cost { cpu, mib: daemon.memory_kb("VmRSS") as f64 / 1024.0, commits }
}

/// The captures and the server's work for them. The poller's own loop is not counted.
fn baseline(lab: &Lab, panes: &[&String]) -> f64 {
    const ROUNDS: u32 = 4;
    let server = lab.tmux(&["display-message", "-p", "#{pid}"]);
    let cpu = || {
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
        let times = [usage.user_time(), usage.system_time()]
            .map(|it| it.tv_sec() as f64 + it.tv_usec() as f64 / 1e6);
        times.iter().sum::<f64>() + cpu_of(&server)
    };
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
    let cost = measure(lab, &lab.start(""));
    let baseline = baseline(lab, &Vec::from_iter(members.iter().map(|member| &member.pane)));
    row(
        "100 idle sessions",
        "CPU at most 1/40 of the baseline; RSS at most 20 MiB; no disk write except a rare health mark",
        cost.cpu <= baseline / 40.0 && cost.mib <= 20.0 && cost.commits <= 1,
        format!("{}; {} commit in a minute", against(&cost, baseline), cost.commits),
    );
}

pub fn busy(lab: &Lab) {
    let mut writers = crowd::gather(lab, "first", 10, &["hang"], &[]);
    crowd::gather(lab, "idle", 90, &["say:Done."], &[]);
    let hundred = crowd::writing(&writers, || measure(lab, &lab.start("")));
    writers.extend(crowd::gather(lab, "later", 90, &["hang"], &[]));
    crowd::gather(lab, "quiet", 810, &["say:Done."], &[]);

    let (cost, status) = crowd::writing(&writers, || {
        let daemon = lab.start("");
        let cost = measure(lab, &daemon);
        assert_eq!(lab.sessions().iter().filter(|it| it["state"] == "working").count(), 100);
        let time = |_| {
            let started = Instant::now();
            assert!(lab.ok(&["status"]).lines().count() > 1000);
            1e3 * started.elapsed().as_secs_f64()
        };
        (cost, percentile(&Vec::from_iter((0..21).map(time)), 0.5))
    });
    let ratio = cost.cpu / hundred.cpu;
    row(
        "1,000 sessions, a tenth of them writing",
        "CPU at most 3% of a core; RSS at most 50 MiB; at most 12 times the CPU of the same mix at 100",
        cost.cpu <= 3.0 && cost.mib <= 50.0 && ratio <= 12.0,
        format!("{:.2}%; {:.1} MiB; {ratio:.1} times", cost.cpu, cost.mib),
    );
    let cost = crowd::writing(&writers, || {
        measure(lab, &lab.start("[budget]\nsession = '$50'\nday = '$5000'"))
    });
    row(
        "The same, with a budget on each and one on all",
        "",
        true,
        format!("{:.2}%; {:.1} MiB", cost.cpu, cost.mib),
    );
    row(
        "`status` with 1,000 sessions",
        "at most 100 ms",
        status <= 100.0,
        format!("{status:.0} ms"),
    );
}
