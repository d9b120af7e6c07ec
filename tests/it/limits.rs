//! Usage limits, with the real CLI on a made-up subscription.

use serde_json::json;

use crate::support::{QUICK, Receiver, in_lab, limit, now, until};

fn policy(grace: &str) -> String {
    format!("{QUICK}[usage_limit]\ngrace = '{grace}'\nstagger = '2s'\n")
}

#[test]
fn resumes_one_session_after_the_reset_and_then_staggers_the_rest() {
    in_lab(|lab| {
        let hook = Receiver::start();
        let agents = ["a", "b", "c"].map(|name| lab.subscriber(name));
        let _daemon = lab.start(&format!("{}{}", policy("1s"), hook.channel()));
        let reset = now().floor() + 20.0;
        for agent in &agents {
            agent.go([limit("five_hour", reset), json!({"text": "Back.", "hang": 4})]);
        }
        let limited = lab.until_state("a", "limited");
        assert_eq!(limited["fault"], "usage-limit");
        assert_eq!(
            limited["resets_at"],
            jiff::Timestamp::from_second(reset as i64).unwrap().to_string()
        );

        let mut times = agents.each_ref().map(|agent| agent.until_request(1));
        times.sort_by(f64::total_cmp);
        assert!(times[0] >= reset + 1.0, "{times:?}");
        assert!(
            times[1] >= times[0] + 4.0,
            "the second did not wait for the first's reply: {times:?}"
        );
        assert!(times[2] >= times[0] + 6.0, "the third was not staggered: {times:?}");
        for agent in &agents {
            lab.until_state(&agent.name, "idle");
            assert_eq!(agent.prompts(), ["go", "continue"]);
        }
        assert_eq!(hook.types(), ["notice"]);
        assert!(hook.until_post(0)["text"].as_str().unwrap().contains("will resume from"));
    });
}

#[test]
fn lets_the_cli_resume_by_itself_first() {
    in_lab(|lab| {
        let agent = lab.subscriber("api");
        let _daemon = lab.start(QUICK);
        agent.go([limit("five_hour", now() + 3.0)]);
        lab.until_state("api", "limited");
        lab.until_logged("recovered:");
        assert_eq!(agent.prompts().len(), 2);
        assert!(agent.prompts()[1].contains("usage limit has reset"));
        assert!(!lab.output().contains("sent:"));
    });
}

#[test]
fn closes_the_limit_menu_without_choosing_and_resumes_where_a_person_closed_it() {
    in_lab(|lab| {
        let args = ["--settings", r#"{"autoContinueAtUsageLimit": false}"#];
        let agent = lab.claude_with("api", &args, &[("LAB_AUTH", "subscription")]);
        lab.ok(&["pause"]);
        let _daemon = lab.start(&policy("0s"));
        for (round, person_closes) in [false, true].into_iter().enumerate() {
            lab.ok(&["pause"]);
            agent.go([limit("seven_day", now() + 4.0)]);
            agent.until_shown("What do you want to do?");
            lab.until_state("api", "limited");
            if person_closes {
                agent.press("Escape");
                until("the menu to close", || !agent.screen().contains("What do you want to do?"));
            }
            lab.ok(&["resume"]);
            agent.until_request(2 * round + 1);
            lab.until_state("api", "idle");
        }
        assert_eq!(agent.prompts(), ["go", "continue", "go", "continue"]);
        assert_eq!(lab.output().matches("dismiss:").count(), 1);
    });
}

#[test]
fn a_cancelled_automatic_continue_stays_cancelled() {
    in_lab(|lab| {
        let (cancelled, control) = (lab.subscriber("cancelled"), lab.subscriber("control"));
        cancelled.go([limit("five_hour", now() + 3.0)]);
        cancelled.until_shown("esc to cancel");
        cancelled.press("Escape");
        lab.until_need("a person cancelled");
        let _daemon = lab.start(&policy("0s"));
        control.go([limit("five_hour", now() + 3.0)]);
        control.until_request(1);
        lab.scan_for(4);
        assert_eq!(cancelled.prompts(), ["go"]);
        lab.until_state("cancelled", "limited");
    });
}
