//! Runs a test again in namespaces of its own. There it has no network but loopback, sees no
//! process of the machine's, and leaves none behind.

use std::cell::Cell;
use std::ffi::OsString;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::RwLock;

use super::Lab;
use super::agent::claude_bin;

const INSIDE: &str = "FLEET_ATC_TEST_INSIDE";
/// These two choose the tmux of every lab. `tests/lab/with-tmux.sh` explains them.
const TMUX: &str = "FLEET_ATC_TEST_TMUX";
const LIBC: &str = "FLEET_ATC_TEST_LIBC";

/// Shared by the tests that run agents, but for one that needs the cores to itself.
static MACHINE: RwLock<()> = RwLock::new(());

thread_local!(static IS_ALONE: Cell<bool> = const { Cell::new(false) });

/// For a test whose claim is in seconds, which would otherwise be about the load of the others.
pub fn alone_in_lab<F: FnOnce(&Lab)>(body: F) {
    IS_ALONE.set(true);
    in_lab(body);
}

/// The test is the function that calls this.
pub fn in_lab<F: FnOnce(&Lab)>(body: F) {
    let test = test_name::<F>();
    isolated(&["--exact", test, "--nocapture", "--include-ignored"], test, || {
        // Linux shares a core out among sessions, and each pane is one. In the test runner's, the daemons
        // of all the tests would have one share between them.
        nix::unistd::setsid().unwrap();
        body(&Lab::new());
    });
}

/// The same, on a tmux that searches a pane as it does on macOS.
pub fn in_lab_as_on_macos<F: FnOnce(&Lab)>(body: F) {
    if is_inside() { in_lab(body) } else { again_as_on_macos(test_name::<F>(), "macos") }
}

/// Runs the test of this name on a recent tmux, as Homebrew has, with this part of macOS's C library.
pub fn again_as_on_macos(test: &str, libc: &str) {
    let tmux = repo().join("target/tools/tmux/bin/tmux");
    if !tmux.exists() || which::which("cc").is_err() {
        return skip(test, "it needs cc, and the tmux that tests/run.sh installs under target/");
    }
    with_tmux(test, &[(TMUX, tmux.into()), (LIBC, libc.into())], |command, _| {
        command.arg(std::env::current_exe().unwrap()).args(["--exact", test, "--nocapture"]);
    });
}

/// That of the test in which this closure is written.
pub fn test_name<F>() -> &'static str {
    std::any::type_name::<F>().trim_end_matches("::{{closure}}").split_once("::").unwrap().1
}

/// Runs `body` in a copy of this program that is started with `args`.
pub fn isolated(args: &[&str], name: &str, body: impl FnOnce()) {
    if is_inside() {
        return finish(body);
    }
    again(name, |command, _| {
        command.arg(std::env::current_exe().unwrap()).args(args);
    });
}

pub fn is_inside() -> bool {
    std::env::var_os(INSIDE).is_some()
}

/// The last line shows the process outside that the body has run to its end.
pub fn finish(body: impl FnOnce()) {
    body();
    println!("{INSIDE}");
}

/// `program` adds the words to run inside the namespaces, given the scratch directory.
pub fn again(name: &str, program: impl FnOnce(&mut Command, &Path)) {
    let chosen = [TMUX, LIBC].into_iter().filter_map(|it| Some((it, std::env::var_os(it)?)));
    with_tmux(name, &Vec::from_iter(chosen), program);
}

fn with_tmux(name: &str, chosen: &[(&str, OsString)], program: impl FnOnce(&mut Command, &Path)) {
    if let Some(lack) = lack() {
        return skip(name, &lack);
    }
    let is_alone = IS_ALONE.take();
    let _turn = (is_alone.then(|| MACHINE.write()), (!is_alone).then(|| MACHINE.read()));
    // It is removed from out here, once no agent is left to write into it.
    let scratch = tempfile::tempdir_in("/tmp").unwrap();
    let mut command = unshare();
    let tmux_files = (!chosen.is_empty()).then(|| tempfile::tempdir_in("/tmp").unwrap());
    if let Some(dir) = &tmux_files {
        // The systemd tests have a second user.
        std::fs::set_permissions(dir, Permissions::from_mode(0o755)).unwrap();
        command.envs(chosen.to_vec()).arg(repo().join("tests/lab/with-tmux.sh")).arg(dir.path());
    }
    program(command.env(INSIDE, scratch.path()), scratch.path());
    let output = command.output().unwrap();
    let (out, err) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    if !output.status.success() || !out.contains(INSIDE) {
        // The cause comes again at the end, which is the part of a long output that gets read.
        let cause = err.lines().skip_while(|line| !line.contains("panicked at")).take(3);
        eprintln!("{out}\n{err}\n{}", Vec::from_iter(cause).join("\n"));
        std::panic::resume_unwind(Box::new(()));
    }
    print!("{}", out.replace(&format!("{INSIDE}\n"), ""));
}

/// The checkout, and the binary under test. Another user finds them in other places.
pub fn repo() -> PathBuf {
    std::env::var_os("FLEET_ATC_TEST_REPO").map_or(env!("CARGO_MANIFEST_DIR").into(), PathBuf::from)
}

pub fn atc_bin() -> PathBuf {
    std::env::var_os("FLEET_ATC_TEST_BIN")
        .map_or(env!("CARGO_BIN_EXE_fleet-atc").into(), PathBuf::from)
}

/// `cargo test` builds it, unless it is told to build only some targets.
pub fn demo_bin() -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_fleet-atc")).with_file_name("examples/demo");
    assert!(path.exists(), "run `cargo build --example demo` first");
    path
}

/// Where a lab's files go. Socket paths must be short, which a `TMPDIR` need not be.
pub fn scratch() -> PathBuf {
    std::env::var_os(INSIDE).map_or("/tmp".into(), PathBuf::from)
}

/// The shell stays as process 1, to reap whatever is orphaned. All of it ends with the test runner.
fn unshare() -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "unshare"]);
    if !nix::unistd::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    command.args(["--net", "--pid", "--mount-proc", "--fork", "--kill-child", "bash", "-c"]);
    command.args([r#"PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && "$@"; exit $?"#, "init"]);
    command
}

fn lack() -> Option<String> {
    let absent = ["tmux", "python3", "unshare", "dbus-daemon"]
        .into_iter()
        .find(|tool| which::which(tool).is_err());
    if let Some(tool) = absent {
        Some(format!("{tool} is not installed"))
    } else if !["claude", "codex", "copilot", "gemini"]
        .iter()
        .all(|cli| claude_bin().with_file_name(cli).exists())
    {
        Some("the agent CLIs are not installed under target/; tests/run.sh installs them".into())
    } else if !super::ntfy::bin().exists() {
        Some("ntfy is not installed under target/; tests/run.sh installs it".into())
    } else if !["nats-server", "sshd"].iter().all(|it| super::hosts::unpacked(it).exists()) {
        Some("nats-server and sshd are not under target/; tests/run.sh puts them there".into())
    } else if !unshare().arg("true").output().is_ok_and(|output| output.status.success()) {
        Some("this user cannot make a network namespace".into())
    } else {
        None
    }
}

/// Written past the test runner's capture, so that it is seen.
pub fn skip(name: &str, why: &str) {
    assert!(!std::env::var("CI").is_ok_and(|ci| ci == "true"), "{name} cannot run: {why}");
    std::io::stderr().write_all(format!("SKIPPED {name}: {why}\n").as_bytes()).unwrap();
}
