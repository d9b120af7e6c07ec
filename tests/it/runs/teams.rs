//! Teammates, and their lead.

use super::*;

#[test]
fn a_teammate_is_a_session_with_a_lead_and_states_of_its_own() {
    in_lab(|lab| {
        let lead = lab.lead("lead", "tmux");
        let _daemon = lab.start("");
        let ann = lab.teammate(&lead, "ann", [bash("echo"), hang()]);
        let seen = lab.until_seen("ann", |it| it.name == "ann" && it.transcript.path().is_some());
        let boss = until_in(lab, "lead", State::Idle);
        assert!(
            matches!(seen.routes.able(Ability::Send), Ok(Route::Pane(pane)) if pane.id.to_string() == ann.pane),
            "{seen:?}"
        );
        assert!(
            seen.lead() == boss.id.as_ref()
                && seen.id != boss.id
                && !seen.is_one_shot()
                && seen.prompted_at.is_none()
        );
        until("its spend", || lab.until_state("ann", "working")["spend"]["tokens"] == 4420);
        lab.until_seen("the lead to wait", |it| {
            matches!(it.activity, Activity::Idle(Rest::Finished { background: true, .. }))
        });

        ann.until_request(1);
        ann.press("Escape");
        lab.until_state("ann", "idle");
        ann.script([streamed(bash("touch asked")), overloaded(1)]);
        lab.ok(&["pause", "ann"]);
        ann.enter("go");
        lab.until_state("ann", "asking");
        let need = lab.until_need("touch asked");
        lab.ok(&["answer", need["id"].as_str().unwrap(), "yes"]);
        assert_eq!(lab.until_state("ann", "error")["fault"], "transient");
        ann.enter("again");
        lab.until_state("ann", "idle");

        // What a teammate tells its lead is no person's prompt.
        until("the lead to hear", || {
            lead.prompts().iter().any(|it| it.contains("idle_notification"))
        });
        lab.until_state("lead", "idle");
        assert_eq!(until_in(lab, "lead", State::Idle).prompted_at, boss.prompted_at);

        ann.enter("/clear");
        let cleared = lab.until_seen("another conversation", |it| {
            it.process == seen.process && it.id != seen.id
        });
        lead.enter("/clear");
        let boss =
            lab.until_seen("another lead", |it| it.process == boss.process && it.id != boss.id);
        lab.until_seen("its new lead", |it| it.id == cleared.id && it.lead() == boss.id.as_ref());

        signal(&seen, Signal::SIGTERM);
        assert_eq!(until_gone(lab, &seen).activity, Activity::Ended(None));
        lab.until_state("lead", "idle");
    });
}

#[test]
fn a_lead_works_only_in_turns_of_its_own() {
    in_lab(|lab| {
        let lead = lab.lead("lead", "tmux");
        let [ann, bob] = ["ann", "bob"].map(|name| lab.teammate(&lead, name, [hang()]));
        let _daemon = lab.start(&format!("{QUICK}[stall]\nafter = '5s'\nrestart = false"));
        // The teammates stall, and their lead does not.
        let ids = [&ann, &bob].map(|mate| lab.until_state(&mate.name, "stalled")["id"].clone());
        assert!(ids[0].is_string() && ids[1].is_string() && ids[0] != ids[1]);
        lab.until_state("lead", "idle");
        assert!(log(lab).iter().all(|it| it["name"] != "lead" || it["action"] != "stalled"));

        lead.go([hang()]);
        lab.until_state("lead", "stalled");
        // Before the first byte of a reply, an interrupt leaves no line.
        for agent in [&lead, &ann] {
            agent.press("Escape");
            lab.until_state(&agent.name, "idle");
        }
        signal(&until_in(lab, "bob", State::Working), Signal::SIGKILL);
        lab.until_state("bob", "lost");
    });
}

#[test]
fn a_teammate_of_a_lead_outside_tmux_is_reached_on_its_own_server() {
    in_lab(|lab| {
        let lead = lab.lead("lead", "tmux");
        let _daemon = lab.start(QUICK);
        let ann = lead.named("ann");
        lead.enter("/exit");
        lead.script([spawn("ann")]);
        ann.script([overloaded(1)]);
        lead.shell("env -u TMUX -u TMUX_PANE script -qc 'claude --name far --permission-mode manual --teammate-mode tmux go' /dev/null");
        ann.until_request(1);
        assert_eq!(ann.prompts()[1], "continue");
        let (seen, far) = (until_in(lab, "ann", State::Idle), until_in(lab, "far", State::Idle));
        assert!(seen.pane.as_ref().unwrap().socket.to_str().unwrap().contains("claude-swarm"));
        assert!(seen.lead() == far.id.as_ref() && far.pane.is_none());
    });
}

#[test]
fn a_teammate_in_the_process_of_its_lead_works_and_spends_as_the_lead() {
    in_lab(|lab| {
        let lead = lab.lead("lead", "in-process");
        let _daemon = lab.start(QUICK);
        lead.subagent().script([bash("echo"), hang()]);
        lead.go([spawn("ann")]);
        lead.subagent().until_request(1);
        until("three replies", || lab.sessions()[0]["spend"]["tokens"] == 3 * 4420);
        lab.scan_for(3);
        let [only] = &lab.sessions()[..] else { panic!("{:?}", lab.sessions()) };
        assert_eq!(only["state"], "working");
    });
}
