//! Errors of the real CLI, and what the API receives after each.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{QUICK, Receiver, bash, fails, in_lab, overloaded, until};

#[test]
fn continues_one_gives_up_on_one_and_leaves_a_prompt_alone() {
    in_lab(|lab| {
        let hook = Receiver::start();
        let (once, always, asks) = (lab.claude("once"), lab.claude("always"), lab.claude("asks"));
        let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));

        asks.go([bash("touch marker")]);
        let ask = hook.until_post(0);
        assert_eq!((&ask["kind"], &ask["name"]), (&json!("ask"), &json!("asks")));
        assert_eq!(ask["text"], "Allow Bash?\ntouch marker");

        once.go([overloaded(1)]);
        once.until_request(1);
        lab.until_state("once", "idle");
        assert_eq!(once.prompts(), ["go", "continue"]);

        always.go([overloaded(-1)]);
        let alert = hook.until_post(1);
        assert_eq!((&alert["kind"], &alert["name"]), (&json!("err"), &json!("always")));
        assert!(alert["text"].as_str().unwrap().contains("after 3 retries: API Error"), "{alert}");

        lab.scan_for(2);
        assert_eq!(always.prompts(), ["go", "continue", "continue", "continue"]);
        assert_eq!(lab.until_state("always", "error")["retries"], 3);
        assert_eq!(hook.types(), ["need.opened", "need.opened"]);
        assert_eq!(asks.prompts(), ["go"]);
        assert!(asks.screen().contains("Do you want to proceed?"));
        assert!(!lab.home().join("project/marker").exists());
    });
}

#[test]
fn continues_after_each_transient_error() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &[], &[("LAB_ENV", "API_TIMEOUT_MS=4000")]);
        let _daemon = lab.start(QUICK);
        // The CLI asks again without streaming when a stream fails, hence `times`.
        for (errors, step) in [
            fails(500, "api_error", "Internal server error"),
            fails(503, "api_error", "upstream connect error"),
            overloaded(1),
            fails(429, "rate_limit_error", "This request would exceed your rate limit"),
            json!({"error": "overloaded_error", "text": "Overloaded", "times": 2}),
            json!({"text": "I will start by", "drop": true, "times": 2}),
            json!({"text": "Reading.", "drop": true, "delay": 0.05, "tool": "Bash", "input": {"command": "ls"}}),
            json!({"hang": 30}),
        ]
        .into_iter()
        .enumerate()
        {
            agent.go([step.clone()]);
            until(&format!("recovery from {step}"), || lab.output().matches("recovered:").count() > errors);
            assert_eq!(agent.prompts().last().unwrap(), "continue", "{step}");
            lab.until_state("api", "idle");
        }
        assert!(lab.needs().is_empty());
    });
}

#[test]
fn continues_when_nothing_listens() {
    in_lab(|lab| {
        let _agent = lab.claude("first");
        let agent = lab.claude_with("api", &[], &[("LAB_API", "http://127.0.0.1:9")]);
        let _daemon = lab.start(&format!("{QUICK}max_retries = 1"));
        agent.enter("go");
        lab.until_need("after 1 retry: API Error: Connection refused");
        assert!(agent.screen().contains("❯ continue"));
    });
}

#[test]
fn never_retries_other_faults_or_an_interrupt() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(&format!("{QUICK}compact = false"));
        for (step, fault) in [
            (
                fails(
                    400,
                    "invalid_request_error",
                    "prompt is too long: 1012345 tokens > 1000000 maximum",
                ),
                "context",
            ),
            (
                fails(
                    400,
                    "invalid_request_error",
                    "Your credit balance is too low to access the API.",
                ),
                "billing",
            ),
            (
                json!({"status": 418, "error": "teapot_error", "text": "short and stout", "times": -1}),
                "unknown",
            ),
            (fails(401, "authentication_error", "invalid x-api-key"), "auth"),
        ] {
            agent.go([step]);
            until(fault, || lab.sessions()[0]["fault"] == fault);
            assert_eq!(lab.needs().len(), 1);
        }
        agent.go([json!({"text": "word ".repeat(200), "delay": 0.2})]);
        agent.press("Escape");
        lab.until_state("api", "idle");
        lab.scan_for(2);
        assert!(!agent.prompts().contains(&"continue".into()));

        agent.press("C-u");
        agent.go([overloaded(1)]);
        until("the control's retry", || agent.prompts().contains(&"continue".into()));
    });
}

#[test]
fn text_that_an_error_cuts_short_does_not_renew_the_retries() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        agent.go([json!({"text": "Reading.", "drop": true, "delay": 0.05, "tool": "Bash", "input": {}, "times": -1})]);
        lab.until_need("after 3 retries");
        assert_eq!(agent.prompts(), ["go", "continue", "continue", "continue"]);
    });
}

#[test]
fn caps_outlast_a_killed_daemon_and_a_cleared_conversation() {
    in_lab(|lab| {
        let (hook, agent) = (Receiver::start(), lab.claude("api"));
        let policy = format!("{QUICK}max_retries = 2\nmax_per_day = 3\n{}", hook.channel());
        let mut daemon = lab.start(&policy);
        agent.go([overloaded(-1)]);
        lab.until_logged("pushed: need");
        lab.scan_for(0);
        let before = lab.until_state("api", "error");
        daemon.signal(Signal::SIGKILL);
        daemon.until_exit();

        let _daemon = lab.start(&policy);
        lab.scan_for(1);
        assert_eq!(hook.types(), ["need.opened"]);
        agent.enter("/clear");
        lab.until_state("api", "idle");
        agent.go([overloaded(-1)]);
        lab.until_need("after 2 retries");
        let after = lab.until_state("api", "error");
        assert!(after["key"] == before["key"] && after["id"] != before["id"]);
        assert_eq!(agent.prompts(), ["go", "continue", "continue", "go"]);

        agent.go([]);
        lab.until_logged("recovered:");
        agent.go([overloaded(-1)]);
        lab.until_need("its 3 continues for the day");
        assert_eq!(agent.prompts()[4..], ["go", "go", "continue"]);
    });
}

#[test]
fn leaves_an_old_error_and_a_resumed_one() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        agent.go([overloaded(1)]);
        let since: jiff::Timestamp =
            lab.until_state("api", "error")["since"].as_str().unwrap().parse().unwrap();
        until("the error to age", || jiff::Timestamp::now().as_second() > since.as_second() + 4);
        let hook = Receiver::start();
        let _daemon = lab.start(&format!("{QUICK}max_age = '3s'\n{}", hook.channel()));
        let before = lab.until_need("older than max_age");

        agent.enter("/exit");
        lab.until_state("api", "ended");
        agent.shell("claude --continue");
        let after = lab.until_need("before this conversation was resumed");
        assert_eq!(after["key"], before["key"]);
        lab.scan_for(2);
        assert_eq!(agent.prompts(), ["go"]);
        assert!(hook.posts().is_empty());

        agent.go([overloaded(1)]);
        agent.until_request(2);
    });
}

#[test]
fn continues_a_background_job_through_its_socket() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        agent.enter("/exit");
        agent.script([overloaded(1)]);
        agent.shell("claude --bg --name job go");
        agent.until_request(1);
        assert_eq!(agent.prompts(), ["go", "continue"]);
        assert!(agent.requests()[1]["text"].as_str().unwrap().contains("Another Claude session"));
        assert_eq!(lab.until_state("job", "idle")["pane"], json!(null));
        lab.until_logged("confirmed");
        assert_eq!(lab.sessions().iter().filter(|session| session["state"] != "ended").count(), 1);
        assert!(lab.needs().is_empty());
    });
}

#[test]
fn a_dry_run_says_what_it_would_do_and_does_none_of_it() {
    in_lab(|lab| {
        let (hook, agent, asks) = (Receiver::start(), lab.claude("api"), lab.claude("asks"));
        lab.policy(&format!("{QUICK}{}", hook.channel()));
        let _rehearsal = lab.start_as(lab.atc().args(["run", "--dry-run"]));
        agent.go([overloaded(1)]);
        asks.go([bash("touch marker")]);
        lab.until_logged("would-send: \"continue\"");
        lab.until_logged("would-push: need");
        assert_eq!(agent.prompts(), ["go"]);
        assert!(hook.posts().is_empty() && !lab.home().join(".local/state/fleet-atc").exists());

        let _daemon = lab.start_as(lab.atc().arg("run"));
        agent.until_request(1);
        hook.until_post(0);
    });
}
