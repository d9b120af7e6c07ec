//! The guard alone, on panes that show what a test has drawn.

use std::ops::Range;

use fleet_atc::host::tmux::{self, Capture, Guard};
use fleet_atc::model::PaneRef;
use regex::Regex;

use crate::support::isolate::{again_as_on_macos, in_lab, is_inside, test_name};
use crate::support::{Lab, until_some};

/// Each ends in the byte A0 or 85, and is paired with a character that differs in an earlier byte.
const ENDINGS: [(&str, &str); 7] = [
    ("\u{a0}", "\u{a0}x"),
    ("à", "Ġ"),
    ("⚠", "✅"),
    ("✅", "⚠"),
    ("堅", "項"),
    ("😅", "📅"),
    ("à\u{a0} ", "Ġ\u{a0}"),
];

/// On the system's tmux, and on Linux also with the first half of macOS's ways and with all of them.
fn on_each_tmux<F: FnOnce(&Lab)>(body: F) {
    if cfg!(target_os = "macos") {
        let lab = Lab::new();
        body(&lab);
        lab.tmux(&["kill-server"]);
        return;
    }
    in_lab(body);
    for libc in ["isspace", "macos"].into_iter().filter(|_| !is_inside()) {
        again_as_on_macos(test_name::<F>(), libc);
    }
}

/// How much of macOS's C library this test's tmux has.
fn libc() -> String {
    let native = if cfg!(target_os = "macos") { "macos" } else { "" };
    std::env::var("FLEET_ATC_TEST_LIBC").unwrap_or(native.into())
}

fn wait<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

struct Pane {
    at: PaneRef,
    terminal: String,
}

impl Pane {
    fn open(lab: &Lab) -> Pane {
        let format = "#{pane_id} #{pane_tty} #{socket_path}";
        let said = lab.tmux(&["new-session", "-dPF", format, "-x200", "-y40", "sleep", "600"]);
        let [id, terminal, socket] = said.splitn(3, ' ').collect::<Vec<_>>().try_into().unwrap();
        let at = PaneRef { socket: socket.into(), id: id.to_owned().try_into().unwrap() };
        Pane { at, terminal: terminal.into() }
    }

    /// The cursor always ends in the same place, so that only the rows can tell two screens apart.
    fn draw(&self, rows: &[&str]) -> Capture {
        let (rows, title) = (rows.join("\r\n"), fastrand::u64(..).to_string());
        std::fs::write(&self.terminal, format!("\x1b[H\x1b[J{rows}\x1b[H\x1b]2;{title}\x07"))
            .unwrap();
        let is_drawn = |it: &Capture| it.screen.title == title && it.command == "sleep";
        until_some("the rows", || Some(wait(tmux::capture(&self.at)).unwrap()).filter(is_drawn))
    }

    fn guard(&self, rows: &[&str], guarded: Range<usize>, blockers: &[&str]) -> Guard {
        let guard = Guard::new(&self.draw(rows), guarded, blockers.iter().copied());
        assert!(self.holds(&guard, rows), "{rows:?} {blockers:?}");
        guard
    }

    fn holds(&self, guard: &Guard, rows: &[&str]) -> bool {
        self.draw(rows);
        wait(tmux::holds(&self.at, guard)).unwrap()
    }
}

#[test]
fn a_row_is_found_whatever_it_ends_in_and_only_while_it_is_unchanged() {
    on_each_tmux(|lab| {
        let pane = Pane::open(lab);
        for (end, other) in ENDINGS {
            let (text, above) = ("❯ a, #{b} [c]*", "❯ a past prompt");
            let row = format!("{text}{end}");
            let guard = pane.guard(&[above, &row], 1..2, &[]);
            let mut changes = vec![format!("x{row}"), format!("{row}x"), format!("{row}x{end}")];
            changes.extend([row.replace('b', "d"), format!("{text}{other}"), String::new()]);
            for changed in changes {
                assert!(!pane.holds(&guard, &[above, &changed]), "{row:?} became {changed:?}");
            }
        }
    });
}

#[test]
fn an_empty_prompt_is_told_from_a_draft_and_from_a_menu() {
    on_each_tmux(|lab| {
        let pane = Pane::open(lab);
        let guard = pane.guard(&["❯ go", "❯\u{a0}"], 1..2, &[]);
        for changed in ["❯\u{a0}w", "❯\u{a0}voilà", "❯ 1. Yes", " ❯\u{a0}", "!\u{a0}"] {
            assert!(!pane.holds(&guard, &["❯ go", changed]), "{changed:?}");
        }
    });
}

#[test]
fn a_blocker_is_never_missed_for_what_its_row_ends_in() {
    on_each_tmux(|lab| {
        let (pane, prompt) = (Pane::open(lab), "❯\u{a0}");
        for (blocker, row) in [
            (r"^ +❯ [0-9]+\. ", "  ❯ 12. Yes"),
            ("^ *Send or clear your message to answer", " Send or clear your message to answer"),
            (r"^ Copilot needs information\.", " Copilot needs information."),
            (r"^(Wait|Stop), #[0-9]{1,2} \[y/n]", "Stop, #12 [y/n]"),
        ] {
            let guard = pane.guard(&["Voilà", "1. Déjà ✅", prompt], 2..3, &[blocker]);
            for end in ENDINGS.map(|(end, _)| end).into_iter().chain([""]) {
                let row = format!("{row}{end}");
                assert!(!pane.holds(&guard, &["Voilà", &row, prompt]), "{row:?}");
            }
        }
        // Only Apple's whole library is a real system, and glibc alone finds no cut character.
        if libc() != "isspace" {
            let guard = pane.guard(&["Done ✅", prompt], 1..2, &["⚠$"]);
            assert!(!pane.holds(&guard, &["Careful ⚠", prompt]));
        }
    });
}

#[test]
fn only_macos_refuses_a_screen_on_which_a_glob_cannot_tell() {
    on_each_tmux(|lab| {
        let (pane, blocker) = (Pane::open(lab), r"^ +❯ [0-9]+\. ");
        pane.guard(&["choose ❯ 1. Yes", "❯\u{a0}"], 1..2, &[blocker]);
        for rows in [["choose ❯ 1. Voilà", "❯\u{a0}"], ["and voilà", "voilà"]] {
            let guard = Guard::new(&pane.draw(&rows), 1..2, [blocker].into_iter());
            assert_eq!(pane.holds(&guard, &rows), libc() != "macos", "{rows:?}");
        }
    });
}

#[test]
fn a_row_that_must_be_showing_is_found_whatever_it_ends_in() {
    on_each_tmux(|lab| {
        let (pane, pattern) = (Pane::open(lab), Regex::new("Working.* esc again to ").unwrap());
        for (end, _) in ENDINGS {
            let row = format!(" ◉ Working · esc again to stop{end}");
            let guard = pane.guard(&["❯", &row], 0..1, &[]).showing(&pattern, &row);
            assert!(pane.holds(&guard, &["❯", &row.replace('◉', "○")]), "{row:?}");
            assert!(!pane.holds(&guard, &["❯", &row.replace("again ", "")]), "{row:?}");
        }
    });
}

#[test]
fn a_tab_and_a_tall_box_of_wide_rows_are_guarded_too() {
    on_each_tmux(|lab| {
        let pane = Pane::open(lab);
        let guard = pane.guard(&["a\tb", "c\tà"], 0..2, &[]);
        assert!(!pane.holds(&guard, &["a\tx", "c\tà"]));

        let rows = Vec::from_iter((0..30).map(|row| format!("{row}{}à", "─".repeat(190))));
        let mut rows = Vec::from_iter(rows.iter().map(String::as_str));
        let guard = pane.guard(&rows, 0..30, &[r"^ +❯ [0-9]+\. "]);
        rows[27] = "changed";
        assert!(!pane.holds(&guard, &rows));
    });
}

#[test]
fn doctor_tries_the_guard_on_a_server_that_it_leaves_no_trace_of() {
    on_each_tmux(|lab| {
        let pane = Pane::open(lab);
        let before = pane.draw(&["mine"]).screen;
        let found = lab.run(&["doctor"]).out;
        assert!(found.contains("ok    guard"), "{found}");
        assert_eq!(wait(tmux::capture(&pane.at)).unwrap().screen, before);
        let mut names = lab.root().read_dir().unwrap().map(|it| it.unwrap().file_name());
        assert!(!names.any(|it| it.to_string_lossy().starts_with("fleet-atc-")));
    });
}

/// Without this, the tests above could pass on a tmux that the shim has not reached.
#[test]
fn the_shim_cuts_a_row_and_fails_its_regex_as_macos_does() {
    on_each_tmux(|lab| {
        Pane::open(lab).draw(&["voilà"]);
        let found = lab.tmux(&["display-message", "-p", "#{C/r:voilà} #{C/r:voil} #{C:voilÃ}"]);
        let wanted = match libc().as_str() {
            "macos" => "0 0 1",
            "isspace" => "0 1 0",
            _ => "1 1 0",
        };
        assert_eq!(found, wanted);
    });
}
