//! `top`, driven in a real tmux pane of 80 by 24.

use regex::Regex;

use crate::support::isolate::atc_bin;
use crate::support::{Lab, QUICK, bash, in_lab, question, streamed, until, until_some};

struct Top<'a> {
    lab: &'a Lab,
    pane: String,
}

impl<'a> Top<'a> {
    fn open(lab: &'a Lab) -> Top<'a> {
        Top::with(lab, "")
    }

    fn with(lab: &'a Lab, prefix: &str) -> Top<'a> {
        let line = format!("{prefix}{} top; echo exit $?; exec sleep 600", atc_bin().display());
        let pane = lab.tmux(&[
            "new-session",
            "-dPF",
            "#{pane_id}",
            "-s",
            "top",
            "-x",
            "80",
            "-y",
            "24",
            &line,
        ]);
        Top { lab, pane }
    }

    fn screen(&self) -> String {
        self.lab.tmux(&["capture-pane", "-p", "-t", &self.pane])
    }

    #[track_caller]
    fn shows(&self, words: &str) -> String {
        until_some(words, || Some(self.screen()).filter(|screen| screen.contains(words)))
    }

    fn press(&self, keys: &[&str]) {
        self.lab.tmux(&[&["send-keys", "-t", &self.pane], keys].concat());
    }

    fn paste(&self, text: &str) {
        self.lab.tmux(&["set-buffer", text, ";", "paste-buffer", "-dp", "-t", &self.pane]);
    }
}

/// With what changes from run to run masked, cell for cell.
fn steady(screen: &str) -> String {
    let masks = [
        (r" +\d+[sm] +\$", None),
        (r"\d\d:\d\d:\d\d", Some("hh:mm:ss")),
        (r"in \d+h\d+m", Some("in 2h00m")),
        (r"for \d+[sm]", Some("for 0s")),
        ("[▁-█]", Some(" ")),
    ];
    masks.iter().fold(screen.to_owned(), |screen, (pattern, mask)| {
        let age = |found: &regex::Captures| found[0].replace(|c: char| c.is_alphanumeric(), " ");
        let replace = |found: &regex::Captures| mask.map_or_else(|| age(found), String::from);
        Regex::new(pattern)
            .unwrap()
            .replace_all(&screen, replace)
            .lines()
            .map(|line| format!("{}\n", line.trim_end()))
            .collect()
    })
}

#[test]
fn lists_what_needs_a_person_first_and_keeps_its_columns_with_wide_names() {
    in_lab(|lab| {
        let policy = "scan.interval = '300ms'\nnotify.desktop = false\nsleep.inhibit = false\nbudget.session = '2 USD'\nrecover.backoff = ['2h']";
        let _daemon = lab.start(policy);
        for (name, steps, state) in [
            ("done", &["say:All tests pass."][..], "idle"),
            ("数据库迁移与回填任务", &["work:2:50", "hang"], "working"),
            ("schema", &["say:Postgres \u{1b}[31mor SQLite?"], "idle"),
        ] {
            lab.actor(name, steps);
            lab.until_state(name, state);
        }
        let top = Top::open(lab);
        top.shows("$1.00   50%");
        // It comes last, since another's reply would bring its retry forward.
        lab.actor("web 🚀", &["error"]);
        top.shows("retry 1 of 3");
        let screen = top.shows("A stand-in");
        assert!(screen.contains('█'), "no sparkline in\n{screen}");
        insta::assert_snapshot!("list", steady(&screen).replace("  10m ", "   1m "));
        top.press(&["?"]);
        insta::assert_snapshot!("help", top.shows("Esc back"));
        top.press(&["q", "Down", "e"]);
        top.shows("web 🚀 (s4): error (transient)");
        top.press(&["q", "q"]);
        top.shows("exit 0");
    });
}

#[test]
fn answers_a_real_dialog_and_approves_only_what_has_been_read() {
    in_lab(|lab| {
        let (agent, _daemon) =
            (lab.claude("api"), lab.start(&format!("sleep.inhibit = false\n{QUICK}")));
        agent.go([streamed(question())]);
        let top = Top::open(lab);
        top.shows("! api");
        top.press(&["a"]);
        insta::assert_snapshot!("answer", steady(&top.shows("Esc cancels")));
        top.press(&["7", "Enter"]);
        top.shows("is not one of the options");
        top.press(&["BSpace", "2", "Enter"]);
        assert!(agent.until_result(1).contains("SQLite"));
        top.shows("Delivered to api");

        lab.until_state("api", "idle");
        lab.tmux(&["resize-window", "-t", &top.pane, "-y", "10"]);
        agent.go([bash(&format!("{}touch marker", "mkdir -p a\n".repeat(9)))]);
        until("the prompt", || {
            top.screen().lines().any(|it| it.contains("! api") && it.contains("Allow Bash?"))
        });
        top.press(&["a", "yes", "Enter"]);
        top.shows("Read to the end before you approve");
        assert_eq!(agent.requests().len(), 3);
        top.press(&["End"]);
        top.shows("touch marker");
        top.press(&["Enter"]);
        until("the command to run", || lab.home().join("project/marker").exists());
    });
}

#[test]
fn sends_pauses_and_stops_only_the_chosen_session_and_only_when_told() {
    in_lab(|lab| {
        let _daemon = lab.start(QUICK);
        let first = lab.actor("first", &[]);
        lab.until_state("first", "idle");
        lab.actor("second", &["work:3:1", "say:Shall I go on?"]);
        let top = Top::open(lab);
        top.shows("second");
        top.press(&["End", "x"]);
        top.shows("Stop first (s1)");
        // The list changes under the prompt, and a paste is no key.
        top.shows("! second");
        top.press(&["Enter"]);
        top.paste("xy");
        top.press(&["s"]);
        top.paste("!rm 好");
        top.shows("To first (Esc cancels): !rm 好");
        top.press(&["Enter"]);
        top.shows("Delivered to first.");
        assert!(lab.tmux(&["capture-pane", "-p", "-t", &first]).contains("> [person] !rm 好"));

        top.press(&["p"]);
        top.shows("paused");
        assert_eq!(
            Vec::from_iter(lab.sessions().iter().map(|it| it["paused"] == true)),
            [true, false]
        );
        top.press(&["p"]);
        top.shows("first is not paused now");
        top.press(&["x", "y"]);
        top.shows("first was ended");
        assert_eq!(lab.sessions()[1]["state"], "idle");
    });
}

#[test]
fn jumps_to_a_pane_from_outside_its_server_and_from_inside() {
    in_lab(|lab| {
        let _daemon = lab.start(QUICK);
        let pane = lab.actor("api", &[]);
        let top = Top::with(lab, "TMUX= ");
        let shown = || lab.tmux(&["list-clients", "-F", "#{pane_id}"]);
        top.shows("api (s1)");
        top.shows("A stand-in");
        top.press(&["Enter"]);
        until("a client at the pane", || shown() == pane);
        lab.tmux(&["detach-client", "-s", &pane]);
        top.shows("q quit");
        lab.tmux(&["kill-session", "-t", "top"]);

        let top = Top::open(lab);
        lab.tmux(&["new-session", "-d", "TMUX= tmux attach -t top"]);
        until("a client at top", || shown() == top.pane);
        top.shows("A stand-in");
        top.press(&["Enter"]);
        until("the client to move", || shown() == pane);
    });
}

#[test]
fn holds_five_hundred_sessions_and_its_place_across_a_restart() {
    in_lab(|lab| {
        let crowd: Vec<_> = (0..500).map(|index| lab.stand_in(&format!("w{index:03}"))).collect();
        let daemon = lab.start("");
        let top = Top::open(lab);
        top.shows("500 idle");
        top.press(&["End", "Up"]);
        let title =
            |screen: String| screen.lines().find(|it| it.contains(" · ")).unwrap()[..12].to_owned();
        let chosen = title(top.shows("499/500"));
        drop(daemon);
        top.shows("No daemon is running");
        let _daemon = lab.start("");
        until("the warning to go", || !top.screen().contains("No daemon"));
        let name = &chosen[..4];
        crowd[name[1..].parse::<usize>().unwrap()].fail("API Error: 401 Invalid API key");
        assert_eq!(title(top.shows(" 1/500")), chosen);
        for size in ["1", "3", "12"] {
            lab.tmux(&["resize-window", "-t", &top.pane, "-x", size, "-y", size]);
            lab.scan_for(0);
        }
        lab.tmux(&["resize-window", "-t", &top.pane, "-x", "80", "-y", "24"]);
        top.shows("1 needs you, 499 idle, 1 error");
    });
}

#[test]
fn says_what_to_use_where_there_is_no_terminal() {
    let ran = Lab::new().run(&["top"]);
    assert!(ran.code == 2 && ran.err.contains("status --json"), "{ran:?}");
}

#[test]
fn the_status_line_is_counts_alone_and_says_when_nothing_watches() {
    in_lab(|lab| {
        assert_eq!(lab.ok(&["status", "--line"]), "fleet-atc is NOT running\n");
        let _daemon = lab.start(QUICK);
        let (stuck, _idle) = (lab.stand_in("#[blink]"), lab.stand_in("calm"));
        stuck.fail("API Error: 401 Invalid API key");
        lab.ok(&["pause"]);
        until("the line", || lab.ok(&["status", "--line"]).starts_with("PAUSED, "));
        until("the counts", || lab.ok(&["status", "--line"]).contains(" you, 1 idle, 1 error"));
        assert!(!lab.ok(&["status", "--line"]).contains('#'));
    });
}

#[test]
fn retries_dismisses_and_revives() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(&format!("sleep.inhibit = false\n{QUICK}max_retries = 0"));
        agent.go([crate::support::overloaded(2)]);
        let top = Top::open(lab);
        top.shows("r retry  d dismiss");
        top.press(&["+"]);
        top.shows("has no need that + would help with");
        top.press(&["r"]);
        top.shows("Delivered to api");
        agent.until_request(1);
        top.press(&["d"]);
        top.shows("Dismiss k");
        top.press(&["y"]);
        until("the need to go", || lab.needs().is_empty());
        lab.ok(&["stop", "api"]);
        top.shows("api  ended");
        top.press(&["r"]);
        top.shows("Revived api");
        assert_eq!(agent.prompts(), ["go", "continue"]);
    });
}
