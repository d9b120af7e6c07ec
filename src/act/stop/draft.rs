//! Keeps a stop from losing what a person has typed. A CLI forgets its draft when it is signalled.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::act::keyboard;
use crate::engine::{self, Input, View};
use crate::host::{process, tmux};
use crate::model::{Job, Route, SessionKey};
use crate::policy::Policy;

/// A hung tmux must not hold up a stop for the sake of a draft.
const PATIENCE: Duration = Duration::from_secs(1);
/// A box with more rows than this may be scrolling without a sign.
const SURELY_WHOLE: usize = 5;

#[derive(Default)]
pub struct Draft {
    /// The rows that can be seen.
    rows: Vec<String>,
    /// There may be more to it than those.
    pub is_partial: bool,
}

impl Draft {
    pub async fn read(job: &Job, policy: &Policy) -> Draft {
        let seen =
            tokio::time::timeout(PATIENCE, Draft::on_screen(job, policy)).await.ok().flatten();
        seen.unwrap_or_else(|| {
            let input_at = process::input_at(job.process.pid).filter(|_| job.touched_at.is_some());
            Draft {
                rows: Vec::new(),
                is_partial: input_at.is_some_and(|at| !keyboard::is_explained(job, at)),
            }
        })
    }

    async fn on_screen(job: &Job, policy: &Policy) -> Option<Draft> {
        let Route::Pane(pane) = &job.route else { return None };
        let (screen, dialect) = (tmux::look(pane).await.ok()?.screen, policy.dialect(job.engine));
        let View::Prompt { rows, input } = engine::named(job.engine).view(&screen, dialect) else {
            return None;
        };
        let is_partial = match &input {
            Input::Empty => return Some(Draft::default()),
            Input::Tail(_) | Input::Pasted => true,
            Input::Text(text) => {
                let mut tokens =
                    text.split_inclusive(']').filter_map(|it| Some(&it[it.rfind('[')?..]));
                rows.len() > SURELY_WHOLE
                    || tokens.any(|it| dialect.matches(|layout| &layout.pasted, it))
            }
        };
        let rows = screen.rows.get(rows)?.iter();
        let rows =
            rows.map(|row| row.text.chars().skip(2).collect::<String>().trim_end().to_owned());
        Some(Draft { rows: rows.collect(), is_partial })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// A failure does not hold up the stop.
    pub fn save(&self, key: SessionKey, drafts: &Path) -> Option<PathBuf> {
        (!self.is_empty()).then(|| std::fs::create_dir_all(drafts))?.ok()?;
        let prefix = format!("{key}-");
        let mut file =
            tempfile::Builder::new().prefix(&prefix).suffix(".txt").tempfile_in(drafts).ok()?;
        self.rows.iter().try_for_each(|row| writeln!(file, "{row}")).ok()?;
        file.keep().ok().map(|(_, path)| path)
    }
}
