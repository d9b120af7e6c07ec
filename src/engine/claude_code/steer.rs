//! Chooses the next key for a dialog. Every step starts again from the screen, which has to show
//! the question that was asked and the label that was chosen.

use super::menu::{self, Entry, Menu};
use crate::engine::shared::Labels;
use crate::engine::shared::steer::key_towards;
use crate::engine::{AnswerProgress, Answering, DialogStep, Keystroke, Steered};
use crate::host::screen::{Key, Screen};
use crate::model::{Dialog, Form, Mark, Part, text};
use crate::policy::{Dialect, is_excerpt_of};

const NO_MENU: &str = "its pane shows no menu that has the keyboard; a draft may be in the way";
const ANOTHER: &str = "its pane shows another dialog, or too little of this one to be sure";
const DRAFT: &str = "text that someone has typed is in the dialog";
const NO_LABEL: &str = "its dialog has no option for that answer that is recognised";

type Step = Result<(Keystroke, Option<AnswerProgress>), &'static str>;

struct Pilot<'a> {
    menu: Menu<'a>,
    answering: Answering<'a>,
    dialect: &'a Dialect,
}

fn press(key: Key, then: Option<AnswerProgress>) -> Step {
    Ok((Keystroke::Press(key), then))
}

pub fn next(screen: &Screen, answering: Answering, dialect: &Dialect) -> Steered {
    if let Some(enter) = overflow(screen, answering) {
        return Ok(enter);
    }
    let menu = menu::read(screen).ok_or(NO_MENU)?;
    let rows = menu.rows.clone();
    let pilot = Pilot { menu, answering, dialect };
    let (stroke, then) = match answering.dialog.form {
        Form::Permission | Form::Plan => pilot.approval(),
        Form::Questions | Form::Text => pilot.questions(),
    }?;
    Ok(DialogStep { stroke, rows, then })
}

/// Whether the screen shows this dialog, on any of its pages.
pub fn is_shown(screen: &Screen, dialog: &Dialog, dialect: &Dialect) -> bool {
    let Some(menu) = menu::read(screen) else { return false };
    let answering = Answering { dialog, choices: &[], done: AnswerProgress::default() };
    let pilot = Pilot { menu, answering, dialect };
    match dialog.form {
        Form::Permission | Form::Plan => pilot.approve().is_some(),
        Form::Questions | Form::Text => dialog.parts.iter().any(|part| pilot.asks(part)),
    }
}

/// The next key towards trusting this folder, if that is what the screen asks.
pub fn trust(screen: &Screen, dir: &str, dialect: &Dialect) -> Option<DialogStep> {
    let menu = menu::read(screen)?;
    let key = key_towards(menu.focus?, menu.labelled(dialect, |layout| &layout.trust).next()?);
    let is_ours = text::squeezed(&menu::unquoted(&menu.head)).contains(&text::squeezed(dir));
    is_ours.then_some(DialogStep { stroke: Keystroke::Press(key), rows: menu.rows, then: None })
}

/// A long text pushes the menu off the screen, and then the end of that text is all there is to see.
fn overflow(screen: &Screen, answering: Answering) -> Option<DialogStep> {
    let Answering { dialog, choices, done } = answering;
    let ours = choices.get(done.parts)?.text.as_ref().filter(|_| done.pasted)?;
    let below = screen.cursor.1 + 1;
    screen.lines().nth(below).filter(|row| row.starts_with(" ↑ "))?;
    let rows = below.saturating_sub(2)..below;
    let shown = text::squeezed(&screen.lines().take(below).skip(rows.start).collect::<String>());
    let multi = dialog.parts.get(done.parts).is_some_and(|part| part.multi);
    let then = if multi { Some(done) } else { after_part(answering) };
    let enter = DialogStep { stroke: Keystroke::Press(Key::Enter), rows, then };
    (!shown.is_empty() && text::squeezed(ours).ends_with(&shown)).then_some(enter)
}

/// Several questions end on a page of their own, on which they are submitted.
fn after_part(Answering { dialog, done, .. }: Answering) -> Option<AnswerProgress> {
    (dialog.parts.len() > 1 || dialog.paged).then_some(done.next_part())
}

impl Pilot<'_> {
    /// The only entry with such a label.
    fn find(&self, labels: Labels) -> Option<usize> {
        let mut found = self.menu.labelled(self.dialect, labels);
        found.next().filter(|_| found.next().is_none())
    }

    /// A key after which as much is done as before.
    fn key(&self, key: Key) -> Step {
        press(key, Some(self.answering.done))
    }

    fn towards(&self, target: usize) -> Step {
        self.key(if self.menu.focus.is_some_and(|at| at < target) { Key::Down } else { Key::Up })
    }

    /// In a row that takes text, a digit would be typed.
    fn is_in_field(&self) -> bool {
        let is_last = self.menu.focus == Some(self.menu.entries.len() - 1);
        self.menu.focus.is_none() || is_last
    }

    fn choose(&self, target: usize, then: Option<AnswerProgress>) -> Step {
        match self.menu.entries[target].digit {
            Some(digit) if !self.is_in_field() => press(Key::Digit(digit), then),
            _ if self.menu.focus == Some(target) => press(Key::Enter, then),
            _ => self.towards(target),
        }
    }

    fn is_blank(&self, field: usize) -> bool {
        self.menu.entries[field].is_blank(self.dialect)
    }

    /// Pastes into the row once it is blank and in focus, and presses Enter once it holds the text.
    fn write(&self, field: usize, ours: &str, then: Option<AnswerProgress>) -> Step {
        let (entry, done) = (&self.menu.entries[field], self.answering.done);
        if self.menu.focus != Some(field) {
            return self.towards(field);
        }
        if !done.pasted {
            let then = Some(AnswerProgress { pasted: true, ..done });
            return self
                .is_blank(field)
                .then(|| (Keystroke::Paste(ours.into()), then))
                .ok_or(DRAFT);
        }
        let is_ours = |shown: &str| {
            let shown = shown.strip_prefix("No, ").unwrap_or(shown);
            text::squeezed(shown) == text::squeezed(ours)
                || self.dialect.matches(|layout| &layout.pasted, shown)
        };
        let enter = (Keystroke::Press(Key::Enter), then);
        entry.begins(is_ours).then_some(enter).ok_or("the text did not appear in the dialog")
    }

    /// The entry that approves, if the screen shows what was asked about.
    fn approve(&self) -> Option<usize> {
        let Answering { dialog, done, .. } = self.answering;
        let is_plan = dialog.form == Form::Plan;
        let labels: Labels =
            if is_plan { |layout| &layout.approve_plan } else { |layout| &layout.approve };
        let is_prompt = is_plan || self.menu.ends_in_refusal(self.dialect);
        self.find(labels).filter(|_| done.pasted || (is_prompt && self.shows(&dialog.mark)))
    }

    fn approval(&self) -> Step {
        let Answering { dialog, choices, done } = self.answering;
        let (is_plan, yes) = (dialog.form == Form::Plan, self.approve().ok_or(ANOTHER)?);
        let choice = choices.first().ok_or(NO_LABEL)?;
        if choice.approves() {
            return self.choose(yes, None);
        }
        let last = self.menu.entries.len() - 1;
        let no = if is_plan { Some(last) } else { self.find(|layout| &layout.refuse) };
        let no = no.ok_or(NO_LABEL)?;
        let Some(reason) = &choice.text else {
            return match &self.menu.entries[no].lines[..] {
                // A plan's menu has no plain no.
                _ if is_plan => press(Key::Escape, None),
                [label] if !label.contains(',') => self.choose(no, None),
                _ if self.is_blank(no) => self.choose(no, None),
                _ => Err(DRAFT),
            };
        };
        let can_amend = self.dialect.matches(|layout| &layout.amend, &self.menu.foot);
        match self.menu.focus {
            Some(at) if at != no && is_plan => self.choose(no, Some(done)),
            // The menu wraps, so this passes over no row that would allow more.
            Some(0) if no == last => self.key(Key::Up),
            Some(at) if at != no || is_plan || done.opened => self.write(no, reason, None),
            _ if can_amend => press(Key::Tab, Some(AnswerProgress { opened: true, ..done })),
            _ => Err("this prompt takes no reason; answer no, and then send the reason"),
        }
    }

    fn shows(&self, mark: &Mark) -> bool {
        let head = &self.menu.head;
        match mark {
            Mark::Page(digest) => self.menu.digest() == *digest,
            Mark::Mention(words) => {
                let kept = words.split(['[', '…']).next().unwrap_or_default();
                text::squeezed(&menu::unquoted(head)).contains(&text::squeezed(kept))
            }
            Mark::Command(command) => {
                let blocks: Vec<_> = head.split(|row| row.starts_with('╌')).collect();
                match blocks[..] {
                    [_, body, _, ..] => is_excerpt_of(command, &menu::unquoted(body)),
                    [body, _] => self.is_end_of(command, body),
                    _ => false,
                }
            }
        }
    }

    /// For a dialog that is taller than its pane.
    fn is_end_of(&self, whole: &str, rows: &[&str]) -> bool {
        let shown = text::squeezed(&menu::unquoted(rows));
        self.menu.cut && !shown.is_empty() && text::squeezed(whole).ends_with(&shown)
    }

    /// The first rows of the head name the dialog, and a blank row follows them.
    fn asks(&self, part: &Part) -> bool {
        let (head, entries) = (&self.menu.head, &self.menu.entries);
        let is_below = |gap| is_excerpt_of(&part.text, &menu::unquoted(&head[gap..]));
        let is_asked = head.iter().position(|row| row.is_empty()).is_some_and(is_below)
            || self.is_end_of(&part.text, head)
            || (self.answering.done.pasted && self.menu.cut);
        let is_offered = |(label, entry): (&String, &Entry)| {
            let is_same = || entry.begins(|shown| is_excerpt_of(label, shown));
            entry.is_hidden() || (entry.ticked.is_some() == part.multi && is_same())
        };
        is_asked
            // Those that are known only from the screen are the ones that it had room for.
            && (entries.len() == part.options.len() + 1 || (self.answering.dialog.unrecorded && entries.len() > part.options.len()))
            && part.options.iter().zip(entries).all(is_offered)
    }

    fn questions(&self) -> Step {
        let Answering { dialog, choices, done } = self.answering;
        let wanted = dialog.parts.get(done.parts).zip(choices.get(done.parts));
        let wanted = wanted.filter(|(part, _)| self.asks(part));
        let Some((part, choice)) = wanted else { return self.elsewhere() };
        let (field, then) = (self.menu.entries.len() - 1, after_part(self.answering));
        // The CLI would send what is in that row along with any option.
        if !done.pasted && !self.is_blank(field) && !self.menu.entries[field].is_hidden() {
            return Err(DRAFT);
        }
        if !part.multi {
            return match (&choice.text, choice.picks.first()) {
                (Some(_), _) if !self.is_in_field() => self.choose(field, Some(done)),
                (Some(ours), _) => self.write(field, ours, then),
                (None, Some(&pick)) if pick < field => self.choose(pick, then),
                (None, _) => Err(NO_LABEL),
            };
        }
        if self.menu.entries.iter().any(Entry::is_hidden) {
            return Err("its pane is too small to show which options are ticked");
        }
        let is_wanted = |index| choice.picks.contains(&index) || (index == field && done.pasted);
        let mut entries = self.menu.entries.iter().enumerate();
        let wrong = entries.find(|(index, entry)| entry.ticked != Some(is_wanted(*index)));
        let on_button = self.menu.focus.is_none()
            && self.dialect.matches(|layout| &layout.submit, self.menu.pointed);
        match (wrong, &choice.text) {
            (Some(_), _) if done.pasted => Err("the text did not appear in the dialog"),
            (Some(_), _) if self.is_in_field() => self.key(Key::Up),
            (Some((_, entry)), _) => self.key(Key::Digit(entry.digit.ok_or(NO_LABEL)?)),
            (None, Some(ours)) if !(done.pasted && on_button) => {
                self.write(field, ours, Some(done))
            }
            (None, _) if on_button => press(Key::Enter, then),
            (None, _) if self.is_in_field() => self.key(Key::Down),
            // It leads to the next question, or to the button if there is only one.
            (None, _) => press(Key::Right, then.or(Some(done))),
        }
    }

    /// The screen shows a later question than the one to answer, or the page that submits them.
    fn elsewhere(&self) -> Step {
        let Answering { dialog, done, .. } = self.answering;
        if dialog.paged && done.parts > 0 {
            let head = self.menu.head.iter().take_while(|row| !row.is_empty());
            let tabs = head.flat_map(|row| row.split("  ")).map(str::trim);
            let mut unanswered = tabs.filter(|tab| !tab.is_empty() && !tab.ends_with('✔'));
            // Only the dialog's own name and its last tab are left.
            return match self.find(|layout| &layout.submit).filter(|_| unanswered.nth(2).is_none())
            {
                Some(submit) => self.choose(submit, None),
                None => Ok((Keystroke::Nothing, None)),
            };
        }
        let submit = self.find(|layout| &layout.submit).filter(|_| dialog.parts.len() > 1);
        let is_later = dialog.parts.iter().skip(done.parts + 1).any(|part| self.asks(part));
        match submit {
            Some(submit) if done.parts == dialog.parts.len() => self.choose(submit, None),
            Some(_) => self.key(Key::Left),
            None if is_later && self.is_in_field() => self.key(Key::Up),
            None if is_later => self.key(Key::Left),
            None => Err(ANOTHER),
        }
    }
}
