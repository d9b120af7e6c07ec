//! Starts a program in a new window, with no shell between.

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
    let mut words = vec![
        "new-window".to_owned(),
        "-d".into(),
        "-c".into(),
        launch.cwd.to_string_lossy().replace('#', "##"),
    ];
    words.extend(session.into_iter().flat_map(|id| ["-t".into(), format!("{id}:")]));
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
    call(&near.socket, &["source-file", "-"], script.as_bytes()).await?.error.map_or(Ok(()), Err)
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
