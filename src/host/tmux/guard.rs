//! The only ways to put input into a pane. Each runs inside one `if-shell`, so that tmux checks
//! the pane and acts in a single step, with no moment between in which a dialog could open.

use std::ops::Range;

use super::{Error, Look, call};
use crate::model::PaneRef;

/// A tmux format that is true while a pane is still as it was seen.
#[derive(Debug)]
pub struct Guard(String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Enter,
    Escape,
    /// The same key in a form that cannot merge with the next one into Alt and a letter.
    WholeEscape,
    Tab,
    Up,
    Down,
    Left,
    Right,
    Digit(u8),
}

/// Bytes of screen text in a guard. A tmux command line holds only 16 kB.
const GUARDED: usize = 8000;

impl Guard {
    /// The same program, with the cursor where it was, these rows still on the screen, no row that
    /// matches a blocker, and nothing in tmux that would divert keys.
    pub fn new<'a>(
        look: &Look,
        rows: Range<usize>,
        blockers: impl Iterator<Item = &'a str>,
    ) -> Guard {
        let (x, y) = look.screen.cursor;
        let mut terms = vec![
            format!(
                "#{{==:#{{pane_pid}} #{{pane_in_mode}}#{{pane_synchronized}}#{{pane_input_off}} #{{cursor_x}} #{{cursor_y}},{} 000 {x} {y}}}",
                look.pid
            ),
            format!("#{{m/r:^{}$,#{{pane_current_command}}}}", inert(&look.command)),
        ];
        // The last rows are the ones that change, and tmux limits how deep a format may nest.
        let rows = look.screen.rows[rows].iter().map(|row| row.text.trim_end());
        let mut room = GUARDED;
        for row in rows.rev().filter(|row| !row.is_empty()).take(24) {
            let Some(left) = room.checked_sub(row.len()) else { break };
            terms.push(format!("#{{C/r:^{}[^a-zA-Z0-9]*$}}", inert(row)));
            room = left;
        }
        for blocker in blockers {
            terms.push(format!("#{{==:#{{C/r:{}}},0}}", escaped(blocker)));
        }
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
        named => format!("{named:?}"),
    };
    guarded(pane, &[], guard, &format!("send-keys -t {} {name}", pane.id), "", "").await
}

/// Only if `pid` is still its first process.
pub async fn kill_pane(pane: &PaneRef, pid: i32) -> Result<(), Error> {
    let (id, guard) = (pane.id.to_string(), format!("#{{==:#{{pane_pid}},{pid}}}"));
    let args = ["if-shell", "-F", "-t", &id, &guard, &format!("kill-pane -t {id}")];
    call(&pane.socket, &args, b"").await?.error.map_or(Ok(()), Err)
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
    let output = call(&pane.socket, &args, input.as_bytes()).await?;
    match output.text.trim() {
        "done" => Ok(true),
        "refused" => Ok(false),
        other => {
            Err(output.error.unwrap_or_else(|| Error::Failed(format!("it answered {other:?}"))))
        }
    }
}
