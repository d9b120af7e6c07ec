//! The only ways to put input into a pane. Each runs inside one `if-shell`, so that tmux checks
//! the pane and acts in a single step, with no moment between in which a dialog could open.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use regex::Regex;

use super::search::{self, Format, Seen};
use super::{Capture, Error, ask, call, checked};
use crate::host::screen::Key;
use crate::model::PaneRef;

/// tmux formats that are all true while a pane is still as it was seen.
#[derive(Debug)]
pub struct Guard {
    terms: Vec<Format>,
    has_tabs: bool,
}

/// Bytes of terms in a guard. A tmux command line holds only 16 kB, and `showing` adds a term.
const LONGEST: usize = 14_000;
const MOST_ROWS: usize = 24;

impl Guard {
    /// The same program, with the cursor where it was, these rows still on the screen, no row that
    /// matches a blocker, and nothing in tmux that would divert keys.
    pub fn new<'a>(
        seen: &Capture,
        rows: Range<usize>,
        blockers: impl Iterator<Item = &'a str>,
    ) -> Guard {
        let (pid, (x, y), has_tabs) = (seen.pid, seen.screen.cursor, seen.has_tabs);
        let modes = "#{pane_in_mode}#{pane_synchronized}#{pane_input_off}";
        let pane = [
            format!("#{{==:#{{pane_pid}} {modes} #{{cursor_x}} #{{cursor_y}},{pid} 000 {x} {y}}}"),
            format!("#{{m/r:^{}$,#{{pane_current_command}}}}", search::inert(&seen.command)),
        ];
        let mut terms = Vec::from(pane.map(Format::from));
        terms.extend(blockers.map(search::has_no_match));
        let mut size: usize = terms.iter().map(Vec::len).sum();
        // The last rows are the ones that change. The very last is guarded whatever it costs.
        let rows = seen.screen.rows[rows].iter().map(|row| row.text.as_str());
        let rows = rows.rev().filter(|row| !row.trim_end().is_empty()).take(MOST_ROWS);
        for (index, text) in rows.enumerate() {
            let term = search::has_row(Seen { text, has_tabs });
            size += term.len();
            if size > LONGEST && index > 0 {
                break;
            }
            terms.push(term);
        }
        Guard { terms, has_tabs }
    }

    /// And with some row that matches the pattern, as `row` did.
    pub fn showing(mut self, pattern: &Regex, row: &str) -> Guard {
        self.terms.push(search::has_match(pattern, Seen { text: row, has_tabs: self.has_tabs }));
        self
    }
}

/// Whether the guard would let a key through now. None is sent.
pub async fn holds(pane: &PaneRef, guard: &Guard) -> Result<bool, Error> {
    guarded(pane, &[], guard, "", "", "").await
}

/// Pastes in brackets, so that line breaks submit nothing. False if the guard refused.
pub async fn paste(pane: &PaneRef, text: &str, guard: &Guard) -> Result<bool, Error> {
    let buffer = format!("fleet-atc-{:x}", fastrand::u64(..));
    let then = format!("paste-buffer -p -d -b {buffer} -t {} ; ", pane.id);
    let otherwise = format!("delete-buffer -b {buffer} ; ");
    guarded(pane, &["load-buffer", "-b", &buffer, "-", ";"], guard, &then, &otherwise, text).await
}

/// False if the guard refused.
pub async fn press(pane: &PaneRef, key: Key, guard: &Guard) -> Result<bool, Error> {
    let name = match key {
        Key::Digit(digit) => digit.to_string(),
        Key::WholeEscape => "-H 1b 5b 32 37 75".into(),
        Key::Chord(first, second) => format!("-H {}", first.hex(second)),
        named => format!("{named:?}"),
    };
    guarded(pane, &[], guard, &format!("send-keys -t {} {name} ; ", pane.id), "", "").await
}

/// Only if `pid` is still its first process.
pub async fn kill_pane(pane: &PaneRef, pid: i32) -> Result<(), Error> {
    let (id, guard) = (pane.id.to_string(), format!("#{{==:#{{pane_pid}},{pid}}}"));
    let args = ["if-shell", "-F", "-t", &id, &guard, &format!("kill-pane -t {id}")];
    ask(&pane.socket, &args).await.map(drop)
}

async fn guarded(
    pane: &PaneRef,
    before: &[&str],
    guard: &Guard,
    then: &str,
    otherwise: &str,
    input: &str,
) -> Result<bool, Error> {
    let id = pane.id.to_string();
    let then = format!("{then}display-message -p done");
    let otherwise = format!("{otherwise}display-message -p refused");
    let condition = search::all(&guard.terms);
    let mut args = Vec::from_iter(before.iter().chain(&["if-shell", "-F", "-t"]).map(OsStr::new));
    args.extend([id.as_ref(), OsStr::from_bytes(&condition), then.as_ref(), otherwise.as_ref()]);
    let output = call(&pane.socket, &args, input).await?;
    match output.out.trim() {
        "done" => Ok(true),
        "refused" => Ok(false),
        _ => Err(Error::Failed(format!("it answered {:?}", checked(output)?.trim()))),
    }
}
