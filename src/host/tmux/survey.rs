//! All that a scan wants from one server, in one call: its panes, its clients and some screens.

use std::io::ErrorKind;
use std::path::Path;

use jiff::Timestamp;
use tokio::net::UnixStream;

use super::{Error, call, checked};
use crate::host::process;
use crate::host::screen::Screen;
use crate::model::PaneId;

const CLIENT: &str = "#{client_control_mode} #{client_activity}";
const PANE: &str = "#{pane_id} #{pane_pid} #S:#I.#P #W";
const SCREEN: &str = "#{pane_id} #{cursor_x} #{cursor_y} #T";
/// For a control client on a terminal, each pane of its session. iTerm2 attaches so, with `-CC`, and
/// tmux records no activity for it. A program that drives tmux through pipes has no terminal.
const SHOWN: &str =
    "#{?client_control_mode,#{?client_tty,#{W:#{P: #{pane_id} #{pane_pid} #{pane_tty}}},},}";

#[derive(Debug, Default)]
pub struct Survey {
    pub server_pid: Option<i32>,
    pub panes: Vec<Listed>,
    pub client_used_at: Option<Timestamp>,
    /// When each pane that a terminal shows through control mode last had input.
    pub inputs: Vec<(PaneId, Timestamp)>,
    pub screens: Vec<(PaneId, Screen)>,
}

#[derive(Debug)]
pub struct Listed {
    pub id: PaneId,
    /// Of its first process.
    pub pid: i32,
    /// `session:window index.pane index window name`
    address: String,
}

impl Listed {
    /// The name of its tmux session.
    pub fn session(&self) -> &str {
        self.address.split(':').next().unwrap_or_default()
    }

    /// Whether a tmux target names it, by whole names only. tmux itself would take a prefix.
    pub fn is_at(&self, target: &str) -> bool {
        let parts = || {
            let (session, rest) = self.address.split_once(':')?;
            let (numbers, name) = rest.split_once(' ')?;
            Some((session, numbers.split_once('.')?, name))
        };
        let Some((session, (window, pane), name)) = parts() else { return false };
        let is_window = |part: &str| {
            let part =
                part.strip_suffix(&format!(".{pane}")).unwrap_or(part).trim_start_matches('=');
            ["", window, name].contains(&part)
        };
        match target.trim_start_matches('=').split_once(':') {
            Some((wanted, rest)) => wanted == session && is_window(rest),
            None => [&self.id.to_string(), session, name].contains(&target.trim_start_matches('=')),
        }
    }
}

/// Listing a thousand panes is by far the dearest part, so it can be left out.
pub async fn survey(socket: &Path, with_panes: bool, screens: &[PaneId]) -> Result<Survey, Error> {
    // A dead server leaves its socket behind, and asking the socket is cheaper than starting tmux.
    if let Err(error) = UnixStream::connect(socket).await
        && matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound)
    {
        return Err(Error::NoServer);
    }
    // No screen can hold a marker that is made up now.
    let marker = format!("<{:x}>", fastrand::u128(..));
    // On lines of their own, commands carry on past a pane that has vanished.
    let mut script = vec![
        format!("display-message -p '{marker}server #{{pid}}'\n"),
        format!("list-clients -F '{marker}client {CLIENT}{SHOWN}'\n"),
    ];
    script.extend(with_panes.then(|| format!("list-panes -a -F '{marker}pane {PANE}'\n")));
    for pane in screens {
        script.push(format!("display-message -p -t {pane} '{marker}screen {SCREEN}'\n"));
        script.push(format!("capture-pane -p -e -t {pane}\n"));
    }
    let output = call(socket, &["source-file", "-"], &script.concat()).await?;
    let mut survey = Survey::default();
    for record in output.out.split(&marker) {
        read(record, &mut survey);
    }
    match survey.server_pid {
        Some(_) => Ok(survey),
        None => checked(output).and(Err(Error::Failed("its answer was empty".into()))),
    }
}

fn read(record: &str, survey: &mut Survey) -> Option<()> {
    let (head, body) = record.split_once('\n')?;
    let pane = |id: &str| PaneId::try_from(id.to_owned()).ok();
    match head.split(' ').collect::<Vec<_>>()[..] {
        ["server", pid] => survey.server_pid = pid.parse().ok(),
        ["pane", id, pid, ref address @ ..] => survey.panes.push(Listed {
            id: pane(id)?,
            pid: pid.parse().ok()?,
            address: address.join(" "),
        }),
        ["client", "0", at] => {
            let at = Timestamp::from_second(at.parse().ok()?).ok();
            survey.client_used_at = survey.client_used_at.max(at);
        }
        ["client", "1", _, ref shown @ ..] => {
            let input = |[id, pid, terminal]: &[&str; 3]| {
                let first = process::facts(pid.parse().ok()?).ok()??;
                Some((pane(id)?, process::input_after_start(terminal.as_ref(), &first)?))
            };
            survey.inputs.extend(shown.as_chunks().0.iter().filter_map(input));
        }
        ["screen", id, x, y, ref title @ ..] => {
            let screen = Screen::parse(body, (x.parse().ok()?, y.parse().ok()?));
            survey.screens.push((pane(id)?, Screen { title: title.join(" "), ..screen }));
        }
        _ => {}
    }
    Some(())
}
