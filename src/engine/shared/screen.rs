//! Tells an input box from a dialog.

use super::{input, menu};
use crate::engine::View;
use crate::host::screen::Screen;
use crate::policy::{Dialect, Pattern};

/// Of a dialog with no known top.
const SHOWN: usize = 12;
const FEWEST_ROWS: usize = 8;

/// The patterns that no row may come to match before a key is sent to the box. Those that a reply
/// quotes already are left out, since tmux cannot tell a quotation from a dialog.
pub fn blockers<'a>(screen: &Screen, dialect: &'a Dialect) -> impl Iterator<Item = &'a Pattern> {
    let unquoted = |pattern: &&Pattern| !screen.lines().any(|row| pattern.is_match(row));
    dialect.patterns(|it| &it.blockers).chain(dialect.patterns(|it| &it.above_box).filter(unquoted))
}

/// For a screen with neither a dialog nor the cursor in an input box.
pub fn out_of_reach(screen: &Screen, dialect: &Dialect) -> View {
    let box_at = input::drawn_at(screen, dialect);
    let mut status = screen.lines().skip(box_at.unwrap_or(usize::MAX));
    if status.any(|row| dialect.matches(|it| &it.asides, row.trim_end())) {
        View::Aside
    } else if screen.lines().any(|row| dialect.matches(|it| &it.views, row)) {
        View::Covered("another view hides its prompt")
    } else if screen.rows.len() < FEWEST_ROWS {
        View::Covered("its pane is too small to show an input box")
    } else if box_at.is_some() {
        View::Covered("the focus in its pane is not in the input box")
    } else {
        View::Unrecognised
    }
}

/// The row that says how a request is getting on, less its spinner and any hint at the far side.
pub fn slow_request<'a>(screen: &'a Screen, dialect: &Dialect) -> Option<&'a str> {
    let row = screen.lines().rfind(|row| dialect.matches(|it| &it.slow_request, row))?;
    row.trim_start_matches(|c: char| !c.is_alphanumeric()).split("   ").next()
}

pub fn view(screen: &Screen, dialect: &Dialect) -> View {
    let is_blocked = screen.lines().any(|row| dialect.matches(|it| &it.blockers, row));
    if let Some(found) = input::find(screen, dialect).filter(|_| !is_blocked) {
        return found.view(dialect);
    }
    // Above the cursor such words could be a reply's, over a dialog.
    if screen.lines().skip(screen.cursor.1).any(|row| dialect.matches(|it| &it.views, row)) {
        return out_of_reach(screen, dialect);
    }
    let has_foot = screen.lines().any(|row| dialect.matches(|it| &it.dialogs, row.trim_end()));
    let top = menu::read(screen, dialect).filter(|menu| !menu.cut).map(|menu| menu.rows.start);
    let last = screen.lines().rfind(|row| !row.trim().is_empty());
    let is_framed = last.is_some_and(|row| row.starts_with('╰'));
    if !(is_blocked || has_foot || top.is_some() || is_framed) {
        return out_of_reach(screen, dialect);
    }
    let rows = screen.lines().skip(top.unwrap_or(0)).map(menu::unframed);
    let rows: Vec<_> = rows.filter(|row| row.contains(char::is_alphanumeric)).collect();
    let from = top.map_or(rows.len().saturating_sub(SHOWN), |_| 0);
    View::Dialog(rows[from..].iter().map(|row| row.trim()).collect::<Vec<_>>().join("\n"))
}
