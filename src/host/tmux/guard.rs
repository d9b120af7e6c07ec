//! The only ways to put input into a pane. Each runs inside one `if-shell`, so that tmux checks
//! the pane and acts in a single step, with no moment between in which a dialog could open.

use std::ops::Range;

use super::{Capture, Error, ask, call, checked};
use crate::host::screen::Key;
use crate::model::PaneRef;

/// A tmux format that is true while a pane is still as it was seen.
#[derive(Debug)]
pub struct Guard(String);

/// Bytes of screen text in a guard. A tmux command line holds only 16 kB.
const GUARDED: usize = 8000;

impl Guard {
    /// The same program, with the cursor where it was, these rows still on the screen, no row that
    /// matches a blocker, and nothing in tmux that would divert keys.
    pub fn new<'a>(
        seen: &Capture,
        rows: Range<usize>,
        blockers: impl Iterator<Item = &'a str>,
    ) -> Guard {
        let (pid, (x, y)) = (seen.pid, seen.screen.cursor);
        let modes = "#{pane_in_mode}#{pane_synchronized}#{pane_input_off}";
        let mut terms = vec![
            format!("#{{==:#{{pane_pid}} {modes} #{{cursor_x}} #{{cursor_y}},{pid} 000 {x} {y}}}"),
            format!("#{{m/r:^{}$,#{{pane_current_command}}}}", inert(&seen.command)),
        ];
        // The last rows are the ones that change, and tmux limits how deep a format may nest.
        let rows = seen.screen.rows[rows].iter().map(|row| row.text.trim_end());
        let mut room = GUARDED;
        for row in rows.rev().filter(|row| !row.is_empty()).take(24) {
            let Some(left) = room.checked_sub(row.len()) else { break };
            terms.push(format!("#{{C/r:^{}[^a-zA-Z0-9]*$}}", inert(row)));
            room = left;
        }
        terms.extend(blockers.map(|it| format!("#{{==:#{{C/r:{}}},0}}", escaped(it))));
        Guard(terms.into_iter().fold("1".into(), |all, term| format!("#{{&&:{term},{all}}}")))
    }

    /// And with some row that matches this.
    pub fn showing(self, pattern: &str) -> Guard {
        Guard(format!("#{{&&:#{{C/r:{}}},{}}}", escaped(pattern), self.0))
    }
}

fn escaped(pattern: &str) -> String {
    pattern.replace('#', "##").replace(',', "#,").replace('}', "#}")
}

/// A regular expression for the text in which nothing means anything to tmux: each ASCII sign
/// becomes a wildcard.
fn inert(text: &str) -> String {
    text.replace(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != ' ', ".")
}

/// Pastes in brackets, so that line breaks submit nothing. False if the guard refused.
pub async fn paste(pane: &PaneRef, text: &str, guard: &Guard) -> Result<bool, Error> {
    let buffer = format!("fleet-atc-{:x}", fastrand::u64(..));
    let then = format!("paste-buffer -p -d -b {buffer} -t {}", pane.id);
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
    guarded(pane, &[], guard, &format!("send-keys -t {} {name}", pane.id), "", "").await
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
    let then = format!("{then} ; display-message -p done");
    let otherwise = format!("{otherwise}display-message -p refused");
    let args = [before, &["if-shell", "-F", "-t", &id, &guard.0, &then, &otherwise]].concat();
    let output = call(&pane.socket, &args, input).await?;
    match output.out.trim() {
        "done" => Ok(true),
        "refused" => Ok(false),
        _ => Err(Error::Failed(format!("it answered {:?}", checked(output)?.trim()))),
    }
}
