//! Several hosts, with a real `nats-server` between them.

mod bad_input;
mod budget;
mod chaos;
mod hands;
mod ledgers;
mod phone;
mod setup;

use serde_json::{Value, json};

use crate::ceilings::{runaway, stays_silent, worker};
use crate::support::{Host, Network, in_lab, question, streamed, until};

/// Only the wait for a silent host is not the default.
const SOON: &str = "[hub]\noffline_after = '8s'\n";

fn keys(host: &Host, options: &[&str]) -> Vec<Value> {
    let status = host.json(&[&["status"], options].concat());
    status["sessions"].as_array().unwrap().iter().map(|it| it["key"].clone()).collect()
}

#[test]
fn three_hosts_have_one_list_one_budget_and_one_phone() {
    in_lab(|lab| {
        let (network, ntfy) = (Network::new(), lab.ntfy(true));
        let hosts = network.joined(["dev", "lap", "srv"], SOON, &ntfy.channel(), &[ntfy.url]);
        let [dev, lap, srv] = &hosts;
        let agents = [worker(dev, "api"), worker(lap, "web"), worker(srv, "db")];
        until("every session on every host", || hosts.iter().all(|it| it.sessions().len() == 3));
        assert_eq!(keys(lap, &[]), [json!("s1"), json!("s1@dev"), json!("s1@srv")]);
        assert_eq!(keys(lap, &["--host", "SRV"]), [json!("s1@srv")]);

        agents[2].go([streamed(question())]);
        let need = lap.until_need("Which database?");
        assert_eq!((&need["host"], &need["key"]), (&json!("srv"), &json!("s1@srv")));
        let slip =
            lap.run(&["answer", need["id"].as_str().unwrap().trim_end_matches("@srv"), "SQLite"]);
        assert!(slip.code == 2 && slip.err.contains("@srv, or k"), "{slip:?}");
        lap.ok(&["answer", need["id"].as_str().unwrap(), "SQLite"]);
        assert!(agents[2].until_result(1).contains("SQLite"));
        lap.until_state("db", "idle");

        assert!(lap.ok(&["limit", "--budget", "5 USD"]).contains("all sessions on all hosts"));
        let mut quarter = runaway();
        // Slow enough for the warning to arrive. One that is still queued makes a new turn of the Escape.
        quarter["input"]["command"] = json!("sleep 2");
        quarter["usage"]["output_tokens"] = json!(12_500);
        agents.iter().for_each(|agent| agent.go([quarter.clone()]));
        hosts
            .iter()
            .for_each(|host| until("its stop", || host.output().contains("was interrupted")));
        let replies: usize =
            hosts.iter().zip(&agents).map(|(host, agent)| stays_silent(host, agent)).sum::<usize>()
                - 2;
        assert!((20..=20 + 2 * 3).contains(&replies), "{replies}");
        let spent = dev.json(&["limit"])["limits"][0]["spent"]["usd"].as_f64().unwrap();
        assert!((5.0..=replies as f64 / 4.0).contains(&spent), "{spent}");
        let costs = srv.json(&["cost", "--by", "host"]);
        assert!(
            costs["rows"].as_array().unwrap().len() == 3
                && costs["total"]["usd"].as_f64() >= Some(spent),
            "{costs}"
        );
        ntfy.until("is used up (");
        assert!(
            ntfy.saying("is used up (").len() == 1
                && ntfy.saying("Work will be stopped").len() <= 1
        );

        lap.ok(&["limit", "--clear"]);
        until("no limit", || srv.json(&["limit"])["limits"] == json!([]));
        agents[2].go([json!({"hang": 600})]);
        dev.until_state("db", "working");
        srv.kill();
        assert_eq!(ntfy.until("had work under way")["title"], "dev: srv has gone silent");
        lap.until_need("srv had work under way");
        lap.scan_for(10);
        assert_eq!(ntfy.saying("had work under way").len(), 1);
        assert_eq!(lap.needs().iter().filter(|it| it["kind"] == "daemon").count(), 1);
        let status = lap.ok(&["status"]);
        assert!(
            status.contains("offline; as of") && status.contains("srv is out of reach"),
            "{status}"
        );
        assert_eq!(lap.run(&["send", "db", "hello"]).code, 3);
    });
}
