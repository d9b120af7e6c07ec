//! What `cost` counts: against the real CLI's own figure, and against sums made another way.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use fleet_atc::model::{EngineName, Span, Spend};
use fleet_atc::observe::meter::Meter;
use fleet_atc::policy::Policy;
use fleet_atc::store::Ledger;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rust_decimal::Decimal;
use serde_json::{Value, json};

use crate::support::{Lab, QUICK, Ran, bash, in_lab, streamed, until, until_some};

pub fn usage(input: u64, output: u64, write_5m: u64, write_1h: u64, read: u64) -> Value {
    json!({
        "input_tokens": input, "output_tokens": output, "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write_5m + write_1h,
        "cache_creation": {"ephemeral_5m_input_tokens": write_5m, "ephemeral_1h_input_tokens": write_1h},
    })
}

fn line(id: &str, model: &str, at: Timestamp, usage: Value) -> String {
    let message =
        json!({"id": id, "model": model, "role": "assistant", "content": [], "usage": usage});
    format!(
        "{}\n",
        json!({"type": "assistant", "timestamp": at, "cwd": "/src/app", "message": message})
    )
}

#[test]
fn agrees_with_the_clis_own_figure_through_a_subagent_a_resume_and_a_fork() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &["--allowedTools", "Bash"], &[]);
        let with = |mut step: Value, extra: Value| {
            step["usage"] = usage(1234, 567, 2000, 3000, 45_678);
            extra
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(key, value)| step["usage"][key] = value.clone());
            step
        };
        let task =
            json!({"description": "Look", "prompt": "Look", "subagent_type": "general-purpose"});
        agent.subagent().script([
            with(bash("true"), json!({})),
            with(json!({"text": "Found."}), json!({"speed": "fast"})),
        ]);
        agent.go([
            with(
                json!({"text": "Two blocks.", "tool": "Agent", "input": task}),
                json!({"inference_geo": "us"}),
            ),
            with(
                json!({"text": "Waiting."}),
                json!({"server_tool_use": {"web_search_requests": 2}}),
            ),
        ]);
        agent.until_shown("finished");
        agent.until_request(2);
        let first = lab.until_state("api", "idle");
        let transcript = lab.json(&["explain", "api"])["transcript"].as_str().unwrap().to_owned();
        agent.enter("/exit");
        agent.shell("");
        let text = std::fs::read_to_string(&transcript).unwrap();
        let own: Value = serde_json::from_str(
            text.lines().rfind(|line| line.contains("\"cost-state\"")).unwrap(),
        )
        .unwrap();
        let total = || lab.json(&["cost", "--period", "all"])["total"].clone();
        let (ours, theirs) =
            (total()["usd"].as_f64().unwrap(), own["totalCostUSD"].as_f64().unwrap());
        assert!((ours - theirs).abs() < 1e-9 && ours > 0.2, "{ours} against {own}");
        assert_eq!(first["spend"], json!({"usd": ours, "tokens": total()["tokens"]}));

        // Each further reply has the mock's 4,420 tokens.
        let tokens = total()["tokens"].as_u64().unwrap();
        agent.shell(
            "claude -p --continue again; claude -p --continue --fork-session more; echo done $?",
        );
        agent.until_shown("done 0");
        assert_eq!(total()["tokens"], tokens + 2 * 4420);
        let rows = lab.json(&["cost"])["rows"].clone();
        assert_eq!((&rows[0]["tokens"], &rows[1]["tokens"]), (&json!(tokens + 4420), &json!(4420)));
    });
}

/// As a gateway may send it: with the id of every other, and none for the request.
fn through_a_gateway(mut step: Value) -> Value {
    (step["id"], step["headers"]) = (json!("same"), json!({"request-id": ""}));
    step
}

#[test]
fn replies_with_one_id_each_count_once_through_a_fork() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &["--allowedTools", "Bash"], &[]);
        let mut blocks = streamed(bash("true"));
        (blocks["text"], blocks["also"]) = (json!("Three blocks."), json!([bash("echo")]));
        let done = json!({"text": "Done.", "times": -1});
        agent.go([blocks, bash("true"), done].map(through_a_gateway));
        agent.until_shown("Done.");
        agent.enter("/branch");
        agent.until_shown("ranched");
        agent.enter("/exit");
        agent.shell("claude -p new; claude -p --continue --fork-session more; echo done $?");
        agent.until_shown("done 0");
        assert_eq!(agent.requests().len(), 5);
        assert_eq!(lab.json(&["cost"])["total"]["tokens"], 5 * 4420);
    });
}

#[test]
fn without_a_mark_from_the_cli_replies_are_told_apart_only_on_evidence() {
    let real = "msg_01AAAAAAAAAAAAAAAAAAAAAA";
    let reply = |id: &str, request: Option<&str>, input, stop: Option<&str>| {
        let text = line(id, "m", Timestamp::now(), usage(input, 0, 0, 0, 0));
        let mut line: Value = serde_json::from_str(&text).unwrap();
        (line["requestId"], line["message"]["stop_reason"]) = (json!(request), json!(stop));
        format!("{line}\n")
    };
    let user = || "{\"type\":\"user\"}\n".to_owned();
    let (calls, ends) = (Some("tool_use"), Some("end_turn"));
    for (why, lines, tokens) in [
        ("two requests", vec![reply("g", Some("a"), 5, ends), reply("g", Some("b"), 5, ends)], 10),
        ("a /btw copy", vec![reply(real, Some("a"), 5, ends), reply(real, Some("b"), 5, ends)], 5),
        (
            "a longer prompt",
            vec![reply("g", None, 5, calls), user(), reply("g", None, 7, ends)],
            12,
        ),
        ("a new turn", vec![reply("", None, 5, ends), user(), reply("", None, 5, ends)], 10),
        (
            "an early result",
            vec![reply("g", None, 5, calls), user(), reply("g", None, 5, calls)],
            5,
        ),
        ("a late count", vec![reply("g", None, 4, None), reply("g", None, 5, ends)], 5),
    ] {
        let lab = Lab::new();
        lab.write(".claude/projects/p/one.jsonl", lines.concat());
        lab.write(".claude/projects/p/fork.jsonl", lines.concat());
        assert_eq!(lab.json(&["cost"])["total"]["tokens"], tokens, "{why}");
    }
}

fn iteration(kind: &str, model: Option<&str>, input: u64, output: u64) -> Value {
    let mut iteration = usage(input, output, 0, 0, 0);
    (iteration["type"], iteration["model"]) = (json!(kind), json!(model));
    iteration
}

#[test]
fn an_advisor_and_a_long_loop_cost_what_the_cli_says() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        agent.enter("/exit");
        let mut used = usage(120_000, 30, 0, 0, 0);
        (used["speed"], used["inference_geo"]) = (json!("fast"), json!("us"));
        used["iterations"] = json!([
            iteration("message", None, 60_000, 10),
            iteration("advisor_message", Some("claude-opus-5"), 100_000, 1000),
            iteration("message", None, 60_000, 20),
        ]);
        agent.script([json!({"text": "Done.", "usage": used})]);
        // Its price rises above 100,000 tokens, which neither prompt has.
        agent.shell(
            "claude -p --output-format json --model claude-haiku-5-5 go >~/own; echo done $?",
        );
        agent.until_shown("done 0");
        let own: Value =
            serde_json::from_slice(&std::fs::read(lab.home().join("own")).unwrap()).unwrap();
        let rows = lab.json(&["cost", "--by", "model"])["rows"].as_array().unwrap().clone();
        assert_eq!(rows.len(), 2);
        for row in rows {
            let theirs =
                own["modelUsage"][row["key"].as_str().unwrap()]["costUSD"].as_f64().unwrap();
            assert!((row["usd"].as_f64().unwrap() - theirs).abs() < 1e-9, "{row} against {own}");
        }
    });
}

#[test]
fn a_compaction_counts_and_so_does_a_model_that_declined_after_it_began() {
    let (first, second) = (Some("claude-fable-5"), Some("claude-opus-4-8"));
    for (before, after, usd) in [
        (iteration("compaction", None, 100_000, 1000), iteration("message", None, 1000, 0), 1.06),
        (
            iteration("message", first, 100_000, 1000),
            iteration("fallback_message", second, 1000, 0),
            1.055,
        ),
        (
            iteration("message", first, 100_000, 0),
            iteration("fallback_message", second, 1000, 0),
            0.005,
        ),
    ] {
        let (lab, mut used) = (Lab::new(), usage(1000, 0, 0, 0, 0));
        used["iterations"] = json!([before, after]);
        let block = line("a", "claude-fable-5", Timestamp::now(), used);
        lab.write(".claude/projects/p/one.jsonl", block.repeat(2));
        assert_eq!(lab.json(&["cost"])["total"]["usd"], usd);
    }
}

#[test]
fn groups_by_each_dimension_and_keeps_a_subscriptions_dollars_apart() {
    let lab = Lab::new();
    let (now, route) = (Timestamp::now(), |credential| {
        format!("{{\"type\":\"api-request-route\",\"credential\":\"{credential}\"}}\n")
    });
    let million = || usage(1_000_000, 0, 0, 0, 0);
    lab.write(
        ".claude/projects/p/one.jsonl",
        route("key") + &line("a", "claude-sonnet-4-5", now, million()),
    );
    let old = lab.write(
        ".claude-work/projects/p/two.jsonl",
        route("login") + &line("b", "claude-haiku-4-5", now - Span::hours(24 * 10), million()),
    );
    lab.write(
        ".claude-work/projects/p/two/subagents/agent-1.jsonl",
        line("c", "claude-new-9", now - Span::hours(24 * 10), million()),
    );
    let rows = |by: &str, period: &str| {
        let rows =
            lab.json(&["cost", "--by", by, "--period", period])["rows"].as_array().unwrap().clone();
        rows.iter()
            .map(|row| {
                format!(
                    "{} {}",
                    row["key"].as_str().unwrap().rsplit('/').next().unwrap(),
                    row["usd"]
                )
            })
            .collect::<Vec<_>>()
    };
    assert_eq!(rows("session", "week"), ["one 3.0"]);
    assert_eq!(rows("session", "month"), ["two 16.0", "one 3.0"]);
    assert_eq!(
        rows("model", "all"),
        ["claude-new-9 15.0", "claude-sonnet-4-5 3.0", "claude-haiku-4-5 1.0"]
    );
    assert_eq!(rows("project", "all"), ["app 19.0"]);
    assert_eq!(
        rows("account", "all"),
        [".claude-work (subscription) 16.0", ".claude (api-key) 3.0"]
    );
    assert_eq!(rows("day", "all")[1], format!("{} 3.0", now.in_tz(&lab.zone).unwrap().date()));
    let table = lab.ok(&["cost", "--period", "all"]);
    assert!(
        table.contains("SUBSCRIPTION") && table.contains("$16.00*") && table.contains("Unpriced"),
        "{table}"
    );

    std::fs::remove_dir_all(old.parent().unwrap()).unwrap();
    lab.policy("[[price]]\nmodel = 'Claude-New-9'\ninput = 0.1\noutput = '0.2'");
    let total = lab.json(&["cost", "--period", "all"])["total"].clone();
    assert_eq!(
        [&total["usd"], &total["subscription_usd"], &total["unpriced"]],
        [&json!(4.1), &json!(1.1), &json!(false)]
    );
}

#[test]
fn a_day_is_the_local_one() {
    let lab = Lab::new();
    let lines = ["2026-06-01T18:14:00Z", "2026-06-01T18:16:00Z"]
        .map(|at| line(at, "m", at.parse().unwrap(), usage(1, 0, 0, 0, 0)));
    lab.write(".claude/projects/p/one.jsonl", lines.concat());
    let shown = Ran::of(
        lab.atc().env("TZ", "Asia/Kathmandu").args(["cost", "--by", "day", "--period", "all"]),
    )
    .out;
    assert!(shown.contains("2026-06-01") && shown.contains("2026-06-02"), "{shown}");
}

#[test]
fn the_daemon_and_several_readers_at_once_count_each_reply_once() {
    let lab = Lab::new();
    for file in 0..20 {
        let lines = (0..200)
            .map(|n| line(&format!("{file}-{n}"), "m", Timestamp::now(), usage(1, 0, 0, 0, 0)));
        lab.write(&format!(".claude/projects/p/{file}.jsonl"), lines.collect::<String>());
    }
    let readers: Vec<_> = (0..4)
        .map(|_| lab.atc())
        .map(|mut atc| std::thread::spawn(move || Ran::of(atc.args(["cost", "--json"]))))
        .collect();
    let _daemon = lab.start(QUICK);
    for ran in readers.into_iter().map(|reader| reader.join().unwrap()) {
        assert_eq!(
            serde_json::from_str::<Value>(&ran.out).unwrap()["total"]["tokens"],
            4000,
            "{ran:?}"
        );
    }
    // The daemon has to have read it by itself for the total to outlive the file.
    let mut session = lab.stand_in("api");
    session.status("busy");
    session.append(line("late", "m", Timestamp::now(), usage(5, 0, 0, 0, 0)));
    let ledger = until_some("the ledger", || {
        rusqlite::Connection::open(lab.home().join(".local/state/fleet-atc/meter.db")).ok()
    });
    until("the daemon's reading", || {
        ledger.query_row("SELECT count(*) FROM reply", [], |row| row.get(0)) == Ok(4001)
    });
    std::fs::remove_dir_all(lab.home().join(".claude/projects")).unwrap();
    assert_eq!(lab.json(&["cost"])["total"]["tokens"], 4005);
}

/// Nanodollars for a token of each kind, written down apart from `policy/prices.toml`.
const RATES: [(&str, [u64; 5]); 3] = [
    ("claude-sonnet-4-5", [3000, 15_000, 3750, 6000, 300]),
    ("claude-opus-5-6", [4000, 20_000, 5000, 8000, 200]),
    ("unheard-of", [15_000, 75_000, 18_750, 30_000, 1500]),
];

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(313), failure_persistence: None, ..Config::default() })]

    /// Replies are written as several lines with growing counts, copied into other files, and read
    /// while half written.
    #[test]
    fn each_reply_counts_once_at_its_final_usage_however_it_is_written(
        replies in prop::collection::vec((0..3usize, prop::array::uniform5(0..200_000u64), 0..7200i64, prop::collection::vec(0..4usize, 1..4), 1..4u64), 1..25),
        cuts in prop::collection::vec(0.0..1.0f64, 0..4),
        from in 0..7200i64,
    ) {
        let (account, start) = (tempfile::tempdir().unwrap(), Timestamp::from_second(1_790_000_123).unwrap());
        let (mut files, mut expected) = (BTreeMap::<usize, String>::new(), Spend::default());
        for (id, (model, counts @ [input, output, write_5m, write_1h, read], second, homes, lines)) in replies.into_iter().enumerate() {
            let (name, rates) = RATES[model];
            for (home, part) in homes.into_iter().flat_map(|home| (1..=lines).map(move |part| (home, part))) {
                let text = line(&id.to_string(), name, start + Span::secs(second), usage(input, output * part / lines, write_5m, write_1h, read));
                write!(files.entry(home).or_default(), "{text}").unwrap();
            }
            if second >= from {
                let (nanos, tokens) = (counts.iter().zip(rates).map(|(count, rate)| count * rate).sum::<u64>(), counts.iter().sum());
                expected += Spend { usd: Decimal::new(nanos as i64, 9), tokens, unpriced_tokens: if model == 2 { tokens } else { 0 } };
            }
        }
        let policy = Policy::parse("", Path::new("/"), TimeZone::UTC).unwrap();
        let mut meter = Meter::new(Ledger::copy_of(Path::new("/nowhere")).unwrap());
        std::fs::create_dir_all(account.path().join("projects/p")).unwrap();
        // A cut that is shorter than the one before is a file that was truncated.
        for cut in cuts.into_iter().chain([1.0]) {
            for (home, text) in &files {
                std::fs::write(account.path().join(format!("projects/p/{home}.jsonl")), &text[..(text.len() as f64 * cut) as usize]).unwrap();
            }
            meter.sweep(&BTreeSet::from([(EngineName::listed("claude-code"), account.path().to_owned())])).unwrap();
            while meter.backlog() > 0 {
                meter.advance(2, &policy).unwrap();
            }
        }
        let mut counted = Spend::default();
        meter.itemise(start + Span::secs(from), &policy, |item| counted += item.spend).unwrap();
        prop_assert_eq!(counted, expected);
    }
}
