//! The launchd agents, against a stand-in for `launchctl`. Nothing here has met the real one.

use std::path::Path;
use std::time::Duration;

use fleet_atc::service::launchd::Launchd;
use fleet_atc::service::{self, Manager, Spec};

use crate::support::isolate::repo;
use crate::support::{Lab, Ran};

/// It keeps a file for each loaded job, and refuses what the real one is documented to refuse.
const LAUNCHCTL: &str = r#"cd "$(dirname "$0")"; job=loaded-${2##*/}
case $1 in
print) [[ $2 != gui/*/* || -e $job ]]; exit;;
list) [[ -e crashed ]] && pid=- || pid=77
    [[ -e loaded-local.fleet-atc ]] && printf '%s\t0\t%s\n' - local.fleet-atc.watchdog $pid local.fleet-atc; exit 0;;
bootstrap) job=loaded-$(basename "$3" .plist); [[ -e $3 && ! -e $job ]] || exit 5; touch "$job";;
bootout) rm "$job" || exit 3;;
kill) [[ -e loaded-local.fleet-atc && ! -e crashed ]] || exit 3;;
kickstart) [[ -e loaded-local.fleet-atc ]] || exit 3; rm -f crashed;;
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
    assert_eq!(calls(), "enable bootstrap enable bootstrap kickstart");
    launchd.start(false).await.unwrap();
    assert_eq!(calls(), "kill kickstart");
    // As after a mistake in the policy, which has now been put right.
    lab.write("shims/crashed", "");
    launchd.start(false).await.unwrap();
    assert_eq!(calls(), "kickstart");
    launchd.start(true).await.unwrap();
    assert_eq!(calls(), "bootout bootout enable bootstrap enable bootstrap kickstart");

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
