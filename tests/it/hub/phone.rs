//! One bot for all hosts, and what it is told when a host or the hub goes silent.

use nix::sys::signal::Signal;

use super::SOON;
use crate::support::{Network, QUICK, Receiver, Telegram, in_lab, now, question, streamed, until};

#[test]
fn one_bot_serves_every_host_and_another_takes_it_over() {
    in_lab(|_| {
        let (network, bot) = (Network::new(), Telegram::start());
        let [dev, lap, srv] =
            network.joined(["dev", "lap", "srv"], QUICK, &bot.channel(), &[&bot.url]);
        let agent = srv.claude("db");
        [&dev, &lap].iter().for_each(|host| drop(host.actor("twin", &["say:Ready."])));
        srv.ok(&["away"]);
        agent.go([streamed(question())]);
        let asked = bot.until("Which database?");
        assert!(asked["text"].as_str().unwrap().starts_with("srv: db asks"), "{asked}");
        bot.tap(Telegram::USER, &asked, "SQLite");
        assert!(agent.until_result(1).contains("SQLite"));

        until("both twins", || dev.sessions().len() == 3);
        bot.write("status");
        let status = bot.until("On lap:")["text"].as_str().unwrap().to_owned();
        assert!(status.matches("twin: idle").count() == 2 && status.contains("db: "), "{status}");
        bot.write("twin: hello");
        bot.until("twin@lap");
        bot.write("k1: yes");
        bot.until("Each host has its own k1");
        bot.write("twin@lap: hello");
        assert!(bot.until("Delivered to twin")["text"].as_str().unwrap().starts_with("lap: "));
        bot.write("pause");
        bot.until("Paused all sessions");
        until("three pauses", || dev.sessions().iter().all(|it| it["paused"] == true));
        bot.write("cost");
        bot.until("db@srv");

        // The first host has had the lease since it was alone. The service forgets nothing now.
        bot.state().replays = true;
        bot.write("db: once");
        agent.until_request(2);
        dev.end_daemon(Signal::SIGKILL);
        let killed_at = now();
        until("another to poll", || {
            bot.state().calls.iter().any(|it| it.path.ends_with("getUpdates") && it.at > killed_at)
        });
        bot.write("db: twice");
        agent.until_request(3);
        srv.scan_for(2);
        assert_eq!(agent.prompts()[2..], ["[phone] once", "[phone] twice"]);
        assert_eq!(bot.saying("On lap:").len(), 1);
    });
}

#[test]
fn a_dead_hub_is_one_notice_and_each_host_carries_on_alone() {
    in_lab(|_| {
        let (network, bot) = (Network::new(), Telegram::start());
        let hosts = network.joined(
            ["dev", "lap", "srv"],
            &format!("{QUICK}{SOON}"),
            &bot.channel(),
            &[&bot.url],
        );
        let ([dev, lap, srv], agent) = (&hosts, hosts[2].claude("db"));
        lap.until_state("db", "idle");
        dev.kill_hub();
        assert!(
            bot.until("the hub is out of reach")["text"].as_str().unwrap().starts_with("lap: ")
        );
        assert!(lap.ok(&["status"]).contains("its rows are"));
        assert_eq!((lap.run(&["hub", "status"]).code, lap.run(&["doctor"]).code), (3, 1));

        srv.ok(&["away"]);
        agent.go([streamed(question())]);
        bot.tap(Telegram::USER, &bot.until("Which database?"), "SQLite");
        assert!(agent.until_result(1).contains("SQLite"));

        dev.start_empty_hub();
        hosts.iter().for_each(|host| host.until_online(3));
        dev.until_state("db", "idle");
        until("the tap to be used up", || bot.state().updates.is_empty());
        assert_eq!(bot.saying("the hub is out of reach").len(), 1);
        assert!(
            bot.saying("gone silent").is_empty() && bot.saying("no longer being asked").is_empty()
        );
    });
}

#[test]
fn only_a_host_that_was_at_work_is_missed() {
    in_lab(|_| {
        let (network, hook) = (Network::new(), Receiver::start());
        let names = ["dev", "asleep", "stopped", "crashed"];
        let [dev, asleep, stopped, crashed] =
            network.joined(names, &format!("{QUICK}{SOON}"), &hook.channel(), &[&hook.url]);
        asleep.actor("done", &["say:All done."]);
        stopped.actor("busy", &["hang"]);
        crashed.actor("busy", &["hang"]);
        until("their rows", || dev.ok(&["status", "--line"]) == "2 working, 1 idle\n");
        asleep.kill();
        stopped.end_daemon(Signal::SIGTERM);
        crashed.end_daemon(Signal::SIGKILL);
        let need = hook.until_post(0);
        assert_eq!(
            (need["kind"].as_str(), need["name"].as_str()),
            (Some("daemon"), Some("crashed"))
        );
        dev.until_online(1);
        dev.scan_for(9);
        assert!(dev.ok(&["hub", "status"]).contains("stopped stopped its daemon"));

        crashed.boot();
        hook.until_post(1);
        assert_eq!(hook.types(), ["need.opened", "need.closed"]);
        assert_eq!(dev.run(&["hub", "leave", "--host", "crashed"]).code, 4);
        dev.ok(&["hub", "leave", "--host", "asleep"]);
        until("it to be forgotten", || crashed.hosts().len() == 3);
    });
}
