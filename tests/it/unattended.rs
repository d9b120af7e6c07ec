//! Five real sessions and nobody at the terminal, with the default settings but for the wait that
//! makes a stall.

use serde_json::json;

use crate::support::{Ntfy, bash, in_lab, too_long, until};

#[test]
fn a_loop_a_hang_a_full_context_an_early_stop_and_a_question_all_end_well() {
    in_lab(|lab| {
        let allowed = ["--allowedTools", "Bash(ls:*)", "Bash(touch:*)"];
        let [looper, hung, api, asker] =
            ["looper", "hung", "api", "asker"].map(|name| lab.claude_with(name, &allowed, &[]));
        let full = lab.claude_with("full", &[], &[("LAB_ENV", "DISABLE_AUTO_COMPACT=1")]);
        let ntfy = lab.ntfy(false);
        let _daemon = lab.start(&format!("stall.after = '20s'\n{}", ntfy.channel()));
        let say = |words: &str| json!({"text": words});

        asker.go([say("Step 2 is done. Shall I go on with step 3?"), say("Step 3 is done.")]);
        hung.go([json!({"hang": 900}), say("The parser is mended.")]);
        full.go([]);
        lab.until_logged("finished: OK");
        full.go([too_long(1), say("The big file is split.")]);
        api.go([
            say("Half done."),
            say("Nearly done."),
            bash("touch done"),
            say("All tests pass."),
        ]);
        lab.ok(&["goal", "api", "--check", "test -e done"]);
        let mut failing = bash("ls missing");
        failing["times"] = json!(-1);
        failing["hang"] = json!(0.5);
        looper.go([failing]);

        let alert = ntfy.until("ls missing");
        assert!(alert["message"].as_str().unwrap().contains('$'), "{alert}");
        let question = ntfy.until("Shall I go on with step 3?");
        assert_eq!(Ntfy::labels(&question), ["Go on"]);
        ntfy.tap(&question, "Go on");
        ntfy.until("`test -e done` passes");
        let achieved =
            ["Step 3 is done", "parser is mended", "big file is split", "All tests pass"];
        until("the report", || {
            let report = lab.ok(&["report"]);
            achieved.iter().all(|words| report.contains(words))
        });

        let report = lab.ok(&["report"]);
        println!("{report}");
        for words in [
            "1 thing needs you",
            "looper was interrupted",
            "api met its goal",
            "sent back 2 times",
            "hung recovered from a turn that hung",
            "full recovered from a full context",
        ] {
            assert!(report.contains(words), "{words:?} is not in {report}");
        }
        lab.until_state("looper", "looping");
        assert!(looper.requests().len() <= 26, "{}", looper.requests().len());
        assert!(looper.screen().contains("Interrupted"));
        assert_eq!(lab.output().matches("sent: \"[fleet-atc] You are repeating").count(), 1);
    });
}
