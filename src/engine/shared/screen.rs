//! Tells an input box from a dialog.

use super::{input, menu};
use crate::engine::View;
use crate::host::screen::Screen;
use crate::policy::Dialect;

/// Of a dialog with no known top.
const SHOWN: usize = 12;

pub fn view(screen: &Screen, dialect: &Dialect) -> View {
    let is_blocked = screen.lines().any(|row| dialect.matches(|it| &it.blockers, row));
    if let Some(prompt) = input::find(screen, dialect).filter(|_| !is_blocked) {
        return prompt;
    }
    let has_foot = screen.lines().any(|row| dialect.matches(|it| &it.dialogs, row.trim_end()));
    let top = menu::read(screen, dialect).filter(|menu| !menu.cut).map(|menu| menu.rows.start);
    let last = screen.lines().rfind(|row| !row.trim().is_empty());
    let is_framed = last.is_some_and(|row| row.starts_with('╰'));
    if !(is_blocked || has_foot || top.is_some() || is_framed) {
        return View::Unrecognised;
    }
    let rows = screen.lines().skip(top.unwrap_or(0)).map(menu::unframed);
    let rows: Vec<_> = rows.filter(|row| row.contains(char::is_alphanumeric)).collect();
    let from = top.map_or(rows.len().saturating_sub(SHOWN), |_| 0);
    View::Dialog(rows[from..].iter().map(|row| row.trim()).collect::<Vec<_>>().join("\n"))
}
