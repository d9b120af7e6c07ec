//! What may wake a person in their quiet hours.

use crate::support::{Lab, QUICK, Receiver, in_lab, until};

/// A lab's clock is at noon.
pub const NIGHT: &str = "notify.quiet_hours = '10:00-15:00'\n";

fn rings(hook: &Receiver) -> Vec<String> {
    let opened = hook.posts().into_iter().filter(|it| it.json["type"] == "need.opened");
    opened.map(|it| it.json["data"]["text"].as_str().unwrap().to_owned()).collect()
}

fn start(lab: &Lab, hook: &Receiver, more: &str) -> crate::support::Daemon {
    lab.start(&format!("{NIGHT}{QUICK}{more}{}", hook.channel()))
}

#[test]
fn an_outage_rings_only_once_probing_has_given_up() {
    in_lab(|lab| {
        let hook = Receiver::start();
        let _daemon = start(lab, &hook, "[outage]\nsessions = 1\nprobe_for = '6s'\n");
        lab.actor("api", &["work:1:1", "error", "error", "error", "error"]);
        lab.until_need("one is retried every");
        until("the push", || !rings(&hook).is_empty());
        assert!(rings(&hook)[0].contains("probing has stopped"), "{:?}", rings(&hook));
    });
}

#[test]
fn a_deadline_that_has_held_waits_for_the_morning_and_a_budget_rings() {
    in_lab(|lab| {
        let hook = Receiver::start();
        let _daemon = start(lab, &hook, "");
        for (name, terms) in [("early", ["--until", "0s"]), ("dear", ["--budget", "$0"])] {
            lab.actor(name, &["work:600:1"]);
            lab.until_state(name, "working");
            lab.ok(&[&["limit", name], &terms[..]].concat());
            lab.until_need(&format!("{name} was interrupted"));
        }
        until("the push", || !rings(&hook).is_empty());
        lab.scan_for(1);
        assert!(matches!(&rings(&hook)[..], [only] if only.contains("dear")), "{:?}", rings(&hook));
        assert_eq!(lab.json(&["report"])["gaps"], serde_json::json!([]));
    });
}

#[test]
fn alerts_follow_a_change_of_the_machine_s_time_zone() {
    in_lab(|lab| {
        let zone = lab.write("localtime", "");
        let travel =
            |name: &str| std::fs::copy(format!("/usr/share/zoneinfo/{name}"), &zone).unwrap();
        travel("Asia/Tokyo");
        lab.policy(crate::support::QUICK);
        let _daemon = lab.start_as(lab.atc().arg("run").env("TZ", &zone));
        lab.actor("before", &["limit:7200"]);
        lab.until_logged("JST, and the account's sessions");
        travel("Asia/Kolkata");
        lab.actor("after", &["limit:36000"]);
        lab.until_logged("IST, and the account's sessions");
    });
}
