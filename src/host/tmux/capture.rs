//! One pane as it is at this moment.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use itertools::Itertools;
use jiff::Timestamp;
use tokio::sync::{Semaphore, oneshot};

use super::{Error, ask, call};
use crate::host::screen::Screen;
use crate::model::{PaneId, PaneRef};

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

const FORMAT: &str = "#{pane_pid} #{pane_in_mode} #{pane_synchronized} #{pane_input_off} \
                      #{cursor_x} #{cursor_y} #{pane_tty} #{pane_current_command}";
/// Calls to one server at once. What is asked for meanwhile goes together into the next, since a
/// client costs a large server far more than a capture does.
const CALLS: usize = 4;

type Asked = (PaneId, oneshot::Sender<Result<Capture, Error>>);

struct Line {
    turns: Semaphore,
    waiting: Mutex<Vec<Asked>>,
}

/// It shows the pane as it was after this was called.
pub async fn capture(pane: &PaneRef) -> Result<Capture, Error> {
    static LINES: Mutex<BTreeMap<PathBuf, Arc<Line>>> = Mutex::new(BTreeMap::new());
    let new = || Arc::new(Line { turns: Semaphore::new(CALLS), waiting: Mutex::default() });
    let line = locked(&LINES).entry(pane.socket.clone()).or_insert_with(new).clone();
    // It is asked for again if the call that had it was given up.
    loop {
        let (reply, mut answer) = oneshot::channel();
        locked(&line.waiting).push((pane.id, reply));
        let answer = tokio::select! {
            biased;
            answer = &mut answer => answer,
            turn = line.turns.acquire() => {
                let asked = std::mem::take(&mut *locked(&line.waiting));
                serve(&pane.socket, asked).await;
                drop(turn);
                answer.await
            }
        };
        if let Ok(answer) = answer {
            return answer;
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn serve(socket: &Path, mut asked: Vec<Asked>) {
    let unknown = |id| Error::Failed(format!("it does not describe pane {id}"));
    if let Some((id, reply)) = (asked.len() <= 1).then(|| asked.pop()).flatten() {
        let (target, format) = (id.to_string(), format!("{FORMAT}\n#T"));
        let args = [
            "display-message",
            "-p",
            "-t",
            &target,
            &format,
            ";",
            "capture-pane",
            "-p",
            "-e",
            "-t",
            &target,
        ];
        let _ =
            reply.send(ask(socket, &args).await.and_then(|text| read(&text).ok_or(unknown(id))));
    } else if !asked.is_empty() {
        // No screen can hold a marker that is made up now. A pane that has vanished ends only its own line.
        let marker = format!("<{:x}>", fastrand::u128(..));
        let line = |(index, (id, _)): (usize, &Asked)| {
            format!(
                "display-message -p -t {id} '{marker}{index} {FORMAT}' ; display-message -p -t {id} '#T' ; capture-pane -p -e -t {id} ; display-message -p '{marker}'\n"
            )
        };
        let output = call(
            socket,
            &["source-file", "-"],
            &asked.iter().enumerate().map(line).collect::<String>(),
        )
        .await;
        let parts = output.iter().flat_map(|it| it.out.split(&marker).tuple_windows());
        let whole = parts
            .filter(|(_, next)| next.starts_with('\n'))
            .filter_map(|(it, _)| it.split_once(' '));
        let texts: HashMap<usize, &str> =
            whole.filter_map(|(index, text)| Some((index.parse().ok()?, text))).collect();
        for (index, (id, reply)) in asked.into_iter().enumerate() {
            let found = || texts.get(&index).and_then(|text| read(text)).ok_or(unknown(id));
            let _ = reply.send(output.as_ref().map_err(Error::clone).and_then(|_| found()));
        }
    }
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
