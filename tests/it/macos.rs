//! What differs on macOS, as far as Linux can show it.

mod guard;
mod processes;

use serde_json::json;

use crate::support::isolate::{again_as_on_macos, in_lab_as_on_macos};
use crate::support::{bash, now, questions};

/// Tests of other files, which run here on a tmux that searches a pane as it does on macOS.
macro_rules! again {
    ($($name:ident: $test:literal,)*) => {$(
        #[test]
        fn $name() {
            again_as_on_macos($test, "macos");
        }
    )*};
}

again! {
    a_paste_is_refused_once_a_person_has_typed: "gate::tmux_itself_refuses_a_paste_when_the_pane_has_changed_since_the_check",
    enter_is_refused_once_a_person_has_typed: "gate::tmux_itself_refuses_enter_when_a_person_has_added_to_the_text",
    every_kind_of_text_arrives: "gate::relayed_text_reaches_the_model_as_text",
    copilot_gets_its_second_escape: "engines::copilot::is_stopped_at_its_ceiling",
}

#[test]
fn a_text_an_answer_and_a_deadlines_interrupt_reach_claude_code_by_default() {
    in_lab_as_on_macos(|lab| {
        let agent = lab.claude_with("api", &["--allowedTools", "Bash"], &[]);
        let _daemon = lab.start("");
        agent.script([questions(&[("Prêt ⚠", &["Non", "Voilà ✅"], false)])]);
        assert_eq!(lab.json(&["send", "api", "déjà\nvoilà"])["status"], "delivered");
        assert_eq!(agent.prompts(), ["[person] déjà\nvoilà"]);

        let need = lab.until_need("Prêt");
        agent.script([bash("tail -f /dev/null"), json!({"hang": 600})]);
        lab.ok(&["answer", need["id"].as_str().unwrap(), "2"]);
        assert!(agent.until_result(1).contains("=\"Voilà ✅\""));

        let (pid, deadline) = (lab.until_state("api", "working")["pid"].clone(), now() + 1.0);
        lab.ok(&["limit", "--until", "1s"]);
        lab.until_need("api was interrupted");
        assert!(now() >= deadline);
        assert_eq!(lab.until_state("api", "idle")["pid"], pid);
    });
}

#[test]
fn a_text_that_ends_in_a_cut_character_reaches_every_other_engine() {
    in_lab_as_on_macos(|lab| {
        let _daemon = lab.start("");
        for (engine, args) in [("codex", &["--no-daemon"][..]), ("copilot", &[]), ("gemini", &[])] {
            let agent = lab.other(engine, engine, args, &[]);
            agent.go([]);
            lab.until_state(engine, "idle");
            let before = agent.requests().len();
            lab.ok(&["send", engine, "voilà"]);
            agent.until_request(before);
            assert!(agent.prompts()[before].contains("[person] voilà"), "{:?}", agent.prompts());
        }
    });
}
