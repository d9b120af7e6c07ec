//! A seeded night on three hosts, with partitions, the hub killed and wiped, and daemons killed.
//! `FLEET_ATC_TEST_FAULTS` and `FLEET_ATC_TEST_SEED` make it longer, or another.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nix::sys::signal::Signal;

use super::budget::spent;
use crate::support::{Host, Network, QUICK, Receiver, in_lab, until};

/// Cents a second, for each host's worker.
const RATE: u32 = 10;

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |it| it.parse().unwrap())
}

fn transcripts(host: &Host) -> String {
    let files = walkdir::WalkDir::new(host.home().join(".claude/projects")).into_iter().flatten();
    files.filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect()
}

#[test]
fn no_text_is_repeated_no_alert_is_lost_or_doubled_and_the_budget_holds() {
    in_lab(|_| {
        let (faults, seed) =
            (setting("FLEET_ATC_TEST_FAULTS", 9), setting("FLEET_ATC_TEST_SEED", 1));
        let (network, hook, mut random) =
            (Network::new(), Receiver::start(), fastrand::Rng::with_seed(seed));
        let (names, policy) = (["dev", "lap", "srv"], format!("ceiling.warn_at = 100\n{QUICK}"));
        let hosts = network.joined(names, &policy, &hook.channel(), &[&hook.url]);
        // It runs out about two thirds of the way through.
        let budget = (faults * 4 * 3) as f64 * f64::from(RATE) / 100.0;
        hosts[0].ok(&["limit", "--budget", &format!("{budget:.2} USD")]);
        for host in &hosts {
            host.ok(&["away"]);
            host.actor("inbox", &["say:Ready."]);
            host.actor("worker", &[&format!("work:9999:{RATE}")]);
        }
        until("six rows", || hosts.iter().all(|it| it.sessions().len() == 6));

        let mut sent = Vec::new();
        for round in 0..faults {
            let (victim, kind) =
                (&hosts[random.usize(..3)], if round < 3 { round } else { random.u64(..3) });
            match kind {
                0 => victim.cut_off(),
                1 => hosts[0].kill_hub(),
                _ => {}
            }
            // A session that crashes is lost, which is one alert from its own host.
            hosts[random.usize(..3)].actor(&format!("doomed{round}"), &["work:3:0", "crash"]);
            let (from, to, text) =
                (&hosts[random.usize(..3)], random.usize(..3), format!("note {round}."));
            let mut send = from.atc();
            let send = send
                .args(["send", &format!("inbox@{}", names[to]), &text])
                .stdout(std::process::Stdio::piped())
                .stderr(std::process::Stdio::piped())
                .spawn()
                .unwrap();
            until("the doomed one to be seen", || {
                hosts.iter().any(|it| it.output().contains(&format!("doomed{round} ")))
            });
            if kind == 2 {
                std::thread::sleep(Duration::from_millis(random.u64(..400)));
                victim.end_daemon(Signal::SIGKILL);
                victim.boot();
            }
            sent.push((to, text, crate::support::Ran::from(send.wait_with_output().unwrap())));
            std::thread::sleep(Duration::from_millis(random.u64(1000..7000)));
            match kind {
                0 => victim.reconnect(),
                1 => hosts[0].start_empty_hub(),
                _ => {}
            }
            if random.bool() {
                hosts.iter().for_each(|host| host.until_online(3));
            }
        }

        hosts.iter().for_each(|host| host.until_online(3));
        until("all work to have stopped", || {
            hosts[0].sessions().iter().all(|it| it["state"] != "working")
        });
        let total: f64 = hosts.iter().map(spent).sum();
        assert!(
            total > budget / 2.0 && total <= budget + 3.0 * 2.0 * f64::from(RATE) / 100.0,
            "{total} of {budget}"
        );

        for (to, text, ran) in &sent {
            let count = transcripts(&hosts[*to]).matches(text).count();
            let is_refused = ran.code != 0
                && !ran.err.contains("has not answered")
                && !ran.err.contains("hung up");
            assert!(
                count <= usize::from(!is_refused)
                    && count >= usize::from(ran.out.contains("Delivered")),
                "{text} {count} {ran:?}"
            );
        }
        assert!(sent.iter().any(|it| it.2.code == 0));

        // An attempt that a kill cuts short is made again under the same id.
        let opened = || {
            let posts = hook.posts().into_iter().filter(|it| it.json["type"] == "need.opened");
            BTreeMap::from_iter(
                posts.map(|it| (it.headers["webhook-id"].clone(), it.json["data"].clone())),
            )
        };
        let open = |host: &Host| {
            BTreeSet::from_iter(
                host.needs()
                    .into_iter()
                    .filter(|it| it["kind"] == "lost")
                    .map(|it| it["text"].to_string()),
            )
        };
        let mentions = |round| {
            opened()
                .values()
                .filter(|it| {
                    it["kind"] == "lost"
                        && format!(
                            "{} {} ",
                            it["name"].as_str().unwrap(),
                            it["text"].as_str().unwrap()
                        )
                        .contains(&format!("doomed{round} "))
                })
                .count()
        };
        let crashed = |round: &u64| {
            hosts.iter().any(|it| {
                it.output().lines().any(|line| {
                    line.contains(&format!("doomed{round} ")) && line.contains(") lost: ")
                })
            })
        };
        until("an alert for each loss", || {
            (0..faults).filter(crashed).all(|round| mentions(round) >= 1)
        });
        assert!(
            (0..faults).any(|it| crashed(&it)) && (0..faults).all(|round| mentions(round) <= 1),
            "{:?} {:?}",
            opened(),
            open(&hosts[0])
        );
        until("the budget's alert", || opened().values().any(|it| it["kind"] == "budget"));
        assert!(opened().values().all(|it| it["kind"] != "daemon"));
        println!(
            "{faults} faults: {total:.2} of {budget:.2} USD, {} of {faults} sends delivered, {} alerts",
            sent.iter().filter(|it| it.2.code == 0).count(),
            opened().len()
        );
    });
}
