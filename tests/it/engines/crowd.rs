//! Among many sessions, a pass reads only those that something has touched.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::{need, sigkill};
use crate::support::{Engine, Lab, QUICK, StandIn, bash, in_lab, now, until};

fn crowd(lab: &Lab) -> Vec<StandIn<'_>> {
    let start = |index| {
        let member = lab.stand_in(&format!("other{index}"));
        member.finish("Done.");
        member
    };
    (0..40).map(start).collect()
}

#[test]
fn each_engine_is_continued_on_its_file_events_alone() {
    in_lab(|lab| {
        let _crowd = crowd(lab);
        let engines = [Engine::Claude, Engine::Codex, Engine::Copilot, Engine::Gemini];
        let agents = engines.map(|engine| (engine, engine.start(lab, engine.name())));
        let _daemon = lab.start(&QUICK.replace("300ms", "1m"));
        for (engine, agent) in &agents {
            lab.until_state(&agent.name, "idle");
            agent.go([engine.transient(), json!({"text": "Recovered."})]);
            agent.until_shown("Recovered.");
            until("its spend", || lab.until_state(&agent.name, "idle")["spend"]["tokens"] != 0);
        }
        assert_eq!(lab.output().matches("confirmed").count(), 4);
    });
}

#[test]
fn the_lines_that_follow_the_end_of_a_turn_wait_for_no_scan() {
    in_lab(|lab| {
        let mut crowd = crowd(lab);
        let began = now();
        let _daemon = lab.start("scan.interval = '1m'");
        let (member, pause) = (&mut crowd[0], || sleep(Duration::from_millis(500)));
        for round in 1..=3 {
            let prompt = json!({"type": "user", "timestamp": jiff::Timestamp::now(), "message": {"content": "go"}});
            member.append(format!("{prompt}\n"));
            member.status("busy");
            until("its turn", || lab.output().matches(") working: ").count() == round);
            pause();
            member.status("idle");
            pause();
            member.finish(&format!("Round {round}."));
            lab.until_logged(&format!("finished: Round {round}."));
        }
        assert!(now() < began + 60.0, "it took a scan");
    });
}

#[test]
fn one_that_has_rested_is_seen_to_work_to_ask_and_to_die() {
    in_lab(|lab| {
        let mut crowd = crowd(lab);
        let _daemon = lab.start("scan.interval = '1s'");
        until("the crowd", || lab.ok(&["status", "--line"]).starts_with("40 idle"));
        lab.scan_for(4);

        crowd[0].status("busy");
        crowd[1].call(&bash("touch a.made"));
        crowd[2].fail("API Error: 529 Overloaded");
        lab.until_need("a.made");
        lab.until_state("other2", "error");
        sigkill(&lab.until_state("other0", "working")["pid"]);
        lab.until_state("other0", "lost");
        drop(crowd.pop());
        until("its end", || lab.ok(&["status", "--line"]).contains("36 idle"));

        let agent = Engine::Copilot.start(lab, "late");
        lab.until_state("late", "idle");
        agent.go([Engine::Copilot.command("touch b.made")]);
        need(lab, "b.made");
    });
}
