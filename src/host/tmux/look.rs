//! One pane as it is at this moment.

use std::os::unix::fs::MetadataExt;

use jiff::Timestamp;

use super::{Error, call};
use crate::host::screen::Screen;
use crate::model::PaneRef;

#[derive(Clone, Debug, PartialEq)]
pub struct Look {
    pub pid: i32,
    /// Copy mode or another one, in which tmux takes the keys for itself.
    pub in_mode: bool,
    /// Keys would go to the other panes of its window as well.
    pub synchronised: bool,
    pub input_off: bool,
    pub command: String,
    /// The access time of its terminal, which moves when a key is read, in steps of 8 s.
    pub input_at: Option<Timestamp>,
    pub screen: Screen,
}

pub async fn look(pane: &PaneRef) -> Result<Look, Error> {
    const FORMAT: &str = "#{pane_pid} #{pane_in_mode} #{pane_synchronized} #{pane_input_off} \
                          #{cursor_x} #{cursor_y} #{pane_tty} #{pane_current_command}\n#T";
    let id = pane.id.to_string();
    let args =
        ["display-message", "-p", "-t", &id, FORMAT, ";", "capture-pane", "-p", "-e", "-t", &id];
    let output = call(&pane.socket, &args, b"").await?;
    match output.error {
        Some(error) => Err(error),
        None => read(&output.text).ok_or(Error::Failed(format!("it does not describe pane {id}"))),
    }
}

fn read(text: &str) -> Option<Look> {
    let (head, rest) = text.split_once('\n')?;
    let (title, capture) = rest.split_once('\n')?;
    let fields: Vec<&str> = head.splitn(8, ' ').collect();
    let [pid, mode, synchronised, input_off, x, y, tty, command] = fields[..] else { return None };
    Some(Look {
        pid: pid.parse().ok()?,
        in_mode: mode != "0",
        synchronised: synchronised != "0",
        input_off: input_off != "0",
        command: command.to_owned(),
        input_at: std::fs::metadata(tty)
            .ok()
            .and_then(|tty| Timestamp::from_second(tty.atime()).ok()),
        screen: Screen {
            title: title.to_owned(),
            ..Screen::parse(capture, (x.parse().ok()?, y.parse().ok()?))
        },
    })
}
