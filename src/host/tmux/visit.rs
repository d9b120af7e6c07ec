//! Takes a person to a pane.

use super::{Error, ask, socket_of};
use crate::host::run;
use crate::model::PaneRef;

/// Whether this process runs under the pane's own server.
pub fn is_near(pane: &PaneRef) -> bool {
    let ours = std::env::var("TMUX").ok().and_then(|it| socket_of(&it)?.canonicalize().ok());
    ours.as_ref() == Some(&pane.socket)
}

/// Moves the client that shows this process.
pub async fn switch_to(pane: &PaneRef) -> Result<(), Error> {
    ask(&pane.socket, &["switch-client", "-t", &pane.id.to_string()]).await.map(drop)
}

/// Gives this terminal to a new client, until that detaches.
pub fn attach_to(pane: &PaneRef) -> Result<(), Error> {
    let mut command = run::interactive("tmux");
    command.arg("-S").arg(&pane.socket).args(["attach-session", "-t", &pane.id.to_string()]);
    match command.env_remove("TMUX").status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Error::Failed(status.to_string())),
        Err(error) => Err(Error::Failed(error.to_string())),
    }
}
