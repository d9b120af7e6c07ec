//! The service under a real systemd user manager, in a home whose path has a space and a `%`.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::isolate::atc_bin;
use crate::support::{Lab, QUICK, Ran, Receiver, in_systemd, overloaded, until};

const USER: u32 = 4242;

fn signal(lab: &Lab, signal: Signal) -> String {
    let pid = lab.unit("MainPID");
    kill(Pid::from_raw(pid.parse().unwrap()), signal).unwrap();
    pid
}

fn until_replaced(lab: &Lab, old: &str) {
    until("a new daemon", || lab.unit("MainPID") != old && lab.unit("ActiveState") == "active");
}

fn run_watchdog(lab: &Lab) {
    lab.systemctl(&["start", "fleet-atc-watchdog"]);
}

fn recovers_a_session_from_inside_the_unit(lab: &Lab) {
    let agent = lab.claude("api");
    lab.policy(QUICK);
    assert!(lab.ok(&["service", "install"]).contains("is installed and running"));
    assert_eq!(
        lab.systemctl(&["is-enabled", "fleet-atc", "fleet-atc-watchdog.timer"]),
        "enabled\nenabled"
    );
    agent.go([overloaded(1)]);
    agent.until_request(1);
    assert_eq!(agent.prompts(), ["go", "continue"]);
    until("the status line", || lab.unit("StatusText") == "Watching 1 session (1 idle)");

    let retries = || lab.journal(&["fleet-atc", "F_SESSION=api", "F_ACTION=retry"]);
    until("the journal", || !retries().is_empty());
    let entry = &retries()[0];
    assert_eq!(
        (&entry["F_REASON"], &entry["F_PANE"]),
        (&json!("retry 1 of 3"), &json!(agent.pane))
    );
    assert_eq!(entry["MESSAGE"], "api (s1) retry: retry 1 of 3");
}

#[test]
fn recovers_a_session_as_an_ordinary_user() {
    in_systemd(USER, |lab| {
        recovers_a_session_from_inside_the_unit(lab);
        assert!(
            Ran::of(lab.command("journalctl").args(["--user", "-u", "fleet-atc"]))
                .out
                .contains("recovered")
        );
    });
}

#[test]
fn recovers_a_session_as_root() {
    in_systemd(0, |lab| {
        recovers_a_session_from_inside_the_unit(lab);
        let units = lab.home().join(".config/systemd/user");
        let verify = ["--user", "verify", "fleet-atc.service", "fleet-atc-watchdog.timer"];
        let verified = Ran::of(lab.command("systemd-analyze").current_dir(units).args(verify));
        assert!(verified.code == 0 && !verified.err.contains("fleet-atc"), "{verified:?}");
    });
}

#[test]
fn a_killed_or_frozen_daemon_is_replaced_and_a_slow_scan_interval_is_not() {
    in_systemd(USER, |lab| {
        lab.policy("scan.interval = '1h'");
        // The unit's own 30 s, shortened so that several periods pass within the test.
        lab.write(
            ".config/systemd/user/fleet-atc.service.d/quick.conf",
            "[Service]\nWatchdogSec=6\nRestartSec=0",
        );
        lab.ok(&["service", "install"]);
        // More than the five starts that systemd allows by default.
        for _ in 0..7 {
            until_replaced(lab, &signal(lab, Signal::SIGKILL));
        }
        until_replaced(lab, &signal(lab, Signal::SIGSTOP));

        let (pid, first) =
            (lab.unit("MainPID"), lab.unit("WatchdogTimestampMonotonic").parse::<u64>().unwrap());
        until("two periods", || {
            lab.unit("WatchdogTimestampMonotonic").parse::<u64>().unwrap() > first + 12_000_000
        });
        assert_eq!(lab.unit("MainPID"), pid);
    });
}

#[test]
fn the_timer_pages_once_for_a_stop_and_once_for_the_return() {
    in_systemd(USER, |lab| {
        let hook = Receiver::start();
        lab.policy(&hook.channel());
        lab.ok(&["service", "install"]);
        assert!(hook.posts().is_empty());
        lab.systemctl(&["stop", "fleet-atc"]);
        let page = hook.until_post(0);
        assert_eq!(page["kind"], "daemon");
        assert!(
            page["text"]
                .as_str()
                .unwrap()
                .contains("was stopped, and `systemctl --user start fleet-atc`")
        );
        assert_eq!(lab.run(&["service", "status"]).code, 3);
        (0..2).for_each(|_| run_watchdog(lab));
        lab.systemctl(&["start", "fleet-atc"]);
        (0..2).for_each(|_| run_watchdog(lab));
        assert_eq!(hook.types(), ["need.opened", "notice"]);
    });
}

#[test]
fn a_typo_that_keeps_the_daemon_down_is_paged_by_the_last_good_policy() {
    in_systemd(USER, |lab| {
        let hook = Receiver::start();
        lab.policy(&hook.channel());
        lab.ok(&["service", "install"]);
        lab.systemctl(&["reload", "fleet-atc"]);
        lab.policy("[[channel");
        assert_ne!(
            Ran::of(lab.command("systemctl").args(["--user", "reload", "fleet-atc"])).code,
            0
        );
        assert!(hook.until_post(0)["text"].as_str().unwrap().contains("old one stays in force"));
        signal(lab, Signal::SIGKILL);
        run_watchdog(lab);
        let page = hook.until_post(1);
        assert!(
            page["kind"] == "daemon" && page["text"].as_str().unwrap().contains("policy.toml:1:"),
            "{page}"
        );
    });
}

#[test]
fn installing_again_restarts_only_for_a_new_binary_and_uninstalling_leaves_only_the_data() {
    in_systemd(USER, |lab| {
        let units = lab.home().join(".config/systemd");
        let files = || {
            walkdir::WalkDir::new(&units)
                .into_iter()
                .flatten()
                .filter(|entry| !entry.file_type().is_dir())
                .count()
        };
        assert!(lab.ok(&["service", "install", "--dry-run"]).contains("Type=notify"));
        assert_eq!((files(), lab.run(&["service", "status"]).code), (0, 3));

        for folder in ["plain bin", "o'dd $bin"] {
            let binary = lab.write(&format!("{folder}/fleet-atc"), "");
            let upgrade = || {
                std::fs::remove_file(&binary).unwrap();
                std::fs::copy(atc_bin(), &binary).unwrap();
            };
            let install = || {
                let ran = Ran::of(lab.command(&binary).args(["service", "install"]));
                assert_eq!(ran.code, 0, "{ran:?}");
                lab.unit("MainPID")
            };
            upgrade();
            let first = install();
            assert_eq!(install(), first);
            upgrade();
            assert!(
                lab.ok(&["service", "status"])
                    .contains(&format!("{} (newer than", binary.display()))
            );
            assert_ne!(install(), first);
            std::fs::remove_file(&binary).unwrap();
            let doctor = lab.run(&["doctor"]);
            assert!(doctor.code == 1 && doctor.out.contains("fleet-atc is gone"), "{doctor:?}");
        }

        lab.ok(&["service", "uninstall", "--dry-run"]);
        let status = lab.run(&["service", "status", "--json"]);
        assert!(status.code == 3 && status.out.contains(r#""running":true"#), "{status:?}");
        lab.ok(&["service", "uninstall"]);
        assert_eq!(
            (files(), lab.systemctl(&["list-units", "--all", "--no-legend", "fleet-atc*"])),
            (0, String::new())
        );
        assert_eq!(lab.json(&["status"])["daemon"]["running"], false);
        assert!(lab.ok(&["log"]).contains("started"));
        assert!(lab.ok(&["service", "uninstall"]).contains("not installed"));
    });
}

#[test]
fn the_unit_gets_the_directories_of_the_shell_that_installed_it() {
    in_systemd(USER, |lab| {
        let session = lab.stand_in("api");
        let (config, state) = (lab.root().join("elsewhere"), lab.root().join("state"));
        std::fs::rename(lab.home().join(".claude"), &config).unwrap();
        let policy = lab.write("own.toml", "[[rule]]\nignore = true");
        let atc = |args: &[&str]| {
            let mut command = lab.atc();
            command.env("XDG_STATE_HOME", &state).env("XDG_CONFIG_HOME", &state).args(args);
            command
        };
        let installed = Ran::of(
            atc(&["service", "install", "--policy"]).arg(policy).env("CLAUDE_CONFIG_DIR", &config),
        );
        assert_eq!(installed.code, 0, "{installed:?}");
        let status = Ran::of(&mut atc(&["status", "--json"])).out;
        assert!(
            status.contains(&format!("\"pid\":{}", session.pid))
                && status.contains(r#""ignored":true"#),
            "{status}"
        );
    });
}

#[test]
fn install_refuses_a_secret_that_the_unit_would_not_see_and_a_daemon_in_the_way() {
    in_systemd(USER, |lab| {
        let policy =
            "[[channel]]\nkind = 'webhook'\nurl = 'http://127.0.0.1:9'\nsecret = { env = 'HOOK' }";
        lab.policy(policy);
        let refused = Ran::of(lab.atc().env("HOOK", "T0KEN").args(["service", "install"]));
        assert!(
            refused.code == 2 && refused.err.contains("HOOK, which the service would not see"),
            "{refused:?}"
        );
        assert!(!lab.home().join(".config/systemd").exists());

        lab.systemctl(&["set-environment", "HOOK=T0KEN"]);
        let by_hand = lab.start(policy);
        assert!(
            lab.run(&["service", "install"]).err.contains("already running outside the service")
        );
        drop(by_hand);
        lab.ok(&["service", "install"]);
        assert!(!lab.systemctl(&["cat", "fleet-atc"]).contains("T0KEN"));
    });
}

#[test]
fn install_turns_lingering_on_or_says_how_and_doctor_agrees() {
    in_systemd(USER, |lab| {
        let logind = lab.bus();
        logind.seen().refuses = true;
        assert!(lab.ok(&["service", "install"]).contains("sudo loginctl enable-linger"));
        let doctor = lab.run(&["doctor"]);
        assert!(doctor.code == 1 && doctor.out.contains("fail  lingering"), "{doctor:?}");
        logind.seen().refuses = false;
        assert!(lab.ok(&["service", "install"]).contains("Lingering is now on"));
        assert!(logind.seen().lingering);
        let report = lab.ok(&["doctor"]);
        assert!(
            ["service", "watchdog", "lingering", "daemon"]
                .iter()
                .all(|check| report.contains(&format!("ok    {check}"))),
            "{report}"
        );

        lab.systemctl(&["stop", "fleet-atc-watchdog.timer"]);
        assert!(lab.run(&["doctor"]).out.contains("fail  watchdog"));
    });
}

#[test]
fn with_no_user_manager_install_points_to_run() {
    let lab = Lab::new();
    let ran = lab.run(&["service", "install"]);
    assert!(
        ran.code == 1
            && ran.err.contains("no systemd user manager")
            && ran.err.contains("`fleet-atc run`"),
        "{ran:?}"
    );
    assert!(!lab.home().join(".config").exists());
    assert!(lab.ok(&["service", "install", "--dry-run"]).contains("WatchdogSec"));
    assert!(lab.ok(&["service", "uninstall"]).contains("not installed"));
}

#[test]
fn a_secret_that_works_only_in_the_installing_shell_fails_install_and_doctor() {
    in_systemd(USER, |lab| {
        let hook = Receiver::start();
        lab.policy("[[channel]]\nkind = 'webhook'\nurl = { command = ['printenv', 'HOOK'] }");
        let in_shell = |args: &[&str]| Ran::of(lab.atc().env("HOOK", &hook.url).args(args));
        let installed = in_shell(&["service", "install"]);
        assert!(
            installed.code == 1 && installed.out.contains("cannot reach a secret"),
            "{installed:?}"
        );
        let doctor = in_shell(&["doctor", "--test"]).out;
        assert!(doctor.contains("fail  watchdog") && doctor.contains("fail  channel"), "{doctor}");
        assert!(hook.posts().is_empty());
    });
}

#[test]
fn install_says_what_it_drops_and_leaves_a_mask_and_status_wants_the_watchdog() {
    in_systemd(USER, |lab| {
        let session = lab.stand_in("api");
        let config = lab.root().join("elsewhere");
        std::fs::rename(lab.home().join(".claude"), &config).unwrap();
        assert_eq!(
            Ran::of(lab.atc().env("CLAUDE_CONFIG_DIR", config).args(["service", "install"])).code,
            0
        );
        assert!(
            lab.ok(&["service", "install"])
                .contains("no longer has:\n  Environment=\"CLAUDE_CONFIG_DIR=")
        );
        assert_eq!(lab.until_state("api", "idle")["pid"], session.pid);

        lab.systemctl(&["disable", "fleet-atc-watchdog.timer"]);
        assert_eq!(lab.run(&["service", "status"]).code, 3);
        lab.ok(&["service", "uninstall"]);
        lab.systemctl(&["mask", "fleet-atc"]);
        assert_eq!(lab.run(&["service", "install"]).code, 4);
    });
}
