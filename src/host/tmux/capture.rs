//! One pane as it is at this moment.

use std::os::unix::fs::MetadataExt;

use jiff::Timestamp;

use super::{Error, ask};
use crate::host::screen::Screen;
use crate::model::PaneRef;

#[derive(Clone, Debug, PartialEq)]
pub struct Capture {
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
    /// A recent tmux keeps a tab in its row, and `screen` has a space for it.
    pub has_tabs: bool,
}

pub async fn capture(pane: &PaneRef) -> Result<Capture, Error> {
    const FORMAT: &str = "#{pane_pid} #{pane_in_mode} #{pane_synchronized} #{pane_input_off} \
                          #{cursor_x} #{cursor_y} #{pane_tty} #{pane_current_command}\n#T";
    let id = pane.id.to_string();
    let args =
        ["display-message", "-p", "-t", &id, FORMAT, ";", "capture-pane", "-p", "-e", "-t", &id];
    let text = ask(&pane.socket, &args).await?;
    read(&text).ok_or(Error::Failed(format!("it does not describe pane {id}")))
}

fn read(text: &str) -> Option<Capture> {
    let (head, rest) = text.split_once('\n')?;
    let (title, capture) = rest.split_once('\n')?;
    let fields: Vec<&str> = head.splitn(8, ' ').collect();
    let [pid, mode, synchronised, input_off, x, y, tty, command] = fields[..] else { return None };
    let screen = Screen::parse(capture, (x.parse().ok()?, y.parse().ok()?));
    let terminal = std::fs::metadata(tty).ok();
    Some(Capture {
        pid: pid.parse().ok()?,
        in_mode: mode != "0",
        synchronised: synchronised != "0",
        input_off: input_off != "0",
        command: command.to_owned(),
        input_at: terminal.and_then(|it| Timestamp::from_second(it.atime()).ok()),
        screen: Screen { title: title.to_owned(), ..screen },
        has_tabs: capture.contains('\t'),
    })
}
