//! The specification's fifteen rules, and its worked example.

use serde_json::json;

use super::{at, host, implicit};
use crate::support::Lab;

const BYPASS: &str = "bypassPermissions";

#[test]
fn rule_01_every_record_of_a_fleet_names_its_one_sysop() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--sysop", "https://example.org/me"]);
    lab.arrive("root", "default", &[]);
    lab.arrive("child", "default", &[("OPENFLEET_RECORD", &fleet.record_path("root"))]);
    for member in ["root", "child"] {
        assert_eq!(fleet.record(member)["sysop"], "https://example.org/me");
    }
}

#[test]
fn rule_02_an_agent_neither_opens_nor_caps_nor_stops_outside_its_subtree() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--depth", "3"]);
    let _boss = fleet.run("boss", json!({}));
    fleet.spawn("own", "boss", json!({}));
    fleet.spawn("nested", "a", json!({"parent_swarm": "own"}));
    fleet.spawn("other", "sysop", json!({}));
    let _a = fleet.run("a", json!({"swarm": "own"}));
    let mut deep = fleet.run("deep", json!({"swarm": "nested"}));
    let mut stranger = fleet.run("stranger", json!({"swarm": "other"}));
    let before = fleet.text();
    for (caller, args) in [
        ("boss", &["open", "mine"][..]),
        ("boss", &["cap", &fleet.id, "--depth", "9"]),
        ("boss", &["cap", "own", "--depth", "1"]),
        ("boss", &["stop", &fleet.id, "--fleet"]),
        ("boss", &["stop", "other"]),
        ("boss", &["stop", "stranger"]),
        ("boss", &["stop", "boss"]),
        ("a", &["stop", "own"]),
        ("a", &["stop", "boss"]),
    ] {
        let ran = lab.run_as(caller, &[&["fleet", "--json"], args].concat());
        assert_eq!((ran.code, ran.out.as_str()), (4, ""), "{args:?}: {ran:?}");
    }
    assert!(fleet.text() == before && stranger.is_running());
    assert_eq!(lab.run_as("boss", &["fleet", "stop", "deep"]).code, 0);
    assert!(!deep.is_running());
}

#[test]
fn rule_03_a_swarm_narrows_and_never_widens() {
    let lab = Lab::new();
    let (soon, late) = (at(600), at(9000));
    let fleet = lab.open_fleet(&[
        "--budget",
        "20 USD",
        "--depth",
        "3",
        "--hosts",
        "a, b",
        "--until",
        &at(3600),
    ]);
    let narrow = json!({"budget": "5 USD", "approvals": "bypass", "hosts": ["a"], "until": late, "colour": "red"});
    fleet.spawn("top", "sysop", json!({"ceiling": narrow}));
    let inner =
        json!({"budget": "1 tokens", "depth": 2, "hosts": ["a", "b"], "until": soon, "fan_out": 4});
    fleet.spawn("inner", "sysop", json!({"parent_swarm": "top", "ceiling": inner}));
    assert_eq!(
        fleet.tree()["swarms"][0]["swarms"][0]["effective"],
        json!({"budget": "5 USD", "depth": 2, "hosts": ["a"], "until": soon, "colour": "red", "fan_out": 4})
    );
    let before = fleet.text();
    for flags in [
        &["--budget", "6 USD"][..],
        &["--budget", "1 tokens"],
        &["--hosts", "b"],
        &["--approvals", "bypass"],
        &[],
    ] {
        assert_eq!(lab.run(&[&["fleet", "cap", "inner"], flags].concat()).code, 2, "{flags:?}");
    }
    assert_eq!(fleet.text(), before);
    lab.ok(&["fleet", "cap", "top", "--budget", "2 USD"]);
    assert_eq!(fleet.tree()["swarms"][0]["swarms"][0]["effective"]["budget"], "2 USD");
}

#[test]
fn rule_04_bypass_needs_a_ceiling_that_says_so() {
    let lab = Lab::new();
    let own = lab.fleet(&implicit());
    assert_eq!(lab.arrive("bold", BYPASS, &[]).code, 0);
    assert_eq!(lab.arrive("tame", "default", &[]).code, 0);
    assert_eq!(
        own.record("bold")["ceiling"],
        json!({"approvals": "bypass", "depth": 1, "hosts": [host()]})
    );
    for (parent, code) in [("bold", 0), ("tame", 2)] {
        let under = [("OPENFLEET_RECORD", &*own.record_path(parent))];
        assert_eq!(lab.arrive(&format!("of-{parent}"), BYPASS, &under).code, code);
    }
    lab.open_fleet(&[]);
    assert_eq!(lab.arrive("silent", BYPASS, &[]).code, 2);
    assert_eq!(lab.arrive("switches", "default", &[]).code, 0);
    assert_eq!(
        lab.hook("UserPromptSubmit", "switches", json!({"permission_mode": BYPASS}), &[]).code,
        2
    );
    lab.open_fleet(&["--approvals", "bypass"]);
    assert_eq!(lab.arrive("allowed", BYPASS, &[]).code, 0);
}

#[test]
fn rule_05_a_start_beyond_any_key_is_refused_and_the_command_given_lifts_it() {
    for (key, flags) in [
        ("approvals", ["--depth", "1"]),
        ("depth", ["--depth", "0"]),
        ("fan_out", ["--fan-out", "1"]),
        ("hosts", ["--hosts", "elsewhere"]),
        ("until", ["--until", &at(-5)]),
        ("budget", ["--budget", "2 USD"]),
    ] {
        let lab = Lab::new();
        let fleet = lab.open_fleet(&flags);
        fleet.spawn("s", "boss", json!({}));
        fleet.add_remote("member.start", "s-1", json!({"member": "s-1", "swarm": "s"}));
        fleet.add_remote("member.spend", "s-1", json!({"member": "s-1", "total": "2 USD"}));
        let record = fleet.write_record("s-2", json!({"swarm": "s", "parent": "boss", "depth": 1}));
        let (mode, under) =
            (if key == "approvals" { BYPASS } else { "plan" }, [("OPENFLEET_RECORD", &*record)]);
        let ran = lab.arrive("x", mode, &under);
        assert!(
            ran.code == 2
                && ran.err.starts_with(&format!(
                    "OpenFleet refused the start: ceiling refuses {key}: wanted "
                )),
            "{ran:?}"
        );
        let again =
            || lab.hook("UserPromptSubmit", "x", json!({"permission_mode": mode}), &under).code;
        assert_eq!(again(), 2);
        let [refusal] = &fleet.events("ceiling.refuse")[..] else { panic!("{}", fleet.text()) };
        assert_eq!(
            [&refusal["key"], &refusal["by"], &refusal["member"], &refusal["action"]],
            [key, "boss", "s-2", "start"]
        );
        assert!(fleet.events("member.start").is_empty());

        let command = shlex::split(ran.err.split('`').nth(1).unwrap()).unwrap();
        lab.ok(&command.iter().skip(1).map(String::as_str).collect::<Vec<_>>());
        assert_eq!(again(), 0, "{command:?}");
        assert_eq!(fleet.events("member.start")[0]["member"], "s-2");
    }
}

#[test]
fn rule_06_a_tool_that_sees_a_ceiling_reached_stops_what_is_under_it() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--budget", "20 USD"]);
    fleet.spawn("poor", "sysop", json!({"ceiling": {"budget": "5 USD"}}));
    fleet.spawn("late", "sysop", json!({"ceiling": {"until": at(-2)}}));
    let mut members = [("p", json!("poor")), ("l", json!("late")), ("root", json!(null))]
        .map(|(id, swarm)| fleet.run(id, json!({"swarm": swarm})));
    fleet.add("member.spend", "p", json!({"member": "p", "amount": "5 USD", "total": "5 USD"}));
    assert_eq!(lab.run_as("root", &["fleet", "tree"]).code, 0);
    assert!(fleet.ends().is_empty());

    let enforced = lab.json(&["fleet", "tree", "--no-roster"])["enforced"].clone();
    assert_eq!(
        enforced["members"][1],
        json!({"member": "p", "engine": "claude-p", "stopped": true, "state": "budget"})
    );
    assert_eq!(enforced["swarms"][0], json!({"swarm": "late", "state": "timeout", "ended": true}));
    assert_eq!(members.each_mut().map(|member| member.is_running()), [false, false, true]);

    fleet.add_remote("member.spend", "far", json!({"member": "far", "total": "15 USD"}));
    assert!(lab.ok(&["fleet", "tree"]).contains("stopped root (budget)"));
    let mut ends = fleet.ends();
    ends.sort();
    assert_eq!(ends, ["l timeout", "late timeout", "p budget", "poor budget", "root budget"]);
}

#[test]
fn rule_07_a_record_is_frozen_at_its_start_and_the_newest_cap_outranks_it() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--depth", "0"]);
    lab.hook("SessionStart", "root", json!({}), &[]);
    assert!(
        fleet.record("root")["ceiling"]["depth"] == 0 && fleet.events("member.start").is_empty()
    );
    lab.hook("UserPromptSubmit", "root", json!({}), &[]);
    let frozen = std::fs::read(fleet.record_path("root")).unwrap();
    let under = [("OPENFLEET_RECORD", &*fleet.record_path("root"))];
    assert_eq!(lab.arrive("early", "default", &under).code, 2);
    lab.ok(&["fleet", "cap", "night", "--depth", "1", "--approvals", "bypass"]);
    assert_eq!(lab.arrive("late", "default", &under).code, 0);
    lab.hook("UserPromptSubmit", "root", json!({"permission_mode": BYPASS}), &[]);
    lab.hook("SessionEnd", "root", json!({}), &[]);
    assert_eq!(std::fs::read(fleet.record_path("root")).unwrap(), frozen);
}

#[test]
fn rule_08_one_session_claims_a_record_and_any_other_derives() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    let record = fleet.write_record("m", json!({"session": "pane:0"}));
    let under = [("OPENFLEET_RECORD", &*record)];
    for session in ["first", "second"] {
        assert!(
            lab.hook("SessionStart", session, json!({}), &under).out.contains("you are member m ")
        );
    }
    for session in ["first", "second"] {
        assert_eq!(lab.hook("UserPromptSubmit", session, json!({}), &under).code, 0);
    }
    fleet.spawn("own", "m", json!({"task": "shared"}));
    fleet.spawn("foreign", "sysop", json!({}));
    for swarm in ["own", "foreign"] {
        lab.arrive(&format!("in-{swarm}"), "default", &[under[0], ("OPENFLEET_SWARM", swarm)]);
    }
    let starts: Vec<_> = fleet
        .events("member.start")
        .iter()
        .map(|s| json!([s["member"], s["parent"], s["swarm"]]))
        .collect();
    assert_eq!(
        json!(starts),
        json!([
            ["m", null, null],
            ["second", "m", "m-1"],
            ["in-own", "m", "own"],
            ["in-foreign", "m", "m-2"]
        ])
    );
    assert_eq!(fleet.record("in-own")["task"], "shared");
}

#[test]
fn rule_09_a_spawn_precedes_its_member_and_a_child_is_handed_the_variables() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    lab.arrive("root", "default", &[]);
    let exports = lab.write("it's", "");
    let environment = [
        ("OPENFLEET_RECORD", &*fleet.record_path("root")),
        ("CLAUDE_ENV_FILE", exports.to_str().unwrap()),
    ];
    lab.arrive("$(child)'", "default", &environment);
    let events: Vec<_> = fleet.events("").iter().map(|line| line["event"].clone()).collect();
    assert_eq!(events, ["fleet.open", "member.start", "swarm.spawn", "member.start"]);
    let mut shell = lab.command("sh");
    let seen = crate::support::Ran::of(
        shell.args(["-c", r#". "$0"; env | grep ^OPENFLEET | sort"#]).arg(&exports),
    )
    .out;
    let (home, record) = (lab.home().join(".openfleet"), fleet.record_path("$(child)'"));
    assert_eq!(
        seen,
        format!(
            "OPENFLEET_FLEET={}\nOPENFLEET_HOME={}\nOPENFLEET_MEMBER=$(child)'\nOPENFLEET_RECORD={record}\nOPENFLEET_SWARM=root-1\n",
            fleet.id,
            home.display()
        )
    );
}

#[test]
fn rule_10_lines_are_only_appended_and_an_agents_are_never_by_the_sysop() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    fleet.spawn("s", "boss", json!({}));
    let _running = fleet.run("s-1", json!({"swarm": "s"}));
    drop(fleet.run("crashed", json!({})));
    let before = fleet.text();
    assert_eq!(lab.run_as("boss", &["fleet", "stop", "s"]).code, 0);
    assert_eq!(lab.run_as("boss", &["fleet", "tree"]).code, 0);
    assert_eq!(fleet.ends(), ["s-1 stopped", "s stopped", "crashed lost"]);
    assert!(
        fleet.events(".end").iter().all(|line| line["by"] == "boss")
            && fleet.text().starts_with(&before)
    );
}

#[test]
fn rule_11_a_stop_ends_nested_swarms_then_members_then_the_swarm_once() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--depth", "2"]);
    fleet.spawn("top", "sysop", json!({"pieces": [{"member": "a"}, {"member": "never"}]}));
    let mut a = fleet.run("a", json!({"swarm": "top"}));
    fleet.spawn("inner", "a", json!({"parent_swarm": "top"}));
    let mut b = fleet.run("b", json!({"swarm": "inner"}));
    let said = lab.json(&["fleet", "stop", "top"]);
    assert_eq!((&said["kind"], &said["fleet"]), (&json!("swarm"), &json!(fleet.id)));
    assert_eq!(
        said["members"][2],
        json!({"member": "never", "stopped": false, "note": "no record and no member.start"})
    );
    assert!(!a.is_running() && !b.is_running());
    assert_eq!(lab.json(&["fleet", "stop", "top"])["swarms"][1]["note"], "already ended");
    assert_eq!(fleet.ends(), ["b stopped", "inner stopped", "a stopped", "top stopped"]);
}

#[test]
fn rule_12_a_session_with_no_record_is_a_root_of_the_implicit_fleet() {
    let lab = Lab::new();
    let session = lab.stand_in("api");
    lab.write(
        ".moshcode/herd/sessions.json",
        json!({"sessions": {"w": {"engine": "codex", "args": ["--yolo"]}}}).to_string(),
    );
    let fleet = lab.json(&["fleet", "tree"])["fleets"][0].clone();
    assert_eq!(
        (&fleet["fleet"], &fleet["sysop"], &fleet["implicit"]),
        (&json!(implicit()), &json!(implicit()), &json!(true))
    );
    assert_eq!(fleet["ceiling"], json!({"depth": 1, "hosts": [host()]}));
    let roots: Vec<_> = fleet["roots"]
        .as_array()
        .unwrap()
        .iter()
        .map(|r| json!([r["member"], r["approvals"], r["roster"]]))
        .collect();
    assert_eq!(
        json!(roots),
        json!([[session.registry["sessionId"], "native", true], ["w", "bypass", true]])
    );
    assert!(!lab.home().join(".openfleet").exists());
}

#[test]
fn rule_13_a_child_that_dropped_its_record_is_an_orphan_and_may_not_bypass() {
    let lab = Lab::new();
    let cli = super::Sleeper(
        lab.command("sleep").arg("600").env("MOSHCODE_HERD_NAME", "w").spawn().unwrap(),
    );
    let (own, marked) = (lab.fleet(&implicit()), [("CLAUDE_PID", &*cli.pid())]);
    let ran = lab.arrive("o", BYPASS, &marked);
    assert!(
        ran.code == 2 && ran.err.contains("orphan") && ran.err.contains("--approvals bypass"),
        "{ran:?}"
    );
    assert_eq!(
        (&own.record("o")["orphan"], &own.events("ceiling.refuse")[0]["by"]),
        (&json!(true), &json!("o"))
    );
    let fleet = lab.open_fleet(&["--approvals", "bypass"]);
    assert_eq!(
        lab.hook("UserPromptSubmit", "o", json!({"permission_mode": BYPASS}), &marked).code,
        0
    );
    assert!(lab.ok(&["fleet", "tree", &fleet.id]).contains("[bypass]  [orphan]"));
    // The CLI sets the marker for its own hooks, which says nothing of who started it.
    lab.arrive("plain", "default", &[("CLAUDE_CODE_CHILD_SESSION", "1")]);
    assert!(fleet.record("plain")["orphan"].is_null());
}

#[test]
fn rule_14_recorded_members_are_drawn_from_the_files_alone() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    fleet.start("w", json!({"engine": "moshcode/codex"}));
    fleet.write_record("waiting", json!({}));
    let states = |tree: serde_json::Value| {
        json!([tree["roots"][0]["state"], tree["roots"][0]["alive"], tree["roots"][1]["state"]])
    };
    lab.write(".moshcode/herd/sessions.json", "{");
    assert_eq!(states(fleet.tree()), json!(["working", null, "unclaimed"]));
    lab.write(".moshcode/herd/sessions.json", r#"{"sessions": {"w": {}}}"#);
    assert_eq!(states(fleet.tree()), json!(["working", true, "unclaimed"]));
    lab.write(".moshcode/herd/sessions.json", r#"{"sessions": {}}"#);
    assert_eq!(
        states(lab.json(&["fleet", "tree", "--no-roster"])["fleets"][0].clone()),
        json!(["working", null, "unclaimed"])
    );
    assert_eq!(states(fleet.tree()), json!(["lost", false, "unclaimed"]));
}

#[test]
fn rule_15_no_credential_is_written_and_unknown_keys_survive() {
    let lab = Lab::new();
    let (fleet, secret) = (lab.fleet("f"), "sk-ant-Zq7Zq7Zq7Zq7Zq7Zq7Zq7");
    fleet.add(
        "fleet.open",
        "sysop",
        json!({"sysop": "me", "ceiling": {"colour": "red"}, "note": 1}),
    );
    fleet.add("fleet.party", "sysop", json!({"guests": 3}));
    let record =
        fleet.write_record("m", json!({"piece": {"title": "t", "mood": "fine"}, "extra": [1]}));
    let under = ("OPENFLEET_RECORD", &*record);
    lab.arrive("parent", "default", &[under]);
    let cli = super::Sleeper(
        lab.command("sh")
            .args(["-c", "read -r x", "-p", secret])
            .stdin(std::process::Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let child = [under, ("CLAUDE_PID", &cli.pid())];
    lab.arrive("child", "default", &child);
    lab.hook(
        "Stop",
        "child",
        json!({"last_assistant_message": format!("I used {secret}")}),
        &child,
    );
    let files = walkdir::WalkDir::new(lab.home().join(".openfleet")).into_iter().flatten();
    let written: String = files.filter_map(|it| std::fs::read_to_string(it.path()).ok()).collect();
    assert!(written.contains("I used [redacted]") && !written.contains("Zq7"));
    lab.hook("SessionEnd", "child", json!({}), &child);
    assert_eq!(fleet.events("member.end")[0]["summary"], "I used [redacted]");
    assert_eq!(fleet.record("child")["task"], "sh -c read -r x -p [redacted]");
    assert!(!fleet.text().contains("Zq7"));
    assert_eq!(
        (&fleet.record("child")["ceiling"]["colour"], &fleet.record("m")["extra"]),
        (&json!("red"), &json!([1]))
    );
    assert_eq!(fleet.events("member.start")[0]["piece"]["mood"], "fine");
    assert_eq!(lab.ok(&["fleet", "log", "--json"]), fleet.text());
    assert_eq!(lab.run(&["fleet", "open", "--sysop", "https://me:hunter2@example.org"]).code, 2);
}

/// A background job runs a planner, and then has moshcode split a task over a job and a pane.
#[test]
fn the_worked_example() {
    let lab = Lab::new();
    let fleet = lab.fleet(&implicit());
    let job = |id: &str| {
        lab.write(&format!(".claude/jobs/{id}/state.json"), "{}")
            .with_file_name("")
            .display()
            .to_string()
    };
    lab.arrive("460a4502-0000", BYPASS, &[("CLAUDE_JOB_DIR", &job("460a4502"))]);
    let planner = [
        ("OPENFLEET_RECORD", &*fleet.record_path("460a4502")),
        ("CLAUDE_CODE_ENTRYPOINT", "sdk-cli"),
    ];
    lab.arrive("planner", "default", &planner);
    lab.hook("SessionEnd", "planner", json!({"reason": "other"}), &planner);

    let pieces = [1, 2].map(|n| json!({"member": format!("create-two-0541-{n}"), "title": "t", "owns": [format!("{n}.sh")]}));
    fleet.spawn(
        "create-two-0541",
        "460a4502",
        json!({"ceiling": {"fan_out": 4, "until": at(1800)}, "pieces": pieces}),
    );
    let piece = |n: usize, engine: &str, session: Option<&str>| {
        let piece = json!({"title": "t", "owns": pieces[n - 1]["owns"]});
        let rest = json!({"parent": "460a4502", "swarm": "create-two-0541", "piece": piece, "depth": 1, "engine": engine, "session": session, "cwd": "/w"});
        fleet.write_record(&format!("create-two-0541-{n}"), rest)
    };
    lab.arrive(
        "172ffd83-0000",
        BYPASS,
        &[
            ("OPENFLEET_RECORD", &piece(1, "claude-code", None)),
            ("CLAUDE_JOB_DIR", &job("172ffd83")),
        ],
    );
    lab.arrive(
        "pane",
        BYPASS,
        &[("OPENFLEET_RECORD", &piece(2, "moshcode/claude", Some("create-two-0541-2")))],
    );
    let start = fleet.text().lines().find(|line| line.contains("172ffd83")).unwrap().to_owned();
    assert_eq!(
        start[28..],
        format!(
            r#","event":"member.start","fleet":"{}","host":"{}","by":"create-two-0541-1","member":"create-two-0541-1","session":"172ffd83","swarm":"create-two-0541","parent":"460a4502","depth":1,"engine":"claude-code","cwd":"/w","approvals":"bypass","piece":{{"title":"t","owns":["1.sh"]}}}}"#,
            implicit(),
            host()
        )
    );
    let drawn = lab.ok(&["fleet", "tree"]).replace("30m left", "29m left");
    assert_eq!(
        drawn.split_once('\n').unwrap().1,
        r#"└─ 460a4502  working  claude-code  [bypass]
   ├─ swarm 460a4502-1  "claude"  done
   │  └─ planner  done  claude-p
   └─ swarm create-two-0541  "t"  open  29m left
      ├─ create-two-0541-1  "t"  working  claude-code  owns 1.sh  [bypass]
      └─ create-two-0541-2  "t"  working  moshcode/claude  owns 2.sh  [bypass]
"#
    );

    for engine in ["claude", "moshcode"] {
        lab.shim(engine, &format!(r#"echo {engine} "$@" >>~/calls"#));
    }
    lab.ok(&["fleet", "stop", "create-two-0541"]);
    let calls = std::fs::read_to_string(lab.home().join("calls")).unwrap();
    assert!(
        calls.contains("claude stop 172ffd83\n")
            && calls.contains("moshcode herd kill create-two-0541-2\n"),
        "{calls}"
    );
    assert_eq!((fleet.ends().len(), &*fleet.ends()[4]), (5, "create-two-0541 stopped"));
}
