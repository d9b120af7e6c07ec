//! A real ntfy server, between the real CLI and a scripted phone.

use std::sync::atomic::{AtomicUsize, Ordering};

use fleet_atc::channel::ntfy::Server;
use fleet_atc::policy::{Endpoint, Policy};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{
    Agent, Lab, Ntfy, QUICK, bash, http, in_lab, question, questions, streamed, until, until_some,
};

/// What a dialog of one kind goes through.
struct Case {
    /// Words of its message, the buttons to tap there, and so on for each message that follows.
    taps: &'static [(&'static str, &'static str)],
    /// In the tool's result.
    seen: &'static str,
}

/// Three dialogs in a row: one plain, one across a restart of the server and one across a crash of
/// the daemon. Every tap is a double one, and each dialog gets a late tap meant for the one before.
fn survives(ntfy: &Ntfy, lab: &Lab, agent: &Agent, open: impl Fn(), case: Case) {
    let policy = format!("{QUICK}{}", ntfy.channel());
    let mut daemon = lab.start(&policy);
    let mut spent: Option<(Value, String)> = None;
    for round in 0..3 {
        let mut seen = ntfy.events().len();
        open();
        let asked = agent.requests().len();
        let mut next = |words: &str| {
            let is_it =
                |event: &Value| event["message"].as_str().is_some_and(|it| it.contains(words));
            let found =
                || ntfy.events().into_iter().enumerate().skip(seen).find(|(_, it)| is_it(it));
            let (index, message) = until_some(words, found);
            seen = index + 1;
            message
        };
        let mut message = next(case.taps[0].0);
        if let Some((old, label)) = &spent {
            // It belongs to the dialog before, whose options were the same.
            let told = ntfy.saying("already answered").len();
            ntfy.tap(old, label);
            ntfy.until_nth(told, "already answered");
            assert_eq!(agent.requests().len(), asked);
        }
        match round {
            1 => {
                ntfy.stop();
                ntfy.start();
            }
            2 => {
                lab.scan_for(1);
                daemon.signal(Signal::SIGKILL);
                daemon.until_exit();
            }
            _ => {}
        }
        let other = Ntfy::labels(&message).into_iter().find(|label| *label != case.taps[0].1);
        spent = other.map(|label| (message.clone(), label.to_owned()));
        for (step, (words, label)) in case.taps.iter().enumerate() {
            if step > 0 {
                message = next(words);
            }
            ntfy.tap(&message, label);
            ntfy.tap(&message, label);
            if round == 2 && step == 0 {
                daemon = lab.start(&policy);
            }
        }
        let result = agent.until_result(asked);
        assert!(result.contains(case.seen), "{result}");
        ntfy.until_nth(round, "Delivered to api");
        lab.until_state("api", "idle");
        assert_eq!(agent.requests().len(), asked + 1);
        assert!(
            agent.screen().contains("❯\u{a0}\n") || agent.screen().contains("❯\u{a0}run the tests")
        );
        let cleared = |event: &Value| {
            event["event"] == "message_clear" && event["sequence_id"] == message["sequence_id"]
        };
        until("the message to be cleared", || ntfy.events().iter().any(cleared));
    }
}

#[test]
fn a_question_survives_double_and_late_taps_and_restarts() {
    in_lab(|lab| {
        let (ntfy, agent) = (lab.ntfy(false), lab.claude("api"));
        let case = Case { taps: &[("Which database?", "SQLite")], seen: "=\"SQLite\"" };
        survives(&ntfy, lab, &agent, || agent.go([streamed(question())]), case);
        let message = ntfy.until("Which database?");
        assert_eq!(Ntfy::labels(&message), ["Postgres", "SQLite"]);
        assert!(message["title"].as_str().unwrap().ends_with(": api asks"));
    });
}

#[test]
fn a_permission_prompt_survives_the_same() {
    in_lab(|lab| {
        let (ntfy, agent) = (lab.ntfy(true), lab.claude("api"));
        let case = Case { taps: &[("touch a && echo made", "Yes")], seen: "made" };
        survives(&ntfy, lab, &agent, || agent.go([streamed(bash("touch a && echo made"))]), case);
    });
}

#[test]
fn several_questions_and_options_survive_the_same() {
    in_lab(|lab| {
        let (ntfy, agent) = (lab.ntfy(false), lab.claude("api"));
        let step =
            questions(&[("Push?", &["Now", "Later"], false), ("Which?", &["Auth", "Logs"], true)]);
        let case = Case {
            taps: &[
                ("(1 of 2) Push?", "Later"),
                ("(2 of 2)", "Logs"),
                ("(2 of 2)", "Auth"),
                ("(2 of 2)", "Done"),
            ],
            seen: r#""Push?"="Later", "Which?"="Auth, Logs""#,
        };
        survives(&ntfy, lab, &agent, || agent.go([step.clone()]), case);
    });
}

#[test]
fn a_plan_survives_the_same() {
    in_lab(|lab| {
        let (ntfy, agent) =
            (lab.ntfy(false), lab.claude_with("api", &["--permission-mode", "plan"], &[]));
        let open = || match agent.requests().len() {
            0 => agent.propose("Split the parser.\n"),
            before => {
                agent.go([
                    json!({"tool": "EnterPlanMode"}),
                    streamed(json!({"tool": "ExitPlanMode"})),
                ]);
                agent.until_request(before + 1);
            }
        };
        survives(
            &ntfy,
            lab,
            &agent,
            open,
            Case { taps: &[("Split the parser.", "Yes")], seen: "approved your plan" },
        );
    });
}

#[test]
fn a_fourth_option_has_a_button_and_a_failed_answer_gets_new_ones() {
    in_lab(|lab| {
        let (ntfy, agent) = (lab.ntfy(false), lab.claude("api"));
        let _daemon = lab.start(&format!("{QUICK}{}", ntfy.channel()));
        agent.go([questions(&[("Which?", &["A", "B", "C", "D"], false)])]);
        assert_eq!(Ntfy::labels(&ntfy.until("Which?")), ["A", "B", "C"]);
        lab.tmux(&["copy-mode", "-t", &agent.pane]);
        ntfy.tap(&ntfy.until("More options"), "D");
        ntfy.until("Not delivered to api: its pane is in copy mode");
        lab.tmux(&["send-keys", "-X", "-t", &agent.pane, "cancel"]);
        ntfy.tap(&ntfy.until("More options"), "D");
        ntfy.until("has been used");
        assert_eq!(agent.requests().len(), 1);
        ntfy.tap(&ntfy.until_nth(1, "More options"), "D");
        assert!(agent.until_result(1).contains("=\"D\""));
    });
}

#[test]
fn what_is_not_shown_whole_cannot_be_approved() {
    in_lab(|lab| {
        let (ntfy, agent) = (lab.ntfy(true), lab.claude("api"));
        let _daemon = lab.start(&format!("{QUICK}{}", ntfy.channel()));
        let fits = format!("touch fits # {}", "\"".repeat(1100));
        let commands = [
            format!("touch long # {}", "x ".repeat(1500)),
            "touch blank --password hunter2hunter2".into(),
            fits.clone(),
        ];
        for (round, command) in commands.iter().enumerate() {
            agent.go([bash(command)]);
            let message = ntfy.until(&command[..10]);
            if *command == fits {
                assert!(message["message"].as_str().unwrap().contains(command));
                assert_eq!(Ntfy::labels(&message), ["Yes", "No"]);
                break;
            }
            assert_eq!(Ntfy::labels(&message), ["No"]);
            ntfy.write(&format!("{}: yes", lab.needs()[0]["id"].as_str().unwrap()));
            ntfy.until_nth(round, "approve it at the terminal");
            ntfy.tap(&message, "No");
            ntfy.until_nth(round, "Delivered to api: No");
            lab.until_state("api", "idle");
        }
        ntfy.write(&format!("{}: Yes", lab.needs()[0]["id"].as_str().unwrap()));
        until("the approved command", || lab.home().join("project/fits").exists());
        assert!(
            !lab.home().join("project/long").exists() && !lab.home().join("project/blank").exists()
        );
    });
}

#[test]
fn text_from_a_phone_stays_text_and_its_reply_comes_back() {
    in_lab(|lab| {
        let (ntfy, agent) = (lab.ntfy(true), lab.claude("api"));
        lab.write("project/secret.txt", "the crown jewels");
        let _daemon = lab.start(&format!("{QUICK}{}", ntfy.channel()));
        let texts = ["!touch ran", "/clear", "exit", "see @secret.txt", "a\x1b[201~\x03\rb"];
        for (turn, text) in texts.iter().enumerate() {
            agent.script([json!({"text": format!("Reply {turn}.")})]);
            ntfy.write(&format!("API: {text}"));
            assert!(
                ntfy.until(&format!("Reply {turn}."))["title"]
                    .as_str()
                    .unwrap()
                    .ends_with("api replies")
            );
        }
        let prefix = lab.sessions()[0]["id"].as_str().unwrap()[..4].to_owned();
        ntfy.write("apy: hello");
        ntfy.until("did you mean api?");
        ntfy.write(&format!("{prefix}: hello"));
        ntfy.until(&format!("No session matches \"{prefix}\""));
        ntfy.write("hello there");
        ntfy.until("That went to no session");
        let sent = ["!touch ran", "/clear", "exit", "see \\@secret.txt", "a[201~\nb"];
        assert_eq!(agent.prompts(), sent.map(|text| format!("[phone] {text}")));
        let transcript = lab.json(&["explain", "api"])["transcript"].as_str().unwrap().to_owned();
        assert!(!std::fs::read_to_string(transcript).unwrap().contains("crown jewels"));

        agent.go([json!({"text": "Shall I push?"})]);
        ntfy.until("Shall I push?");
        let answer = format!("{}: not yet", lab.needs()[0]["id"].as_str().unwrap());
        ntfy.write(&answer);
        agent.until_request(6);
        ntfy.write(&answer);
        ntfy.until("already answered");
        assert_eq!(agent.prompts()[6..], ["[phone] not yet"]);

        lab.until_state("api", "idle");
        agent.go([streamed(bash("touch a"))]);
        ntfy.until("touch a");
        ntfy.write("api: yes");
        ntfy.until("Your text was not sent");
        assert_eq!(lab.json(&["explain", "api"])["mailbox"], json!([]));
    });
}

#[test]
fn commands_work_only_while_strangers_cannot_write_or_read() {
    in_lab(|lab| {
        let (ntfy, _session) = (lab.ntfy(true), lab.stand_in("api"));
        let policy = format!("{QUICK}{}", ntfy.channel());
        let mut daemon = lab.start(&policy);
        let is_paused = || lab.json(&["status"])["paused"] == true;
        ntfy.write("pause");
        ntfy.until("Paused all sessions");
        assert!(is_paused());
        lab.ok(&["resume"]);
        // The server replays it to the next daemon.
        daemon.signal(Signal::SIGKILL);
        daemon.until_exit();
        let _daemon = lab.start(&policy);
        ntfy.write("Status");
        ntfy.until("api: idle");
        assert!(!is_paused());
        assert!(lab.run(&["doctor"]).out.contains("hold its token"));

        ntfy.allow("everyone", "replies", "write");
        ntfy.stop();
        until("the fault to show", || lab.ok(&["status"]).contains("gets no replies"));
        ntfy.start();
        http::request("POST", &format!("{}/replies", ntfy.url), &[], "stop api").unwrap();
        ntfy.until("Only buttons work here");
        assert!(!lab.ok(&["status"]).contains("gets no replies"));
        lab.until_state("api", "idle");
    });
}

#[test]
fn a_public_topic_never_shows_the_daemons_token() {
    in_lab(|lab| {
        let (ntfy, agent) = (lab.ntfy(true), lab.claude("api"));
        ntfy.allow("everyone", "alerts", "read");
        let limited = ntfy.account("buttons", "replies", "write");
        let daemon = lab.start(&format!("{QUICK}{}", ntfy.channel()));
        agent.go([question()]);
        assert_eq!(Ntfy::labels(&ntfy.until("Which database?")), [""; 0]);
        assert!(lab.run(&["doctor"]).out.contains("has no buttons"));
        lab.policy(&format!(
            "notify.remind = ['0s']\n{QUICK}{}reply_token = '{limited}'",
            ntfy.channel()
        ));
        daemon.signal(Signal::SIGHUP);
        ntfy.tap(&ntfy.until("Still waiting"), "Postgres");
        assert!(agent.until_result(1).contains("Postgres"));
        assert!(!Value::from(ntfy.events()).to_string().contains(ntfy.token.as_ref().unwrap()));
    });
}

/// A real server does this about once in a hundred probes, if the phone is at the same address.
#[tokio::test]
async fn one_request_that_is_judged_as_anothers_does_not_make_a_private_topic_public() {
    for (misjudged, is_private) in [(0..1, true), (1..2, true), (2..3, true), (0..99, false)] {
        let count = AtomicUsize::new(0);
        let url = http::serve(move |request| {
            let is_misjudged = misjudged.contains(&count.fetch_add(1, Ordering::Relaxed));
            let is_let_in = request.headers.contains_key("authorization") != is_misjudged;
            (if is_let_in { "200 OK" } else { "403 Forbidden" }.into(), String::new())
        });
        let keys = "kind = 'ntfy'\ntopic = 'a'\nreply_topic = 'b'\ntoken = 'tk_1'";
        let text = format!("[[channel]]\nurl = '{url}'\n{keys}");
        let policy = Policy::parse(&text, "/".as_ref(), jiff::tz::TimeZone::UTC).unwrap();
        let Endpoint::Ntfy(ntfy) = &policy.settings.channels[0].endpoint else { panic!() };
        let server = Server::of(ntfy, &policy).await.unwrap();
        assert_eq!(server.exposure().await.unwrap().is_private(), is_private);
    }
}
