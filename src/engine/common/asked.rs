//! Makes an approval out of the menu on a screen.

use jiff::Timestamp;

use super::menu;
use super::story::Story;
use crate::host::screen::Screen;
use crate::model::{Dialog, Form, Mark, Question, text};
use crate::policy::{Dialect, Redactor};

/// Characters of what is to be approved.
pub const LONGEST: usize = 4000;

/// It stays whole only if nothing in `full` has to be blanked or cut.
pub fn approval(full: &str, dialog: Dialog, redactor: &Redactor) -> Question {
    let text = text::clip(&redactor.redact_rows(full), LONGEST);
    let whole = dialog.whole && text == full;
    Question::approval(text, Dialog { whole, ..dialog })
}

pub fn read(
    screen: &Screen,
    story: &Story,
    dialect: &Dialect,
    redactor: &Redactor,
) -> Option<Question> {
    let menu = menu::read(screen, dialect)?;
    let offers = |kind| menu.labels.iter().any(|label| dialect.matches(kind, label));
    let (form, full, whole) = if offers(|it| &it.approve_plan) {
        let (plan, whole) = story.plan.as_ref()?;
        (Form::Plan, format!("Implement this plan?\n{plan}"), *whole)
    } else if offers(|it| &it.approve) && !offers(|it| &it.free_text) {
        let is_cut = menu.cut || menu.head.iter().any(|row| dialect.matches(|it| &it.elided, row));
        let lead =
            if is_cut { "Allow this? Not all of it is on the screen." } else { "Allow this?" };
        (Form::Permission, format!("{lead}\n{}", menu.head.join("\n")), !is_cut)
    } else {
        return None;
    };
    // The same request can be made twice in a row, and the result of the first is between them.
    let after =
        story.resolved.last().map(|last| last.at).max(story.since).unwrap_or(Timestamp::MIN);
    let (digest, after) = (menu.digest(), after.as_millisecond());
    let dialog = Dialog::of(format!("{after} {digest}"), form, Mark::Page(digest));
    Some(approval(&full, Dialog { unrecorded: true, whole, ..dialog }, redactor))
}
