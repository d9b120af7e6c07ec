//! Runs a test beside a real systemd user manager, session bus and journald.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::isolate::{self, atc_bin, repo};
use super::{Lab, Ran, skip};

/// Every path under it has what a unit file must escape.
const ROOT: &str = "my %h lab";

/// The test is the function that calls this. `uid` is 0 for root.
pub fn in_systemd<F: FnOnce(&Lab)>(uid: u32, body: F) {
    let test = isolate::test_name::<F>();
    if isolate::is_inside() {
        return isolate::finish(|| body(&Lab::beside_systemd(&isolate::scratch().join(ROOT))));
    }
    let script = repo().join("tests/lab/with-systemd.sh");
    if !Command::new(&script).arg("true").output().is_ok_and(|output| output.status.success()) {
        return skip(test, "it needs root, cgroup2, systemd and dbus-user-session");
    }
    // An ordinary user may be unable to reach the checkout where it is, or a Python under /root.
    const ENTER: &str = r#"set -e; cd "$FLEET_ATC_TEST_INSIDE"; mkdir -p repo "$LAB_HOME"
        cp "$1" tests; cp "$2" fleet-atc; chown -R "$LAB_UID" .; mount --bind -o ro "$3" repo; shift 3
        export FLEET_ATC_TEST_REPO=$PWD/repo FLEET_ATC_TEST_BIN=$PWD/fleet-atc PATH=/usr/bin:/bin:/usr/sbin:/sbin
        exec repo/tests/lab/with-systemd.sh ./tests "$@""#;
    isolate::again(test, |command: &mut Command, scratch: &Path| {
        command
            .args(["bash", "-c", ENTER, "enter"])
            .arg(std::env::current_exe().unwrap())
            .arg(atc_bin())
            .arg(repo());
        command.args(["--exact", test, "--nocapture"]);
        command.env("LAB_UID", uid.to_string()).env("LAB_HOME", scratch.join(ROOT).join("home"));
    });
}

impl Lab {
    #[track_caller]
    pub fn systemctl(&self, args: &[&str]) -> String {
        let ran = Ran::of(self.command("systemctl").arg("--user").args(args));
        assert_eq!(ran.code, 0, "systemctl {args:?}: {ran:?}");
        ran.out.trim().to_owned()
    }

    /// A property of the daemon's unit.
    pub fn unit(&self, property: &str) -> String {
        self.systemctl(&["show", "--value", "-p", property, "fleet-atc"])
    }

    pub fn journal(&self, matches: &[&str]) -> Vec<Value> {
        let ran =
            Ran::of(self.command("journalctl").args(["-o", "json", "--user-unit"]).args(matches));
        ran.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
