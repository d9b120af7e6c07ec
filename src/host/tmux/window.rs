//! Starts a program in a new window, with no shell between.

use std::path::Path;

use super::{Error, call};
use crate::model::{Launch, PaneRef};

/// The window goes in the session of `near`, or in the server's latest one if that pane has gone.
pub async fn open_window(near: &PaneRef, launch: &Launch) -> Result<(), Error> {
    let asked = call(
        &near.socket,
        &["display-message", "-p", "-t", &near.id.to_string(), "#{session_id}"],
        b"",
    )
    .await?;
    let session = Some(asked.text.trim()).filter(|id| id.starts_with('$'));
    let place = session.into_iter().flat_map(|id| ["-t".into(), format!("{id}:")]);
    start(&near.socket, ["new-window".into()].into_iter().chain(place).collect(), launch)
        .await
        .map(drop)
}

/// The window goes in the session of this name, which is made if need be. The server has to be up.
pub async fn open_session(socket: &Path, name: &str, launch: &Launch) -> Result<PaneRef, Error> {
    let exists =
        call(socket, &["has-session", "-t", &format!("={name}")], b"").await?.error.is_none();
    let verb = match exists {
        true => ["new-window", "-t", &format!("={name}:")].map(String::from).into(),
        false => ["new-session", "-x", "120", "-y", "50", "-s", name].map(String::from).into(),
    };
    let id = start(socket, verb, launch).await?.try_into().map_err(Error::Failed)?;
    Ok(PaneRef { socket: socket.into(), id })
}

/// Returns the new pane's id.
async fn start(socket: &Path, mut words: Vec<String>, launch: &Launch) -> Result<String, Error> {
    let cwd = launch.cwd.to_string_lossy().replace('#', "##");
    words.extend(["-d", "-P", "-F", "#{pane_id}", "-c", &cwd].map(String::from));
    words.extend(
        launch
            .environment
            .iter()
            .flat_map(|(name, value)| ["-e".into(), format!("{name}={value}")]),
    );
    // tmux gives a new window its caller's PATH, whatever -e says.
    let path = launch
        .environment
        .iter()
        .find(|(name, _)| name == "PATH")
        .map(|(_, path)| format!("PATH={path}"));
    words.extend(
        ["--".into(), "/usr/bin/env".into()]
            .into_iter()
            .chain(path)
            .chain(launch.words.iter().cloned()),
    );
    // On standard input, the environment shows in no process list.
    let script = words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ");
    let output = call(socket, &["source-file", "-"], script.as_bytes()).await?;
    output.error.map_or(Ok(output.text.trim().to_owned()), Err)
}

/// One word for tmux's parser, with every sign that could mean something written in octal.
fn quoted(word: &str) -> String {
    let escape = |c: char| {
        if c.is_ascii() && !c.is_ascii_alphanumeric() {
            format!("\\{:03o}", c as u8)
        } else {
            c.to_string()
        }
    };
    format!("\"{}\"", word.chars().map(escape).collect::<String>())
}
