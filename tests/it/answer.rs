//! `answer`, against the real CLI's dialogs.

use serde_json::json;

use crate::support::{
    Lab, QUICK, bash, in_lab, isolate::atc_bin, question, questions, streamed, until,
};

const FEATURES: (&str, &[&str], bool) = ("Which features?", &["Auth", "Cache, fast", "Logs"], true);

fn id(lab: &Lab, words: &str) -> String {
    lab.until_need(words)["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_question_takes_a_label_a_number_or_text_and_only_once() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        let long = "word ".repeat(780);
        let cases = [
            ("sqlite", "=\"SQLite\""),
            ("1", "=\"Postgres\""),
            ("!ls @secret.txt\x1b[201~\r/clear\\", "[person] !ls \\@secret.txt[201~\n/clear\\"),
            (&long, long.trim()),
        ];
        for (turn, (written, seen)) in cases.into_iter().enumerate() {
            agent.go([if turn % 2 == 0 { question() } else { streamed(question()) }]);
            let need = id(lab, "Which database?");
            assert_eq!(lab.run(&["answer", &need, "3"]).code, 2);
            assert!(
                lab.ok(&["answer", &need.to_uppercase(), written])
                    .starts_with("Delivered to api: ")
            );
            assert!(agent.until_result(turn * 2 + 1).contains(seen), "{written}");
            let again = lab.run(&["answer", &need, "2"]);
            assert!(again.code == 3 && again.err.contains("already answered"), "{again:?}");
            lab.until_state("api", "idle");
        }
        assert_eq!(agent.requests().len(), 8);
    });
}

#[test]
fn several_options_and_several_questions_arrive_as_chosen() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        let three = questions(&[
            ("Push?", &["Yes", "No"], false),
            FEATURES,
            ("Push now?", &["Yes", "No"], false),
        ]);
        let cases: [(_, &[&str], &str); 4] = [
            (questions(&[FEATURES]), &["logs, cache, fast"], r#"=""Cache, fast", Logs""#),
            (questions(&[FEATURES]), &["none of them"], "=\"[person] none of them"),
            (
                three.clone(),
                &["no", "1,3", "yes"],
                r#""Push?"="No", "Which features?"="Auth, Logs", "Push now?"="Yes""#,
            ),
            (three.clone(), &["later; only search; 2"], r#"only search ", "Push now?"="No""#),
        ];
        for (turn, (step, words, seen)) in cases.into_iter().enumerate() {
            agent.go([step]);
            lab.ok(&[&["answer", &id(lab, "Which features?")], words].concat());
            let result = agent.until_result(turn * 2 + 1);
            assert!(result.contains(seen), "{result}");
            lab.until_state("api", "idle");
        }

        // Someone began it at the pane, and chose otherwise.
        agent.go([three]);
        let need = id(lab, "Which features?");
        assert_eq!(lab.run(&["answer", &need, "no"]).code, 2);
        lab.scan_for(1);
        agent.press("1");
        agent.until_shown("[ ] Auth");
        agent.press("2");
        agent.until_shown("[✔] Cache");
        lab.ok(&["answer", &need, "no", "Auth", "no"]);
        assert!(
            agent
                .until_result(9)
                .contains(r#""Push?"="No", "Which features?"="Auth", "Push now?"="No""#)
        );
    });
}

#[test]
fn an_option_that_a_small_pane_hides_is_brought_into_sight_first() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &[], &[("LAB_SIZE", "60x20")]);
        let labels =
            ["A", "B", "C, which has a label so long that it wraps around in this pane", "D"];
        let mut step = questions(&[(
            "Which of these, in a question that is long enough to wrap too?",
            &labels,
            false,
        )]);
        for option in step["input"]["questions"][0]["options"].as_array_mut().unwrap() {
            option["description"] = "and so on ".repeat(20).into();
        }
        for (turn, (written, seen)) in
            [("3", labels[2]), ("neither", "[person] neither")].into_iter().enumerate()
        {
            agent.go([step.clone()]);
            agent.until_shown("↓ 4 more");
            // A daemon that reads the screen before the transcript has the call offers only what is shown.
            until("the call", || {
                let seen = lab.json(&["explain", "api"]);
                let log = std::fs::read_to_string(seen["transcript"].as_str().unwrap_or_default());
                log.unwrap_or_default().matches(r#""name":"AskUserQuestion","input""#).count()
                    > turn
            });
            let _daemon = lab.start(QUICK);
            lab.ok(&["answer", &id(lab, "Which of these"), written]);
            assert!(agent.until_result(turn * 2 + 1).contains(seen));
            lab.until_state("api", "idle");
        }
    });
}

#[test]
fn dialogs_that_are_not_in_the_transcript_are_read_from_the_screen() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let mut daemon = lab.start(QUICK);
        let is_recorded = |words: &str| {
            let transcript =
                lab.json(&["explain", "api"])["transcript"].as_str().unwrap().to_owned();
            std::fs::read_to_string(transcript).unwrap().contains(words)
        };
        let three = questions(&[
            ("Push?", &["Yes", "No"], false),
            FEATURES,
            ("Push now?", &["Yes", "No"], false),
        ]);
        let path = lab.home().join("project/notes.txt");
        let write = json!({"tool": "Write", "input": {"file_path": path, "content": "hello\n"}});
        agent
            .go([three, questions(&[FEATURES]), bash("touch a"), bash("touch a"), write]
                .map(streamed));
        assert_eq!(lab.until_need("Push?")["options"], json!(["Yes", "No"]));
        assert!(!is_recorded("Which features?"));
        assert!(lab.ok(&["answer", &id(lab, "Push?"), "no"]).contains("another question"));
        let need = id(lab, "Which features?");
        daemon.signal(nix::sys::signal::Signal::SIGKILL);
        daemon.until_exit();
        let _daemon = lab.start(QUICK);
        lab.ok(&["answer", &need, "1, logs"]);
        lab.ok(&["answer", &id(lab, "Push now?"), "later"]);
        let result = agent.until_result(1);
        assert!(
            result.contains(
                r#""Push?"="No", "Which features?"="Auth, Logs", "Push now?"="[person] later"#
            ),
            "{result}"
        );
        lab.ok(&["answer", &id(lab, "Which features?"), "2"]);
        assert!(agent.until_result(2).contains("Cache, fast"));

        // The same command twice is two needs.
        let first = lab.until_need("touch a");
        assert_eq!((&first["form"], &first["whole"]), (&json!("permission"), &json!(true)));
        lab.ok(&["answer", first["id"].as_str().unwrap(), "yes"]);
        agent.until_request(3);
        let second = id(lab, "touch a");
        assert!(
            lab.run(&["answer", first["id"].as_str().unwrap(), "yes"])
                .err
                .contains("already answered: Yes (from person)")
        );
        lab.ok(&["answer", &second, "not twice"]);
        assert!(agent.until_result(4).ends_with("[person] not twice"));
        // On a busy machine the CLI may log this call, and the daemon then reads it from there.
        lab.until_need("hello");
        let shown = if is_recorded("notes.txt") { "content: hello" } else { "1 hello" };
        lab.ok(&["answer", &id(lab, shown), "no"]);
        lab.until_state("api", "idle");
        assert!(lab.home().join("project/a").exists() && !path.exists());

        let tall: String = (0..60).map(|n| format!("touch f{n}\n")).collect();
        let secret = format!("touch {} sk-ant-api03-{}", "x".repeat(85), "T0KEN".repeat(8));
        agent.go([bash(&tall), bash(&secret)].map(streamed));
        for words in ["touch f59", "[redacted]"] {
            let need = lab.until_need(words);
            // Now and then the CLI does log a streamed call, and then all of it is known.
            let is_whole = need["text"].as_str().unwrap().contains(tall.trim());
            assert!(need["whole"] == is_whole && !need.to_string().contains("0KE"), "{need}");
            lab.ok(&["answer", &id(lab, words), "not that"]);
        }
    });
}

#[test]
fn a_permission_is_given_once_or_refused_with_a_reason() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        let made = |name: &str| lab.home().join("project").join(name).exists();
        agent.go([bash("touch a"), bash("touch b"), bash("touch c")]);
        assert_eq!(lab.run(&["answer", &id(lab, "touch a"), "yes, but later"]).code, 2);
        lab.ok(&["answer", &id(lab, "touch a"), "yes"]);
        lab.ok(&["answer", &id(lab, "touch b"), "continue"]);
        assert!(agent.until_result(2).ends_with("[person] continue"));
        lab.ok(&["answer", &id(lab, "touch c"), "2"]);
        lab.until_state("api", "idle");
        assert_eq!([made("a"), made("b"), made("c")], [true, false, false]);

        // It is taller than the pane, and runs on after its approval.
        let tall: String = (0..60).map(|n| format!("touch f{n}\n")).collect();
        agent.go([bash(&format!("{tall}tail -f /dev/null"))]);
        assert_eq!(lab.json(&["answer", &id(lab, "touch f59"), "1"])["status"], "delivered");
        until("the command", || made("f59"));
    });
}

#[test]
fn an_edit_shows_its_content_and_calls_that_come_together_are_asked_apart() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        let path = lab.home().join("project/notes.txt");
        agent.go([json!({"tool": "Write", "input": {"file_path": path, "content": "hello\n"}})]);
        assert_eq!(lab.until_need("content: hello")["whole"], true);
        lab.ok(&["answer", &id(lab, "Allow Write?"), "y"]);
        until("the file", || path.exists());
        lab.until_state("api", "idle");

        let mut both = bash("touch x y");
        both["also"] = json!([bash("touch x")]);
        agent.go([both]);
        let first = id(lab, "touch x y");
        lab.ok(&["answer", &first, "yes"]);
        until("the next prompt", || {
            lab.needs().iter().any(|need| need["text"] == "Allow Bash?\ntouch x")
        });
        assert_eq!(lab.run(&["answer", &first, "yes"]).code, 3);
        lab.ok(&["answer", &id(lab, "touch x"), "not twice"]);
    });
}

#[test]
fn a_plan_is_sent_back_refused_or_approved_with_no_wider_permission() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &["--permission-mode", "plan"], &[]);
        let _daemon = lab.start(QUICK);
        let exit = streamed(json!({"tool": "ExitPlanMode"}));
        agent.propose("# Plan\n1. Split the **parser**\n");
        agent.script([exit.clone()]);
        let first = id(lab, "Split the **parser**");
        lab.ok(&["answer", &first, "smaller steps"]);
        assert!(agent.until_result(3).ends_with("[person] smaller steps"));
        until("the second plan", || lab.needs().iter().any(|need| need["id"] != first));
        lab.ok(&["answer", &id(lab, "Approve this plan?"), "no"]);
        lab.until_state("api", "idle");
        agent.go([exit]);
        lab.ok(&["answer", &id(lab, "Approve this plan?"), "yes"]);
        assert!(agent.until_result(5).contains("approved your plan"));
        agent.until_shown("manual mode on");
    });
}

#[test]
fn nothing_is_typed_into_a_dialog_that_is_out_of_reach_or_gone() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        let refused = |need: &str, answer: &str, why: &str| {
            let ran = lab.run(&["answer", need, answer]);
            assert!(ran.code == 3 && ran.err.contains(why), "{ran:?}");
        };
        agent.go([question()]);
        let need = id(lab, "Which database?");
        lab.tmux(&["copy-mode", "-t", &agent.pane]);
        refused(&need, "1", "copy mode");
        lab.tmux(&["send-keys", "-X", "-t", &agent.pane, "cancel"]);
        lab.scan_for(1);
        lab.tmux(&["set-buffer", "half a thought", ";", "paste-buffer", "-p", "-t", &agent.pane]);
        agent.until_shown("3. half a thought");
        refused(&need, "1", "someone has typed");
        agent.press("Escape");
        until("the need to close", || {
            lab.needs().is_empty() || {
                agent.press("Escape");
                lab.scan_for(1);
                false
            }
        });
        lab.until_state("api", "idle");
        refused(&need, "1", "no longer being asked");
        refused("k999", "1", "there is no need");
        assert_eq!(agent.requests().len(), 1);

        agent.press("C-u");
        agent.go([bash("touch a")]);
        let need = id(lab, "touch a");
        assert!(
            lab.run(&["answer", "api", "yes"]).err.contains(&format!("that session's is {need}"))
        );
        lab.scan_for(1);
        agent.draft("wait a moment");
        refused(&need, "yes", "a draft");
        agent.press("C-u");
        assert!(!lab.home().join("project/a").exists());
        lab.ok(&["answer", &need, "yes"]);
    });
}

#[test]
fn an_agent_may_answer_a_question_and_never_approve() {
    in_lab(|lab| {
        let (worker, boss) =
            (lab.claude("worker"), lab.claude_with("boss", &["--allowedTools", "Bash"], &[]));
        let _daemon = lab.start(QUICK);
        let answer = |words: &str, text: &str| {
            bash(&format!("{} answer {} {text}; echo exit $?", atc_bin().display(), id(lab, words)))
        };
        worker.go([question(), bash("touch a")]);
        boss.go([answer("Which database?", "the small one")]);
        assert!(worker.until_result(1).contains("[agent boss] the small one"));
        lab.until_state("boss", "idle");
        boss.go([answer("touch a", "yes")]);
        assert!(boss.until_result(3).contains("exit 4"));
        assert!(!lab.home().join("project/a").exists());
        lab.ok(&["answer", &id(lab, "touch a"), "yes"]);
    });
}

#[test]
fn a_question_in_prose_gets_a_message_unless_the_session_has_moved_on() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        agent.go([json!({"text": "Shall I push?"}), json!({"text": "And deploy?"})]);
        assert_eq!(lab.ok(&["answer", &id(lab, "Shall I push?"), "yes"]), "Delivered to api.\n");
        let need = id(lab, "And deploy?");
        agent.draft("not that");
        assert_eq!(lab.json(&["answer", &need, "yes"])["status"], "queued");
        agent.press("Enter");
        lab.until_logged("the question is no longer being asked");
        lab.until_state("api", "idle");
        lab.scan_for(1);
        assert_eq!(agent.prompts(), ["go", "[person] yes", "not that"]);
        assert_eq!(lab.needs().len(), 0);
    });
}

#[test]
fn a_walk_answers_skips_and_asks_again() {
    in_lab(|lab| {
        let [api, web, docs] = ["api", "web", "docs"].map(|name| lab.claude(name));
        assert_eq!(lab.run_with(&["needs", "--answer"], "").code, 3);
        let _daemon = lab.start(QUICK);
        api.go([question()]);
        lab.until_need("Which database?");
        web.go([bash("touch a")]);
        lab.until_need("touch a");
        docs.go([questions(&[("Push?", &["Yes", "No"], false), FEATURES])]);
        lab.until_need("Push?");
        let ran = lab.run_with(&["needs", "--answer"], "7\r\n2\r\n\r\nno\r\n1 3\r\n");
        assert!(ran.code == 0 && ran.err.contains("\"7\" is not one of the options"), "{ran:?}");
        assert!(api.until_result(1).contains("SQLite"));
        assert!(docs.until_result(1).contains("Auth, Logs"));
        lab.until_state("web", "asking");
    });
}
