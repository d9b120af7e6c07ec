//! What the `fleet` verbs print, and how they stop each engine's members.

use serde_json::json;

use super::{at, host, implicit};
use crate::support::{Lab, Ran, in_lab, until};

#[test]
fn open_prints_the_id_and_says_what_would_keep_its_ceiling_from_holding() {
    let lab = Lab::new();
    assert_eq!(
        (lab.ok(&["fleet", "tree"]), lab.ok(&["fleet", "log"])),
        ("(no fleets)\n".into(), "(no events)\n".into())
    );
    let ran = lab.run(&["fleet", "open", "Night Run!", "--budget", "5 eur"]);
    let id = ran.out.trim();
    assert!(id.starts_with("night-run-2") && id.len() == "night-run-20270101".len(), "{ran:?}");
    assert!(
        ["nothing here meters EUR", "hooks install", "No daemon"]
            .iter()
            .all(|part| ran.err.contains(part)),
        "{ran:?}"
    );
    let (until, other) = (at(60), lab.home().join("other"));
    let opened = lab.json(&[
        "fleet",
        "open",
        "night run",
        "--fan-out",
        "4",
        "--until",
        &until,
        "--approvals",
        "Bypass",
    ]);
    assert!(
        opened["fleet"] == format!("{id}-2") || !opened["fleet"].as_str().unwrap().starts_with(id)
    );
    assert_eq!(
        opened["ceiling"].to_string(),
        json!({"approvals": "bypass", "fan_out": 4, "hosts": [host()], "until": until}).to_string()
    );
    assert_eq!(
        opened.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["fleet", "sysop", "ceiling", "at", "home"]
    );
    assert_eq!(
        lab.json(&["fleet", "--home", other.to_str().unwrap(), "open"])["home"],
        json!(other)
    );
    let blank = Ran::of(lab.atc().env("OPENFLEET_HOME", " ").args(["fleet", "log"]));
    assert_eq!(blank.out.lines().count(), 2);
}

#[test]
fn exit_codes_are_those_of_the_reference_tool() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    fleet.write_record("unclaimed", json!({}));
    fleet.start("alien", json!({"engine": "hal"}));
    for (code, args) in [
        (1, "open --colour"),
        (1, "stop"),
        (1, "dance"),
        (2, "open --budget 20"),
        (2, "open --depth -1"),
        (2, "open --fan-out 0"),
        (2, "open --hosts ,"),
        (2, "open --until soon"),
        (2, "open --approvals some"),
        (2, "log --since never"),
        (3, "tree none"),
        (3, "log none"),
        (3, "cap none --depth 1"),
        (3, "stop none"),
        (3, "stop none --fleet"),
        (3, "stop unclaimed"),
        (3, "stop alien"),
        (3, "stop night"),
    ] {
        let ran =
            lab.run(&["fleet", "--json"].into_iter().chain(args.split(' ')).collect::<Vec<_>>());
        assert!(
            ran.code == code && !ran.err.is_empty() && !ran.out.starts_with(r#"{"error"#),
            "{args}: {ran:?}"
        );
    }
    assert!(fleet.ends().is_empty() && fleet.events("fleet.open").len() == 1);
}

#[test]
fn cap_stops_members_beyond_it_with_or_without_a_record() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--approvals", "bypass", "--depth", "2", "--budget", "9 USD"]);
    fleet.spawn("s", "sysop", json!({}));
    let mut members = [("bold", "bypass", 0), ("deep", "native", 2), ("fine", "native", 1)].map(
        |(id, approvals, depth)| {
            fleet.run(id, json!({"approvals": approvals, "depth": depth, "swarm": "s"}))
        },
    );
    fleet.add_remote("member.start", "far", json!({"member": "far", "approvals": "bypass"}));
    let ran = lab.run(&["fleet", "cap", "night", "--depth", "1", "--json"]);
    assert!(
        ran.code == 0 && ran.err.contains("no longer applies: approvals bypass, budget 9 USD"),
        "{ran:?}"
    );
    let said: serde_json::Value = serde_json::from_str(&ran.out).unwrap();
    assert_eq!(
        said.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["target", "kind", "fleet", "ceiling", "at", "stopped"]
    );
    assert_eq!(members.each_mut().map(|member| member.is_running()), [false, false, true]);
    assert_eq!(fleet.ends().len(), 2);
    assert_eq!(lab.json(&["fleet", "cap", &implicit(), "--depth", "3"])["kind"], "fleet");
}

#[test]
fn log_filters_by_time_member_and_swarm() {
    let lab = Lab::new();
    let fleet = lab.fleet("f");
    fleet.start("boss", json!({"at": "2026-01-01T00:00:00Z"}));
    fleet.spawn("s", "boss", json!({"task": "two\nlines\u{1b}[31m"}));
    fleet.start("m", json!({"swarm": "s"}));
    fleet.add("member.spend", "m", json!({"member": "m", "amount": "1 USD", "total": "1 USD"}));
    let count = |flags: &[&str]| lab.ok(&[&["fleet", "log", "f"], flags].concat()).lines().count();
    assert_eq!([count(&["--since", "2026-01-01T00:00:00Z"]), count(&["--since", "1h"])], [4, 3]);
    assert_eq!(
        [
            count(&["--member", "boss"]),
            count(&["--swarm", "s"]),
            count(&["--member", "x", "--json"])
        ],
        [2, 3, 0]
    );
    assert!(!(lab.ok(&["fleet", "log"]) + &lab.ok(&["fleet", "tree"])).contains('\u{1b}'));
}

#[test]
fn a_pid_that_is_another_process_or_on_another_host_is_never_signalled() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--until", &at(-1), "--hosts", &format!("netcup,{}", host())]);
    let mut reused = fleet.run("reused", json!({"at": at(-600)}));
    let mut ancient = fleet.run("ancient", json!({"at": at(7200)}));
    let mut local = lab.sleeper();
    fleet.add_remote(
        "member.start",
        "far",
        json!({"member": "far", "engine": "claude-p", "session": local.pid()}),
    );
    for pid in ["0", "1", "-1"] {
        fleet.start(&format!("pid{pid}"), json!({"engine": "claude-p", "session": pid}));
    }
    let mut real = fleet.run("real", json!({}));
    lab.ok(&["fleet", "tree"]);
    let ran = lab.run(&["fleet", "stop", &fleet.id, "--fleet"]);
    assert!(ran.code == 3 && ran.out.contains("skipped far: it runs on netcup"), "{ran:?}");
    assert!(
        reused.is_running() && ancient.is_running() && local.is_running() && !real.is_running()
    );
    assert_eq!(fleet.ends(), ["reused lost", "real timeout"]);
}

#[test]
fn an_engine_that_fails_leaves_its_member_and_the_swarm_open_and_the_rest_are_stopped() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    fleet.spawn("s", "sysop", json!({}));
    fleet.start("a", json!({"swarm": "s", "engine": "moshcode/kimi", "session": "$(touch x)"}));
    let _b = fleet.run("b", json!({"swarm": "s"}));
    lab.shim("moshcode", r#"echo "no $3" >&2; exit 1"#);
    let ran = lab.run(&["fleet", "stop", "s"]);
    assert!(
        ran.code == 3
            && ran.out.contains("no $(touch x)")
            && ran.out.contains("left swarm s (open)"),
        "{ran:?}"
    );
    assert!(fleet.ends() == ["b stopped"] && !fleet.path("marks/member.end.a").exists());
    lab.shim("moshcode", "");
    lab.ok(&["fleet", "stop", "s"]);
    assert_eq!(fleet.ends(), ["b stopped", "a stopped", "s stopped"]);
}

#[test]
fn a_tmux_member_is_found_on_any_server_and_no_other_pane_is_touched() {
    in_lab(|lab| {
        let fleet = lab.open_fleet(&[]);
        lab.write(".moshcode/herd/sessions.json", r#"{"sessions": {}}"#);
        let pane = |socket: &str, name: &str, member: &str| {
            lab.tmux(&[
                "-L",
                socket,
                "new-session",
                "-d",
                "-s",
                name,
                "-e",
                &format!("OPENFLEET_MEMBER={member}"),
                "sleep 600",
            ]);
        };
        pane("default", "worker-10", "");
        pane("other", "mine", "numbered");
        pane("other", "worker-1", "");
        for socket in ["default", "other"] {
            pane(socket, "twin", "");
        }
        for (member, target) in
            [("named", "worker-1:0.0"), ("numbered", "%0"), ("unsure", "twin"), ("gone", "worker")]
        {
            fleet.start(member, json!({"engine": "tmux", "session": target}));
        }
        lab.ok(&["fleet", "tree"]);
        assert_eq!(fleet.ends(), ["gone lost"]);
        let ran = lab.run(&["fleet", "stop", "night", "--fleet"]);
        assert!(ran.code == 3 && ran.out.contains("skipped unsure: no one pane"), "{ran:?}");
        let left = |socket| lab.tmux(&["-L", socket, "list-sessions", "-F", "#S"]);
        until("the panes to close", || left("other") == "twin");
        assert_eq!((left("default").as_str(), fleet.ends().len()), ("twin\nworker-10", 3));
    });
}

#[test]
fn cap_names_each_limit_that_it_lifts_and_no_other() {
    let (lab, until) = (Lab::new(), at(600));
    lab.open_fleet(&["--budget", "9 USD", "--depth", "0", "--fan-out", "2", "--until", &until]);
    let said = |flags: &[&str]| lab.run(&[&["fleet", "cap", "night"], flags].concat()).err;
    let lifted = format!(
        "Lifted: budget 9 USD (now 20 USD); depth 0 (now 1); until {until} (now no limit).\n"
    );
    let hosts = format!("netcup,{}", host());
    let first = said(&["--budget", "20 USD", "--fan-out", "1"]);
    assert!(first.contains(&lifted) && first.contains("To go back"), "{first}");
    assert!(!said(&["--budget", "5 USD", "--fan-out", "1", "--depth", "0"]).contains("Lifted"));
    assert!(
        said(&["--hosts", &hosts, "--approvals", "bypass"])
            .contains("approvals native (now bypass)")
    );
    let last = said(&[]);
    assert!(last.contains("hosts netcup,") && !last.contains("Lifted"), "{last}");
}

#[test]
fn a_piece_has_its_swarms_task_and_is_unclaimed_until_it_starts() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    fleet.spawn(
        "s",
        "sysop",
        json!({"task": "Review", "pieces": [{"member": "a"}, {"member": "b"}]}),
    );
    fleet.write_record("b", json!({"swarm": "s", "task": "Its own"}));
    let members = &fleet.tree()["swarms"][0]["members"];
    assert_eq!([&members[0]["task"], &members[1]["task"]], ["Review", "Its own"]);
    assert_eq!(
        lab.json(&["fleet", "stop", "s"])["members"][1],
        json!({"member": "b", "stopped": false, "state": "unclaimed", "note": "never started"})
    );
}

#[test]
fn a_swarm_of_one_ends_with_its_members_summary() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    lab.arrive("boss", "default", &[]);
    lab.arrive("child", "default", &[("OPENFLEET_RECORD", &fleet.record_path("boss"))]);
    lab.hook("Stop", "child", json!({"last_assistant_message": "All green"}), &[]);
    lab.hook("SessionEnd", "child", json!({}), &[]);
    assert_eq!(fleet.events("swarm.end")[0]["summary"], "All green");
}
