//! Reads the screens in `tests/recordings/screens/`, which show each CLI under its options and in
//! its other views. The first line of each has what it truly shows, and the cursor's column and row.

use std::path::Path;

use jiff::Timestamp;

use super::shared::{files, harness};
use crate::engine::{self, Input, Labels, View};
use crate::host::file;
use crate::host::screen::Screen;
use crate::model::EngineName;
use crate::policy::Dialect;

struct Recorded {
    engine: EngineName,
    name: String,
    truth: String,
    screen: Screen,
}

fn all() -> Vec<Recorded> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings/screens");
    let read = |engine: EngineName, path: &Path| {
        let text = file::read_text(path).unwrap();
        let (head, capture) = text.split_once('\n').unwrap();
        let [truth, x, y] = head.split(' ').collect::<Vec<_>>()[..] else { panic!("{head}") };
        let screen = Screen::parse(capture, (x.parse().unwrap(), y.parse().unwrap()));
        let name = format!("{engine}/{}", files::name(path).trim_end_matches(".ansi"));
        Recorded { engine, name, truth: truth.into(), screen }
    };
    let of = |engine: EngineName| {
        files::entries(&root.join(engine.word())).map(move |path| read(engine, &path))
    };
    engine::ALL.into_iter().flat_map(of).collect()
}

fn named(name: &str) -> Recorded {
    all().into_iter().find(|it| it.name == name).expect(name)
}

impl Recorded {
    fn dialect(&self) -> &'static Dialect {
        harness::pass(Timestamp::MIN).policy.dialect(self.engine)
    }

    fn shown(&self) -> &'static str {
        match engine::named(self.engine).view(&self.screen, self.dialect()) {
            View::Prompt { input: Input::Empty, .. } => "empty",
            View::Prompt { .. } => "draft",
            View::Aside => "aside",
            View::Covered(_) => "hidden",
            View::Dialog(_) | View::LimitMenu { .. } => "dialog",
            View::Unrecognised => "unrecognised",
        }
    }

    fn signs(&self, kind: Labels) -> usize {
        engine::input_box(&self.screen, self.dialect())
            .expect(&self.name)
            .signs(self.dialect(), kind)
    }
}

#[test]
fn every_option_and_view_is_read_for_what_it_is() {
    let all = all();
    assert!(engine::ALL.iter().all(|engine| all.iter().any(|it| it.engine == *engine)));
    let wrong = all.iter().filter(|it| it.shown() != it.truth);
    let wrong = wrong.map(|it| format!("{}: {}, not {}", it.name, it.shown(), it.truth));
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_draft_is_read_without_its_margin() {
    for (name, lines) in [
        ("claude-code/screen-reader-draft", &["hello there"][..]),
        ("claude-code/subagent-view-draft", &["hello"]),
        ("codex/shaded-vim-draft", &["go dd"]),
        ("copilot/shaded-draft", &["one", "two"]),
        ("copilot/screen-reader-draft", &["hello"]),
        ("gemini/screen-reader-auto-edit-draft", &["hello"]),
        ("gemini/vim-normal-draft", &["hello dd there"]),
    ] {
        let recorded = named(name);
        assert_eq!(engine::input_box(&recorded.screen, recorded.dialect()).unwrap().lines, lines);
    }
}

#[test]
fn a_mode_that_takes_an_escape_or_ignores_a_paste_is_seen() {
    for (name, takes_escape, ignores_paste) in [
        ("claude-code/vim-insert", 1, 0),
        ("claude-code/vim-normal-working", 0, 0),
        ("claude-code/shell-mode", 1, 0),
        ("codex/shaded-vim-sparkles", 1, 0),
        ("codex/shaded-shell-mode", 1, 0),
        ("codex/shaded-working", 0, 0),
        ("copilot/vim-insert", 1, 0),
        ("copilot/vim-normal-working", 0, 1),
        ("copilot/shaded-shell-mode", 0, 0),
        ("gemini/vim-insert", 1, 0),
        ("gemini/vim-normal", 0, 0),
        ("gemini/shell-mode", 1, 0),
    ] {
        let recorded = named(name);
        let signs = (recorded.signs(|it| &it.takes_escape), recorded.signs(|it| &it.ignores_paste));
        assert_eq!(signs, (takes_escape, ignores_paste), "{name}");
    }
}

#[test]
fn tmux_watches_for_every_dialog_that_no_reply_quotes() {
    let watched = |name| {
        let recorded = named(name);
        engine::blockers(&recorded.screen, recorded.dialect()).count()
    };
    let names =
        ["claude-code/long-name", "claude-code/vim-insert", "claude-code/reply-quotes-menu"];
    assert_eq!(names.map(watched), [2, 1, 0]);
}

#[test]
fn with_no_colours_only_the_foot_tells_a_suggestion_from_a_draft() {
    let mut all = harness::Recording::all(&super::claude_code::CLI);
    let mut screen = all.find(|it| it.name == "ghost-suggestion").unwrap().screen().unwrap();
    screen.rows.iter_mut().flat_map(|row| &mut row.styles).for_each(|style| style.dim = false);
    let mut recorded = Recorded { screen, ..named("claude-code/no-color") };
    assert_eq!(recorded.shown(), "empty");
    recorded.screen.rows.pop();
    recorded.screen.rows.push(named("claude-code/draft-cursor-home").screen.rows.pop().unwrap());
    assert_eq!(recorded.shown(), "draft");
}
