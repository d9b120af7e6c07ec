//! A FIFO, a socket, a device or a directory where a file should be.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use nix::sys::stat::Mode;
use regex::Regex;
use serde_json::json;

use crate::support::isolate::{atc_bin, repo};
use crate::support::{Lab, QUICK, Ran, until};

const POLICY: &str = ".config/fleet-atc/policy.toml";
const THREAD: &str = "01a2d507-85fd-7cf2-b85c-a7413f5b4c8b";

/// A path that nothing has, in a directory that is there.
fn vacant(lab: &Lab, path: &str) -> PathBuf {
    let path = lab.write(path, "");
    fs::remove_file(&path).unwrap();
    path
}

fn fifo(lab: &Lab, path: &str) -> PathBuf {
    let path = vacant(lab, path);
    nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
    path
}

/// With `$0` for the binary.
#[track_caller]
fn shell(lab: &Lab, line: &str) -> Ran {
    let ran = Ran::of(lab.command("timeout").args(["60", "bash", "-c", line]).arg(atc_bin()));
    assert_ne!(ran.code, 124, "{line} hangs");
    ran
}

#[test]
fn a_policy_that_is_no_file_is_an_error_and_one_from_the_shell_is_read() {
    type Make = fn(&Path);
    let kinds: [(&str, Make); 4] = [
        ("a FIFO", |path| nix::unistd::mkfifo(path, Mode::S_IRWXU).unwrap()),
        ("a socket", |path| drop(UnixListener::bind(path).unwrap())),
        ("a device", |path| symlink("/dev/zero", path).unwrap()),
        ("a directory", |path| fs::create_dir(path).unwrap()),
    ];
    for (what, make) in kinds {
        let lab = Lab::new();
        make(&vacant(&lab, POLICY));
        for verb in ["policy check", &format!("policy check ~/{POLICY}"), "cost", "run", "doctor"] {
            let ran = shell(&lab, &format!("$0 {verb}"));
            assert!(ran.code != 0 && (ran.out + &ran.err).contains(what), "{verb}: {what}");
        }
        shell(&lab, "$0 status");
    }
    let (lab, policy) = (Lab::new(), "echo recover.max_retries = 77");
    for line in [
        format!("$0 policy show --policy <(sleep 0.2; {policy})"),
        format!("{policy} | $0 policy show --policy /dev/stdin"),
    ] {
        assert!(shell(&lab, &line).out.contains("max_retries = 77"), "{line}");
    }
    assert_eq!(shell(&lab, "$0 policy check /dev/null").code, 0);
}

#[test]
fn fifos_among_the_agents_files_hang_nothing_and_the_budget_holds() {
    let lab = Lab::new();
    let mut session = lab.stand_in("api");
    let logs = [
        ".claude/projects/-src-app/other.jsonl",
        ".claude/projects/-src-app/agent-1.jsonl",
        &format!(".codex/sessions/2027/01/02/rollout-2027-01-02T06-00-00-{THREAD}.jsonl"),
        ".copilot/session-state/one/events.jsonl",
        ".gemini/tmp/app/chats/session-2027-01-02T06-00-c3dae246.jsonl",
        ".gemini/tmp/app/chats/session-2027-01-02T06-00-c3dae247.json",
    ];
    for log in logs {
        let path = fifo(&lab, log);
        let ran = shell(&lab, "$0 cost");
        assert!(
            ran.code == 0 && ran.err.contains(&format!("{log} is not counted: it is a FIFO")),
            "{ran:?}"
        );
        fs::remove_file(path).unwrap();
    }
    let others = [
        ".claude/settings.json",
        ".claude/sessions/1.json",
        ".claude/jobs/j1/state.json",
        ".gemini/tmp/app/.project_root",
        ".agents-in-a-box/sessions.json",
        ".claude-peers.db",
        ".openfleet/current",
        ".local/state/fleet-atc/meter.db-wal",
        ".local/state/fleet-atc/state.spare",
        ".local/state/fleet-atc/watchdog.json",
        "secret",
    ];
    logs.iter().for_each(|path| drop(fifo(&lab, path)));
    let daemon = lab.start(QUICK);
    lab.until_logged("is not counted: it is a FIFO");
    drop(daemon);
    others.iter().for_each(|path| drop(fifo(&lab, path)));
    let _daemon =
        lab.start(&format!("{QUICK}[[channel]]\nkind = 'webhook'\nurl = {{ file = '~/secret' }}"));
    for verb in ["status", "cost", "doctor", "report", "hooks status", "fleet tree", "watchdog"] {
        shell(&lab, &format!("$0 {verb}"));
    }
    assert!(shell(&lab, "$0 hooks install").err.contains("it is a FIFO"));

    lab.ok(&["limit", "--budget", "500 tokens"]);
    let usage = json!({"input_tokens": 900, "output_tokens": 100});
    let message =
        json!({"id": "m1", "role": "assistant", "model": "m", "content": [], "usage": usage});
    session.append(format!(
        "{}\n",
        json!({"type": "assistant", "timestamp": jiff::Timestamp::now(), "message": message})
    ));
    session.status("idle");
    until("the budget", || lab.needs().iter().any(|need| need["kind"] == "budget"));
    lab.until_logged("secret cannot be read: it is a FIFO");
}

#[test]
fn state_that_is_no_file_is_an_error() {
    for name in ["state.db", "state.db-wal", "lock"] {
        let lab = Lab::new();
        fifo(&lab, &format!(".local/state/fleet-atc/{name}"));
        let ran = shell(&lab, "$0 run");
        assert!(ran.code != 0 && ran.err.contains(name) && ran.err.contains("a FIFO"), "{ran:?}");
        shell(&lab, "$0 status; $0 log; $0 pause");
    }
}

#[test]
fn only_one_module_opens_files_for_reading() {
    let direct = Regex::new(r"\bFile::open\(|\bfs::read(_to_string)?\(").unwrap();
    for entry in walkdir::WalkDir::new(repo().join("src")).into_iter().flatten() {
        let path = entry.path();
        let is_exempt = ["host/file.rs", "process/linux.rs", "recordings.rs"]
            .iter()
            .any(|it| path.ends_with(it));
        let text = fs::read_to_string(path).unwrap_or_default();
        let code = text.split("#[cfg(test)]\nmod tests").next().unwrap();
        assert!(is_exempt || !direct.is_match(code), "{} should use host::file", path.display());
    }
}

#[test]
fn only_one_module_starts_programs() {
    for entry in walkdir::WalkDir::new(repo().join("src")).into_iter().flatten() {
        let path = entry.path();
        let text = fs::read_to_string(path).unwrap_or_default();
        let code = text.split("#[cfg(test)]\nmod tests").next().unwrap();
        let is_helper = path.ends_with("host/run.rs");
        assert_eq!(code.contains("Command::new"), is_helper, "{}: use host::run", path.display());
    }
}
