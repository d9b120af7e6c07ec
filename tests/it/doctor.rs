//! What `doctor` finds, short of the service, which `service.rs` covers.

use serde_json::Value;

use crate::support::{Daemon, Lab, QUICK, Ran, Receiver, in_lab, until};

/// The exit code, and each finding as `status check: detail`.
fn doctor(lab: &Lab, args: &[&str]) -> (i32, String) {
    let ran = lab.run(&[&["doctor", "--json"], args].concat());
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    let lines = report["checks"].as_array().unwrap().iter().map(|finding| {
        assert_eq!(finding["status"] == "ok", finding["fix"].is_null(), "{finding}");
        let [status, check, detail] =
            ["status", "check", "detail"].map(|key| finding[key].as_str().unwrap());
        format!("{status} {check}: {detail}\n")
    });
    (ran.code, lines.collect())
}

#[track_caller]
fn finds(lab: &Lab, code: i32, finding: &str) {
    let (exit, findings) = doctor(lab, &[]);
    assert!(exit == code && findings.contains(finding), "{exit}\n{findings}");
}

#[test]
fn says_of_each_session_whether_it_could_be_continued() {
    in_lab(|lab| {
        let (agent, _outside) = (lab.claude("api"), lab.stand_in("outside"));
        finds(lab, 1, "fail daemon: the daemon is not running");
        let _daemon = lab.start(QUICK);
        finds(lab, 0, ") can be continued");
        finds(lab, 0, "can be watched and not continued: it is in no tmux pane");
        finds(lab, 0, "warn version: claude-code 9.9.9 is newer than");
        agent.draft("wait");
        finds(lab, 0, "cannot be typed into now: its input box holds a draft");
    });
}

#[test]
fn fails_when_tmux_would_refuse_every_key_or_none() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        finds(lab, 0, "ok guard");
        let always = |verdict: u8| {
            let each = format!(
                "for arg; do [[ $arg == '#{{&&:'* ]] && arg={verdict}; all+=(\"$arg\"); done"
            );
            lab.wrap_tmux(&format!("{each}; real \"${{all[@]}}\""));
        };
        always(0);
        finds(lab, 1, "fail guard: the check before each key does not work: tmux does not find");
        until("a still screen", || doctor(lab, &[]).1.contains("would refuse every key for api"));
        always(1);
        finds(lab, 1, "tmux finds a row that is not there");
        assert!(agent.prompts().is_empty() && !agent.screen().contains("pasted"));
    });
}

#[test]
fn finds_another_auto_continuer_with_the_same_home() {
    in_lab(|lab| {
        let _daemon = lab.start(QUICK);
        let pose = |line: &str, home: &std::path::Path| {
            let mut command = lab.command("bash");
            let poser = Daemon(
                command
                    .env("HOME", home)
                    .args(["-c", "exec -a \"$0\" sleep 600", line])
                    .spawn()
                    .unwrap(),
            );
            until("the exec", || fleet_atc::host::process::command(poser.0.id() as i32).len() == 2);
            poser
        };
        let _harmless = [
            pose("vim notes/claude-auto-retry", &lab.home()),
            pose("ainb fleet daemon", lab.root()),
        ];
        finds(lab, 0, "ok rivals");
        for (line, name) in [
            ("node /usr/lib/node_modules/claude-auto-retry/src/monitor.js %1", "claude-auto-retry"),
            ("/usr/bin/node /opt/unsnooze/bin/unsnooze.js _monitor tmux", "unsnooze"),
            ("/usr/bin/ainb --format json fleet daemon", "ainb"),
            ("/usr/bin/ainb hangar daemon run", "ainb"),
            ("/usr/bin/ainb fleet daemon", "ainb"),
        ] {
            let _rival = pose(line, &lab.home());
            finds(lab, 1, &format!("fail rivals: {name} is running"));
        }
    });
}

#[test]
fn follows_a_channel_from_untried_to_failing_and_a_policy_from_edited_to_broken() {
    in_lab(|lab| {
        let (hook, session) = (Receiver::start(), lab.stand_in("api"));
        lab.policy(&hook.channel());
        assert!(doctor(lab, &["--test"]).1.contains("took a test notice"));
        let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
        finds(lab, 0, "the daemon has sent nothing through webhook-");
        assert!(
            doctor(lab, &["--test"]).1.contains("last delivered at")
                && hook.types() == ["notice"; 2]
        );
        session.fail("Invalid API key");
        lab.until_logged("pushed: need");
        finds(lab, 0, "last delivered at");
        hook.answer(["410 Gone"]);
        session.finish("Done.");
        lab.until_logged("push-dropped");
        finds(lab, 1, "failed its last delivery: the receiver answered 410");

        lab.policy(QUICK);
        finds(lab, 1, "has changed since the daemon read it");
        lab.policy("[scan]\nintervall = '1s'");
        finds(lab, 1, "did you mean `interval`?");
    });
}

#[test]
fn wants_a_tmux_that_is_there_and_new_enough() {
    let lab = Lab::new();
    assert!(
        Ran::of(lab.atc().env("PATH", "/nowhere").arg("doctor"))
            .out
            .contains("fail  tmux       tmux is not on PATH")
    );
    for (version, finding) in
        [("3.1c", "fail tmux"), ("3.2", "ok tmux"), ("next-3.10", "ok tmux"), ("master", "ok tmux")]
    {
        lab.write("version", version);
        lab.shim("tmux", "echo tmux $(<~/version)");
        finds(&lab, 1, finding);
    }
}
