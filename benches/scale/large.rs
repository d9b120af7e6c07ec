//! A thousand sessions in trouble together, ten thousand at rest, and what the dead leave behind.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::cost::{cpu_of, cpu_of_verb, measure};
use crate::crowd::{self, Member};
use crate::support::isolate::atc_bin;
use crate::support::{Daemon, Lab, StandIn, until};
use crate::{percentile, row, stand_in};

/// A session that has changed is read again, less and less often, for nearly this long.
const SETTLING: Duration = Duration::from_secs(50);
const CONTINUE: &str = r#""content":"continue""#;

type Leave<'a> = &'a (dyn Fn(&Lab) + Sync);

fn verb(lab: &Lab, daemon: &Daemon, among: &str, args: &[&str], most: f64) {
    let took = cpu_of_verb(lab, daemon, args);
    row(
        &format!("`{}`, {among}", args.join(" ")),
        &format!("{most} ms"),
        took <= most,
        format!("{took:.0} ms"),
    );
}

/// Seconds from `due` until the last of them has its `continue` number `round`.
fn until_continued(members: &[Member], round: usize, due: Timestamp) -> f64 {
    let times = members.iter().map(|it| it.until_line(CONTINUE, round));
    times.max().unwrap().duration_since(due).as_secs_f64()
}

pub fn thousand(lab: &Lab) {
    let members = crowd::gather(lab, "s", 1000, &["say:Done."], &[]);
    // The sessions have only just been started, which is as good as typed in.
    lab.policy("recover.human_grace = '0s'\nusage_limit.grace = '0s'");
    let daemon =
        lab.start_as(lab.command("prlimit").arg("--nofile=1024").arg(atc_bin()).arg("run"));
    std::thread::sleep(SETTLING);
    verb(lab, &daemon, "1,000 sessions", &["doctor"], 300.0);
    verb(lab, &daemon, "1,000 sessions", &["broadcast", "--dry-run", "--all", "hi"], 200.0);

    let terminal = format!("HOME={} exec {} top", lab.home().display(), atc_bin().display());
    let top = lab.tmux(&["new-session", "-dPF", "#{pane_id}", "-x120", "-y40", &terminal]);
    let (pid, window) = (daemon.0.id().to_string(), Duration::from_secs(60));
    std::thread::sleep(Duration::from_secs(3));
    let before = cpu_of(&pid);
    std::thread::sleep(window);
    let cpu = 100.0 * (cpu_of(&pid) - before) / window.as_secs_f64();
    assert!(lab.tmux(&["capture-pane", "-p", "-t", &top]).contains("1,000 idle"));
    row(
        "`top` left open, 1,000 sessions",
        "0.2% of a core in the daemon",
        cpu <= 0.2,
        format!("{cpu:.2}%"),
    );
    lab.tmux(&["kill-pane", "-t", &top]);

    let failed_at = Timestamp::now();
    members.iter().for_each(|it| _ = it.append(&StandIn::error_line("API Error: 529 Overloaded")));
    let took = until_continued(&members, 0, failed_at + SignedDuration::from_secs(10));
    let needs = lab.output().matches("need-opened").count();
    let measured = format!("{took:.0} s; {needs} needs");
    row(
        "1,000 sessions get one 529 together, under `ulimit -n 1024`",
        "all continued within 30 s of being due, and no need",
        took <= 30.0 && needs == 0,
        measured,
    );

    until("their replies", || lab.ok(&["status", "--line"]).starts_with("1,000 idle"));
    std::thread::sleep(Duration::from_secs(3));
    let reset = Timestamp::now() + SETTLING + SignedDuration::from_secs(20);
    let limit = |member: &Member| {
        let mut line: serde_json::Value =
            serde_json::from_str(&StandIn::error_line("You've hit your session limit")).unwrap();
        line["quotaLimits"] = json!({"resetsAt": reset.as_second(), "rateLimitType": "five_hour"});
        member.append(&format!("{line}\n"));
    };
    members.iter().for_each(limit);
    until("the limit", || lab.ok(&["status", "--line"]).starts_with("1,000 limited"));
    std::thread::sleep(SETTLING);
    // A new error in one of them is the cause of each pass.
    let pass = |member: &Member| {
        let before = cpu_of(&pid);
        limit(member);
        std::thread::sleep(Duration::from_millis(700));
        1e3 * (cpu_of(&pid) - before)
    };
    let took = percentile(&Vec::from_iter(members[..9].iter().map(pass)), 0.5);
    row(
        "A pass with 1,000 sessions at a usage limit",
        "5 ms",
        took <= 5.0,
        format!("{took:.0} ms"),
    );
    let began = Instant::now();
    while lab.ok(&["status", "--line"]).contains("limited")
        && began.elapsed() < Duration::from_secs(900)
    {
        std::thread::sleep(Duration::from_secs(2));
    }
    let took = until_continued(&members, 1, reset);
    row(
        "The same, from the reset until all are resumed",
        "600 s",
        took <= 600.0,
        format!("{took:.0} s"),
    );
}

pub fn myriad(lab: &Lab) {
    let mut sessions = crowd::finished(lab, 10_000);
    let writers = sessions[..10].iter_mut().map(|it| {
        it.status("busy");
        Member { name: String::new(), pane: String::new(), transcript: it.transcript.clone() }
    });
    crowd::writing(&Vec::from_iter(writers), crowd::step, || {
        let daemon = lab.start("");
        until("the first reading", || lab.ok(&["status", "--line"]).contains("9,990 idle"));
        // For the meter, and for the time in which `status` reads a finished turn's spend for itself.
        std::thread::sleep(Duration::from_secs(20));
        let cost = measure(lab, &daemon);
        let measured = format!("{:.2}%; {:.0} MiB", cost.cpu, cost.mib);
        row(
            "10,000 live sessions, ten writing",
            "1% of a core; 80 MiB",
            cost.cpu <= 1.0 && cost.mib <= 80.0,
            measured,
        );
        for (args, most) in [
            ("status", 150.0),
            ("status --line", 5.0),
            ("explain s5000", 50.0),
            ("log", 50.0),
            ("needs", 50.0),
            ("limit", 50.0),
            ("cost", 50.0),
            ("broadcast --dry-run --all hi", 200.0),
        ] {
            verb(lab, &daemon, "10,000 sessions", &Vec::from_iter(args.split(' ')), most);
        }
    });
}

/// Three homes, measured in the same minute.
pub fn dead(_: &Lab) {
    let runs = |lab: &Lab| {
        for batch in 0..10 {
            let start = |index| {
                let mut run = lab.stand_in(&format!("run{batch}-{index}"));
                (run.registry["entrypoint"], run.registry["cwd"]) =
                    (json!("sdk-cli"), json!(format!("/src/{batch}/{index}")));
                run.status("busy");
                run
            };
            let runs = Vec::from_iter((0..500).map(start));
            until("the runs", || lab.ok(&["status", "--line"]).contains("500 working"));
            for run in runs {
                run.finish("Done.");
                std::fs::remove_file(lab.home().join(format!(".claude/sessions/{}.json", run.pid)))
                    .unwrap();
            }
            until("their ends", || lab.ok(&["status", "--line"]).contains("no sessions"));
        }
    };
    let transcripts = |lab: &Lab| {
        for file in 0..50_000 {
            let mut reply = stand_in::reply("Done.", 1.0);
            reply["timestamp"] = json!(Timestamp::now() - SignedDuration::from_mins(file + 100));
            lab.write(
                &format!(".claude/projects/-src-old{}/{file}.jsonl", file / 100),
                format!("{reply}\n"),
            );
        }
    };
    // What is left before the daemon starts, and after.
    let leavings: [[Leave; 2]; 3] = [[&|_| {}, &|_| {}], [&|_| {}, &runs], [&transcripts, &|_| {}]];
    let ready = &std::sync::Barrier::new(3);
    let [none, runs, old] = std::thread::scope(|scope| {
        let homes = leavings.map(|[before, after]| {
            scope.spawn(move || {
                let lab = Lab::new();
                lab.write(".claude/sessions/.keep", "");
                before(&lab);
                let daemon = lab.start("");
                after(&lab);
                ready.wait();
                std::thread::sleep(Duration::from_secs(50));
                (measure(&lab, &daemon), daemon, lab)
            })
        });
        homes.map(|it| it.join().unwrap())
    });
    for (work, cost) in [("5,000 finished `-p` runs", &runs.0), ("50,000 old transcripts", &old.0)]
    {
        let is_met = cost.cpu <= none.0.cpu + 0.02 && cost.mib <= none.0.mib * 1.2;
        let measured = format!(
            "{:.2}% and {:.0} MiB, against {:.2}% and {:.0} MiB",
            cost.cpu, cost.mib, none.0.cpu, none.0.mib
        );
        row(work, "idle as with none", is_met, measured);
    }
    verb(&old.2, &old.1, "50,000 old transcripts", &["cost"], 50.0);
}
