//! Lines that are dated ahead, by a fast clock or by one that has since been set back.

use jiff::Timestamp;
use serde_json::json;

use super::{Files, at};
use crate::support::{Lab, QUICK, StandIn, until};

fn spend(session: &StandIn, tokens: u64) {
    let (id, usage) =
        (fastrand::u64(..).to_string(), json!({"input_tokens": 0, "output_tokens": tokens}));
    let message = json!({"id": id, "role": "assistant", "model": "claude-sonnet-4", "usage": usage, "content": [{"type": "text", "text": "Done."}]});
    let line = json!({"type": "assistant", "sessionId": session.registry["sessionId"], "timestamp": Timestamp::now(), "requestId": id, "message": message});
    session.append(format!("{line}\n"));
}

fn join<'a>(lab: &'a Lab, fleet: &Files, member: &str, at: String) -> StandIn<'a> {
    let session = lab.stand_in(member);
    fleet.start(
        member,
        json!({"at": at, "engine": "claude-code", "session": session.registry["sessionId"]}),
    );
    session
}

#[test]
fn spend_after_a_line_that_is_dated_ahead_is_written_once_and_counts() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&["--budget", "1000 tokens"]);
    let sessions = ["own", "cut", "copied"].map(|member| join(&lab, &fleet, member, at(0)));
    let line = |member: &str, at: String| json!({"at": at, "member": member, "total": "1 tokens"});
    fleet.add("member.spend", "own", line("own", at(600)));
    fleet.add("member.spend", "cut", line("cut", at(600).replace('Z', ".5Z")));
    fleet.add_remote("member.spend", "copied", line("copied", at(600)));
    let early = join(&lab, &fleet, "early", at(600));
    sessions.iter().chain([&early]).for_each(|session| spend(session, 100));
    let _daemon = lab.start(QUICK);
    until("every total", || fleet.tree()["spend"] == json!({"tokens": 400}));
    lab.scan_for(1);
    assert_eq!(fleet.events("member.spend").len(), 2 + 4);
    spend(&early, 600);
    until("the budget", || fleet.ends().len() == 4);
    assert_eq!(fleet.events("member.spend").len(), 2 + 4 + 1);
}

#[test]
fn a_cap_replaces_one_that_is_dated_ahead() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    let ahead = |at: &str| json!({"at": at, "target": fleet.id, "ceiling": {"budget": "90 USD"}});
    fleet.add_remote("fleet.cap", "sysop", ahead(&at(3600)));
    for budget in ["5 USD", "6 USD"] {
        lab.ok(&["fleet", "cap", "night", "--budget", budget]);
        assert_eq!(fleet.tree()["ceiling"]["budget"], budget);
    }
    fleet.add_remote("fleet.cap", "sysop", ahead(&Timestamp::MAX.to_string()));
    assert!(lab.run(&["fleet", "cap", "night"]).err.contains("correct its date"));
}

#[test]
fn work_after_an_end_that_is_dated_ahead_is_one_new_member() {
    let lab = Lab::new();
    let fleet = lab.open_fleet(&[]);
    let session = join(&lab, &fleet, "m", at(0));
    let prompt = |at: Timestamp| {
        let message = json!({"role": "user", "content": "Go on"});
        session
            .append(format!("{}\n", json!({"type": "user", "timestamp": at, "message": message})));
    };
    fleet.add("member.end", "m", json!({"at": at(3600), "member": "m", "state": "done"}));
    let _daemon = lab.start(QUICK);
    lab.scan_for(1);
    assert_eq!(fleet.events("member.start").len(), 1);
    prompt(Timestamp::now());
    assert_eq!(fleet.until_event("member.start", 1)["member"], "m.2");

    // This prompt is from before the clock was set back, and so before the end.
    prompt(at(3600).parse().unwrap());
    fleet.add("member.end", "m.2", json!({"member": "m.2", "state": "done"}));
    lab.scan_for(2);
    assert_eq!(fleet.events("member.start").len(), 2);
}
