//! `setup`, and what it leaves behind after an upgrade.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::support::isolate::atc_bin;
use crate::support::{Lab, Ran, Receiver, in_lab, in_systemd, until};

const POLICY: &str = ".config/fleet-atc/policy.toml";
const UNIT: &str = ".config/systemd/user/fleet-atc.service";

fn outcomes(result: &Value) -> Vec<&str> {
    result["steps"].as_array().unwrap().iter().map(|it| it["outcome"].as_str().unwrap()).collect()
}

fn has_plugin(lab: &Lab) -> bool {
    lab.json(&["plugin", "status"])["installed"] == true
}

#[test]
fn one_command_leads_from_an_empty_home_to_a_push_and_can_be_run_again() {
    in_systemd(0, |lab| {
        let mut ntfy = lab.ntfy(false);
        let is_untouched =
            || ![POLICY, UNIT, ".claude"].iter().any(|it| lab.home().join(it).exists());
        assert_eq!(outcomes(&lab.json(&["setup", "--dry-run"])), ["planned"; 4]);
        let unanswered = lab.run(&["setup"]);
        assert!(unanswered.code == 2 && unanswered.err.contains("--yes"), "{unanswered:?}");
        let declined = lab.run_with(&["setup"], "n\nNo\nnone\n");
        assert!(declined.out.contains(UNIT) && is_untouched(), "{declined:?}");

        let ran = lab.run_with(&["setup"], &format!("\r\nwhat?\n Y \nNTFY\n{}/\n", ntfy.url));
        assert!(ran.code == 0 && ran.out.contains("took a test from the daemon"), "{ran:?}");
        assert!(lab.unit("ActiveState") == "active" && has_plugin(lab));
        ntfy.topics[0] =
            ran.out.split_whitespace().find(|it| it.starts_with("alerts-")).unwrap().into();
        ntfy.until("This is a test");

        let (pid, policy) = (lab.unit("MainPID"), fs::read(lab.home().join(POLICY)).unwrap());
        assert_eq!(outcomes(&lab.json(&["setup"])), ["in-place", "in-place", "in-place", "done"]);
        assert_eq!(
            (lab.unit("MainPID"), fs::read(lab.home().join(POLICY)).unwrap()),
            (pid, policy)
        );
    });
}

#[test]
fn with_no_service_manager_the_rest_is_still_done_and_yes_chooses_no_phone() {
    in_lab(|lab| {
        let run = |args: &[&str]| {
            let ran = lab.run(&[&["setup", "--yes", "--format", "json"], args].concat());
            serde_json::from_str::<Value>(&ran.out).unwrap_or_else(|_| panic!("{ran:?}"))
        };
        assert_eq!(outcomes(&run(&[]))[..3], ["skipped", "done", "skipped"]);
        assert!(has_plugin(lab) && !lab.home().join(POLICY).exists());
        let failed = run(&["--phone", "ntfy", "--url", "http://127.0.0.1:9"]);
        assert!(
            failed["ok"] == false && outcomes(&failed)[1..3] == ["in-place", "failed"],
            "{failed}"
        );

        // A channel with a secret has another id once that is in its file.
        let hook = Receiver::start();
        let url = hook.channel().split('\'').find(|it| it.starts_with("http")).unwrap().to_owned();
        let ran = lab.run_with(&["setup", "--yes", "--phone", "slack"], &url);
        assert!(
            ran.out.contains("took a test from a terminal") && hook.posts().len() == 1,
            "{ran:?}"
        );
    });
}

/// The layout is Homebrew's, and its `bin` is not on `PATH`.
#[test]
fn the_service_and_the_hooks_outlast_an_upgrade_that_moves_the_binary() {
    in_systemd(4242, |lab| {
        let pour = |version: &str| {
            let keg = lab.home().join(format!("brew/Cellar/fleet-atc/{version}"));
            let (binary, link) = (
                keg.join("bin/fleet-atc"),
                lab.write("brew/opt/.keep", "").with_file_name("fleet-atc"),
            );
            assert_eq!(
                Ran::of(lab.command("install").arg("-D").args([&atc_bin(), &binary])).code,
                0
            );
            let _ = fs::remove_file(&link);
            symlink(&keg, link).unwrap();
            move |args: &[&str]| Ran::of(lab.command(&binary).args(args))
        };
        let old = pour("1");
        for args in [&["setup", "--yes"][..], &["hooks", "install"]] {
            let ran = old(args);
            assert_eq!(ran.code, 0, "{ran:?}");
        }
        let new = pour("2");
        fs::remove_dir_all(lab.home().join("brew/Cellar/fleet-atc/1")).unwrap();
        assert!(new(&["service", "status"]).out.contains("newer than the running daemon"));
        lab.systemctl(&["start", "fleet-atc-watchdog"]);
        lab.systemctl(&["restart", "fleet-atc"]);
        until("the new daemon", || new(&["service", "status"]).code == 0);
        assert!(new(&["hooks", "status"]).code == 0 && has_plugin(lab));
        let mut files =
            walkdir::WalkDir::new(lab.home()).into_iter().flatten().filter(|it| it.depth() > 1);
        assert!(!files.any(|it| {
            fs::read_to_string(it.path()).is_ok_and(|text| text.contains("Cellar/fleet-atc/1"))
        }));
    });
}
