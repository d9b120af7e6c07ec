//! Several real sessions of one provider fail together.

use crate::support::{QUICK, Receiver, in_lab, overloaded, until};

#[test]
fn one_session_probes_and_the_rest_follow_with_their_retries_kept() {
    in_lab(|lab| {
        let hook = Receiver::start();
        let agents = ["a", "b", "c"].map(|name| lab.claude(name));
        for agent in &agents {
            agent.go([overloaded(-1)]);
        }
        let recover = QUICK.replace("['0s']", "['0s', '1h']");
        let _daemon = lab.start(&format!(
            "{recover}[outage]\nprobe_every = '1s'\n[usage_limit]\nstagger = '2s'\n{}",
            hook.channel()
        ));
        assert!(hook.until_post(0)["text"].as_str().unwrap().starts_with("Outage"));

        let counts = || agents.each_ref().map(|agent| agent.requests().len());
        until("more probes than a session has retries", || counts().iter().sum::<usize>() >= 11);
        assert_eq!(counts().iter().filter(|&&count| count == 2).count(), 2, "{:?}", counts());
        assert!(lab.sessions().iter().all(|session| session["retries"] == 1));

        let (followers, prober): (Vec<_>, Vec<_>) =
            agents.iter().partition(|agent| agent.requests().len() == 2);
        followers.iter().chain(&prober).for_each(|agent| agent.script([]));
        for agent in &agents {
            lab.until_state(&agent.name, "idle");
        }
        let through = prober[0].requests().last().unwrap()["time"].as_f64().unwrap();
        let last = followers.iter().map(|agent| agent.until_request(2)).fold(0.0, f64::max);
        assert!(last >= through + 2.0, "the followers were not staggered");
        assert!(followers.iter().all(|agent| agent.prompts() == ["go", "continue", "continue"]));
        hook.until_post(1);
        assert_eq!(hook.types(), ["need.opened", "need.closed"]);
    });
}
