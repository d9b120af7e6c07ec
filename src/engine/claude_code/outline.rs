//! The start and the end of a transcript, which say whose it can be.

use std::path::Path;

use jiff::Timestamp;

use super::fold::typed_command;
use super::line::Line;
use crate::host::tail::{self, Cursor};

/// Bookkeeping lines before the first message, or after the last, come to less than this.
const WINDOW: u64 = 512 << 10;

#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// The time of its first message.
    pub began_at: Timestamp,
    /// The team and the name of the teammate that began it.
    pub teammate: Option<(String, String)>,
    pub is_after_clear: bool,
    /// Its process has left it, by `/clear` or by an exit that it could act on.
    pub is_closed: bool,
}

impl Outline {
    /// `None` until it has a message.
    pub fn read(path: &Path) -> Option<Outline> {
        let (mut outline, mut count) = (None::<Outline>, 0);
        each_line(path, Cursor::default(), |line| {
            let Some(at) = line.timestamp.parse().filter(|_| line.is_message()) else { return };
            let outline = outline.get_or_insert_with(|| Outline {
                began_at: at,
                teammate: line.team_name.text().zip(line.agent_name.text()),
                ..Outline::default()
            });
            // The command is recorded after a caveat.
            count += 1;
            if count <= 2 {
                let command = typed_command(&line.message().content().1);
                outline.is_after_clear |= command.is_some_and(|it| it.starts_with("/clear"));
            }
        });
        let mut outline = outline?;
        each_line(path, Cursor::near_end(path, WINDOW).ok()?, |line| {
            outline.is_closed = line.leaves_closed(outline.is_closed);
        });
        Some(outline)
    }
}

fn each_line(path: &Path, mut cursor: Cursor, mut take: impl FnMut(&Line)) {
    let mut budget = 2 * WINDOW;
    // What cannot be read is nobody's.
    let each = |line: tail::Line| Line::whole(line).iter().for_each(&mut take);
    let _ = cursor.read(path, WINDOW as usize, &mut budget, each);
}
