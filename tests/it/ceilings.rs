//! Budgets and deadlines on real sessions, judged by what the API goes on receiving.

use serde_json::{Value, json};

use crate::support::{Agent, Lab, QUICK, Receiver, bash, in_lab, now, overloaded, until};

pub fn worker<'a>(lab: &'a Lab, name: &str) -> Agent<'a> {
    lab.claude_with(name, &["--allowedTools", "Bash"], &[])
}

/// One dollar a request at the default model's price, for ever.
pub fn runaway() -> Value {
    let mut step = bash("sleep 0.5");
    step["times"] = json!(-1);
    step["usage"] = json!({"input_tokens": 0, "output_tokens": 50_000, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0});
    step
}

#[track_caller]
pub fn stays_silent(lab: &Lab, agent: &Agent) -> usize {
    let requests = agent.requests().len();
    lab.scan_for(3);
    assert_eq!(agent.requests().len(), requests);
    requests
}

fn transcript(lab: &Lab, name: &str) -> String {
    std::fs::read_to_string(lab.json(&["explain", name])["transcript"].as_str().unwrap()).unwrap()
}

#[test]
fn a_runaway_is_warned_then_interrupted_and_the_person_is_told_how_to_carry_on() {
    in_lab(|lab| {
        let (hook, agent) = (Receiver::start(), worker(lab, "api"));
        let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
        let mut earlier = runaway();
        (earlier["times"], earlier["usage"]["output_tokens"]) = (json!(1), json!(5_000_000));
        agent.go([earlier]);
        lab.until_logged(") finished: ");
        let said = lab.ok(&["limit", "--budget", "20 usd", "--until", "2h"]);
        assert!(said.contains("20.00 USD left"), "{said}");
        assert!(said.contains("(in 1h59m)") && said.contains("Covers  api (s1)"), "{said}");

        agent.go([runaway()]);
        assert!(
            hook.until_post(0)["text"]
                .as_str()
                .unwrap()
                .contains("of the budget of 20 USD for all sessions")
        );
        let need = hook.until_post(1);
        assert_eq!((&need["kind"], &need["name"]), (&json!("budget"), &json!("api")));
        let text = need["text"].as_str().unwrap();
        assert!(
            ["is used up", "api was interrupted", "`fleet-atc limit --clear`"]
                .iter()
                .all(|part| text.contains(part)),
            "{text}"
        );
        assert!(stays_silent(lab, &agent) >= 22);
        assert!(transcript(lab, "api").contains("[fleet-atc]"));
        assert_eq!(lab.json(&["limit"])["limits"][0]["left"]["usd"], 0.0);
        lab.until_state("api", "idle");

        lab.ok(&["limit", "--clear"]);
        hook.until_post(2);
        assert_eq!(hook.types(), ["notice", "need.opened", "need.closed"]);
        let before = agent.requests().len();
        agent.go([runaway()]);
        agent.until_request(before + 4);
    });
}

#[test]
fn each_scope_stops_its_own_sessions_and_no_others() {
    in_lab(|lab| {
        let [named, grouped, free] = ["named", "grouped", "free"].map(|name| worker(lab, name));
        let _daemon = lab.start(&format!(
            "{QUICK}[ceiling]\nwarn_at = 100\n[[rule]]\nname = 'grouped'\nbudget = '$2'"
        ));
        lab.ok(&["limit", "named", "--budget", "100000 tokens"]);
        lab.ok(&["pause"]);
        [&named, &grouped, &free].iter().for_each(|agent| agent.go([runaway()]));
        lab.until_need("The budget of 100000 tokens for named");
        lab.until_need("The daily budget of 2 USD for the sessions of the rule for grouped");
        stays_silent(lab, &named);
        stays_silent(lab, &grouped);
        free.until_request(free.requests().len());

        lab.ok(&["limit", "--account", "claude", "--budget", "$1"]);
        lab.until_need("free was interrupted");
        stays_silent(lab, &free);
        assert_eq!(lab.run(&["limit", "--account", "nobody", "--budget", "$1"]).code, 3);
    });
}

#[test]
fn spend_from_while_the_daemon_was_down_counts_and_outranks_a_retry() {
    in_lab(|lab| {
        let (spender, failing) = (worker(lab, "spender"), lab.claude("failing"));
        let mut twice = runaway();
        twice["times"] = json!(2);
        spender.go([twice]);
        spender.until_request(2);
        spender.enter("/exit");
        spender.shell("");
        let daemon = lab.start(&format!("budget.day = '2 USD'\n{QUICK}"));
        lab.until_need("The daily budget of 2 USD for all sessions");
        failing.go([overloaded(1)]);
        lab.until_need("while a ceiling holds it");
        assert_eq!(stays_silent(lab, &failing), 1);

        lab.policy(&format!("budget.day = '3 USD'\n{QUICK}"));
        daemon.signal(nix::sys::signal::Signal::SIGHUP);
        failing.until_request(1);
    });
}

#[test]
fn a_deadline_asks_for_a_wrap_up_stops_the_turn_and_leaves_the_next_mornings_work() {
    in_lab(|lab| {
        let (agent, idle) = (worker(lab, "api"), worker(lab, "idle"));
        let _daemon = lab.start(QUICK);
        agent.go([runaway()]);
        let deadline = now() + 10.0;
        lab.ok(&["limit", "--until", "10s"]);
        let need = lab.until_need("The deadline of");
        assert!(now() >= deadline && need["kind"] == "deadline" && need["name"] == "api", "{need}");
        assert!(transcript(lab, "api").contains("You will be stopped at"));
        assert!(idle.prompts().is_empty());
        let before = stays_silent(lab, &agent);

        for (agent, before) in [(&agent, before), (&idle, 0)] {
            agent.go([runaway()]);
            agent.until_request(before + 6);
        }
        assert!(lab.needs().is_empty());
        assert!(lab.ok(&["limit"]).contains("No budget or deadline"));
    });
}

#[test]
fn a_wrap_up_that_was_still_queued_does_not_pass_for_the_persons_own_work() {
    in_lab(|lab| {
        let agent = worker(lab, "api");
        let _daemon = lab.start(QUICK);
        agent.go([bash("tail -f /dev/null"), runaway()]);
        lab.ok(&["limit", "--until", "8s"]);
        agent.until_shown("You will be stopped at");
        lab.until_logged("interrupted");
        agent.until_request(1);
        until("a second Escape", || lab.output().matches("interrupted: The deadline").count() > 1);
        lab.until_state("api", "idle");
        stays_silent(lab, &agent);
        lab.until_need("api was interrupted");
    });
}

#[test]
fn a_session_whose_subagent_goes_on_is_ended_with_its_draft_saved() {
    in_lab(|lab| {
        let agent = worker(lab, "api");
        let subagent = agent.subagent();
        let _daemon = lab.start(&format!("{QUICK}[ceiling]\nwarn_at = 100"));
        subagent.script([runaway()]);
        let task =
            json!({"description": "Loop", "prompt": "Loop", "subagent_type": "general-purpose"});
        agent.go([json!({"tool": "Agent", "input": task}), json!({"text": "Waiting."})]);
        agent.until_shown("Waiting for 1");
        agent.draft("half a thought");
        lab.ok(&["limit", "--budget", "$2"]);

        let text =
            lab.until_need("api was ended, since it went on")["text"].as_str().unwrap().to_owned();
        assert_eq!(
            lab.until_state("api", "ended")["id"]
                .as_str()
                .map(|id| text.contains(&format!("claude --resume {id}"))),
            Some(true)
        );
        let draft = text.split_once("its draft is in ").unwrap().1.split_once(';').unwrap().0;
        assert_eq!(std::fs::read_to_string(draft).unwrap(), "half a thought\n");
        stays_silent(lab, &subagent);
        assert_eq!(lab.needs().len(), 1);
        agent.shell("echo the shell $((1 + 1))");
        agent.until_shown("the shell 2");
    });
}

#[test]
fn a_held_session_that_starts_again_by_itself_is_ended() {
    in_lab(|lab| {
        let (hook, agent) = (Receiver::start(), worker(lab, "api"));
        let _daemon = lab.start(&format!("{QUICK}[ceiling]\nwarn_at = 100\n{}", hook.channel()));
        lab.ok(&["limit", "--budget", "$2"]);
        let mut waiter = bash("until [ -e ~/wake ]; do sleep 0.1; done");
        waiter["input"]["run_in_background"] = true.into();
        agent.go([waiter, runaway()]);
        lab.until_need("api was interrupted");
        stays_silent(lab, &agent);
        lab.write("wake", "");
        assert!(
            hook.until_post(1)["text"]
                .as_str()
                .unwrap()
                .contains("api was ended, since it started again by itself")
        );
        lab.until_state("api", "ended");
        stays_silent(lab, &agent);
    });
}

#[test]
fn a_persons_own_prompt_runs_for_their_grace_and_is_never_a_reason_to_end_it() {
    in_lab(|lab| {
        let agent = lab.claude_with(
            "api",
            &["--allowedTools", "Bash", "--settings", r#"{"editorMode": "vim"}"#],
            &[],
        );
        let _daemon = lab.start(&QUICK.replace("human_grace = '0s'", "human_grace = '4s'"));
        lab.ok(&["limit", "--budget", "$0"]);
        for _ in 0..2 {
            let (typed, before) = (now(), agent.requests().len());
            agent.go([runaway()]);
            agent.until_request(before + 1);
            lab.until_state("api", "idle");
            assert!(now() >= typed + 4.0);
            stays_silent(lab, &agent);
            // The daemon's Escape has left it in normal mode.
            agent.press("i");
        }
        assert!(lab.output().contains("deferred") && !lab.output().contains("stop:"));
    });
}

#[test]
fn a_job_is_stopped_through_its_engine_and_a_print_run_by_a_signal() {
    in_lab(|lab| {
        let (job, print) = (lab.claude("job"), lab.claude("print"));
        let _daemon = lab.start(&format!("{QUICK}[ceiling]\nwarn_at = 100"));
        for (agent, mode) in [(&job, "--bg"), (&print, "-p")] {
            agent.enter("/exit");
            agent.script([runaway()]);
            agent.shell(&format!(
                "claude go {mode} --name {} --permission-mode manual --allowedTools Bash",
                agent.name
            ));
            agent.until_request(1);
        }
        assert!(lab.ok(&["limit", "--budget", "$1"]).contains("so they would be ended"));
        let need = lab.until_need("job was ended, since it cannot be interrupted");
        assert!(
            need["name"] == "2 sessions"
                && need["text"].as_str().unwrap().contains("print was ended"),
            "{need}"
        );
        // A job that had only been killed would be back within 15 s.
        let requests = stays_silent(lab, &print) + job.requests().len();
        lab.scan_for(15);
        assert_eq!(print.requests().len() + job.requests().len(), requests);
        assert_eq!(lab.needs().len(), 1);
    });
}

#[test]
fn a_ceiling_holds_with_the_disk_full() {
    in_lab(|lab| {
        let (hook, agent, state) = (Receiver::start(), worker(lab, "api"), lab.small_state_disk(3));
        let _daemon = lab.start(&format!(
            "budget.day = '$3'\n{QUICK}[ceiling]\nwarn_at = 100\n{}",
            hook.channel()
        ));
        lab.scan_for(1);
        assert!(std::fs::write(state.join("filler"), vec![0; 4 << 20]).is_err());
        agent.go([runaway()]);
        until("the alert", || {
            hook.posts().iter().any(|post| post.body.contains("api was interrupted"))
        });
        stays_silent(lab, &agent);
    });
}

#[test]
fn a_dry_run_interrupts_nothing() {
    in_lab(|lab| {
        let agent = worker(lab, "api");
        lab.policy(&format!("budget.session = '$1'\n{QUICK}"));
        let _rehearsal = lab.start_as(lab.atc().args(["run", "--dry-run"]));
        agent.go([runaway()]);
        lab.until_logged("would-interrupt");
        agent.until_request(agent.requests().len() + 3);
        assert!(!lab.home().join(".local/state/fleet-atc").exists());
    });
}

#[test]
fn limit_keeps_what_it_is_not_given_refuses_nonsense_and_says_what_it_cannot_cover() {
    let lab = Lab::new();
    let _sessions = ["api", "private"].map(|name| lab.stand_in(name));
    lab.policy("[[rule]]\nname = 'private'\nignore = true");
    let first = lab.run(&["limit", "--budget", "$40"]);
    assert!(
        first.out.contains("a rule ignores it")
            && first.err.contains("No ceiling is enforced until"),
        "{first:?}"
    );
    let limit = lab.json(&["limit", "--until", "2999-01-01T08:00+01:00"])["limits"][0].clone();
    assert_eq!(
        (&limit["budget"], &limit["until"]),
        (&json!({"usd": 40.0}), &json!("2999-01-01T07:00:00Z"))
    );
    for bad in
        [["--budget", "40"], ["--until", "7"], ["--until", "2020-01-01"], ["--clear", "--until=1h"]]
    {
        assert_eq!(lab.run(&[&["limit"], &bad[..]].concat()).code, 2, "{bad:?}");
    }
    assert_eq!(lab.json(&["limit"])["limits"].as_array().unwrap().len(), 1);
}

#[test]
fn a_stop_after_the_need_has_gone_out_gets_a_notice_with_the_latest_figure() {
    in_lab(|lab| {
        let (hook, agent) = (Receiver::start(), worker(lab, "api"));
        let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
        lab.ok(&["limit", "--budget", "$0"]);
        assert!(hook.until_post(0)["text"].as_str().unwrap().contains("(0.00 USD spent)"));
        agent.go([runaway()]);
        assert!(hook.until_post(1)["text"].as_str().unwrap().starts_with("api was interrupted."));
        until("the figure", || {
            !lab.needs()[0]["text"].as_str().unwrap().contains("(0.00 USD spent)")
        });
    });
}

#[test]
fn a_session_in_copy_mode_is_ended_and_the_need_says_why() {
    in_lab(|lab| {
        let agent = worker(lab, "api");
        let _daemon = lab.start(QUICK);
        agent.go([runaway()]);
        lab.tmux(&["copy-mode", "-t", &agent.pane]);
        lab.ok(&["limit", "--until", "0s"]);
        let need = lab.until_need(
            "api was ended, since it could not be interrupted (its pane is in copy mode",
        );
        assert!(
            need["text"].as_str().unwrap().contains("--permission-mode manual --allowedTools Bash"),
            "{need}"
        );
    });
}

#[test]
fn only_its_own_clear_or_a_resume_lifts_a_past_deadline() {
    let lab = Lab::new();
    let _session = lab.stand_in("api");
    let _daemon = lab.start(QUICK);
    let is_held = || !lab.sessions()[0]["held"].is_null();
    for lift in [&["limit", "api", "--clear"][..], &["resume"]] {
        assert!(lab.ok(&["limit", "api", "--until", "0s"]).contains("Held by a past deadline"));
        lab.ok(&["limit", "--budget", "$5"]);
        lab.ok(&["limit", "--clear"]);
        assert!(is_held());
        lab.ok(lift);
        assert!(!is_held());
    }
}

#[test]
fn work_that_starts_while_a_person_is_typing_is_interrupted_and_not_ended() {
    in_lab(|lab| {
        let agent = worker(lab, "api");
        let _daemon = lab.start(&QUICK.replace("human_grace = '0s'", "human_grace = '8s'"));
        lab.ok(&["limit", "--budget", "$0"]);
        let mut waiter = bash("until [ -e ~/wake ]; do sleep 0.1; done");
        waiter["input"]["run_in_background"] = true.into();
        agent.go([waiter, runaway()]);
        lab.until_logged("interrupted: The budget");
        // A key within 8 s of the daemon's own goes unseen.
        lab.scan_for(9);
        let before = agent.requests().len();
        agent.draft("hm");
        lab.write("wake", "");
        agent.until_request(before);
        until("a second interrupt", || lab.output().matches("interrupted: The budget").count() > 1);
        lab.until_state("api", "idle");
        assert!(agent.screen().contains("❯\u{a0}hm"));
    });
}

#[test]
fn a_verb_knows_an_account_that_only_the_daemons_environment_names() {
    in_lab(|lab| {
        let account = lab.root().join("elsewhere");
        std::fs::create_dir(&account).unwrap();
        let limit = || lab.run(&["limit", "--account", "elsewhere", "--budget", "$1"]).code;
        lab.policy(QUICK);
        assert_eq!(limit(), 3);
        let _daemon = lab.start_as(lab.atc().env("CODEX_HOME", &account).arg("run"));
        until("the account to be stored", || limit() == 0);
    });
}
