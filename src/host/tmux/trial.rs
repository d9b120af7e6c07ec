//! Tries the guard on a tmux server of its own, so that nobody's pane is typed into.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{Capture, Guard, TIMEOUT, ask, capture, holds, paste, socket_dir};
use crate::model::PaneRef;

/// The last three end as rows do that tmux cuts short on macOS.
const ROWS: [&str; 4] = ["plain #{text}, with signs;", " 1. Voilà", "Done ✅", "❯\u{a0}"];
const TEXT: &str = "pasted";
/// The terminal echoes what is pasted. The server ends with its one pane, even if we are killed.
/// The last word keeps the shell from becoming `sleep`, which the guard would take for a change.
const SCRIPT: &str = r#"printf %s "$1"; sleep 60; exit"#;

/// The error says what the guard got wrong.
pub async fn try_guard() -> Result<()> {
    // Beside the user's sockets and not among them, where a daemon would find it.
    let sockets = socket_dir();
    let mut builder = tempfile::Builder::new();
    let dir = builder.prefix("fleet-atc-").tempdir_in(sockets.parent().unwrap_or(&sockets));
    let dir = dir.context("there is no place for a trial server")?;
    let socket = dir.path().join("trial");
    let tried = on_server(&socket).await;
    let _ = ask(&socket, &["kill-server"]).await;
    tried
}

async fn on_server(socket: &Path) -> Result<()> {
    let start = ["-f", "/dev/null", "new-session", "-dPF", "#{pane_id}", "-x", "60", "-y", "10"];
    let rows = ROWS.join("\n");
    let id = ask(socket, &[&start[..], &["/bin/sh", "-c", SCRIPT, "sh", &rows]].concat()).await?;
    let id = id.trim().to_owned().try_into().ok().context("tmux started no trial pane")?;
    let pane = &PaneRef { socket: socket.into(), id };
    let seen = until(pane, |it| shows(it, ROWS[3])).await?;
    let guard =
        |seen: &Capture, blocker| Guard::new(seen, 0..ROWS.len(), Option::into_iter(blocker));

    for (index, row) in ROWS.iter().enumerate() {
        let alone = Guard::new(&seen, index..index + 1, std::iter::empty());
        ensure!(holds(pane, &alone).await?, "tmux does not find the row {row:?} on its screen");
        let mut other = seen.clone();
        other.screen.rows[index].text.insert(0, 'x');
        ensure!(!holds(pane, &guard(&other, None)).await?, "tmux finds a row that is not there");
    }
    let is_missed = holds(pane, &guard(&seen, Some(r"^ [0-9]+\. "))).await?;
    ensure!(!is_missed, "tmux overlooks a dialog on its screen");
    let is_pasted = paste(pane, TEXT, &guard(&seen, Some("^ *No such dialog"))).await?;
    ensure!(is_pasted, "tmux refuses to paste into a pane that has not changed");
    until(pane, |it| shows(it, TEXT)).await?;
    ensure!(!holds(pane, &guard(&seen, None)).await?, "tmux overlooks text in the input box");
    Ok(())
}

fn shows(capture: &Capture, text: &str) -> bool {
    capture.screen.lines().any(|row| row.contains(text))
}

async fn until(pane: &PaneRef, is_ready: impl Fn(&Capture) -> bool) -> Result<Capture> {
    let began = Instant::now();
    loop {
        let seen = capture(pane).await?;
        if is_ready(&seen) {
            return Ok(seen);
        }
        ensure!(began.elapsed() < TIMEOUT.std(), "the trial pane does not show what it was given");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
