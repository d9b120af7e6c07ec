//! Chooses the next key of an answer. The pointer is moved to a row, and Enter is pressed only once
//! the label beside it is the right one.

use std::cmp::Ordering;

use super::menu::{self, Menu};
use super::screen;
use crate::engine::{Course, Done, Move, Stroke, View};
use crate::host::screen::Screen;
use crate::host::tmux::Key;
use crate::model::{Choice, Form, Mark, text};
use crate::policy::Dialect;

const OTHER: &str = "its screen does not show that dialog";

/// Markdown is drawn without its signs.
fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}

pub fn next(screen: &Screen, course: Course, dialect: &Dialect) -> Result<Move, &'static str> {
    let Course { dialog, choices, done } = course;
    if !matches!(screen::view(screen, dialect), View::Dialog(_)) {
        return Err(OTHER);
    }
    if done.parts == choices.len() {
        let review = screen.lines().position(|row| dialect.matches(|it| &it.submit, row));
        let rows = review.ok_or(OTHER)?..screen.rows.len();
        return Ok(Move { stroke: Stroke::Press(Key::Enter), rows, then: None });
    }
    let (menu, choice) = (menu::read(screen, dialect).ok_or(OTHER)?, &choices[done.parts]);
    let find = |kind| menu.labels.iter().position(|label| dialect.matches(kind, label));
    let has_review = choices.len() > 1 && dialect.patterns(|it| &it.submit).next().is_some();
    let after = (done.parts + 1 < choices.len() || has_review)
        .then_some(Done { parts: done.parts + 1, ..Done::default() });
    let step = Step { screen, menu: &menu, done, after };

    if dialog.form.is_approval() {
        if dialog.mark != Mark::Page(menu.digest()) {
            return Err(OTHER);
        }
        return match &choice.text {
            Some(_) => step.write(choice, find(|it| &it.amend)).map_err(|why| match why {
                NO_FIELD => "its dialog takes no reason; answer no, and then send the reason",
                other => other,
            }),
            None if !choice.approves() => Ok(step.press(Key::Escape, None)),
            None if dialog.form == Form::Plan => step.pick(find(|it| &it.approve_plan)),
            None => step.pick(find(|it| &it.approve)),
        };
    }
    let part = dialog.parts.get(done.parts).ok_or(OTHER)?;
    if !letters(&menu.head.concat()).contains(&letters(&part.text)) {
        return Err(OTHER);
    }
    match (&choice.picks[..], &choice.text) {
        ([pick], None) => {
            let fits = |(label, option): (&String, &String)| {
                let shown = letters(label);
                label == option || (!shown.is_empty() && letters(option).starts_with(&shown))
            };
            step.pick(
                menu.labels
                    .get(*pick)
                    .zip(part.options.get(*pick))
                    .is_some_and(fits)
                    .then_some(*pick),
            )
        }
        ([], Some(_)) if part.options.is_empty() => {
            step.write(choice, (menu.labels == [""]).then_some(0))
        }
        ([], Some(_)) => {
            step.write(choice, find(|it| &it.free_text).filter(|&at| at >= part.options.len()))
        }
        _ => Err("its dialog takes one option, or text"),
    }
}

const NO_FIELD: &str = "its dialog has no empty row for text";

struct Step<'a> {
    screen: &'a Screen,
    menu: &'a Menu,
    done: Done,
    /// What follows this page's Enter.
    after: Option<Done>,
}

impl Step<'_> {
    fn press(&self, key: Key, then: Option<Done>) -> Move {
        Move { stroke: Stroke::Press(key), rows: self.menu.rows.clone(), then }
    }

    /// `None` once the pointer is there.
    fn towards(&self, entry: usize) -> Option<Move> {
        match entry.cmp(&self.menu.focus) {
            Ordering::Less => Some(self.press(Key::Up, Some(self.done))),
            Ordering::Greater => Some(self.press(Key::Down, Some(self.done))),
            Ordering::Equal => None,
        }
    }

    fn pick(&self, entry: Option<usize>) -> Result<Move, &'static str> {
        let entry = entry.ok_or("its dialog does not offer that answer")?;
        Ok(self.towards(entry).unwrap_or_else(|| self.press(Key::Enter, self.after)))
    }

    fn write(&self, choice: &Choice, field: Option<usize>) -> Result<Move, &'static str> {
        let words = text::one_line(choice.text.as_deref().unwrap_or_default()) + " ";
        if self.done.pasted {
            let rows = self.screen.lines().skip(self.menu.rows.start);
            let is_there = self.menu.focus + 1 == self.menu.labels.len()
                && letters(&rows.collect::<String>()).contains(&letters(&words));
            return is_there
                .then(|| self.press(Key::Enter, self.after))
                .ok_or("its dialog does not show the text");
        }
        let then = Some(Done { pasted: true, ..self.done });
        let paste = Move { stroke: Stroke::Paste(words), rows: self.menu.rows.clone(), then };
        Ok(self.towards(field.ok_or(NO_FIELD)?).unwrap_or(paste))
    }
}
