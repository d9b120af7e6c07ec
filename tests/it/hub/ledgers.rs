//! OpenFleet's ledgers, carried between hosts.

use crate::support::{Host, Network, QUICK, in_lab, until};

fn ledger(host: &Host, fleet: &str, name: &str) -> String {
    std::fs::read_to_string(host.home().join(format!(".openfleet/fleets/{fleet}/{name}")))
        .unwrap_or_default()
}

/// The two machines have one name, so only its ledger says whose a member is.
#[test]
fn a_fleets_budget_counts_every_hosts_members_with_nothing_copied_by_hand() {
    in_lab(|_| {
        let network = Network::new();
        let hosts = network.joined(["box", "box"], QUICK, "", &[]);
        let fleet = hosts[0].ok(&["fleet", "open", "night", "--budget", "6 USD"]).trim().to_owned();
        until("the fleet to arrive", || {
            ledger(&hosts[1], &fleet, "ledger.box.jsonl").contains("fleet.open")
        });

        let variable = format!("OPENFLEET_FLEET={fleet}");
        let agents = hosts.each_ref().map(|host| {
            host.ok(&["hooks", "install"]);
            host.claude_with("api", &["--allowedTools", "Bash"], &[("LAB_ENV", &variable)])
        });
        let mut four = crate::ceilings::runaway();
        four["times"] = 4.into();
        agents[0].go([four]);
        agents[0].until_request(4);
        until("its spend to arrive", || hosts[1].ok(&["fleet", "tree", &fleet]).contains("4"));
        agents[1].go([crate::ceilings::runaway()]);
        hosts[1].until_need("6 USD");
        assert!(crate::ceilings::stays_silent(&hosts[1], &agents[1]) < 6);

        until("whole copies", || {
            ledger(&hosts[0], &fleet, "ledger.box-2.jsonl")
                == ledger(&hosts[1], &fleet, "ledger.jsonl")
                && ledger(&hosts[1], &fleet, "ledger.box.jsonl")
                    == ledger(&hosts[0], &fleet, "ledger.jsonl")
        });
        for host in &hosts {
            let own = ledger(host, &fleet, "ledger.jsonl");
            assert!(own.matches("member.start").count() == 1 && !own.contains("lost"), "{own}");
        }
    });
}
