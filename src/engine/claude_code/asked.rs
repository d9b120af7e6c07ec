//! Works out what an open dialog asks. If its reply was streamed over any time, the CLI puts the
//! call in its transcript only once it is over, so most often the screen is all there is.

pub mod lead_in;

use std::path::Path;

use jiff::Timestamp;

use super::menu::{self, Entry, Menu};
use super::steer;
use crate::engine::shared::asked::{approval, on_page};
use crate::engine::shared::{Call, files};
use crate::host::screen::Screen;
use crate::model::{Dialog, Form, Part, Question, text};
use crate::policy::{Dialect, Redactor};

pub struct Reader<'a> {
    pub dialect: &'a Dialect,
    pub redactor: &'a Redactor,
    pub config: &'a Path,
    /// When the session began to wait.
    pub since: Timestamp,
}

impl Reader<'_> {
    /// `before` is what an earlier look in the same wait found. It stands while the screen shows
    /// nothing else for certain, so that one dialog keeps one identity.
    pub fn read<'a>(
        &self,
        screen: &Screen,
        calls: impl Iterator<Item = &'a Call>,
        before: Option<Question>,
    ) -> Option<Question> {
        let shows = |dialog: &Dialog| steer::is_shown(screen, dialog, self.dialect);
        let is_shown = |question: &Question| question.dialog.as_ref().is_some_and(shows);
        let is_drawn = |menu: &Menu| self.dialect.matches(|layout| &layout.dialogs, &menu.foot);
        let Some(menu) = menu::read(screen).filter(is_drawn) else { return before };
        if before.as_ref().is_some_and(|before| menu.cut || is_shown(before)) {
            return before;
        }
        let mut recorded =
            calls.filter_map(|call| call.question.as_ref()).filter(|it| is_shown(it));
        let found = match (recorded.next(), recorded.next()) {
            (Some(only), None) => Some(only.clone()),
            _ => self.approval(&menu).or_else(|| self.question(&menu)),
        };
        let lead_in = lead_in::on_screen(screen, &menu).map(|it| self.redactor.ends_of_rows(&it));
        found.map(|question| Question { lead_in, ..question }).or(before)
    }

    fn approval(&self, menu: &Menu) -> Option<Question> {
        let offers = |labels| menu.labelled(self.dialect, labels).next().is_some();
        let is_plan = offers(|layout| &layout.approve_plan);
        let is_permission = offers(|layout| &layout.approve) && menu.ends_in_refusal(self.dialect);
        if !is_plan && !is_permission {
            return None;
        }
        let rows = menu.head.iter().filter(|row| !menu::is_rule(row) && !row.is_empty());
        let bare =
            |row: &&str| row.trim_start().strip_prefix("│ ").unwrap_or(row.trim_start()).to_owned();
        let shown = rows.map(bare).collect::<Vec<_>>().join("\n");
        let is_elided = shown.contains('…') || menu.foot.contains("more line");
        let (full, whole) = match is_plan.then(|| self.plan(menu)) {
            Some(Some(plan)) => (format!("Approve this plan?\n{}", plan.trim()), true),
            Some(None) => (shown, false),
            None if menu.cut => {
                (format!("Allow this? Its start is off the screen.\n…\n{shown}"), false)
            }
            None => (format!("Allow this?\n{shown}"), !is_elided),
        };
        let form = if is_plan { Form::Plan } else { Form::Permission };
        let dialog = on_page(form, menu.digest(), self.since);
        Some(approval(&full, Dialog { whole, ..dialog }, self.redactor))
    }

    /// The dialog shows a screenful of it, and names its file.
    fn plan(&self, menu: &Menu) -> Option<String> {
        let foot = text::squeezed(&menu.foot);
        let (_, path) = foot.split_once("/plans/")?;
        let (name, _) = path.split_once(".md").filter(|(name, _)| !name.contains('/'))?;
        let path = self.config.join(format!("plans/{name}.md"));
        String::from_utf8(files::start(&path, 1 << 20).ok()?).ok()
    }

    fn question(&self, menu: &Menu) -> Option<Question> {
        let (field, options) = menu.entries.split_last()?;
        let gap = menu.head.iter().position(|row| row.is_empty()).filter(|_| !menu.cut)?;
        let is_field = field.is_hidden() || field.is_blank(self.dialect);
        let shown: Vec<&Entry> = options.iter().take_while(|entry| !entry.is_hidden()).collect();
        let words = |text: &str| text::one_line(&self.redactor.excerpt_of_rows(text));
        let detail = |entry: &&Entry| text::clip(&words(&entry.lines[1..].join("\n")), 300);
        let part = Part {
            text: words(&menu::unquoted(&menu.head[gap..])),
            options: shown.iter().map(|entry| words(entry.lines[0])).collect(),
            details: shown.iter().map(detail).collect(),
            multi: shown.first().filter(|_| is_field)?.ticked.is_some(),
        };
        let has_submit = |tabs: &&str| !tabs.contains(" · ") && tabs.ends_with(" Submit");
        let paged = menu.head[..gap].last().is_some_and(has_submit);
        let dialog = on_page(Form::Questions, menu.digest(), self.since);
        let mut question = Question::of_parts(Dialog { parts: vec![part], paged, ..dialog })?;
        if let hidden @ 1.. = options.len() - shown.len() {
            question.text += &format!(" ({hidden} more options are off its screen)");
        }
        Some(question)
    }
}
