//! The verbs, as a person or a script meets them.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::support::{Daemon, Lab, QUICK, Ran, Receiver, bash, in_lab, overloaded, until};

#[test]
fn reading_verbs_work_with_no_daemon_say_so_and_write_nothing() {
    let lab = Lab::new();
    let session = lab.stand_in("api");
    session.fail("Invalid API key");
    for verb in [&["status"][..], &["standup"], &["needs"], &["explain", "api"], &["log"]] {
        let ran = lab.run(verb);
        assert!(ran.code == 0 && ran.err.contains("No daemon is running"), "{ran:?}");
    }
    let status = lab.json(&["status"]);
    assert_eq!(status["daemon"], json!({"running": false, "last_scan": null}));
    for (key, value) in [
        ("engine", json!("claude-code")),
        ("pid", json!(session.pid)),
        ("cwd", json!("/src/app")),
        ("state", json!("error")),
        ("fault", json!("auth")),
        ("retries", json!(0)),
    ] {
        assert_eq!(status["sessions"][0][key], value);
    }
    assert!(lab.ok(&["explain", "api"]).contains("auth by the wording \"invalid api key\""));
    assert_eq!(lab.run(&["send", "api", "hello"]).code, 3);
    assert!(!lab.home().join(".local").exists());
    assert!(lab.run(&["cost"]).err.contains("No daemon is running"));
}

#[test]
fn a_session_is_named_in_any_way_but_an_ambiguous_one() {
    let lab = Lab::new();
    let sessions = ["api", "twin", "twin"].map(|name| lab.stand_in(name));
    let id = sessions[0].registry["sessionId"].as_str().unwrap();
    let key = lab.json(&["explain", "api"])["key"].as_str().unwrap().to_owned();
    for way in ["API", &key, id, &id[..8]] {
        assert_eq!(lab.json(&["explain", way])["id"], id);
    }
    let ambiguous = lab.run(&["explain", "twin"]);
    assert_eq!((ambiguous.code, ambiguous.err.matches("twin  /src/app").count()), (2, 2));
    assert_eq!(lab.run(&["explain", "nobody"]).code, 3);
    assert_eq!(lab.run(&["pause", ""]).code, 3);
    assert_eq!(lab.run(&["pause", "--for", "soon"]).code, 2);
}

#[test]
fn a_pause_made_with_no_daemon_holds_until_it_is_lifted() {
    in_lab(|lab| {
        let (paused, other) = (lab.claude("paused"), lab.claude("other"));
        lab.ok(&["pause", &paused.pane]);
        let _daemon = lab.start(QUICK);
        paused.go([overloaded(1)]);
        lab.until_need("while it is paused");
        other.go([overloaded(1)]);
        other.until_request(1);
        assert_eq!(paused.prompts(), ["go"]);
        lab.ok(&["pause", "paused", "--for", "1s"]);
        paused.until_request(1);
    });
}

#[test]
fn an_agent_may_send_and_read_and_nothing_else() {
    in_lab(|lab| {
        let (agent, peer) =
            (lab.claude_with("api", &["--allowedTools", "Bash"], &[]), lab.claude("peer"));
        let _daemon = lab.start(QUICK);
        let verbs = "'pause' 'resume' 'away' 'back' 'limit --clear' 'limit --until 1h' 'stop peer' 'service uninstall' 'send peer --raw x' 'status' 'send peer hello'";
        let atc = env!("CARGO_BIN_EXE_fleet-atc");
        // With its variables gone, only its ancestry gives it away.
        let script = lab.write(
            "try.sh",
            format!(
                "for v in {verbs}; do env -i HOME=$HOME {atc} $v &>/dev/null; echo -n $?; done"
            ),
        );
        agent.go([bash(&format!("bash {}", script.display()))]);
        agent.until_request(1);
        assert_eq!(agent.requests()[1]["tool_results"][0], "44444444400");
        peer.until_request(0);
        assert_eq!(peer.prompts(), ["[agent api] hello"]);

        let id = lab.until_state("api", "idle")["id"].clone();
        assert_eq!(
            Ran::of(lab.atc().env("CLAUDE_CODE_SESSION_ID", id.as_str().unwrap()).arg("pause"))
                .code,
            4
        );
        assert_eq!(
            Ran::of(lab.atc().env("CLAUDE_CODE_SESSION_ID", "unwatched").arg("pause")).code,
            0
        );
    });
}

#[test]
fn a_message_that_waits_too_long_becomes_a_need() {
    in_lab(|lab| {
        let mut session = lab.stand_in_pane("api", "true");
        session.status("busy");
        let _daemon = lab.start(&format!("{QUICK}[mailbox]\nexpire = '1s'"));
        assert!(lab.ok(&["send", "api", "hello"]).contains("the session is working"));
        lab.until_need("\"[person] hello\" did not arrive: it expired");
    });
}

#[test]
fn an_ignored_session_is_listed_and_otherwise_left_alone() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let (ignored, mut other) = (lab.stand_in("ignored"), lab.stand_in("other"));
    other.registry["cwd"] = "/src/application".into();
    other.status("idle");
    ignored.fail("Invalid API key");
    other.fail("Invalid API key");
    let _daemon =
        lab.start(&format!("{QUICK}{}[[rule]]\ncwd = '/src/app'\nignore = true", hook.channel()));
    assert_eq!(hook.until_post(0)["name"], "other");
    assert_eq!(lab.until_state("ignored", "error")["ignored"], true);
    assert_eq!((lab.needs().len(), lab.run(&["send", "ignored", "x"]).code), (1, 4));
}

#[test]
fn output_fits_the_terminal_and_cannot_drive_it() {
    let lab = Lab::new();
    let session = lab.stand_in(&format!("\x1b]0;title\x07{}", "日本語".repeat(20)));
    session.fail(&format!("Invalid API key \x1b[2J\u{9b}31m\r{}", "long ".repeat(50)));
    let _daemon = lab.start(QUICK);
    lab.until_need("Invalid API key");
    let table = Ran::of(lab.atc().env("COLUMNS", "60").arg("status")).out;
    assert!(table.contains("error") && table.lines().all(|line| line.width() <= 60), "{table}");
    let everything = table
        + &lab.ok(&["needs"])
        + &lab.ok(&["explain", "s1"])
        + &lab.ok(&["log"])
        + &lab.output();
    assert!(!everything.contains(|c: char| c.is_control() && c != '\n'));
}

#[test]
fn colour_is_for_a_terminal_that_has_not_said_no() {
    in_lab(|lab| {
        let session = lab.stand_in("api");
        session.fail("Invalid API key");
        let on_terminal = |no_color: &str| {
            let status = format!("{} status", env!("CARGO_BIN_EXE_fleet-atc"));
            Ran::of(lab.command("script").env("NO_COLOR", no_color).args([
                "-qc",
                &status,
                "/dev/null",
            ]))
            .out
        };
        assert!(on_terminal("").contains("\x1b["));
        assert!(on_terminal("1").contains("error") && !on_terminal("1").contains('\x1b'));
    });
}

#[test]
fn the_log_can_be_narrowed_and_followed() {
    let lab = Lab::new();
    let (api, _web) = (lab.stand_in("api"), lab.stand_in("web"));
    let _daemon = lab.start(QUICK);
    lab.until_state("web", "idle");
    let entries = lab.json(&["log", "--session", "api", "--since", "1h"])["log"].clone();
    assert_eq!(
        (&entries[0]["action"], &entries[1]["action"], &entries[2]),
        (&json!("found"), &json!("idle"), &json!(null))
    );
    assert_eq!(lab.json(&["log", "--since", "2999-01-01T00:00:00+01:00"])["log"], json!([]));
    assert!(lab.ok(&["log", "--since", "2020-01-01"]).contains("started"));
    assert_eq!(lab.run(&["log", "--since", "whenever"]).code, 2);

    let mut follower =
        Daemon(lab.atc().args(["log", "-f"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(follower.0.stdout.take().unwrap()).lines();
    lines.next();
    api.fail("Invalid API key");
    assert!(lines.any(|line| line.unwrap().contains("need-opened")));
}

#[test]
fn one_daemon_runs_at_a_time_and_ends_cleanly() {
    let lab = Lab::new();
    // Deeper than a socket's address can reach.
    let state = lab.home().join("deep ".repeat(30));
    let atc = |verb: &str| {
        let mut command = lab.atc();
        command.env("XDG_STATE_HOME", &state).args([verb, "--json"]);
        command
    };
    let mut daemon = lab.start_as(lab.atc().env("XDG_STATE_HOME", &state).arg("run"));
    let second = Ran::of(&mut atc("run"));
    assert!(second.code == 1 && second.err.contains("already running"), "{second:?}");
    assert!(Ran::of(&mut atc("status")).out.contains(r#""running":true"#));
    assert_eq!(state.join("fleet-atc").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    daemon.signal(Signal::SIGTERM);
    assert_eq!(daemon.until_exit(), Some(0));
    assert!(!state.join("fleet-atc/control.sock").exists());
}

#[test]
fn a_frozen_daemon_is_not_reported_as_running() {
    let lab = Lab::new();
    let daemon = lab.start(QUICK);
    lab.scan_for(0);
    daemon.signal(Signal::SIGSTOP);
    let ran = lab.run(&["status", "--json"]);
    assert!(
        ran.out.contains(r#""running":false"#) && ran.err.contains("did not answer"),
        "{ran:?}"
    );
}

#[test]
fn the_socket_refuses_another_user() {
    if !nix::unistd::geteuid().is_root() {
        return crate::support::skip(
            "the_socket_refuses_another_user",
            "only root can become another user",
        );
    }
    let lab = Lab::new();
    let _daemon = lab.start(QUICK);
    let socket = lab.home().join(".local/state/fleet-atc/control.sock");
    for path in socket.ancestors().take_while(|path| path.starts_with(lab.root())) {
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o777)).unwrap();
    }
    const CLIENT: &str = "import os, socket, sys
os.setuid(int(sys.argv[2])); s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1])
s.sendall(b'\"health\"\\n'); print(s.recv(200))";
    let ask = |uid| {
        Ran::of(std::process::Command::new("python3").args([
            "-c",
            CLIENT,
            socket.to_str().unwrap(),
            uid,
        ]))
        .out
    };
    assert!(ask("4242").contains("another user") && ask("0").contains("last_scan"));
}

#[test]
fn a_reload_takes_a_good_policy_and_keeps_the_old_one_over_a_bad() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let session = lab.stand_in("api");
    session.fail("The flux capacitor is cold");
    let daemon = lab.start(QUICK);
    assert_eq!(lab.sessions()[0]["fault"], "unknown");
    lab.policy(&format!(
        "{}[[wording]]\nfault = 'Billing'\ntext = ['FLUX * cold']",
        hook.channel()
    ));
    daemon.signal(Signal::SIGHUP);
    until("the wording", || lab.sessions()[0]["fault"] == "billing");
    hook.until_post(0);

    lab.policy("[recover]\nmax_retrys = 1");
    daemon.signal(Signal::SIGHUP);
    let notice = hook.until_post(1)["text"].to_string();
    assert!(
        notice.contains("policy.toml:2: unknown key `max_retrys`")
            && notice.contains("stays in force"),
        "{notice}"
    );
    assert!(lab.ok(&["status"]).contains("was not reloaded"));
    assert_eq!(lab.sessions()[0]["fault"], "billing");
}

#[test]
fn resuming_one_session_leaves_a_pause_on_all_others_and_on_new_ones() {
    let lab = Lab::new();
    let _known = ["one", "two"].map(|name| lab.stand_in(name));
    let paused =
        || ["one", "two", "new"].map(|name| lab.json(&["explain", name])["paused"] == true);
    lab.ok(&["pause"]);
    lab.ok(&["resume", "one"]);
    let _new = lab.stand_in("new");
    assert_eq!(paused(), [false, true, true]);
    lab.ok(&["pause"]);
    assert_eq!(paused(), [true; 3]);
    lab.ok(&["resume"]);
    assert_eq!(paused(), [false; 3]);
}

#[test]
fn prints_completions_and_man_pages() {
    let lab = Lab::new();
    let script = lab.write("completions", lab.ok(&["completions", "Bash"]));
    let complete = r#"source "$0"; COMP_WORDS=(fleet-atc report --ht); COMP_CWORD=2
        $(complete -p fleet-atc | grep -o '_fleet[a-z_-]*') fleet-atc --ht report; echo "${COMPREPLY[@]}""#;
    let ran = crate::support::Ran::of(lab.command("bash").args(["-c", complete]).arg(script));
    assert_eq!(ran.out.trim(), "--html", "{ran:?}");

    assert!(lab.ok(&["man"]).contains(".TH fleet-atc 1"));
    let dir = lab.home().join("man/man1");
    lab.ok(&["man", dir.to_str().unwrap()]);
    let page = std::fs::read_to_string(dir.join("fleet-atc-brain-setup.1")).unwrap();
    assert!(page.contains("Example"), "{page}");
}
