//! Retrying, reviving and raising ceilings: from real ntfy, a mock of Telegram, and the terminal.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::ceilings::{runaway, worker};
use crate::support::{Agent, Engine, Lab, Ntfy, QUICK, Telegram, bash, in_lab, overloaded, until};

const MORE: &str = "+25% budget";

fn kill_process(session: &Value) {
    kill(Pid::from_raw(session["pid"].as_i64().unwrap() as i32), Signal::SIGKILL).unwrap();
}

/// One reply of this many tokens, whose command runs on, and then the end of a turn.
fn spend(tokens: u64) -> [Value; 2] {
    let mut step = runaway();
    (step["times"], step["usage"]["output_tokens"]) = (json!(1), json!(tokens));
    step["input"]["command"] = "sleep 600".into();
    [step, json!({"text": "Carried on."})]
}

fn is_held(lab: &Lab) -> bool {
    !lab.json(&["explain", "api"])["held"].is_null()
}

fn until_prompt(agent: &Agent, count: usize, text: &str) {
    until(text, || agent.prompts().iter().filter(|it| it.ends_with(text)).count() == count);
}

#[test]
fn on_an_open_topic_a_tap_retries_once_and_revives_once_and_no_button_raises_a_budget() {
    in_lab(|lab| {
        let (ntfy, agent) = (lab.ntfy(false), worker(lab, "api"));
        let _daemon = lab.start(&format!("{QUICK}max_retries = 1\n{}", ntfy.channel()));
        agent.go([overloaded(3), json!({"hang": 600})]);
        let stuck = ntfy.until("still failing after 1 retry");
        assert!(stuck["message"].as_str().unwrap().starts_with("\"Retry\" tells it to continue"));
        ntfy.tap(&stuck, "Retry");
        ntfy.tap(&stuck, "Retry");
        ntfy.until("has been used");
        ntfy.until("Told api to continue");
        let again = ntfy.until_nth(1, "still failing after 1 retry");
        assert_eq!((agent.requests().len(), &again["priority"]), (3, &json!(2)));
        ntfy.tap(&again, "Retry");
        agent.until_request(3);
        let before = lab.until_state("api", "working");

        kill_process(&before);
        let lost = ntfy.until("vanished");
        ntfy.tap(&lost, "Revive");
        ntfy.tap(&lost, "Revive");
        ntfy.until("Revived api");
        agent.until_request(4);
        assert_eq!(lab.until_state("api", "idle")["key"], before["key"]);
        assert_eq!((lab.sessions().len(), agent.requests().len()), (1, 5));

        lab.ok(&["limit", "--budget", "1000 tokens"]);
        agent.script(spend(1000));
        lab.ok(&["send", "api", "go"]);
        assert_eq!(Ntfy::labels(&ntfy.until("is used up")), [""; 0]);
        assert_eq!(lab.needs()[0]["actions"][0]["action"], "raise");
        assert!(lab.run_with(&["needs", "--answer"], "raise\n").out.contains("is now 1250 tokens"));
        agent.until_request(6);
    });
}

#[test]
fn a_private_topic_raises_a_budget_and_a_deadline_for_as_long_as_it_is_private() {
    in_lab(|lab| {
        let (ntfy, agent) = (lab.ntfy(true), worker(lab, "api"));
        let policy = format!(
            "budget.day = '1000 tokens'\nceiling.wrap_up = '0s'\nceiling.warn_at = 100\n{QUICK}{}",
            ntfy.channel()
        );
        let daemon = lab.start(&policy);
        let [first, _] = spend(1000);
        agent.go([first, spend(0)[0].clone(), spend(250)[0].clone()]);
        let alert = ntfy.until("is used up");
        ntfy.tap(&alert, MORE);
        ntfy.tap(&alert, MORE);
        ntfy.until("is now 1250 tokens until midnight");
        ntfy.until("Told api to continue");
        until_prompt(&agent, 1, "continue");
        drop(daemon);
        let _daemon = lab.start(&policy);
        assert!(lab.ok(&["limit"]).contains("1250 tokens") && !is_held(lab));

        lab.ok(&["limit", "--until", "1s"]);
        ntfy.tap(&ntfy.until("has passed"), "+1 hour");
        ntfy.until("The deadline for all sessions is now");
        until_prompt(&agent, 2, "continue");

        let alert = ntfy.until("budget of 1250 tokens for all sessions is used up");
        ntfy.allow("everyone", "alerts", "read");
        ntfy.stop();
        ntfy.start();
        ntfy.tap(&alert, MORE);
        ntfy.until("Nothing was raised");
        assert!(is_held(lab));
    });
}

#[test]
fn with_the_plugin_a_raise_on_telegram_lets_the_session_carry_on() {
    in_lab(|lab| {
        lab.ok(&["plugin", "install"]);
        let (bot, agent) = (Telegram::start(), worker(lab, "api"));
        let _daemon = lab.start(&bot.channel());
        until("the plugin", || lab.sessions().iter().any(|it| it["via"] == "plugin"));
        lab.ok(&["limit", "--budget", "1000 tokens"]);
        let [mut step, done] = spend(1000);
        step["input"]["command"] = "true".into();
        agent.go([step, done]);
        bot.tap(Telegram::USER, &bot.until("is used up ("), MORE);
        bot.until("Told api to continue");
        agent.until_shown("Carried on.");
    });
}

#[test]
fn the_verb_revives_a_stopped_session_as_it_was_and_leaves_its_hold() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &["--allowedTools", "Bash"], &[("LAB_ENV", "ODD=1")]);
        let _daemon = lab.start(&format!("ceiling.wrap_up = '0s'\n{QUICK}"));
        agent.go([bash("sleep 600")]);
        lab.until_state("api", "working");
        assert_eq!(lab.run(&["revive", "api"]).code, 4);
        lab.ok(&["limit", "--until", "1s"]);
        lab.until_need("was interrupted");
        lab.ok(&["stop", "api"]);
        let ran = lab.run(&["revive", "api"]);
        assert!(
            ran.out.contains("Revived api") && ran.err.contains("as it was started"),
            "{ran:?}"
        );
        lab.until_logged("A ceiling still holds it");
        assert!(is_held(lab) && agent.requests().len() == 1);
        agent.script([bash("printenv ODD")]);
        lab.ok(&["send", "api", "go"]);
        assert_eq!(agent.until_result(2), "1");
    });
}

/// With the default policy, whose grace for a person's typing a new terminal must not set off.
#[test]
fn sessions_of_every_engine_that_were_lost_with_the_daemon_down_are_revived_and_carry_on() {
    in_lab(|lab| {
        let engines = [Engine::Claude, Engine::CodexEmbedded, Engine::Copilot, Engine::Gemini];
        let agents = engines.map(|it| it.start(lab, it.name()));
        let daemon = lab.start("");
        agents.iter().for_each(|agent| agent.go([]));
        until("the turns", || lab.output().matches(") finished: ").count() == 4);
        agents.iter().for_each(|agent| agent.go([json!({"hang": 600})]));
        let before = agents.each_ref().map(|agent| lab.until_state(&agent.name, "working"));
        drop(daemon);
        before.iter().for_each(kill_process);
        let _daemon = lab.start("");
        for (agent, before) in agents.iter().zip(before) {
            lab.until_state(&agent.name, "lost");
            let ran = lab.run(&["revive", &agent.name]);
            assert!(ran.code == 0 && ran.err.contains("by its resume command"), "{ran:?}");
            until_prompt(agent, 1, "continue");
            assert_eq!(lab.until_state(&agent.name, "idle")["id"], before["id"]);
        }
        assert!(lab.needs().is_empty() && !lab.output().contains("has just typed"));
    });
}

#[test]
fn sessions_that_went_with_their_tmux_server_come_back_in_a_new_one() {
    in_lab(|lab| {
        let (bot, agents) = (Telegram::start(), ["a", "b"].map(|name| lab.claude(name)));
        let _daemon = lab.start(&format!("{QUICK}{}", bot.channel()));
        agents.iter().for_each(|agent| agent.go([]));
        until("the turns", || lab.output().matches(") finished: ").count() == 2);
        lab.tmux(&["kill-server"]);
        bot.tap(Telegram::USER, &bot.until("2 sessions are lost"), "Revive all");
        bot.until("Revived a");
        bot.until("Revived b");
        assert_eq!(lab.tmux(&["list-windows", "-a", "-F", "#S"]), "revived\nrevived");
        assert!(lab.needs().is_empty() && lab.sessions().len() == 2);
    });
}

#[test]
fn a_chat_shows_a_screen_an_explanation_the_cost_and_the_report_and_keeps_to_its_excerpts() {
    in_lab(|lab| {
        let (bot, agent) = (Telegram::start(), lab.claude("api"));
        let daemon = lab.start(&format!("{QUICK}{}", bot.channel()));
        agent.go([json!({"text": "Kumquats ripen. DB_PASSWORD=hunter2hunter2"})]);
        agent.until_shown("hunter2hunter2");
        lab.until_logged(") finished: ");
        let ask = |words: &str| {
            let before = bot.state().messages.len();
            bot.write(words);
            until("a reply", || bot.state().messages.len() > before);
            bot.state().messages[before]["text"].as_str().unwrap().to_owned()
        };
        let tokens = lab.json(&["cost"])["total"]["tokens"].as_u64().unwrap();
        let total = format!("Total today: {} tokens", fleet_atc::model::text::number(tokens));
        for (words, shown) in [
            ("Screen API", "Kumquats ripen. DB_PASSWORD=[redacted]"),
            ("explain api", "Kumquats"),
            ("/report", "Kumquats"),
            ("cost today", &total),
            ("screen apy", "did you mean api?"),
            ("explain", "Which session?"),
            ("revive api", "still running"),
        ] {
            let reply = ask(words);
            assert!(reply.contains(shown) && !reply.contains("hunter2"), "{words}: {reply}");
        }
        drop(daemon);
        let _daemon = lab.start(&format!("{QUICK}{}excerpts = false", bot.channel()));
        for (words, shown) in [
            ("screen api", "excerpts = false"),
            ("explain api", "idle"),
            ("report", "Finished (1)"),
        ] {
            let reply = ask(words);
            assert!(reply.contains(shown) && !reply.contains("Kumquats"), "{words}: {reply}");
        }
    });
}

#[test]
fn a_dismissed_need_stays_away_across_a_restart() {
    let lab = Lab::new();
    let sessions = ["api", "web"].map(|name| lab.stand_in(name));
    let policy = format!("{QUICK}max_retries = 0");
    let daemon = lab.start(&policy);
    for (session, count) in sessions.iter().zip(1..) {
        session.fail("API Error: 529 Overloaded");
        until("its need", || lab.needs().len() == count);
    }
    let ran = lab.run_with(&["needs", "--answer"], "raise\ndismiss\n\n");
    assert!(ran.err.contains("is not one of: dismiss") && ran.out.contains("Dismissed"), "{ran:?}");
    drop(daemon);
    let _daemon = lab.start(&policy);
    lab.scan_for(1);
    assert_eq!(Vec::from_iter(lab.needs().iter().map(|it| it["name"].clone())), ["web"]);
}
