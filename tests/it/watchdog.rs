//! The watchdog, run by hand beside a daemon in the foreground.

use nix::sys::signal::Signal;

use crate::support::{Lab, Ran, Receiver};

#[test]
fn pages_once_for_a_frozen_daemon_and_pings_only_while_all_is_well() {
    let (lab, hook, dead_man) = (Lab::new(), Receiver::start(), Receiver::start());
    let daemon = lab.start(&format!("watchdog.ping_url = '{}'\n{}", dead_man.url, hook.channel()));
    assert_eq!(lab.ok(&["watchdog", "--quiet"]), "");
    assert_eq!((hook.posts().len(), dead_man.posts().len()), (0, 1));

    daemon.signal(Signal::SIGSTOP);
    lab.ok(&["watchdog"]);
    assert!(lab.ok(&["watchdog"]).contains("Still down"));
    let page = hook.until_post(0);
    assert!(
        page["kind"] == "daemon" && page["text"].as_str().unwrap().contains("did not answer"),
        "{page}"
    );
    assert_eq!(dead_man.posts().len(), 1);

    daemon.signal(Signal::SIGCONT);
    lab.ok(&["watchdog"]);
    lab.ok(&["watchdog"]);
    assert_eq!(hook.types(), ["need.opened", "notice"]);
    assert_eq!(dead_man.posts().len(), 3);
}

#[test]
fn a_page_that_fails_is_sent_again_under_the_same_id_and_only_where_it_failed() {
    let (lab, flaky, well) = (Lab::new(), Receiver::start(), Receiver::start());
    flaky.answer(["503 Busy\r\nretry-after: 30"]);
    lab.policy(&(flaky.channel() + &well.channel()));
    lab.write(".local/state/fleet-atc/state.db", "not a database");
    let first = lab.run(&["watchdog"]);
    assert!(first.code == 1 && first.err.contains("503"), "{first:?}");
    lab.ok(&["watchdog"]);
    lab.ok(&["watchdog"]);
    let posts = flaky.posts();
    assert_eq!((posts.len(), well.posts().len()), (2, 1));
    assert_eq!(posts[0].headers["webhook-id"], posts[1].headers["webhook-id"]);
}

#[test]
fn a_daemon_that_is_back_at_the_second_look_is_not_paged() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let state =
        lab.write(".local/state/fleet-atc/watchdog.json", "").with_file_name("control.sock");
    lab.policy(&hook.channel());
    // The first look meets a socket that hangs up, as a dying daemon's does.
    let dying = std::os::unix::net::UnixListener::bind(state).unwrap();
    let mut command = lab.atc();
    let watchdog = std::thread::spawn(move || Ran::of(command.arg("watchdog")));
    drop(dying.accept());
    let _daemon = lab.start(&hook.channel());
    assert_eq!(watchdog.join().unwrap().out, "The daemon is at work.\n");
    assert!(hook.posts().is_empty());
}

#[test]
fn a_policy_file_that_has_gone_missing_does_not_silence_it() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let daemon = lab.start(&hook.channel());
    lab.ok(&["watchdog"]);
    std::fs::remove_file(lab.policy("")).unwrap();
    lab.ok(&["watchdog"]);
    drop(daemon);
    lab.ok(&["watchdog"]);
    assert_eq!(hook.types(), ["need.opened"]);
}

#[test]
fn a_daemon_that_keeps_restarting_is_paged_once() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let mut daemon = lab.start(&hook.channel());
    for restarts in [0, 2, 6, 6, 0] {
        for _ in 0..restarts {
            drop(daemon);
            daemon = lab.start(&hook.channel());
            lab.ok(&["status"]);
        }
        lab.ok(&["watchdog"]);
    }
    assert!(hook.until_post(0)["text"].as_str().unwrap().contains("keeps restarting"));
    assert_eq!(hook.types(), ["need.opened", "notice"]);
}
