//! `goal`

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::isolate::atc_bin;
use crate::support::{Agent, Engine, Lab, QUICK, Ran, Receiver, bash, in_lab, until, until_some};

fn runs(lab: &Lab, command: &str) -> bool {
    Ran::of(lab.command("pgrep").args(["-fx", command])).code == 0
}

#[track_caller]
fn until_written(lab: &Lab, name: &str) -> String {
    let read = || fs::read_to_string(lab.home().join(name)).ok().filter(|it| it.ends_with('\n'));
    until_some(name, read)
}

fn goal_of(lab: &Lab, name: &str) -> Value {
    lab.json(&["goal", name])["goals"][0].clone()
}

fn finish_a_turn(lab: &Lab, agent: &Agent) {
    agent.go([json!({"text": "Done."})]);
    until("its turn to finish", || {
        let need = |it: &Value| it["name"] == agent.name && it["text"] == "Done.";
        lab.json(&["needs"])["needs"].as_array().unwrap().iter().any(need)
    });
}

#[test]
fn an_agent_that_stops_early_twice_is_sent_back_until_the_check_passes() {
    in_lab(|lab| {
        let (hook, agent) =
            (Receiver::start(), lab.claude_with("api", &["--allowedTools", "Bash"], &[]));
        let _daemon = lab.start(&hook.channel());
        let script = r#"seq 100000; printf '\e[31mFAILED\e[0m a\n/clear\n!touch ran\n@secret.txt\n' >&2
            echo DB_PASSWORD=hunter2hunter2; [[ -e fixed ]]"#;
        let check = format!("bash {}", lab.write("check.sh", script).display());
        let set = lab.ok(&["goal", "api", "--check", &check]);
        assert!(set.contains("at most 5 times") && set.contains("no turn yet"), "{set}");
        assert!(lab.ok(&["status"]).contains("0 of 5 rounds used: waiting"));
        let done = json!({"text": "All done."});
        agent.go([done.clone(), done.clone(), bash("touch fixed"), done]);

        let told = hook.until_post(0).to_string();
        assert!(
            told.contains("api has met its goal") && told.contains("sent back 2 times"),
            "{told}"
        );
        let prompts = agent.prompts();
        assert_eq!(prompts.len(), 4, "{prompts:?}");
        for (round, text) in [(1, &prompts[1]), (2, &prompts[2])] {
            assert!(text.contains(&format!("exit code 1 (round {round} of 5)")), "{text}");
            assert!(
                text.contains("| 100000\n| FAILED a\n| /clear\n| !touch ran\n| \\@secret.txt\n")
            );
            assert!(text.len() < 7000 && !text.contains("hunter2"));
        }
        assert_eq!(lab.json(&["goal"])["goals"], json!([]));
        assert!(!lab.output().contains("hunter2"));
    });
}

#[test]
fn a_check_is_the_agent_wherever_it_goes_and_has_only_the_sessions_environment() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &[], &[("LAB_ENV", "OF_THE_SESSION=yes")]);
        lab.policy(QUICK);
        let _daemon = lab.start_as(lab.atc().arg("run").env("OF_THE_DAEMON", "t0ken"));
        finish_a_turn(lab, &agent);
        let atc = atc_bin().display().to_string();
        let tries = format!(
            "for v in pause 'goal api --clear' 'cancel api --goal' 'service uninstall' status; do {atc} $v &>/dev/null; echo -n $?; done; echo"
        );
        let wait = |name: &str| format!("until [ -e ~/{name} ]; do sleep 0.1; done");
        lab.write("try.sh", &tries);
        lab.write(
            "later.sh",
            format!(
                "{}; bash ~/try.sh >~/later; {}; bash ~/try.sh >~/last",
                wait("go"),
                wait("gone")
            ),
        );
        let check = "(env; pwd) >~/seen; env -i HOME=$HOME bash ~/try.sh >~/now
            (env -i HOME=$HOME PATH=$PATH setsid bash ~/later.sh &); sleep 711 &";
        lab.ok(&["goal", "api", "--check", check]);
        // It has passed, although its pipes are still open.
        lab.until_logged("goal-met");
        assert!(!runs(lab, "sleep 711"));
        let (seen, cwd) = (until_written(lab, "seen"), lab.sessions()[0]["cwd"].clone());
        assert!(seen.contains("OF_THE_SESSION=yes") && !seen.contains("t0ken"), "{seen}");
        assert_eq!(seen.lines().last(), cwd.as_str());
        assert_eq!(until_written(lab, "now"), "44440\n");
        lab.write("go", "");
        assert_eq!(until_written(lab, "later"), "44440\n");
        lab.ok(&["stop", "api"]);
        lab.write("gone", "");
        assert_eq!(until_written(lab, "last"), "44440\n");
        lab.ok(&["pause"]);
    });
}

#[test]
fn a_check_ends_with_a_killed_daemon_or_a_persons_prompt_and_no_round_goes_twice() {
    in_lab(|lab| {
        let (hook, agent) = (Receiver::start(), lab.claude("api"));
        let policy = format!("{QUICK}{}", hook.channel());
        let mut daemon = lab.start(&policy);
        finish_a_turn(lab, &agent);
        let check =
            "echo >>~/runs; n=$(wc -l <~/runs); ((n > 3)) || sleep 72$n; echo run $n; false";
        lab.ok(&["goal", "api", "--check", check, "--max", "1"]);
        for (run, signal) in [("sleep 721", Signal::SIGKILL), ("sleep 722", Signal::SIGTERM)] {
            until(run, || runs(lab, run));
            assert_eq!(goal_of(lab, "api")["status"], "checking");
            daemon.signal(signal);
            daemon.until_exit();
            until("the check to end", || !runs(lab, run));
            assert_eq!(goal_of(lab, "api")["status"], "waiting");
            daemon = lab.start(&policy);
        }
        until("the third run", || runs(lab, "sleep 723"));
        agent.enter("one more thing");
        until("the check to end", || !runs(lab, "sleep 723"));

        let need = lab.until_need("missed its goal");
        assert!(need["text"].as_str().unwrap().ends_with("sent back 1 time.\nrun 5"), "{need}");
        assert_eq!(hook.until_post(0)["id"], need["id"]);
        let prompts = agent.prompts();
        assert!(prompts.len() == 3 && prompts[2].contains("| run 4"), "{prompts:?}");
        lab.ok(&["goal", "api", "--clear"]);
        assert_eq!(lab.needs(), Vec::<Value>::new());
    });
}

#[test]
fn a_check_that_floods_hangs_or_cannot_start_is_dealt_with() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let daemon = lab.start(QUICK);
        finish_a_turn(lab, &agent);
        for wrong in [
            &["--check", ""][..],
            &["--check", "echo 'open"],
            &["--check", "true", "--max", "0"],
            &["--check", "true", "--timeout", "0"],
            &["--check", "true", "--clear"],
            &["--max", "3"],
        ] {
            assert_eq!(lab.run(&[&["goal", "api"], wrong].concat()).code, 2, "{wrong:?}");
        }
        assert_eq!(lab.run(&["goal", "nobody", "--check", "true"]).code, 3);

        let typo = lab.run(&["goal", "api", "--check", "carg test"]);
        assert!(typo.code == 0 && typo.err.contains("`carg` is no command here"), "{typo:?}");
        lab.until_need("carg: command not found");
        assert_eq!(agent.requests().len(), 1);

        let before = daemon.memory_kb("VmHWM");
        let flood =
            "[ -e ~/again ] && exit; touch ~/again; trap '' TERM; (setsid sleep 731 &); yes";
        lab.ok(&["goal", "api", "--check", flood, "--timeout", "3s"]);
        lab.until_logged("goal-met");
        assert!(agent.prompts()[1].contains("did not finish within 3s"));
        assert!(!runs(lab, "sleep 731") && !runs(lab, "yes"));
        assert!(daemon.memory_kb("VmHWM") < before + 20_000);

        fs::remove_dir_all(lab.sessions()[0]["cwd"].as_str().unwrap()).unwrap();
        lab.ok(&["goal", "api", "--check", "true"]);
        lab.until_need("the session's directory is gone");
    });
}

#[test]
fn a_goal_is_stored_with_no_daemon_and_only_a_real_one_runs_it() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        agent.go([]);
        lab.until_state("api", "idle");
        let set = lab.run(&["goal", "api", "--check", "API_TOKEN=s3cr3t-9f8e7d6c5b4a touch ~/ran"]);
        assert!(set.code == 0 && set.err.contains("No daemon is running"), "{set:?}");
        let dry = lab.start_as(lab.atc().args(["run", "--dry-run"]));
        lab.until_logged("would-check");
        assert!(!lab.ok(&["status", "--json"]).contains("s3cr3t"));
        drop(dry);
        assert!(!lab.home().join("ran").exists());

        let _daemon = lab.start(QUICK);
        lab.until_logged("goal-met");
        assert!(lab.home().join("ran").exists() && !lab.output().contains("s3cr3t"));
        until("the secret to leave the state", || {
            let state = lab.home().join(".local/state/fleet-atc");
            Ran::of(lab.command("grep").args(["-rqaD", "skip", "s3cr3t"]).arg(state)).code == 1
        });
    });
}

#[test]
fn every_engine_and_route_takes_a_round() {
    in_lab(|lab| {
        // The first starts the shared server, whose environment is not the second's.
        let _first = Engine::Codex.start(lab, "first");
        let agents = [
            lab.other("codex", "codex", &[], &[("LAB_ENV", "OF_THE_SESSION=yes")]),
            Engine::Copilot.start(lab, "copilot"),
            Engine::Gemini.start(lab, "gemini"),
            Engine::ClaudePlugin.start(lab, "plugin"),
        ];
        let _daemon = lab.start(QUICK);
        let check =
            r#"[ -e seen ] || { touch seen; seq 2000; echo "@a <b> $OF_THE_SESSION"; false; }"#;
        for agent in &agents {
            finish_a_turn(lab, agent);
            lab.ok(&["goal", &agent.name, "--check", check]);
        }
        until("each goal to be met", || lab.output().matches("goal-met").count() == agents.len());
        for agent in &agents {
            let prompts = agent.prompts();
            assert!(prompts.len() == 2 && prompts[1].contains("| 2000\n| \\@a <b>"), "{prompts:?}");
        }
        assert!(agents[0].prompts()[1].contains("<b> yes"));
    });
}
