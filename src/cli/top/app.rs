//! What the view holds between two frames.

use std::time::{Duration, Instant};

use super::rows::{Board, Id, Row};
use super::task::Task;
use crate::model::{NeedFields, OnHost, PaneRef, SessionKey, text};

const OUTCOME_STAYS: Duration = Duration::from_secs(15);

pub enum News {
    Board(Board),
    Preview(PaneRef, Vec<String>),
    Outcome(Result<String, String>),
    Page(String),
}

#[derive(Default)]
pub struct App {
    /// Unset until the first has come.
    pub board: Option<Board>,
    /// It is a session and not a place in the list, which changes by itself. Until a person
    /// chooses, the first row stands in.
    pub chosen: Option<Id>,
    /// The first that is in view.
    pub first_row: usize,
    pub preview: Option<(PaneRef, Vec<String>)>,
    pub outcome: Option<(Result<String, String>, Instant)>,
    pub mode: Mode,
    pub scroll: Scroll,
}

/// A mode keeps whom it is for, whatever happens to the list meanwhile.
#[derive(Default)]
pub enum Mode {
    #[default]
    List,
    Page(String),
    Send {
        key: OnHost<SessionKey>,
        name: String,
        line: String,
    },
    Answer {
        need: Box<NeedFields>,
        words: Vec<String>,
        line: String,
    },
    /// The task starts at a `y`.
    Confirm {
        question: String,
        task: Task,
    },
}

/// The place in a text that is longer than the screen.
#[derive(Default)]
pub struct Scroll {
    pub top: usize,
    pub height: usize,
    pub has_shown_the_end: bool,
}

impl App {
    pub fn take(&mut self, news: News) {
        match news {
            News::Board(board) => self.board = Some(board),
            News::Preview(pane, lines) => self.preview = Some((pane, lines)),
            News::Outcome(outcome) => self.outcome = Some((outcome, Instant::now())),
            News::Page(page) if matches!(self.mode, Mode::List) => {
                self.enter(Mode::Page(text::printable(&page)))
            }
            News::Page(_) => {}
        }
        self.outcome.take_if(|(_, at)| at.elapsed() > OUTCOME_STAYS);
    }

    pub fn enter(&mut self, mode: Mode) {
        (self.mode, self.scroll, self.outcome) = (mode, Scroll::default(), None);
    }

    pub fn rows(&self) -> &[Row] {
        self.board.as_ref().map_or(&[], |board| &board.rows)
    }

    pub fn index(&self) -> usize {
        self.rows().iter().position(|row| Some(row.id) == self.chosen).unwrap_or(0)
    }

    pub fn row(&self) -> Option<&Row> {
        self.rows().get(self.index())
    }

    pub fn pane(&self) -> Option<PaneRef> {
        self.row()?.pane.clone()
    }
}
