//! What becomes a need, and when it is pushed.

use serde_json::json;

use crate::support::{Lab, QUICK, Receiver, bash, in_lab, question, until};

#[test]
fn a_question_opens_once_and_closes_when_it_is_answered_at_the_pane() {
    in_lab(|lab| {
        let (hook, agent) = (Receiver::start(), lab.claude("api"));
        let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
        agent.go([question()]);
        let opened = hook.until_post(0);
        assert_eq!(
            (&opened["text"], &opened["options"]),
            (&json!("Which database?"), &json!(["Postgres", "SQLite"]))
        );
        assert_eq!(opened["session"], lab.sessions()[0]["id"]);
        assert_eq!(opened["id"], lab.needs()[0]["id"]);
        lab.scan_for(1);
        agent.press("2");
        assert_eq!(hook.until_post(1)["id"], opened["id"]);
        lab.until_state("api", "idle");
        assert_eq!(lab.json(&["needs"])["needs"][0]["kind"], "idle");
        lab.scan_for(1);
        assert_eq!(hook.types(), ["need.opened", "need.closed"]);
    });
}

#[test]
fn a_silent_turn_is_a_stall_and_a_running_tool_gets_longer() {
    in_lab(|lab| {
        let silent = lab.claude("silent");
        let building = lab.claude_with("building", &["--allowedTools", "Bash"], &[]);
        let _daemon = lab.start(&format!("{QUICK}[stall]\nafter = '4s'\nrestart = false"));
        building.go([bash("tail -f /dev/null")]);
        building.until_shown("tail -f");
        silent.go([json!({"hang": 600})]);
        lab.until_state("silent", "stalled");
        lab.scan_for(1);
        lab.until_state("building", "working");
        assert_eq!(lab.needs().iter().map(|need| &need["kind"]).collect::<Vec<_>>(), ["stall"]);
        assert_eq!(silent.prompts(), ["go"]);
    });
}

#[test]
fn a_question_in_prose_waits_for_the_person_to_leave_and_an_error_does_not() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let [prose, waiting, broken] = ["prose", "waiting", "broken"].map(|name| lab.stand_in(name));
    let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
    lab.ok(&["back"]);
    prose.finish("Postgres or SQLite?");
    waiting.finish("Built.\nWAITING: the staging password");
    assert_eq!(lab.until_need("WAITING: the staging password")["kind"], "wait");
    broken.fail("Invalid API key");
    assert_eq!(hook.until_post(0)["name"], "broken");
    lab.scan_for(1);
    assert_eq!((hook.posts().len(), lab.needs().len()), (1, 2));

    lab.ok(&["away"]);
    assert_eq!(lab.until_need("Postgres or SQLite?")["kind"], "ask");
    hook.until_post(2);
    lab.ok(&["back"]);
    lab.ok(&["away"]);
    lab.scan_for(1);
    assert_eq!(hook.types(), ["need.opened"; 3]);
}

#[test]
fn using_a_tmux_client_is_being_present() {
    in_lab(|lab| {
        let _session = lab.stand_in_pane("api", "true");
        let _daemon =
            lab.start(&QUICK.replace("notify.hold", "notify.present_for = '1h'\nnotify.hold"));
        assert_eq!(lab.json(&["status"])["present"], false);
        lab.tmux(&["new-session", "-d", "TMUX= tmux attach -t 0"]);
        until("presence", || lab.json(&["status"])["present"] == true);
        lab.ok(&["away"]);
        assert_eq!(lab.json(&["status"])["present"], false);
    });
}

#[test]
fn a_question_that_is_answered_within_the_hold_is_never_pushed() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let session = lab.stand_in("api");
    let _daemon =
        lab.start(&format!("{}{}", QUICK.replace("hold = '0s'", "hold = '1h'"), hook.channel()));
    session.finish("Shall I push?");
    lab.until_need("Shall I push?");
    session.fail("Invalid API key");
    assert_eq!(hook.until_post(0)["kind"], "err");
    assert_eq!(hook.posts().len(), 1);
}
