//! Measures several hosts on one real `nats-server`: `cargo bench --bench hub`.
//!
//! Three are real daemons. For the large fleet, a hundred more are links with no daemon behind them,
//! each of which publishes the rows of a real host's hundred stand-in sessions under its own name.

#[allow(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fleet_atc::control::{self, Reply, Request};
use fleet_atc::hub::Link;
use fleet_atc::model::HostState;
use fleet_atc::policy::Policy;
use support::{Lab, until};

const ROUNDS: usize = 40;
const CROWD: usize = 100;

fn main() {
    support::isolate::isolated(&[], "the benchmark", measure);
}

fn show(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let [median, worst] = [times[times.len() / 2], times[times.len() - 1]].map(|it| it.as_millis());
    println!("{what}, {} times: median {median} ms, worst {worst} ms", times.len());
}

fn timed(lab: &Lab, args: &[&str]) {
    let run = |_| {
        let began = Instant::now();
        assert!(lab.atc().args(args).stdout(Stdio::null()).status().unwrap().success());
        began.elapsed()
    };
    show(&format!("  {}", args.join(" ")), (0..11).map(run).collect());
}

/// Nanoseconds on a core, of all its threads.
fn cpu(daemon: &support::Daemon) -> u64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", daemon.0.id())).unwrap().flatten();
    let stats = threads.filter_map(|it| std::fs::read_to_string(it.path().join("schedstat")).ok());
    stats.map(|it| it.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

/// What its connection has carried to the hub, and in how many packets.
fn sent(lab: &Lab, daemon: &support::Daemon) -> [f64; 2] {
    let sockets = support::Ran::of(lab.command("ss").args(["-HtipO", "dport", "4222"])).out;
    let own = sockets.lines().find(|it| it.contains(&format!("pid={},", daemon.0.id()))).unwrap();
    ["bytes_sent:", "segs_out:"]
        .map(|name| own.split(' ').find_map(|it| it.strip_prefix(name)).unwrap().parse().unwrap())
}

fn idle(lab: &Lab, daemons: &[&support::Daemon; 2]) {
    std::thread::sleep(Duration::from_secs(20));
    let (before, used) = (sent(lab, daemons[0]), daemons.map(cpu));
    std::thread::sleep(Duration::from_secs(60));
    let (after, now) = (sent(lab, daemons[0]), daemons.map(cpu));
    let [bytes, packets] = [0, 1].map(|it| (after[it] - before[it]) / 60.0);
    println!(
        "  an idle host sends {bytes:.0} bytes a second, in {packets:.1} packets with the acknowledgements"
    );
    for (index, what) in ["with the hub", "with none"].into_iter().enumerate() {
        let (used, memory) =
            ((now[index] - used[index]) / 1_000_000, daemons[index].memory_kb("VmRSS") / 1024);
        println!("  a daemon with no sessions, {what}: {used} ms of CPU a minute, {memory} MiB");
    }
}

fn measure() {
    let (dev, lap, srv, alone) = (Lab::new(), Lab::new(), Lab::new(), Lab::new());
    let bot = support::Telegram::start();
    dev.with_nats();
    let (daemon, lone_daemon) = (dev.start(&bot.channel()), alone.start(""));
    let invite =
        dev.json(&["hub", "setup", "--name", "dev"])["invite"].as_str().unwrap().to_owned();
    let _others = [(&lap, "lap"), (&srv, "srv")].map(|(lab, name)| {
        lab.ok(&["hub", "join", &invite, "--url", "nats://127.0.0.1", "--name", name]);
        lab.start_as(lab.atc().arg("run"))
    });
    let mut sessions =
        Vec::from_iter((0..CROWD).map(|number| lap.stand_in(&format!("agent{number}"))));
    sessions
        .iter()
        .for_each(|it| it.finish("The tests pass now, and the change is committed on its branch."));
    until("the rows", || dev.sessions().len() == CROWD);

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let state = dev.home().join(".local/state/fleet-atc");
    let pages =
        || match runtime.block_on(control::ask(&state, &Request::Pages, Duration::from_secs(5))) {
            Ok(Some(Reply::Pages(mut each))) => each.remove(0).1,
            other => panic!("{other:?}"),
        };
    println!("3 hosts, one with {CROWD} sessions:");
    let change = |round: usize| {
        std::thread::sleep(Duration::from_millis(fastrand::u64(200..400)));
        let (is_busy, began) = (round.is_multiple_of(2), Instant::now());
        sessions[round / 2].status(if is_busy { "busy" } else { "idle" });
        while pages().iter().any(|it| it.get().contains(r#""state":"working""#)) != is_busy {
            std::thread::sleep(Duration::from_millis(2));
        }
        began.elapsed()
    };
    show(
        "  from a session's change to another host's daemon having it",
        (0..ROUNDS).map(change).collect(),
    );
    for verb in
        [&["status"][..], &["explain", "agent7"], &["pause", "agent7"], &["cost"], &["report"]]
    {
        timed(&dev, verb);
    }
    idle(&dev, &[&daemon, &lone_daemon]);

    let (rows, settings) =
        (Vec::from_iter(pages().iter().map(|it| it.get().to_owned())), dev.home());
    std::thread::spawn(move || crowd(&settings, &rows));
    until("the crowd", || dev.sessions().len() == CROWD * (CROWD + 1));
    println!("{} hosts, {} sessions:", CROWD + 3, CROWD * (CROWD + 1));
    for verb in [
        &["status"][..],
        &["status", "--json"],
        &["status", "--line"],
        &["status", "--host", "lap"],
        &["needs"],
        &["explain", "agent7@lap"],
    ] {
        timed(&dev, verb);
    }
    idle(&dev, &[&daemon, &lone_daemon]);
}

fn crowd(home: &std::path::Path, rows: &[String]) {
    let link = |number| {
        let name = format!("host{number}");
        let text = format!(
            "[hub]\nurl = 'nats://127.0.0.1'\nname = '{name}'\ntoken.file = '~/.config/fleet-atc/secrets/hub'"
        );
        let policy = Arc::new(Policy::parse(&text, home, jiff::tz::TimeZone::UTC).unwrap());
        let link = Link::start(policy.clone(), home.join("none"), |_| {});
        let renamed = rows.iter().map(|it| it.replace("lap\"", &format!("{name}\"")).into());
        let state = HostState { install: name.clone(), ..HostState::default() };
        link.publish(
            policy,
            state,
            Some(BTreeMap::from_iter((0..).zip(renamed))),
            Default::default(),
        );
        link
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut links = Vec::new();
        for number in 0..CROWD {
            links.push(link(number));
            tokio::time::sleep(Duration::from_millis(400)).await;
        }
        std::future::pending().await
    })
}
