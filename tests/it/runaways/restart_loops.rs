//! Runs that a shell, a script or a launcher starts again and again.

use super::*;

#[test]
fn one_limit_stops_a_loop_a_tools_run_and_a_fresh_prompt_and_rings_once() {
    alone_in_lab(|lab| {
        let (hook, looping) = (Receiver::start(), shell(lab, "loop"));
        let [parent, typed] = ["parent", "typed"].map(|name| worker(lab, name));
        let child = parent.named("child");
        let _daemon = lab.start(&hook.channel());
        lab.ok(&["back"]);
        let deadline = now() + 40.0;
        lab.ok(&["limit", "--budget", "3 USD", "--until", "40s"]);
        looping.script([brief()]);
        looping.shell(&format!("while :; do {RUN}; sleep 1; done"));
        child.script([endless()]);
        parent.go([priced(bash(&run_as("child")), -1)]);
        typed.go([endless()]);
        let _mouse = typed.move_mouse();
        let need = lab.until_need("The budget of 3 USD");
        assert!(
            text(&need).contains("is a restart loop in pane %0")
                && text(&need).contains("run its command again"),
            "{need}"
        );
        assert_stopped(lab, &[&looping, &parent, &child, &typed], 30);
        until("the deadline", || now() > deadline + 3.0);
        assert_stopped(lab, &[&looping, &parent, &child, &typed], 30);
        let unowned = loops(lab).iter().filter(|it| it["parent"].is_null()).count();
        assert_eq!((rings(&hook), unowned), (1, 1), "{:?}", hook.types());
        looping.shell("echo the shell $((1 + 1))");
        looping.until_shown("the shell 2");
    });
}

#[test]
fn a_scripts_loop_is_one_session_with_one_budget_and_goes_on_when_that_is_raised() {
    alone_in_lab(|lab| {
        let (hook, agent) = (Receiver::start(), shell(lab, "loop"));
        let daemon = lab.start(&format!("budget.session = '$0.50'\n{}", hook.channel()));
        lab.write(
            "project/ralph.sh",
            format!("while :; do echo go | {}; done", RUN.replace(" go", "")),
        );
        agent.script([brief()]);
        agent.shell("bash ralph.sh");
        let need = lab.until_need("The daily budget of 0.5 USD");
        assert!(
            text(&need).contains("(bash ralph.sh, pid") && text(&need).contains("is suspended"),
            "{need}"
        );
        assert_stopped(lab, &[&agent], 5);
        assert_eq!((rings(&hook), loops(lab).len()), (1, 1));

        lab.policy(&format!("budget.session = '$1'\n{}", hook.channel()));
        assert!(
            lab.ok(&["limit"]).contains("0.5 USD from")
                && lab.ok(&["status"]).contains("differs from the policy that is in force")
        );
        daemon.signal(nix::sys::signal::Signal::SIGHUP);
        lab.until_need("The daily budget of 1 USD");
        assert_stopped(lab, &[&agent], 10);
        assert_eq!(
            (lab.json(&["limit"])["policy_differs"].clone(), loops(lab).len()),
            (json!(false), 1)
        );
    });
}

#[test]
fn a_loop_that_sleeps_through_a_deadline_stays_under_it_and_later_work_does_not() {
    in_lab(|lab| {
        let (agent, later) = (shell(lab, "loop"), shell(lab, "later"));
        let mut daemon = lab.start("");
        lab.write("project/next/.keep", "");
        lab.write(
            "project/night.sh",
            format!("{RUN}; until [ -e ~/wake ]; do sleep 0.1; done; cd next; {RUN}; touch ~/done"),
        );
        agent.shell("bash night.sh");
        agent.until_shown("OK");
        lab.ok(&["limit", "--until", "0s"]);
        lab.until_logged("limit-ended");
        drop(daemon);
        daemon = lab.start("");
        lab.write("wake", "");
        lab.until_need("is suspended");
        later.shell(RUN);
        later.until_shown("OK");
        assert_eq!(stays_silent(lab, &agent), 1);
        lab.ok(&["resume"]);
        until("the script's end", || lab.home().join("done").exists());
        assert_eq!(agent.requests().len(), 2);
        drop(daemon);
    });
}

#[test]
fn stop_holds_a_loop_back_until_it_is_resumed() {
    in_lab(|lab| {
        let agent = shell(lab, "loop");
        let _daemon = lab.start("");
        agent.shell(&format!(
            "python3 -c 'import os\nwhile True: os.system(\"{RUN} --name ralph\")'"
        ));
        until("a few runs", || loops(lab).iter().any(|it| it["runs"].as_u64() > Some(2)));
        lab.ok(&["stop", "ralph"]);
        lab.until_logged("is suspended; the loop goes on at `fleet-atc resume");
        let before = stays_silent(lab, &agent);
        assert!(lab.ok(&["resume", "ralph"]).contains("Let 1 stopped loop go on"));
        agent.until_request(before + 2);
        assert_eq!(loops(lab).len(), 1);
    });
}

#[test]
fn runs_that_a_person_types_are_sessions_of_their_own() {
    in_lab(|lab| {
        let agent = shell(lab, "api");
        let _daemon = lab.start("");
        for count in 1..=3 {
            agent.script([json!({"text": "Done.", "hang": 1})]);
            agent.shell(RUN);
            until("the run's end", || {
                loops(lab).iter().filter(|it| it["state"] == "ended").count() == count
            });
            lab.scan_for(0);
        }
        assert!(loops(lab).iter().all(|it| it["runs"] == 1));
    });
}

#[test]
fn a_loop_that_retries_a_529_pages_only_once_our_own_retries_would_be_over() {
    in_lab(|lab| {
        let (hook, agent) = (Receiver::start(), shell(lab, "loop"));
        let _daemon = lab.start(&format!("recover.backoff = ['10s']\n{}", hook.channel()));
        agent.script([overloaded(4), json!({"text": "Done."}), overloaded(-1)]);
        agent.shell(&format!("while :; do {RUN}; sleep 1; done"));
        let relapsed_at = agent.until_request(5);
        let need = hook.until_post(0);
        assert!(
            now() >= relapsed_at + 30.0 && text(&need).contains("every run of its loop has failed"),
            "{need}"
        );
        agent.until_request(agent.requests().len() + 3);
        assert_eq!(hook.types(), ["need.opened"]);
        agent.script([]);
        hook.until_post(1);
        agent.script([json!({"status": 401, "error": "authentication_error", "text": "invalid x-api-key", "times": -1})]);
        assert!(text(&hook.until_post(2)).contains("Invalid API key"));
        agent.until_request(agent.requests().len() + 3);
        assert_eq!(hook.types(), ["need.opened", "need.closed", "need.opened"]);
    });
}

fn a_loop_and_a_tools_run_are_stopped(lab: &Lab, engine: Engine) {
    let parent = engine.start_trusted(lab, "parent");
    let (looping, child) = (parent.named("loop"), parent.named("child"));
    let run = format!("{} go </dev/null", engine.one_shot());
    let _daemon = lab.start(&format!("{UNWARNED}budget.session = '3000 tokens'"));
    looping.script([answer(engine)]);
    let pane = lab.tmux(&["new-session", "-dPF", "#{pane_id}", "bash", "--norc"]);
    let line = lab.line_as("loop", &format!("while :; do {run}; sleep 1; done"));
    lab.tmux(&["send-keys", "-t", &pane, &line, "Enter"]);
    lab.until_need("is suspended");
    assert_eq!(stays_silent(lab, &looping), 3);
    assert_eq!(loops(lab).len(), 1);

    child.script([runaway(engine)]);
    parent.go([costing(100, engine.trusted_command(&lab.line_as("child", &run)))]);
    lab.until_need("3000 tokens for parent");
    assert!((3..=4).contains(&stays_silent(lab, &child)), "{:?}", times(&child));
}

#[test]
fn a_codex_loop_and_tools_run_are_stopped() {
    in_lab(|lab| a_loop_and_a_tools_run_are_stopped(lab, Engine::Codex));
}

#[test]
fn a_copilot_loop_and_tools_run_are_stopped() {
    in_lab(|lab| a_loop_and_a_tools_run_are_stopped(lab, Engine::Copilot));
}

#[test]
fn a_gemini_loop_and_tools_run_are_stopped() {
    in_lab(|lab| a_loop_and_a_tools_run_are_stopped(lab, Engine::Gemini));
}

#[test]
fn launchers_that_run_several_at_once_or_wait_for_none_are_held_and_keep_their_lists() {
    alone_in_lab(|lab| {
        let [listed, hasty] = ["listed", "hasty"].map(|name| shell(lab, name));
        let _daemon = lab.start("");
        lab.ok(&["limit", "--budget", "$1"]);
        [&listed, &hasty].iter().for_each(|agent| agent.script([brief()]));
        listed.shell(&format!("seq 16 | xargs -P2 -I% sh -c '{RUN}; echo >>~/done'"));
        hasty.shell(&format!("bash -c 'while :; do timeout 3 {RUN} </dev/null & sleep 3; done'"));
        lab.until_need("is suspended");
        lab.scan_for(3);
        assert_stopped(lab, &[&listed, &hasty], 10);
        hasty.press("C-c");
        let done = || std::fs::read(lab.home().join("done")).unwrap().len();
        assert!(done() <= 12, "{}", done());
        lab.ok(&["limit", "--clear"]);
        until("the rest of the list", || done() == 16);
    });
}
