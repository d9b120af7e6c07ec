//! What ends an incident or its need, and what does not.

use serde_json::json;

use crate::support::{Engine, QUICK, in_lab, too_long, until};

#[test]
fn a_full_context_is_one_alert_through_a_dialog_a_compaction_and_the_next_turn() {
    in_lab(|lab| {
        // Otherwise it compacts by itself before it gives up, and leaves nothing for `/compact`.
        let agent = lab.claude_with("api", &[], &[("LAB_ENV", "DISABLE_AUTO_COMPACT=1")]);
        let _daemon = lab.start(&format!("{QUICK}compact = false"));

        agent.go([]);
        lab.until_logged("finished");
        agent.go([too_long(-1)]);
        let need = lab.until_need("Prompt is too long");

        agent.enter("/model");
        lab.until_state("api", "asking");
        agent.press("Escape");
        lab.until_state("api", "error");
        assert_eq!(lab.until_need("Prompt is too long")["id"], need["id"]);

        agent.enter("/compact");
        lab.until_logged("its conversation was compacted");
        agent.go([json!({"hang": 600})]);
        lab.until_state("api", "working");
        assert_eq!(lab.needs(), Vec::<serde_json::Value>::new());

        agent.press("Escape");
        lab.until_state("api", "idle");
        agent.press("C-u");
        agent.go([too_long(-1)]);
        assert_ne!(lab.until_need("Prompt is too long")["id"], need["id"]);
    });
}

/// No test can set the clock, so all that the daemon has stored is moved four years ahead.
#[test]
fn with_the_clock_set_back_codex_is_still_retried_and_no_more_than_max_retries() {
    in_lab(|lab| {
        let (agent, policy) =
            (Engine::CodexEmbedded.start(lab, "api"), format!("{QUICK}max_retries = 2"));
        let daemon = lab.start(&policy);
        agent.go([]);
        lab.until_logged("finished");
        until("its record", || lab.sightings().iter().any(|seen| seen.output_at.is_some()));
        drop(daemon);
        let year = jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()).year();
        let database =
            rusqlite::Connection::open(lab.home().join(".local/state/fleet-atc/state.db")).unwrap();
        let shift =
            format!("UPDATE document SET json = replace(json, '\"{year}-', '\"{}-')", year + 4);
        database.execute(&shift, []).unwrap();
        drop(database);

        let _daemon = lab.start(&policy);
        lab.until_state("api", "idle");
        let mut failure = Engine::CodexEmbedded.transient();
        failure["times"] = json!(-1);
        agent.go([failure]);
        lab.until_need("still failing after 2 retries");
        assert_eq!(agent.prompts(), ["go", "go", "continue", "continue"]);
        assert!(!lab.output().contains("recovered"));
    });
}
