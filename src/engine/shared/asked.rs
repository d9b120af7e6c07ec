//! Makes an approval out of the menu on a screen.

use jiff::Timestamp;

use super::menu;
use super::state::TranscriptState;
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

/// A dialog that is known only from a page with this digest, which came after this time.
pub fn on_page(form: Form, digest: String, after: Timestamp) -> Dialog {
    let call = format!("{} {digest}", after.as_millisecond());
    Dialog { unrecorded: true, ..Dialog::of(call, form, Mark::Page(digest)) }
}

pub fn read(
    screen: &Screen,
    state: &TranscriptState,
    dialect: &Dialect,
    redactor: &Redactor,
) -> Option<Question> {
    let menu = menu::read(screen, dialect)?;
    let offers = |kind| menu.find(dialect, kind).is_some();
    let (form, full, whole) = if offers(|it| &it.approve_plan) {
        (Form::Plan, state.plan_question()?, state.plan.as_ref()?.1)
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
        state.resolved.last().map(|last| last.at).max(state.since).unwrap_or(Timestamp::MIN);
    Some(approval(&full, Dialog { whole, ..on_page(form, menu.digest(), after) }, redactor))
}
