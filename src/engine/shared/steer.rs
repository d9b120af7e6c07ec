//! Chooses the next key of an answer. The pointer is moved to a row, and Enter is pressed only once
//! the label beside it is the right one.

use std::cmp::Ordering;

use super::menu::{self, Menu};
use super::screen;
use crate::engine::{AnswerProgress, Answering, DialogStep, Keystroke, Steered, View};
use crate::host::screen::{Key, Screen};
use crate::model::{Choice, Form, Mark, text};
use crate::policy::Dialect;

const OTHER: &str = "its screen does not show that dialog";

/// Markdown is drawn without its signs.
fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}

/// The key that moves a pointer towards an entry, or picks that once it is there.
pub fn key_towards(focus: usize, entry: usize) -> Key {
    match entry.cmp(&focus) {
        Ordering::Less => Key::Up,
        Ordering::Equal => Key::Enter,
        Ordering::Greater => Key::Down,
    }
}

pub fn next(screen: &Screen, answering: Answering, dialect: &Dialect) -> Steered {
    let Answering { dialog, choices, done } = answering;
    if !matches!(screen::view(screen, dialect), View::Dialog(_)) {
        return Err(OTHER);
    }
    if done.parts == choices.len() {
        let review = screen.lines().position(|row| dialect.matches(|it| &it.submit, row));
        let rows = review.ok_or(OTHER)?..screen.rows.len();
        return Ok(DialogStep { stroke: Keystroke::Press(Key::Enter), rows, then: None });
    }
    let (menu, choice) = (menu::read(screen, dialect).ok_or(OTHER)?, &choices[done.parts]);
    let find = |kind| menu.find(dialect, kind);
    let has_review = choices.len() > 1 && dialect.patterns(|it| &it.submit).next().is_some();
    let after = (done.parts + 1 < choices.len() || has_review).then_some(done.next_part());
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
            let labels = menu.labels.get(*pick).zip(part.options.get(*pick));
            step.pick(labels.is_some_and(fits).then_some(*pick))
        }
        ([], Some(_)) => {
            let field = match part.options.len() {
                0 => (menu.labels == [""]).then_some(0),
                options => find(|it| &it.free_text).filter(|&at| at >= options),
            };
            step.write(choice, field)
        }
        _ => Err("its dialog takes one option, or text"),
    }
}

const NO_FIELD: &str = "its dialog has no empty row for text";

struct Step<'a> {
    screen: &'a Screen,
    menu: &'a Menu,
    done: AnswerProgress,
    /// What follows this page's Enter.
    after: Option<AnswerProgress>,
}

impl Step<'_> {
    fn press(&self, key: Key, then: Option<AnswerProgress>) -> DialogStep {
        DialogStep { stroke: Keystroke::Press(key), rows: self.menu.rows.clone(), then }
    }

    /// `None` once the pointer is there.
    fn towards(&self, entry: usize) -> Option<DialogStep> {
        let key = key_towards(self.menu.focus, entry);
        (key != Key::Enter).then(|| self.press(key, Some(self.done)))
    }

    fn pick(&self, entry: Option<usize>) -> Steered {
        let entry = entry.ok_or("its dialog does not offer that answer")?;
        Ok(self.towards(entry).unwrap_or_else(|| self.press(Key::Enter, self.after)))
    }

    fn write(&self, choice: &Choice, field: Option<usize>) -> Steered {
        let words = text::one_line(choice.text.as_deref().unwrap_or_default()) + " ";
        if self.done.pasted {
            let rows = self.screen.lines().skip(self.menu.rows.start);
            let is_there = self.menu.focus + 1 == self.menu.labels.len()
                && letters(&rows.collect::<String>()).contains(&letters(&words));
            let enter = self.press(Key::Enter, self.after);
            return is_there.then_some(enter).ok_or("its dialog does not show the text");
        }
        let (rows, then) =
            (self.menu.rows.clone(), Some(AnswerProgress { pasted: true, ..self.done }));
        let paste = DialogStep { stroke: Keystroke::Paste(words), rows, then };
        Ok(self.towards(field.ok_or(NO_FIELD)?).unwrap_or(paste))
    }
}
