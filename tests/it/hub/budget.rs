//! One budget, through a partition and a raise.

use serde_json::json;

use crate::support::{Host, Network, QUICK, Telegram, in_lab, until};

/// What the host's own transcripts hold.
pub fn spent(host: &Host) -> f64 {
    let name = host.hosts()[0]["name"].as_str().unwrap().to_owned();
    host.json(&["cost", "--host", &name])["total"]["usd"].as_f64().unwrap()
}

pub fn until_stopped(host: &Host) {
    let is_stopped = |it: &serde_json::Value| {
        it["key"].as_str().unwrap().contains('@')
            || (it["held"].is_string() && it["state"] == "idle")
    };
    until("its sessions to be held", || host.sessions().iter().all(is_stopped));
}

#[test]
fn the_total_holds_through_a_partition_and_each_side_gets_its_share() {
    in_lab(|_| {
        let network = Network::new();
        let hosts = network.joined(["dev", "lap", "srv"], QUICK, "", &[]);
        hosts[1].ok(&["limit", "--budget", "6 USD"]);
        hosts.iter().for_each(|host| drop(host.actor("api", &["work:600:10"])));
        until("each to hear of the others' spend", || {
            let has_spent = |it: &serde_json::Value| it["spent"]["usd"].as_f64() > Some(0.0);
            hosts.iter().all(|host| {
                host.json(&["limit"])["limits"][0]["hosts"]
                    .as_array()
                    .is_some_and(|it| it.iter().all(has_spent))
            })
        });
        hosts[2].cut_off();
        hosts.iter().for_each(until_stopped);

        let each = hosts.each_ref().map(spent);
        assert!(
            (5.9..=6.0 + 3.0 * 0.2).contains(&each.iter().sum::<f64>()) && each[2] > 1.2,
            "{each:?}"
        );
        assert!(hosts[0].ok(&["limit"]).contains("srv: out of reach"));
        hosts[2].until_need("set aside for dev, lap");
        hosts[2].reconnect();
        until("the whole to be known", || {
            hosts[0].json(&["limit"])["limits"][0]["spent"]["usd"].as_f64().unwrap()
                > each.iter().sum::<f64>() - 0.001
        });
    });
}

#[test]
fn one_tap_raises_the_budget_and_sets_the_work_going_on_every_host() {
    in_lab(|_| {
        let (network, bot) = (Network::new(), Telegram::start());
        let hosts = network.joined(
            ["dev", "lap"],
            &format!("ceiling.warn_at = 100\n{QUICK}"),
            &bot.channel(),
            &[&bot.url],
        );
        hosts[0].ok(&["limit", "--budget", "2 USD"]);
        hosts.iter().for_each(|host| drop(host.actor("api", &["work:600:10", "work:600:10"])));
        hosts.iter().for_each(until_stopped);
        let alert = bot.until("is used up");
        until("the other host to hold its tongue", || {
            hosts.iter().any(|it| it.output().contains("another host has told"))
        });
        assert_eq!(bot.saying("is used up").len(), 1);

        bot.tap(Telegram::USER, &alert, "+25% budget");
        hosts.iter().for_each(|host| host.until_logged("confirmed"));
        assert!(
            hosts
                .iter()
                .all(|it| it.json(&["limit"])["limits"][0]["budget"] == json!({"usd": 2.5}))
        );
    });
}
