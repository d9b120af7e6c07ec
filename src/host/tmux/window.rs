//! Starts a program in a new window, with no shell between.

use std::path::Path;

use itertools::Itertools;

use super::{Error, call, checked};
use crate::model::{Launch, PaneRef};

/// The window goes in the session of `near`, or in the server's latest one if that pane has gone.
pub async fn open_window(near: &PaneRef, launch: &Launch) -> Result<(), Error> {
    let args = ["display-message", "-p", "-t", &near.id.to_string(), "#{session_id}"];
    let session = call(&near.socket, &args, "").await?.out.trim().to_owned() + ":";
    let verb: &[&str] =
        if session.starts_with('$') { &["new-window", "-t", &session] } else { &["new-window"] };
    start(&near.socket, verb, launch).await.map(drop)
}

/// The window goes in the session of this name, which is made if need be. The server has to be up.
pub async fn open_session(socket: &Path, name: &str, launch: &Launch) -> Result<PaneRef, Error> {
    let exists = call(socket, &["has-session", "-t", &format!("={name}")], "").await?;
    let verb: &[&str] = match exists.status.success() {
        true => &["new-window", "-t", &format!("={name}:")],
        false => &["new-session", "-x", "120", "-y", "50", "-s", name],
    };
    let id = start(socket, verb, launch).await?.try_into().map_err(Error::Failed)?;
    Ok(PaneRef { socket: socket.into(), id })
}

/// Returns the new pane's id.
async fn start(socket: &Path, verb: &[&str], launch: &Launch) -> Result<String, Error> {
    let cwd = launch.cwd.to_string_lossy().replace('#', "##");
    let settings =
        Vec::from_iter(launch.environment.iter().map(|(name, value)| format!("{name}={value}")));
    let mut words = [verb, &["-d", "-P", "-F", "#{pane_id}", "-c", &cwd]].concat();
    words.extend(settings.iter().flat_map(|setting| ["-e", setting]));
    // tmux gives a new window its caller's PATH, whatever -e says.
    let path = settings.iter().find(|setting| setting.starts_with("PATH="));
    words.extend(["--", "/usr/bin/env"]);
    words.extend(path.into_iter().chain(&launch.words).map(String::as_str));
    // On standard input, the environment shows in no process list.
    let script = words.into_iter().map(quoted).join(" ");
    Ok(checked(call(socket, &["source-file", "-"], &script).await?)?.trim().to_owned())
}

/// One word for tmux's parser, with every sign that could mean something written in octal.
fn quoted(word: &str) -> String {
    let escape = |c: char| match c.is_ascii() && !c.is_ascii_alphanumeric() {
        true => format!("\\{:03o}", c as u8),
        false => c.to_string(),
    };
    format!("\"{}\"", word.chars().map(escape).collect::<String>())
}
