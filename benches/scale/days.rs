//! One daemon through many nights. libfaketime moves its clock, and the stand-ins', a day at a time.

use std::fs;

use jiff::Timestamp;

use crate::support::{Daemon, Lab, Receiver, until};
use crate::{crowd, row};

const DAY: u64 = 86_400;
/// The log is kept for 30 days, so the later ones show whether anything grows.
const DAYS: u64 = 120;

struct Sizes {
    /// The rest of its RSS is its binary, of which the kernel keeps more or less.
    anonymous_mib: f64,
    descriptors: usize,
    state_kib: i64,
    meter_kib: i64,
}

fn sizes(lab: &Lab, daemon: &Daemon) -> Sizes {
    let in_use = |name| {
        let database =
            rusqlite::Connection::open(lab.home().join(".local/state/fleet-atc").join(name))
                .unwrap();
        let pragma =
            |name| database.pragma_query_value(None, name, |row| row.get::<_, i64>(0)).unwrap();
        (pragma("page_count") - pragma("freelist_count")) * pragma("page_size") / 1024
    };
    std::thread::sleep(std::time::Duration::from_secs(2));
    Sizes {
        anonymous_mib: daemon.memory_kb("RssAnon") as f64 / 1024.0,
        descriptors: fs::read_dir(format!("/proc/{}/fd", daemon.0.id())).unwrap().count(),
        state_kib: in_use("state.db"),
        meter_kib: in_use("meter.db"),
    }
}

pub fn run(lab: &Lab) {
    let dirs = fs::read_dir("/usr/lib").unwrap().flatten();
    let library =
        dirs.map(|dir| dir.path().join("faketime/libfaketimeMT.so.1")).find(|it| it.exists());
    let (library, clock) = (library.expect("install libfaketime"), lab.write("clock", "+0"));
    let variables = [
        format!("LD_PRELOAD={}", library.display()),
        format!("FAKETIME_TIMESTAMP_FILE={}", clock.display()),
        "FAKETIME_NO_CACHE=1".into(),
        "FAKETIME_DONT_FAKE_MONOTONIC=1".into(),
        "NO_FAKE_STAT=1".into(),
    ];
    let launcher = Vec::from_iter(["env"].into_iter().chain(variables.iter().map(String::as_str)));
    let hook = Receiver::start();
    let recover = "recover = { backoff = ['0s'], human_grace = '0s' }\nusage_limit.stagger = '0s'";
    lab.policy(&format!(
        "{recover}\nnotify.hold = '0s'\nbudget.day = '$100'\nscan.interval = '1s'\n{}",
        hook.channel()
    ));
    let daemon = lab
        .start_as(lab.atc().arg("run").envs(variables.iter().filter_map(|it| it.split_once('='))));
    crowd::gather(lab, "resident", 1, &[], &launcher);

    let set_clock = |offset: u64| {
        fs::rename(lab.write("clock.new", format!("+{offset}")), &clock).unwrap();
        let scanned = || {
            lab.json(&["status"])["daemon"]["last_scan"]
                .as_str()
                .unwrap()
                .parse::<Timestamp>()
                .unwrap()
        };
        until("the new day", || {
            scanned().as_second() > Timestamp::now().as_second() + offset as i64 - 5
        });
    };
    let mut marks = Vec::new();
    for day in 1..=DAYS {
        // After a jump the daemon gives the network 15 s, which steps too small to be jumps use up.
        [0, 8, 16].into_iter().for_each(|seconds| set_clock(day * DAY + seconds));
        let posts = hook.posts().len();
        let recovered =
            crowd::gather(lab, &format!("d{day}e"), 16, &["error", "say:Done."], &launcher);
        let asking =
            crowd::gather(lab, &format!("d{day}q"), 3, &["work:1:5", "say:Which one?"], &launcher);
        crowd::gather(lab, &format!("d{day}c"), 1, &["work:1:5", "crash"], &launcher);
        for member in &recovered {
            member.until_line("Done.", 0);
        }
        until("the questions", || hook.posts().len() >= posts + 3);
        for member in recovered.iter().chain(&asking) {
            lab.tmux(&["kill-pane", "-t", &member.pane]);
        }
        // The CLI removes what is 30 days old.
        let projects = fs::read_dir(lab.home().join(".claude/projects")).unwrap().flatten();
        let is_old = |name: &str| {
            ["e", "q", "c"]
                .iter()
                .any(|kind| name.contains(&format!("-d{}{kind}", day.saturating_sub(30))))
        };
        projects
            .filter(|it| is_old(&it.file_name().to_string_lossy()))
            .for_each(|it| fs::remove_dir_all(it.path()).unwrap());
        marks.extend((day % 30 == 0).then(|| sizes(lab, &daemon)));
    }
    set_clock((DAYS + 401) * DAY);
    let (first, last, year) = (&marks[0], &marks[marks.len() - 1], sizes(lab, &daemon));
    let each = |figure: fn(&Sizes) -> String| Vec::from_iter(marks.iter().map(figure)).join(", ");
    row(
        "30, 60, 90 and 120 simulated days of 20 sessions",
        "memory and file descriptors flat; the database bounded by retention",
        last.anonymous_mib <= first.anonymous_mib * 1.1
            && last.descriptors <= first.descriptors
            && marks[1].state_kib * 10 <= first.state_kib * 11
            && year.meter_kib < first.meter_kib,
        format!(
            "anonymous memory {} MiB; descriptors {}; `state.db` {} KiB; `meter.db` {} KiB, and {} KiB once its 400 days have passed",
            each(|it| format!("{:.1}", it.anonymous_mib)),
            each(|it| it.descriptors.to_string()),
            each(|it| it.state_kib.to_string()),
            each(|it| it.meter_kib.to_string()),
            year.meter_kib
        ),
    );
}
