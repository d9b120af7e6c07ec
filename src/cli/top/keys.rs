//! What each key does.

use ratatui::crossterm::event::{Event, KeyCode, KeyModifiers};

use super::app::{App, Mode, News};
use super::rows::{Id, Row, fit};
use super::task::Task;
use crate::cli::answer;
use crate::model::{Command, NeedFields, PaneRef, Remedy, State, choose, text};

const HINTS: &str = "a answer  s send  p pause  x stop  e explain  Enter jump  ? help  q quit";
const HELP: &str = "\
Up Down j k   choose a session; also PageUp, PageDown, Home and End
a             answer its question, permission prompt or plan
s             send it a message, as soon as that is safe
p             pause it, or end its pause
P             the same for all sessions
x             stop it, after you confirm; its conversation can be resumed
r             retry it, or revive it if it is lost or stopped
+             give its budget a quarter more, or its deadline another hour
d             dismiss its need, which stays away while its cause stands
e             explain its state, and what happens next
Enter         jump to its pane; from outside its tmux server, detach to return
q             quit; the daemon carries on

A ! marks what needs a person. SPEND is all that a session has spent.
CAP is how much of its fullest budget is used, or else the time to its deadline.
The bars are its recent spend, on one scale for all sessions.";

/// A row with a need that is no question has its remedies in place of the rarer keys.
pub fn hints(row: Option<&Row>) -> String {
    let need = row.and_then(|it| it.need.as_ref()).filter(|it| !it.kind.is_question());
    let Some(need) = need else { return HINTS.into() };
    let remedies = need.actions.iter().map(|it| format!("{} {}  ", key_of(it.action), it.action));
    remedies.collect::<String>() + "d dismiss  s send  e explain  ? help  q quit"
}

fn key_of(remedy: Remedy) -> char {
    match remedy {
        Remedy::Retry | Remedy::Revive => 'r',
        Remedy::Raise | Remedy::Extend => '+',
        Remedy::Dismiss => 'd',
    }
}

pub enum Reaction {
    Task(Task),
    Jump(PaneRef),
    Quit,
}

impl App {
    pub fn react(&mut self, event: Event) -> Option<Reaction> {
        let line = match &mut self.mode {
            Mode::Send { line, .. } | Mode::Answer { line, .. } => Some(line),
            Mode::List | Mode::Page(_) | Mode::Confirm { .. } => None,
        };
        let key = match event {
            Event::Key(key) => key,
            Event::Paste(pasted) => {
                line?.push_str(&text::typeable(&pasted));
                return None;
            }
            _ => return None,
        };
        let is_control = key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
        match (key.code, line) {
            (KeyCode::Char('c'), None) if is_control => return Some(Reaction::Quit),
            (KeyCode::Char('c'), Some(_)) if is_control => self.enter(Mode::List),
            (KeyCode::Char('u'), Some(line)) if is_control => line.clear(),
            _ if is_control => {}
            (KeyCode::Esc, _) => self.enter(Mode::List),
            (KeyCode::Char(c), Some(line)) => line.push(c),
            (KeyCode::Backspace, Some(line)) => drop(line.pop()),
            (code, _) => return self.press(code),
        }
        None
    }

    fn press(&mut self, code: KeyCode) -> Option<Reaction> {
        match (&self.mode, code) {
            (Mode::List, code) => return self.in_list(code),
            (Mode::Confirm { task, .. }, KeyCode::Char('y' | 'Y')) => {
                return self.start(task.clone());
            }
            (Mode::Confirm { .. }, _) | (Mode::Page(_), KeyCode::Char('q') | KeyCode::Enter) => {
                self.enter(Mode::List)
            }
            (Mode::Send { line, .. } | Mode::Answer { line, .. }, KeyCode::Enter)
                if line.trim().is_empty() => {}
            (Mode::Send { key, line, .. }, KeyCode::Enter) => {
                let send =
                    Command::Send { session: key.to_string(), text: line.clone(), raw: false };
                return self.start(Task::Deliver(send));
            }
            (Mode::Answer { .. }, KeyCode::Enter) => return self.answer(),
            (_, code) => self.scroll.top = moved(self.scroll.top, code, self.scroll.height)?,
        }
        None
    }

    fn in_list(&mut self, code: KeyCode) -> Option<Reaction> {
        match code {
            KeyCode::Char('q') => return Some(Reaction::Quit),
            KeyCode::Char('?' | 'h') => self.enter(Mode::Page(HELP.into())),
            KeyCode::Char('P') => return self.pause(None, self.board.as_ref()?.is_paused),
            _ => {
                let index = moved(self.index(), code, 10).unwrap_or(self.index());
                self.chosen = Some(self.rows().get(index).or(self.rows().last())?.id);
                return self.on_row(code);
            }
        }
        None
    }

    fn on_row(&mut self, code: KeyCode) -> Option<Reaction> {
        let row = self.row()?;
        let (name, line) = (row.name.clone(), String::new());
        match (code, row.id) {
            (KeyCode::Char('a'), _) => match &row.need {
                Some(need) if need.kind.is_question() && need.form.is_some() => {
                    self.enter(Mode::Answer { need: need.clone().into(), words: Vec::new(), line });
                }
                Some(need) if need.kind.is_question() => {
                    self.complain("This can be answered only where it runs.".into())
                }
                _ => self.complain(format!("{name} asks nothing; s sends it a message.")),
            },
            (KeyCode::Enter, _) => match &row.pane {
                Some(pane) => return Some(Reaction::Jump(pane.clone())),
                None => self.complain(format!("{name} has no pane.")),
            },
            (KeyCode::Char('s'), Id::Session(key)) => self.enter(Mode::Send { key, name, line }),
            (KeyCode::Char('x'), Id::Session(key)) => {
                let question = format!("Stop {} ({key}), and end its process?", fit(&name, 30));
                let task = Task::Change(Command::Stop { session: key.to_string() });
                self.enter(Mode::Confirm { question, task });
            }
            (KeyCode::Char('r'), Id::Session(key))
                if matches!(row.state, Some(State::Lost | State::Ended)) =>
            {
                return self.start(Task::Revive(key));
            }
            (KeyCode::Char(key @ ('r' | '+' | 'd')), _) => return self.remedy(key),
            (KeyCode::Char('p'), Id::Session(key)) => {
                return self.pause(Some(key.to_string()), row.is_paused);
            }
            (KeyCode::Char('e'), Id::Session(key)) => return self.start(Task::Explain(key)),
            (KeyCode::Char('e'), Id::Need(_)) => {
                self.enter(Mode::Page(text::printable(&row.need.as_ref()?.text)))
            }
            (KeyCode::Char('s' | 'x' | 'p'), Id::Need(_)) => {
                self.complain("This row is about no one session.".into())
            }
            _ => {}
        }
        None
    }

    fn remedy(&mut self, key: char) -> Option<Reaction> {
        let Row { name, need, .. } = self.row()?;
        let offered = need.iter().flat_map(|need| {
            let remedies = need.actions.iter().map(|it| it.action).chain([Remedy::Dismiss]);
            remedies.map(|remedy| (need.full_id(), remedy))
        });
        let Some((need, remedy)) = offered.into_iter().find(|(_, it)| key_of(*it) == key) else {
            self.complain(format!("{name} has no need that {key} would help with."));
            return None;
        };
        let task = Task::Deliver(Command::Remedy { need, remedy });
        let question = match remedy {
            Remedy::Retry | Remedy::Revive => return self.start(task),
            Remedy::Raise => format!("Give the budget of {need} a quarter more?"),
            Remedy::Extend => format!("Give the deadline of {need} another hour?"),
            Remedy::Dismiss => format!("Dismiss {need} ({})?", fit(name, 30)),
        };
        self.enter(Mode::Confirm { question, task });
        None
    }

    fn pause(&mut self, session: Option<String>, is_paused: bool) -> Option<Reaction> {
        self.start(Task::Change(match is_paused {
            true => Command::Resume { session },
            false => Command::Pause { session, span: None },
        }))
    }

    fn answer(&mut self) -> Option<Reaction> {
        let Mode::Answer { need, words, line } = &mut self.mode else { return None };
        let unread = (approves(need, line) && !self.scroll.has_shown_the_end)
            .then(|| "Read to the end before you approve: press PageDown.".into());
        if let Some(why) = answer::objection(need, words.len(), line).or(unread) {
            self.complain(text::sentence(&why));
            return None;
        }
        words.push(std::mem::take(line));
        self.outcome = None;
        (words.len() >= need.parts().len()).then_some(())?;
        let answer = Command::Answer {
            need: need.full_id().to_string(),
            words: words.clone(),
            as_text: false,
        };
        self.start(Task::Deliver(answer))
    }

    fn start(&mut self, task: Task) -> Option<Reaction> {
        self.enter(Mode::List);
        self.take(News::Outcome(Ok("…".into())));
        Some(Reaction::Task(task))
    }

    fn complain(&mut self, why: String) {
        self.take(News::Outcome(Err(why)));
    }
}

fn approves(need: &NeedFields, line: &str) -> bool {
    let read = |form| choose::read(form, &need.parts(), &[line.to_owned()], false).ok();
    let choices = need.form.filter(|form| form.is_approval()).and_then(read);
    choices.is_some_and(|choices| choices[0].approves())
}

/// `None` for a key that is no movement. The result can be past the end.
fn moved(place: usize, code: KeyCode, page: usize) -> Option<usize> {
    Some(match code {
        KeyCode::Up | KeyCode::Char('k') => place.saturating_sub(1),
        KeyCode::Down | KeyCode::Char('j') => place.saturating_add(1),
        KeyCode::PageUp => place.saturating_sub(page),
        KeyCode::PageDown | KeyCode::Char(' ') => place.saturating_add(page),
        KeyCode::Home | KeyCode::Char('g') => 0,
        KeyCode::End | KeyCode::Char('G') => usize::MAX,
        _ => return None,
    })
}
