//! Members that are a pane with a real CLI in it, and no hook. The tests play moshcode.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::Files;
use crate::ceilings::stays_silent;
use crate::support::{Agent, Engine, Lab, Ran, Receiver, exec, in_lab, until};

/// The defaults, but that no warning adds to the requests.
pub const UNWARNED: &str = "ceiling.warn_at = 100\n";

/// A reply of so many tokens in all, in any wire format.
pub fn costing(tokens: u64, mut step: Value) -> Value {
    step["usage"] = json!({"input": 0, "cached": 0, "output": tokens});
    step
}

pub fn claude_costing(tokens: u64, mut step: Value) -> Value {
    step["usage"] = json!({"input_tokens": 0, "output_tokens": tokens, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0});
    step
}

/// A thousand tokens a step, for ever. Two steps take the 3 s within which a stop has to come.
pub fn runaway(engine: Engine) -> Value {
    let price = if engine == Engine::Claude { claude_costing } else { costing };
    let mut step = price(1000, engine.chore());
    (step["times"], step["hang"]) = (json!(-1), json!(1.5));
    step
}

/// A pane of moshcode's, as `moshcode herd start` and a swarm make it.
struct Herded<'a> {
    lab: &'a Lab,
    name: &'a str,
    pane: String,
}

impl<'a> Herded<'a> {
    /// It runs `command` in the folder of `like`, and with that one's API.
    fn start(lab: &'a Lab, name: &'a str, like: &Agent, command: &str) -> Herded<'a> {
        let folder = lab.tmux(&["display-message", "-p", "-t", &like.pane, "#{pane_current_path}"]);
        let settings = lab.tmux(&["show-environment", "-t", &like.name]);
        let settings = settings.lines().filter(|line| !line.starts_with('-'));
        let line = format!(
            "exec env {} TMPDIR={root}/tmp PATH={root}/bin:/usr/bin:/bin MOSHCODE_HERD_NAME={name} {command}",
            Vec::from_iter(settings).join(" "),
            root = lab.root().display(),
        );
        let new = ["new-session", "-dPF", "#{pane_id}", "-x", "120", "-s", name, "-c", &folder];
        let keep = [&line, ";", "set-option", "-t", name, "remain-on-exit", "on"];
        let pane = lab.tmux(&[&["-L", "moshcode"], &new[..], &keep].concat());
        let path = ".moshcode/herd/sessions.json";
        let roster = std::fs::read(lab.home().join(path)).unwrap_or(b"{}".into());
        let mut roster: Value = serde_json::from_slice(&roster).unwrap();
        roster["sessions"][name] = json!({"cwd": folder, "substrate": "tmux"});
        lab.write(path, roster.to_string());
        Herded { lab, name, pane }
    }

    fn tmux(&self, verb: &str, words: &[&str]) -> Ran {
        let mut tmux = self.lab.command("tmux");
        Ran::of(tmux.args(["-u", "-L", "moshcode", verb, "-t", &self.pane]).args(words))
    }

    fn until_shown(&self, text: &str) {
        until(text, || self.tmux("capture-pane", &["-p"]).out.contains(text));
    }

    fn draft(&self, text: &str) {
        let paste = ["set-buffer", "--", text, ";", "paste-buffer", "-dp", "-t", &self.pane];
        self.lab.tmux(&[&["-L", "moshcode"], &paste[..]].concat());
        self.until_shown(text);
    }

    fn enter(&self, text: &str) {
        self.draft(text);
        // Codex takes an Enter that comes sooner as part of the text.
        std::thread::sleep(std::time::Duration::from_millis(300));
        self.tmux("send-keys", &["Enter"]);
    }

    fn go(&self, api: &Agent, prompt: &str, steps: impl IntoIterator<Item = Value>) {
        api.script(steps);
        self.enter(prompt);
        until("the prompt", || api.prompts().iter().any(|it| it.contains(prompt)));
    }

    fn join(&self, fleet: &Files, engine: &str) {
        fleet.start(self.name, json!({"swarm": "s", "engine": engine, "session": self.name}));
    }

    fn is_open(&self) -> bool {
        self.tmux("list-panes", &["-F", "#{pane_dead}"]).out == "0\n"
    }
}

fn codex<'a, const N: usize>(lab: &'a Lab, api: &Agent, names: [&'a str; N]) -> [Herded<'a>; N] {
    let command = "codex --dangerously-bypass-approvals-and-sandbox";
    let panes = names.map(|name| Herded::start(lab, name, api, command));
    panes.iter().for_each(|pane| pane.until_shown("· ~/work/"));
    panes
}

fn runs(lab: &Lab, command: &str) -> bool {
    Ran::of(lab.command("pgrep").args(["-fx", command])).code == 0
}

fn busy_with(line: &str) -> [Value; 2] {
    [costing(1, exec(json!({"cmd": line, "yield_time_ms": 300}))), json!({"hang": 600})]
}

fn says(tokens: u64) -> Value {
    costing(tokens, json!({"text": format!("That was {tokens}.")}))
}

#[test]
fn codex_panes_in_one_folder_have_their_own_spend_and_a_stop_ends_only_its_own_turn() {
    in_lab(|lab| {
        let (fleet, mine) =
            (lab.open_fleet(&["--budget", "900000 tokens"]), Engine::Codex.start(lab, "api"));
        fleet.spawn("s", "sysop", json!({}));
        let [one, two] = codex(lab, &mine, ["w-1", "w-2"]);
        [&one, &two].iter().for_each(|pane| pane.join(&fleet, "moshcode/codex"));
        mine.go([says(70_000)]);
        two.go(&mine, "second", [says(2000)]);
        one.go(&mine, "first", [says(100)]);
        one.until_shown("That was 100.");
        until("each one's spend", || {
            fleet.tree();
            fleet.totals() == json!({"w-1": 100, "w-2": 2000})
        });

        for (pane, line) in [(&two, "sleep 702"), (&one, "sleep 701")] {
            let before = mine.requests().len();
            pane.go(&mine, line, busy_with(line));
            mine.until_request(before + 1);
        }
        one.draft("half a thought");
        // moshcode is not even on the `PATH`.
        assert!(lab.ok(&["fleet", "stop", "w-1"]).starts_with("stopped w-1"));
        assert!(!one.is_open() && two.is_open());
        until("its command to end", || !runs(lab, "sleep 701"));
        let working = lab.sessions().iter().filter(|it| it["state"] == "working").count();
        assert!(working == 1 && runs(lab, "sleep 702"));
        assert_eq!(fleet.ends(), ["w-1 stopped"]);
        let mut drafts = lab.home().join(".local/state/fleet-atc/drafts").read_dir().unwrap();
        let draft = std::fs::read_to_string(drafts.next().unwrap().unwrap().path()).unwrap();
        assert!(draft.contains("half a thought"), "{draft}");
    });
}

#[test]
fn a_codex_pane_pays_for_its_earlier_thread_even_after_a_restart() {
    in_lab(|lab| {
        let (fleet, api) =
            (lab.open_fleet(&["--budget", "10000 tokens"]), Engine::Codex.start(lab, "api"));
        lab.shim("moshcode", r#"echo "$@" >>~/calls"#);
        let daemon = lab.start(UNWARNED);
        let [pane] = codex(lab, &api, ["w"]);
        pane.join(&fleet, "moshcode/codex");
        pane.go(&api, "first", [says(5000)]);
        until("its spend", || fleet.totals() == json!({"w": 5000}));
        pane.enter("/new");
        until("the server to let the first go", || {
            lab.sessions().iter().any(|it| it["state"] == "ended")
        });
        drop(daemon);
        let _daemon = lab.start(UNWARNED);

        pane.go(&api, "second", [runaway(Engine::Codex)]);
        assert_eq!(fleet.until_event("member.end", 0)["state"], "budget");
        // Five replies reach the budget, and one more may be on its way.
        assert!((6..=7).contains(&stays_silent(lab, &api)) && !pane.is_open());
        assert_eq!(std::fs::read_to_string(lab.home().join("calls")).unwrap(), "herd kill w\n");
    });
}

#[test]
fn a_stop_ends_the_turns_of_all_threads_that_a_pane_has_started() {
    in_lab(|lab| {
        let (fleet, api) = (lab.open_fleet(&[]), Engine::Codex.start(lab, "api"));
        let [pane] = codex(lab, &api, ["w"]);
        pane.join(&fleet, "moshcode/codex");
        pane.go(&api, "first", [says(100)]);
        pane.until_shown("That was 100.");
        let first = lab.sessions().into_iter().find(|it| it["member"] == "w").unwrap();
        pane.enter("/new");
        until("another thread", || lab.sessions().len() == 3);
        pane.go(&api, "second", busy_with("sleep 702"));
        api.until_request(2);
        api.script(busy_with("sleep 701"));
        let mut queue = lab.command(lab.root().join("bin/codex"));
        let ran = Ran::of(queue.args([
            "queue",
            "--thread",
            first["id"].as_str().unwrap(),
            "--message",
            "on",
        ]));
        assert_eq!(ran.code, 0, "{ran:?}");
        until("both commands", || runs(lab, "sleep 701") && runs(lab, "sleep 702"));

        // A server that does not answer has ended nothing.
        let server = Pid::from_raw(first["pid"].as_i64().unwrap() as i32);
        kill(server, Signal::SIGSTOP).unwrap();
        assert_eq!((lab.run(&["fleet", "stop", "w"]).code, fleet.ends()), (3, vec![]));
        kill(server, Signal::SIGCONT).unwrap();
        lab.ok(&["fleet", "stop", "w"]);
        assert!(lab.sessions().iter().all(|it| it["state"] != "working"));
        until("both to end", || !runs(lab, "sleep 701") && !runs(lab, "sleep 702"));
    });
}

#[test]
fn a_codex_turn_that_outlives_its_pane_and_its_member_is_counted_and_stopped() {
    in_lab(|lab| {
        let (fleet, api) = (lab.open_fleet(&[]), Engine::Codex.start(lab, "api"));
        fleet.spawn("s", "sysop", json!({"ceiling": {"budget": "12000 tokens"}}));
        let _daemon = lab.start(UNWARNED);
        let [pane] = codex(lab, &api, ["w"]);
        pane.join(&fleet, "moshcode/codex");
        pane.go(&api, "first", [runaway(Engine::Codex)]);
        fleet.until_event("member.spend", 0);
        // This is how moshcode gives up on a piece.
        fleet.add("member.end", "sysop", json!({"member": "w", "state": "timeout"}));
        fleet.add("swarm.end", "sysop", json!({"swarm": "s", "state": "timeout"}));
        pane.tmux("kill-pane", &[]);
        lab.write(".moshcode/herd/sessions.json", r#"{"sessions": {}}"#);

        fleet.until_event("member.end", 1);
        assert_eq!(fleet.ends(), ["w timeout", "s timeout", "w.2 budget"]);
        let requests = stays_silent(lab, &api);
        let spent = fleet.tree()["spend"]["tokens"].as_u64().unwrap() as usize;
        assert!(
            requests <= 13 && (12_000..=requests * 1000).contains(&spent),
            "{requests} {spent}"
        );
        lab.until_need("budget of 12000 tokens for the swarm s");
    });
}

#[test]
fn a_codex_thread_that_is_resumed_after_rule_6_is_ended_again() {
    in_lab(|lab| {
        let (fleet, api) =
            (lab.open_fleet(&["--budget", "2000 tokens"]), Engine::Codex.start(lab, "api"));
        let _daemon = lab.start(UNWARNED);
        let [pane] = codex(lab, &api, ["w"]);
        pane.join(&fleet, "moshcode/codex");
        pane.go(&api, "first", [runaway(Engine::Codex)]);
        let need = lab.until_need("to reopen it");
        let line = need["text"].as_str().unwrap().rsplit('`').nth(1).unwrap();
        let before = stays_silent(lab, &api);

        // The server still holds the thread.
        let again = Herded::start(lab, "again", &api, line.split_once("&& ").unwrap().1);
        again.until_shown("· ~/work/");
        again.enter("second");
        let end = fleet.until_event("member.end", 1);
        until("its CLI to go", || !again.is_open());
        assert_eq!((&end["member"], &end["state"]), (&json!("w.2"), &json!("budget")));
        assert!(stays_silent(lab, &api) <= before + 2);
        assert_eq!(fleet.events("member.start").len(), 2);

        let next = lab.open_fleet(&["--budget", "900000 tokens"]);
        let last = Herded::start(lab, "last", &api, line.split_once("&& ").unwrap().1);
        last.until_shown("· ~/work/");
        last.go(&api, "third", [says(500)]);
        until("its spend", || next.totals() == json!({"w.2": 500}));
        assert!(next.ends().is_empty() && last.is_open());
    });
}

#[test]
fn a_codex_pane_whose_thread_cannot_be_told_is_not_called_stopped() {
    in_lab(|lab| {
        // With a server of that name in its settings, the CLI offers none of its own.
        lab.write(
            ".codex/config.toml",
            "[mcp_servers.codex_tui]\ncommand = 'true'\nenabled = false\n",
        );
        let (fleet, agent) = (lab.open_fleet(&[]), Engine::Codex.start(lab, "api"));
        let _daemon = lab.start(UNWARNED);
        fleet.start("w", json!({"engine": "tmux", "session": "api"}));
        agent.go([runaway(Engine::Codex)]);
        until("a warning", || lab.ok(&["status"]).contains("/w is not counted"));
        let ran = lab.run(&["fleet", "stop", "w"]);
        assert!(ran.code == 3 && ran.out.contains("terminal_title"), "{ran:?}");
        assert!(fleet.ends().is_empty());
        lab.ok(&["stop", "api"]);
        lab.until_state("api", "idle");
        lab.ok(&["fleet", "stop", "w"]);
        assert_eq!(fleet.ends(), ["w stopped"]);
    });
}

#[test]
fn a_claude_pane_with_no_hooks_is_counted_across_a_clear_and_stopped() {
    in_lab(|lab| {
        let (fleet, api) = (lab.open_fleet(&["--budget", "10000 tokens"]), lab.claude("api"));
        let _daemon = lab.start(UNWARNED);
        let pane =
            Herded::start(lab, "w", &api, "claude --permission-mode manual --allowedTools Bash");
        pane.until_shown("❯");
        // moshcode's tiles put a pane into another tmux session.
        pane.tmux("rename-session", &["tiles"]);
        pane.join(&fleet, "moshcode/claude");
        api.go([claude_costing(70_000, json!({"text": "Mine."}))]);
        pane.go(&api, "first", [claude_costing(5000, json!({"text": "Done."}))]);
        until("its spend", || fleet.totals() == json!({"w": 5000}));
        pane.enter("/clear");
        until("a clear screen", || !pane.tmux("capture-pane", &["-p"]).out.contains("Done."));
        pane.go(&api, "second", [runaway(Engine::Claude)]);
        fleet.until_event("member.end", 0);
        assert!((7..=8).contains(&stays_silent(lab, &api)) && !pane.is_open());
        assert_eq!(fleet.ends()[0], "w budget");
        lab.until_state("api", "idle");
    });
}

fn a_tmux_member_is_counted_and_stopped(lab: &Lab, engine: Engine, line: Option<&str>) {
    let (hook, fleet) = (Receiver::start(), lab.open_fleet(&["--budget", "5000 tokens"]));
    let agent = match engine {
        Engine::Claude => crate::ceilings::worker(lab, "api"),
        _ => engine.start(lab, "api"),
    };
    let _daemon = lab.start(&format!("{UNWARNED}{}", hook.channel()));
    fleet.start("w", json!({"engine": "tmux", "session": "api:0.0"}));
    match line {
        // It stops by itself at a fifth call that is the same.
        None if engine == Engine::Gemini => agent.go((0..100).map(|number| {
            let mut step = runaway(engine);
            (step["times"], step["input"]["pattern"]) = (json!(1), json!(format!("{number}")));
            step
        })),
        None => agent.go([runaway(engine)]),
        Some(line) => {
            agent.enter("/exit");
            agent.script([claude_costing(1000, json!({"text": "OK", "hang": 1, "times": -1}))]);
            agent.shell(line);
        }
    }
    let end = fleet.until_event("member.end", 0);
    assert!(end["state"] == "budget" && fleet.totals()["w"].as_u64() >= Some(5000), "{end}");
    let requests = stays_silent(lab, &agent);
    assert!((5..=6).contains(&requests), "{requests}");
    assert_ne!(Ran::of(lab.command("tmux").args(["has-session", "-t", "api"])).code, 0);
    until("the push", || hook.types().iter().any(|kind| kind == "need.opened"));
    assert_eq!(Vec::from_iter(lab.needs().iter().map(|need| &need["kind"])), ["budget"]);
}

#[test]
fn a_tmux_member_that_runs_claude_code() {
    in_lab(|lab| a_tmux_member_is_counted_and_stopped(lab, Engine::Claude, None));
}

#[test]
fn a_tmux_member_that_runs_a_loop() {
    let line = Some("while :; do claude -p go; done");
    in_lab(|lab| a_tmux_member_is_counted_and_stopped(lab, Engine::Claude, line));
}

#[test]
fn a_tmux_member_that_runs_codex() {
    in_lab(|lab| a_tmux_member_is_counted_and_stopped(lab, Engine::Codex, None));
}

#[test]
fn a_tmux_member_that_runs_codex_with_no_server() {
    in_lab(|lab| a_tmux_member_is_counted_and_stopped(lab, Engine::CodexEmbedded, None));
}

#[test]
fn a_tmux_member_that_runs_copilot() {
    in_lab(|lab| a_tmux_member_is_counted_and_stopped(lab, Engine::Copilot, None));
}

#[test]
fn a_tmux_member_that_runs_gemini() {
    in_lab(|lab| a_tmux_member_is_counted_and_stopped(lab, Engine::Gemini, None));
}
