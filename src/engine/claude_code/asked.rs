//! Works out what an open dialog asks. If its reply was streamed over any time, the CLI puts the
//! call in its transcript only once it is over, so most often the screen is all there is.

use std::io::Read;
use std::path::Path;

use jiff::Timestamp;

use super::call::Call;
use super::menu::{self, Entry, Menu};
use super::steer;
use crate::engine::common::asked::approval;
use crate::host::file;
use crate::host::screen::Screen;
use crate::model::{Dialog, Form, Mark, Part, Question, text};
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
        let is_shown = |question: &Question| {
            question.dialog.as_ref().is_some_and(|it| steer::is_shown(screen, it, self.dialect))
        };
        let is_drawn = |menu: &Menu| self.dialect.matches(|layout| &layout.dialogs, &menu.foot);
        let Some(menu) = menu::read(screen).filter(is_drawn) else { return before };
        if before.as_ref().is_some_and(|before| menu.cut || is_shown(before)) {
            return before;
        }
        let mut recorded =
            calls.filter_map(|call| call.question.as_ref()).filter(|it| is_shown(it));
        match (recorded.next(), recorded.next()) {
            (Some(only), None) => Some(only.clone()),
            _ => self.approval(&menu).or_else(|| self.question(&menu)).or(before),
        }
    }

    fn dialog(&self, menu: &Menu, form: Form) -> Dialog {
        let (digest, since) = (menu.digest(), self.since.as_millisecond());
        Dialog {
            unrecorded: true,
            ..Dialog::of(format!("{since} {digest}"), form, Mark::Page(digest))
        }
    }

    fn approval(&self, menu: &Menu) -> Option<Question> {
        let offers = |labels| {
            menu.entries.iter().any(|entry| self.dialect.matches(labels, &entry.lines.join(" ")))
        };
        let is_plan = offers(|layout| &layout.approve_plan);
        let is_permission = offers(|layout| &layout.approve) && menu.ends_in_refusal(self.dialect);
        if !is_plan && !is_permission {
            return None;
        }
        let rows: Vec<&str> = menu
            .head
            .iter()
            .copied()
            .filter(|row| !menu::is_rule(row) && !row.is_empty())
            .collect();
        let bare =
            |row: &&str| row.trim_start().strip_prefix("│ ").unwrap_or(row.trim_start()).to_owned();
        let shown = rows.iter().map(bare).collect::<Vec<_>>().join("\n");
        let (full, is_all) = match is_plan.then(|| self.plan(menu)) {
            Some(Some(plan)) => (format!("Approve this plan?\n{}", plan.trim()), true),
            Some(None) => (shown, false),
            None if menu.cut => {
                (format!("Allow this? Its start is off the screen.\n…\n{shown}"), false)
            }
            None => (
                format!("Allow this?\n{shown}"),
                !shown.contains('…') && !menu.foot.contains("more line"),
            ),
        };
        let dialog = self.dialog(menu, if is_plan { Form::Plan } else { Form::Permission });
        Some(approval(&full, Dialog { whole: is_all, ..dialog }, self.redactor))
    }

    /// The dialog shows a screenful of it, and names its file.
    fn plan(&self, menu: &Menu) -> Option<String> {
        let foot = text::squeezed(&menu.foot);
        let (name, _) = foot
            .split_once("/plans/")?
            .1
            .split_once(".md")
            .filter(|(name, _)| !name.contains('/'))?;
        let mut plan = String::new();
        let file = file::open(self.config.join("plans").join(format!("{name}.md"))).ok()?;
        file.take(1 << 20).read_to_string(&mut plan).ok().map(|_| plan)
    }

    fn question(&self, menu: &Menu) -> Option<Question> {
        let (field, options) = menu.entries.split_last()?;
        let gap = menu.head.iter().position(|row| row.is_empty()).filter(|_| !menu.cut)?;
        let is_field = field.is_hidden()
            || field.begins(|label| self.dialect.matches(|layout| &layout.free_text, label));
        let shown: Vec<&Entry> = options.iter().take_while(|entry| !entry.is_hidden()).collect();
        let words = |text: &str| text::one_line(&self.redactor.excerpt_of_rows(text));
        let part = Part {
            text: words(&menu::unquoted(&menu.head[gap..])),
            options: shown.iter().map(|entry| words(entry.lines[0])).collect(),
            details: shown
                .iter()
                .map(|entry| text::clip(&words(&entry.lines[1..].join("\n")), 300))
                .collect(),
            multi: shown.first().filter(|_| is_field)?.ticked.is_some(),
        };
        let paged = menu.head[..gap]
            .last()
            .is_some_and(|tabs| !tabs.contains(" · ") && tabs.ends_with(" Submit"));
        let mut question = Question::of_parts(Dialog {
            parts: vec![part],
            paged,
            ..self.dialog(menu, Form::Questions)
        })?;
        if shown.len() < options.len() {
            question.text +=
                &format!(" ({} more options are off its screen)", options.len() - shown.len());
        }
        Some(question)
    }
}
