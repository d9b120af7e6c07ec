//! Starts a tmux server, which is done only for a brain.

use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;

use super::{Error, TIMEOUT, call};
use crate::host::file;

/// A server with no session exits, so this one holds it until a real one is there.
const PLACEHOLDER: &str = "fleet-atc-starting";
/// Every later pane inherits the server's environment, so it gets no more than these.
const VARIABLES: [&str; 9] = [
    "HOME",
    "PATH",
    "LANG",
    "SHELL",
    "USER",
    "TZ",
    "TMUX_TMPDIR",
    "XDG_CONFIG_HOME",
    "XDG_RUNTIME_DIR",
];

pub async fn ensure_server(socket: &Path) -> Result<(), Error> {
    if call(socket, &["has-session"], b"").await?.error.is_none() {
        return Ok(());
    }
    let failed =
        |error: std::io::Error| Error::Failed(format!("no server could be started: {error}"));
    socket.parent().map_or(Ok(()), file::private_dir).map_err(failed)?;
    let tmux = which::which("tmux").map_err(|_| Error::NotInstalled)?;
    let variables = VARIABLES.iter().filter_map(|name| Some((name, std::env::var(name).ok()?)));
    // A server that a service starts dies with that service, unless it gets a unit of its own.
    let mut command = if is_in_user_service() {
        let mut command = Command::new("systemd-run");
        command.args(["--user", "--quiet", "--collect", "-p", "Type=forking"]);
        command.args(variables.map(|(name, value)| format!("--setenv={name}={value}"))).arg(tmux);
        command
    } else {
        let mut command = Command::new(tmux);
        command.env_clear().envs(variables);
        command
    };
    command.arg("-u").arg("-S").arg(socket).args([
        "new-session",
        "-d",
        "-s",
        PLACEHOLDER,
        "sleep 20",
    ]);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(TIMEOUT * 4, output)
        .await
        .map_err(|_| Error::Hung)?
        .map_err(failed)?;
    let complaint = || Error::Failed(String::from_utf8_lossy(&output.stderr).trim().into());
    output.status.success().then_some(()).ok_or_else(complaint)
}

/// Ends the session that `ensure_server` may have made.
pub async fn release_server(socket: &Path) {
    let _ = call(socket, &["kill-session", "-t", &format!("={PLACEHOLDER}")], b"").await;
}

/// The manager tells a service's own process its pid, which a shell started by one does not have.
fn is_in_user_service() -> bool {
    std::env::var("SYSTEMD_EXEC_PID").is_ok_and(|pid| pid == std::process::id().to_string())
        && std::env::var_os("MANAGERPID").is_some()
}
