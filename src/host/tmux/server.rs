//! Starts a tmux server, for a brain or for a session whose own has gone.

use std::path::Path;

use super::{Error, ask, call, checked};
use crate::host::{file, run};
use crate::model::Span;

const STARTS_WITHIN: Span = Span::secs(20);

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
    if call(socket, &["has-session"], "").await?.status.success() {
        return Ok(());
    }
    let failed = |error| Error::Failed(format!("no server could be started: {error}"));
    socket.parent().map_or(Ok(()), file::private_dir).map_err(failed)?;
    let tmux = which::which("tmux").map_err(|_| Error::NotInstalled)?;
    let variables = VARIABLES.iter().filter_map(|name| Some((name, std::env::var(name).ok()?)));
    // A server that a service starts dies with that service, unless it gets a unit of its own.
    let mut command = if is_in_user_service() {
        let mut command = run::command("systemd-run");
        command.args(["--user", "--quiet", "--collect", "-p", "Type=forking"]);
        command.args(variables.map(|(name, value)| format!("--setenv={name}={value}"))).arg(tmux);
        command
    } else {
        let mut command = run::command(tmux);
        command.env_clear().envs(variables);
        command
    };
    command.arg("-u").arg("-S").arg(socket);
    command.args(["new-session", "-d", "-s", PLACEHOLDER, "sleep 20"]);
    match run::output(&mut command, STARTS_WITHIN).await {
        Ok(output) => checked(output).map(drop),
        Err(run::Error::Io(error)) => Err(failed(error)),
        Err(_) => Err(Error::Hung),
    }
}

/// Ends the session that `ensure_server` may have made.
pub async fn release_server(socket: &Path) {
    let _ = ask(socket, &["kill-session", "-t", &format!("={PLACEHOLDER}")]).await;
}

/// The manager tells a service's own process its pid, which a shell started by one does not have.
fn is_in_user_service() -> bool {
    std::env::var("SYSTEMD_EXEC_PID").is_ok_and(|pid| pid == std::process::id().to_string())
        && std::env::var_os("MANAGERPID").is_some()
}
