//! `report`, and its short form on a schedule.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::isolate::atc_bin;
use crate::support::{Lab, QUICK, Ran, Receiver, in_lab, overloaded, until, until_some};

fn names(part: &Value) -> Vec<&str> {
    part.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

fn seconds(gap: &Value) -> i64 {
    let at = |end: &str| gap[end].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    at("to").duration_since(at("from")).as_secs()
}

#[test]
fn tells_what_became_of_each_session_and_keeps_their_words_as_text() {
    in_lab(|lab| {
        const HOSTILE: &str = "<script>alert(1)</script>\nNeeds you\n\u{1b}[2Jkey sk-ant-api03-abcdefghijklmnopqrstuvwxyz0123456789";
        let (api, _daemon) = (lab.claude("api"), lab.start(&QUICK.replace("'0s']", "'2s']")));
        api.go([overloaded(1), json!({"text": HOSTILE})]);
        lab.actor("\"><img src=x>", &["say:Postgres or SQLite?"]);
        lab.actor("deploy", &["work:3:10", "crash"]);
        lab.actor("crawler", &["work:600:100"]);
        lab.until_state("crawler", "working");
        lab.ok(&["limit", "crawler", "--budget", "$2"]);
        let report = until_some("the night to be over", || {
            Some(lab.json(&["report"]))
                .filter(|it| names(&it["needs"]).len() == 3 && it["finished"][0].is_object())
        });

        assert_eq!(
            (names(&report["finished"]), names(&report["recovered"])),
            (vec!["api"], vec!["api"])
        );
        let recovery = &report["recovered"][0];
        assert!(
            recovery["stuck_seconds"].as_u64() >= Some(2) && recovery["sends"] == 1,
            "{recovery}"
        );
        let stop = |name: &str| {
            report["stopped"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
        };
        assert!(
            stop("deploy")["how"] == "lost"
                && stop("deploy")["resume"].as_str().unwrap().contains("claude --resume")
        );
        assert!(stop("crawler")["reason"].as_str().unwrap().contains("budget of 2 USD"));
        assert_eq!(report["cost"]["total"]["usd"], lab.json(&["cost"])["total"]["usd"]);
        assert_eq!(names(&report["cost"]["rows"])[..2], ["crawler", "deploy"]);

        let states = |name: &str| {
            let line = report["timelines"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["name"].as_str().unwrap().contains(name));
            Vec::from_iter(
                line.unwrap()["stretches"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it["state"].as_str().unwrap()),
            )
        };
        assert_eq!(
            (states("deploy")[0], states("deploy").pop(), states("img").pop()),
            ("working", Some("lost"), Some("asking"))
        );

        let text = lab.ok(&["report"]);
        assert_eq!(text.matches("\nNeeds you").count(), 1, "{text}");
        assert!(
            text.contains("    | <script>alert(1)</script>") && !text.contains('\u{1b}'),
            "{text}"
        );
        let path = lab.home().join("night.html");
        lab.ok(&["report", "--html", path.to_str().unwrap()]);
        let page = std::fs::read_to_string(&path).unwrap();
        assert!(
            page.contains("&lt;script&gt;alert(1)") && page.contains("&quot;&gt;&lt;img src=x&gt;")
        );
        for absent in ["<script", "<img", "href", "url(", "abcdefghijklmnop"] {
            assert!(!page.contains(absent), "{absent} in {page}");
        }
        assert_eq!(page.matches("class=\"lane\"").count(), 4);
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);

        // A later report has none of it but what still stands.
        let later = lab.json(&["report", "--since", &jiff::Timestamp::now().to_string()]);
        assert_eq!((&later["finished"], &later["stopped"]), (&json!([]), &json!([])));
        assert_eq!(
            (names(&later["needs"]).len(), &later["cost"]["total"]["usd"]),
            (3, &json!(0.0))
        );
        assert!(names(&later["timelines"]).contains(&"api"));
    });
}

#[test]
fn shows_the_time_that_the_daemon_was_down_or_the_machine_asleep() {
    in_lab(|lab| {
        let mut daemon = lab.start(QUICK);
        let (worker, since) = (lab.stand_in("worker"), jiff::Timestamp::now().to_string());
        let gaps = || lab.json(&["report", "--since", &since])["gaps"].as_array().unwrap().clone();
        lab.until_state("worker", "idle");
        assert!(gaps().is_empty());

        daemon.signal(Signal::SIGTERM);
        daemon.until_exit();
        worker.finish("Done in the dark.");
        until("the gap to show", || gaps().first().is_some_and(|gap| seconds(gap) >= 3));
        assert!(lab.ok(&["report", "--since", &since]).contains(" to now ("));
        let daemon = lab.start(QUICK);
        lab.until_logged("finished: Done in the dark.");

        // To a process, a stop is what a paused machine is.
        daemon.signal(Signal::SIGSTOP);
        std::thread::sleep(std::time::Duration::from_secs(12));
        daemon.signal(Signal::SIGCONT);
        lab.until_logged("woke");
        let gaps = gaps();
        assert_eq!(Vec::from_iter(gaps.iter().map(|gap| &gap["why"])), ["down", "asleep"]);
        assert!(seconds(&gaps[1]) >= 12);
        worker.fail("You've hit your session limit");
        lab.until_state("worker", "limited");
        let text = lab.ok(&["report"]);
        assert!(text.contains("Not through yet\n  worker is limited, for"), "{text}");
        assert_eq!(
            text.matches("was not running").count(),
            1,
            "the time before its first start is no gap"
        );
        assert!(
            text.contains("The machine was asleep from") && text.contains("| Done in the dark."),
            "{text}"
        );
    });
}

#[test]
fn an_empty_home_is_a_night_that_nobody_watched() {
    let lab = Lab::new();
    let text = lab.ok(&["report"]);
    assert!(
        text.contains("The daemon was not running from") && text.contains("(12h00m)"),
        "{text}"
    );
    assert_eq!(lab.run(&["report", "--since", "2999-01-01"]).code, 2);
    let ran = lab.run(&["report", "--html", "/nowhere/night.html"]);
    assert!(ran.code == 1 && ran.err.contains("cannot write /nowhere/night.html"), "{ran:?}");
}

#[test]
fn the_short_form_goes_out_on_its_schedule_once_and_with_no_agent_s_words() {
    in_lab(|lab| {
        let (hook, worker) = (Receiver::start(), lab.stand_in("worker"));
        let due = jiff::Timestamp::now().as_second() / 60 * 60 + 60;
        let due = if due - jiff::Timestamp::now().as_second() < 15 { due + 60 } else { due };
        let policy =
            format!("{QUICK}[report]\nschedule = '{} * * * *'\n{}", due / 60 % 60, hook.channel());
        let daemon = lab.start(&policy);
        worker.finish("The secret plan is done.");
        lab.until_logged("finished");
        assert!(hook.posts().is_empty());

        // Its time passes with the daemon down.
        drop(daemon);
        std::thread::sleep(std::time::Duration::from_secs(
            (due + 1 - jiff::Timestamp::now().as_second()) as u64,
        ));
        let daemon = lab.start(&policy);
        let text = hook.until_post(0)["text"].as_str().unwrap().to_owned();
        assert!(text.contains("Finished (1): worker") && text.contains("Not watched"), "{text}");
        assert!(!text.contains("secret plan"));
        lab.until_logged("pushed");
        lab.scan_for(0);
        drop(daemon);
        let _daemon = lab.start(&policy);
        lab.scan_for(2);
        assert_eq!(hook.posts().len(), 1);
    });
}

#[test]
fn its_first_screen_says_what_a_loop_and_a_crowd_got_done_and_where() {
    in_lab(|lab| {
        let (first, _daemon) = (lab.claude("first"), lab.start(QUICK));
        for index in 0..8 {
            lab.actor(&format!("chore{index}"), &["say:Tidied with `cargo fmt`."]);
            lab.until_state(&format!("chore{index}"), "idle");
        }
        first
            .named("shop")
            .script([json!({"text": "One more page is done.", "delay": 0.5, "times": 3})]);
        let script = "rm .keep; git init -qb pages; git config user.name t; git config user.email t@example.org
            for n in 1 2 3; do claude -p go; seq 10 > $n; git add $n; git commit -qm \"Add page $n\"; done";
        assert!(lab.outside(&lab.line_as("shop", script)).join().unwrap().success());
        // A run that was over before any scan.
        let message =
            json!({"id": "m", "model": "claude-sonnet-4-5", "usage": {"output_tokens": 1}});
        let unseen = json!({"type": "assistant", "cwd": lab.home().join("work/shop"), "timestamp": jiff::Timestamp::now(), "message": message});
        lab.write(".claude/projects/-work-shop/unseen.jsonl", format!("{unseen}\n"));
        lab.actor("web", &["say:Postgres or SQLite?"]);
        lab.until_need("Postgres");

        let text = Ran::of(lab.atc().arg("report").env("COLUMNS", "80")).out;
        let screen = text.lines().take(14).collect::<Vec<_>>().join("\n");
        for words in [
            "1 thing needs you. 9 sessions finished. 3 commits made,",
            "Needs you (run: fleet-atc needs --answer)\n  web asks",
            "Finished\n  shop finished 4 runs, the last at ",
            "\n    ~/work/shop on pages: 3 commits, +30 −0 in 3 files\n    | One more page is done.",
        ] {
            assert!(screen.contains(words), "{words:?} in {text}");
        }
        assert!(text.contains("and 4 more: chore3, ") && !text.contains("Add page"), "{text}");
        let pager = lab.shim("pager", "head -n 5; echo paged; sleep 600");
        let line = format!("PAGER={} exec {} report", pager.display(), atc_bin().display());
        let pane = lab.tmux(&["new-session", "-dPF", "#{pane_id}", "-x80", "-y24", &line]);
        until("the pager", || {
            lab.tmux(&["capture-pane", "-p", "-t", &pane]).contains("ago)\npaged")
        });
        let whole = lab.ok(&["report", "--all"]);
        assert!(whole.contains("chore0 finished") && whole.contains("| * Add page 2"), "{whole}");
        let path = lab.home().join("night.html");
        lab.ok(&["report", "--html", path.to_str().unwrap()]);
        let page = std::fs::read_to_string(path).unwrap();
        assert!(
            page.contains(">cargo fmt</code>")
                && page.contains("<summary>4 more")
                && !page.contains('`')
        );
    });
}
