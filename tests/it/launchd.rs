//! The launchd agents, against a stand-in for `launchctl`. Nothing here has met the real one.

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use fleet_atc::service::launchd::Launchd;
use fleet_atc::service::{self, Manager, Spec};

use crate::support::isolate::repo;
use crate::support::{Lab, Ran};

/// It keeps a file for each loaded job, and refuses what the real one is documented to refuse. A
/// watchdog that is started is listed as running once, and then as ended.
const LAUNCHCTL: &str = r#"cd "$(dirname "$0")"; job=loaded-${2##*/}
case $1 in
print) [[ $2 != gui/*/* || -e $job ]]; exit;;
list) [[ -e crashed ]] && pid=- || pid=$(cat pid 2>/dev/null || echo 77)
    watchdog=-; [[ -e watching ]] && watchdog=88 && rm watching
    [[ $watchdog == - && -e unseen ]] && rm unseen && echo ended >>calls
    [[ -e loaded-local.fleet-atc ]] && printf '%s\t0\t%s\n' $watchdog local.fleet-atc.watchdog $pid local.fleet-atc; exit 0;;
bootstrap) job=loaded-$(basename "$3" .plist); [[ -e $3 && ! -e $job ]] || exit 5; touch "$job";;
bootout) rm "$job" || exit 3;;
kill) [[ -e loaded-local.fleet-atc && ! -e crashed ]] || exit 3; echo "$2 ${3##*/}" >signal;;
kickstart) [[ -e loaded-local.fleet-atc ]] || exit 3; rm -f crashed
    [[ $2 == *watchdog ]] && touch watching unseen;;
esac
echo "$1" >>calls"#;

fn spec(home: &str) -> Spec {
    let environment = [
        ("HOME", home.to_owned()),
        ("LANG", "en_US.UTF-8".into()),
        ("PATH", "/opt/homebrew/bin:/usr/bin:/bin".into()),
        ("TMUX_TMPDIR", "/tmp".into()),
        ("XDG_CONFIG_HOME", format!("{home}/.config")),
        ("XDG_STATE_HOME", format!("{home}/.local/state")),
    ];
    Spec {
        command: vec![format!("{home}/.cargo/bin/fleet-atc")],
        environment: environment.map(|(name, value)| (name.to_owned(), value)).into(),
        withheld: Vec::new(),
    }
}

#[tokio::test]
async fn the_plists_are_those_in_the_repository() {
    let launchd = Launchd::through("/nowhere".into(), Path::new("/Users/you")).await;
    assert!(launchd.check().unwrap_err().to_string().contains("`fleet-atc run`"));
    for (name, plist) in Launchd::NAMES.iter().zip(launchd.render(&spec("/Users/you")).unwrap()) {
        assert_eq!(plist, std::fs::read_to_string(repo().join("launchd").join(name)).unwrap());
    }
}

#[tokio::test]
async fn another_parser_reads_the_keys_that_launchd_wants() {
    const READ: &str = "import plistlib, sys
d, w = (plistlib.loads(text.encode()) for text in sys.argv[1:])
print(d['ProgramArguments'], d['KeepAlive'], d['ProcessType'], d['Umask'], d['ExitTimeOut'], w['StartInterval'])";
    let home = "/Users/a & <b>";
    let plists =
        Launchd::through("/nowhere".into(), Path::new(home)).await.render(&spec(home)).unwrap();
    let read = Ran::of(std::process::Command::new("python3").args(["-c", READ]).args(plists));
    assert_eq!(
        read.out,
        "['/Users/a & <b>/.cargo/bin/fleet-atc', 'run'] True Interactive 63 10 60\n"
    );
}

#[tokio::test]
async fn starting_restarting_and_stopping_can_each_be_repeated() {
    let lab = Lab::new();
    let launchd = Launchd::through(lab.shim("launchctl", LAUNCHCTL), &lab.home()).await;
    let calls = || {
        let calls = std::fs::read_to_string(lab.home().join("shims/calls")).unwrap_or_default();
        lab.write("shims/calls", "");
        calls.trim().replace('\n', " ")
    };
    for (path, plist) in launchd.paths().iter().zip(launchd.render(&spec("/Users/you")).unwrap()) {
        service::write(path, &plist).unwrap();
    }
    launchd.start(true).await.unwrap();
    assert_eq!(calls(), "enable bootstrap enable bootstrap kickstart kickstart ended");
    launchd.start(false).await.unwrap();
    assert_eq!(calls(), "kill kickstart kickstart ended");
    // As after a mistake in the policy, which has now been put right.
    lab.write("shims/crashed", "");
    launchd.start(false).await.unwrap();
    assert_eq!(calls(), "kickstart kickstart ended");
    launchd.start(true).await.unwrap();
    assert_eq!(
        calls(),
        "bootout bootout enable bootstrap enable bootstrap kickstart kickstart ended"
    );

    let status = launchd.status().await.unwrap();
    assert_eq!((status.pid, status.watchdog, status.stopped), (Some(77), true, false));
    assert_eq!(status.binary.unwrap(), Path::new("/Users/you/.cargo/bin/fleet-atc"));
    for expected in ["bootout bootout", ""] {
        launchd.stop(|| Ok(())).await.unwrap();
        assert_eq!(calls(), expected);
    }
    assert!(launchd.status().await.unwrap().stopped);
}

#[tokio::test]
async fn a_brains_interval_is_loaded_once_and_again_only_when_it_changes() {
    let lab = Lab::new();
    let launchd = Launchd::through(lab.shim("launchctl", LAUNCHCTL), &lab.home()).await;
    for seconds in [900, 900, 60] {
        launchd.schedule("tower", &spec("/Users/you"), Duration::from_secs(seconds)).await.unwrap();
    }
    let path = launchd.dir().join("local.fleet-atc.brain.tower.plist");
    let plist: plist::Dictionary = plist::from_file(&path).unwrap();
    assert_eq!(plist["StartInterval"].as_unsigned_integer(), Some(60));
    assert!(launchd.is_scheduled("tower").await);
    launchd.unschedule("tower").await.unwrap();
    assert!(!launchd.is_scheduled("tower").await && !path.exists());
    let calls = std::fs::read_to_string(lab.home().join("shims/calls")).unwrap();
    assert_eq!(calls.matches("bootstrap").count(), 2);
}

#[tokio::test]
async fn a_daemon_is_killed_only_if_the_same_process_stays_hung() {
    let lab = Lab::new();
    let launchd = Launchd::through(lab.shim("launchctl", LAUNCHCTL), &lab.home()).await;
    let (signal, looks) = (lab.home().join("shims/signal"), Cell::new(0));
    let (none, ample) = (Duration::ZERO, Duration::from_secs(600));
    assert_eq!(launchd.kill_if_hung(none, async || true).await, None);
    lab.write("shims/loaded-local.fleet-atc", "");
    let recovers = async || looks.replace(looks.get() + 1) < 2;
    assert_eq!(launchd.kill_if_hung(ample, recovers).await, None);
    let is_replaced = async || lab.write("shims/pid", "78").exists();
    assert_eq!(launchd.kill_if_hung(none, is_replaced).await, None);
    assert!(looks.get() == 3 && !signal.exists());

    assert_eq!(launchd.kill_if_hung(Duration::from_millis(300), async || true).await, Some(78));
    assert_eq!(std::fs::read_to_string(signal).unwrap(), "SIGKILL local.fleet-atc\n");
}

#[tokio::test]
async fn the_log_is_bounded_under_a_writer_that_keeps_it_open() {
    let lab = Lab::new();
    let launchd = Launchd::through("/nowhere".into(), &lab.home()).await;
    launchd.bound_log().unwrap();
    let log = lab.write("Library/Logs/fleet-atc.log", "");
    let (older, mut daemon) =
        (log.with_extension("log.1"), File::options().append(true).open(&log).unwrap());
    for last in ["first night\n", "second night\n"] {
        daemon.write_all(b"short\n").unwrap();
        launchd.bound_log().unwrap();
        assert_eq!(std::fs::read_to_string(&log).unwrap(), "short\n");
        daemon.write_all(("a line\n".repeat(2 << 20) + last).as_bytes()).unwrap();
        launchd.bound_log().unwrap();
        let kept = std::fs::read_to_string(&older).unwrap();
        assert!(kept.len() == 5 << 20 && kept.ends_with(last));
    }
    assert_eq!(older.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
