//! Real sessions on made-up subscriptions, whose windows the mock's headers fill.

use serde_json::{Value, json};

use crate::support::{
    Agent, Engine, Lab, NO_PANE, bash, in_lab, now, overloaded, until, until_some,
};

const SUBSCRIPTION: (&str, &str) = ("LAB_AUTH", "subscription");
const REACHED: &str =
    "80.1% of the 5-hour window of ~/.claude is used, and 20% is kept in reserve.";

/// A reply after which this much of the five hours is used, and 30% of the week.
fn at(engine: Engine, mut step: Value, used: f64, reset: f64) -> Value {
    let (reset, week) = (reset as i64, reset as i64 / 3600 * 3600 + 400_000);
    let status = if used >= 100.0 { "rejected" } else { "allowed" };
    let mut set =
        |name: &str, value: &dyn ToString| step["headers"][name] = value.to_string().into();
    if engine.is_claude() {
        let mut set =
            |name: &str, it: &dyn ToString| set(&format!("anthropic-ratelimit-unified-{name}"), it);
        set("status", &status);
        set("reset", &reset);
        set("representative-claim", &"five_hour");
        for (name, used, reset, status) in
            [("5h", used, reset, status), ("7d", 30.0, week, "allowed")]
        {
            set(&format!("{name}-utilization"), &(used / 100.0));
            set(&format!("{name}-reset"), &reset);
            set(&format!("{name}-status"), &status);
        }
        set("overage-status", &"allowed");
        set("overage-in-use", &(used >= 100.0));
    } else {
        for (name, used, minutes, reset) in
            [("secondary", used, 300, reset), ("primary", 30.0, 10080, week)]
        {
            set(&format!("x-codex-{name}-used-percent"), &used);
            set(&format!("x-codex-{name}-window-minutes"), &minutes);
            set(&format!("x-codex-{name}-reset-at"), &reset);
        }
    }
    step
}

fn done() -> Value {
    json!({"text": "Done."})
}

fn account(lab: &Lab, name: &str) -> Value {
    let all = lab.json(&["quota"])["accounts"].as_array().unwrap().clone();
    all.into_iter().find(|it| it["account"] == name).unwrap_or_default()
}

fn until_used(lab: &Lab, name: &str, used: u32) -> Value {
    until_some("the figure", || {
        Some(account(lab, name)).filter(|it| it["windows"][0]["used"] == used)
    })
}

fn continues(agent: &Agent) -> Vec<f64> {
    let requests = agent.requests();
    let ours = requests.iter().filter(|it| it["text"].as_str().unwrap().trim() == "continue");
    ours.map(|it| it["time"].as_f64().unwrap()).collect()
}

#[test]
fn a_reserve_holds_one_account_at_a_time_and_its_sessions_carry_on_after_the_reset() {
    in_lab(|lab| {
        lab.ok(&["plugin", "install"]);
        let (claude, codex) = (Engine::ClaudePlugin, Engine::Codex);
        let [api, web] =
            ["api", "web"].map(|it| lab.claude_with(it, &[], &[SUBSCRIPTION, NO_PANE]));
        let (keyed, docs) = (lab.claude("keyed"), codex.start(lab, "docs"));
        let _daemon = lab.start("");
        let set = lab.ok(&["limit", "--keep", "20 percent"]);
        for account in ["~/.claude (claude-code)", "~/.codex (codex)"] {
            assert!(set.contains(&format!("{account}: its quota is unknown")), "{set}");
        }

        let reset = now() + 60.0;
        let chore = |engine: Engine, used| at(engine, engine.chore(), used, reset);
        let slow = || json!({"hang": 600});
        keyed.go([slow()]);
        docs.go([chore(codex, 40.0), slow()]);
        web.go([chore(claude, 50.0), slow()]);
        web.until_request(1);
        // The CLI's own event tells of neither of the last two.
        api.go([
            chore(claude, 70.0),
            chore(claude, 79.6),
            chore(claude, 79.9),
            chore(claude, 80.1),
        ]);
        let need = lab.until_need(REACHED);
        assert_eq!(need["kind"], "budget");
        for name in ["api", "web"] {
            assert_eq!(lab.until_state(name, "idle")["held"], REACHED);
        }
        assert_eq!(api.requests().len(), 4);
        assert!(lab.output().contains("Its sessions will be held at 80%"));
        let shown = until_used(lab, "~/.codex", 40);
        assert_eq!(
            (&shown["windows"][1]["window"], &shown["overage"]),
            (&json!("7d"), &json!(false))
        );
        assert!(lab.ok(&["status", "--line"]).contains("5h 80%"));
        assert!(lab.ok(&["status"]).contains("Quota of ~/.codex (codex), 7d: 30% used"));
        for name in ["keyed", "docs"] {
            assert!(lab.until_state(name, "working")["held"].is_null());
        }

        until("both to carry on", || continues(&api).len() + continues(&web).len() == 2);
        let times = [continues(&api)[0], continues(&web)[0]];
        assert!(
            times.iter().all(|&at| at > reset - 1.0) && (times[0] - times[1]).abs() > 5.0,
            "{times:?}"
        );
        until("the need to close", || lab.needs().is_empty());
        assert_eq!((keyed.requests().len(), docs.requests().len()), (1, 2));
    });
}

#[test]
fn codex_is_held_by_the_policys_reserve_which_a_persons_own_turn_may_use() {
    in_lab(|lab| {
        let (engine, grace) = (Engine::Codex, "recover.human_grace = '1s'");
        let [api, web] = ["api", "web"].map(|name| engine.start(lab, name));
        let mut daemon = lab.start(&format!("{grace}\n[quota]\nkeep = 20"));
        let reset = now() + 40.0;
        api.go([at(engine, engine.chore(), 85.0, reset), json!({"hang": 600})]);
        assert_eq!(lab.until_need("api was interrupted")["kind"], "budget");
        daemon.signal(nix::sys::signal::Signal::SIGKILL);
        daemon.until_exit();
        let _daemon = lab.start_as(lab.atc().arg("run"));

        // Its figure goes backwards, and lifts nothing.
        let mut long = at(engine, done(), 10.0, reset);
        long["hang"] = json!(6);
        web.go([long]);
        lab.until_logged("finished: Done.");
        assert!(now() > reset || account(lab, "~/.codex")["windows"][0]["used"] == 85);
        until("it to carry on", || continues(&api).len() == 1);
        assert!(continues(&api)[0] > reset - 1.0);
        lab.scan_for(2);
        assert_eq!(web.requests().len(), 1);
    });
}

/// The first reply leaves some of the window, and the others are past its end.
fn overage_is_one_need_and_a_bill(lab: &Lab, agent: &Agent, engine: Engine, name: &str) {
    let _daemon = lab.start("recover.backoff = ['0s']");
    let reset = now() + 3000.0;
    agent.go([engine.transient(), at(engine, done(), 50.0, reset)]);
    lab.until_logged("recovered");
    assert!(!lab.ok(&["cost"]).contains("OVERAGE"));
    let full = |step| at(engine, step, 100.0, reset);
    agent.go([full(engine.chore()), full(done())]);
    let need = lab.until_need("has worked on paid usage");
    assert_eq!((&need["kind"], &account(lab, name)["overage"]), (&json!("budget"), &json!(true)));
    lab.until_state(&agent.name, "idle");

    let total = lab.json(&["cost"])["total"].clone();
    let [within, billed] =
        ["subscription_usd", "overage_usd"].map(|it| total[it].as_f64().unwrap());
    assert!(within > 0.0 && billed == 2.0 * within, "{total}");
    assert!(
        lab.ok(&["report"]).contains("was overage, past a subscription's quota, and is billed")
    );
    assert!(lab.ok(&["limit", "--budget", "90 USD"]).contains("what they spend is billed"));
    agent.go([engine.transient()]);
    lab.until_need("not continued while its subscription is used up");
    assert_eq!(continues(agent).len(), 1);
}

#[test]
fn overage_is_known_by_the_plugin() {
    in_lab(|lab| {
        lab.ok(&["plugin", "install"]);
        let agent = lab.claude_with("api", &[], &[SUBSCRIPTION, NO_PANE]);
        overage_is_one_need_and_a_bill(lab, &agent, Engine::ClaudePlugin, "~/.claude");
    });
}

#[test]
fn overage_is_known_by_codexs_log() {
    in_lab(|lab| {
        overage_is_one_need_and_a_bill(
            lab,
            &Engine::Codex.start(lab, "api"),
            Engine::Codex,
            "~/.codex",
        );
    });
}

#[test]
fn with_no_plugin_the_quota_is_unknown_and_overage_is_known_by_the_pane() {
    in_lab(|lab| {
        let (agent, reset) = (lab.claude_with("api", &[], &[SUBSCRIPTION]), now() + 3000.0);
        let _daemon = lab.start("");
        let mut quoting = at(Engine::Claude, done(), 50.0, reset);
        quoting["text"] = json!("The footer may say:\n\n    You're now using usage credits");
        agent.go([quoting]);
        lab.until_logged("finished");
        lab.scan_for(4);
        let shown = lab.ok(&["quota"]);
        assert!(shown.contains("unknown; the plugin tells it") && !shown.contains('%'), "{shown}");
        let report = lab.ok(&["report"]);
        assert!(
            report.contains("which was not watched") && !report.contains("no bill"),
            "{report}"
        );
        assert_eq!(lab.needs().len(), 0);
        agent.go([at(Engine::Claude, done(), 100.0, reset)]);
        lab.until_need("has worked on paid usage");
        assert!(lab.ok(&["status", "--line"]).contains("OVERAGE"));
    });
}

#[test]
fn stop_holds_short_of_overage_and_a_turn_that_ended_near_the_limit_is_only_reported() {
    in_lab(|lab| {
        lab.ok(&["plugin", "install"]);
        let (engine, reset) = (Engine::ClaudePlugin, now() + 3000.0);
        let agent = lab.claude_with("api", &[], &[SUBSCRIPTION]);
        // The first reading can arrive just before its turn's end, and a wrap-up would then be a turn more.
        let _daemon = lab
            .start("recover.human_grace = '5s'\nceiling.warn_at = 100\n[quota]\noverage = 'Stop'");
        agent.go([at(engine, done(), 97.0, reset)]);
        lab.until_logged("near-limit");
        let report = lab.ok(&["report"]);
        assert!(report.contains("near the limit (97% of the 5-hour window used)"), "{report}");
        assert!(report.contains("was within its quota, and is no bill"), "{report}");
        assert!(lab.ok(&["quota"]).contains("at this rate the 5-hour window is used up"));
        agent.go([at(engine, bash("echo"), 98.0, reset), overloaded(1)]);
        lab.until_need("2% is kept in reserve");
        assert_eq!(agent.requests().len(), 2);

        // A person may use the last of it, and no more.
        let mut paid = at(engine, engine.chore(), 100.0, reset);
        (paid["times"], paid["hang"]) = (json!(-1), json!(0.5));
        agent.go([paid]);
        agent.until_request(3);
        lab.until_state("api", "idle");
        crate::ceilings::stays_silent(lab, &agent);
    });
}

#[test]
fn a_share_in_the_wrong_form_or_the_wrong_flag_is_refused_with_the_right_one() {
    let lab = Lab::new();
    for (flag, value) in
        [("--keep", "0.2"), ("--keep", "120%"), ("--keep", "-5"), ("--budget", "80%")]
    {
        let ran = lab.run(&["limit", flag, value]);
        assert!(ran.code == 2 && ran.err.contains("20%"), "{ran:?}");
    }
    lab.policy("[quota]\nkeep = 0.2");
    assert!(lab.run(&["policy", "check"]).err.contains(r#"write "20%""#));
    lab.policy("");
    lab.ok(&["limit", "--keep", "20", "%"]);
    lab.ok(&["limit", "--keep", "20", "percent"]);
    assert_eq!(lab.json(&["limit", "--until", "2h"])["limits"][0]["keep"], "20%");
}
