//! The built-in prices, against what the real CLIs offer and charge.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use fleet_atc::policy::Policy;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::meter::usage;
use crate::support::isolate::repo;
use crate::support::{Engine, Lab, Ran, in_lab, until};

fn cli(lab: &Lab, name: &str, args: &[&str]) -> Command {
    let mut command = lab.command(repo().join("target/tools/node_modules/.bin").join(name));
    command.args(args).current_dir(lab.home());
    command.envs(["ANTHROPIC_API_KEY", "GEMINI_API_KEY"].map(|key| (key, "made-up-key")));
    command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    command
}

/// Sends these lines, and returns what the first answer has at `pointer`.
fn ask(mut command: Command, lines: &[Value], pointer: &str) -> Value {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    lines.iter().for_each(|line| writeln!(child.stdin.as_ref().unwrap(), "{line}").unwrap());
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let found =
        answers.find_map(|it| serde_json::from_str::<Value>(&it).ok()?.pointer(pointer).cloned());
    child.kill().unwrap();
    child.wait().unwrap();
    found.unwrap()
}

fn names(models: &Value, key: &str) -> Vec<String> {
    models.as_array().unwrap().iter().map(|it| it[key].as_str().unwrap().to_owned()).collect()
}

#[test]
fn every_model_that_a_pinned_cli_offers_has_a_price() {
    in_lab(|lab| {
        let stream =
            ["-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json"];
        let hello = json!({"type": "control_request", "request_id": "1", "request": {"subtype": "initialize"}});
        let claude = ask(cli(lab, "claude", &stream), &[hello], "/response/response/models");

        let codex = Ran::of(&mut cli(lab, "codex", &["debug", "models"])).out;
        let codex: Value = serde_json::from_str(&codex).unwrap();

        let help = Ran::of(&mut cli(lab, "copilot", &["help", "config"])).out;
        let listed = help.lines().skip_while(|line| !line.contains("`model`:")).skip(1);
        let copilot =
            listed.map_while(|line| Some(line.trim().strip_prefix("- ")?.replace('"', "")));

        lab.write(".gemini/settings.json", r#"{"privacy": {"usageStatisticsEnabled": false}}"#);
        let call = |id, method, params| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let calls = [
            call(1, "initialize", json!({"protocolVersion": 1, "clientCapabilities": {}})),
            call(2, "session/new", json!({"cwd": lab.home(), "mcpServers": []})),
        ];
        let gemini = ask(cli(lab, "gemini", &["--acp"]), &calls, "/result/models/availableModels");

        let prices = Policy::parse("", Path::new("/"), TimeZone::UTC).unwrap().prices;
        for offered in [
            names(&claude, "resolvedModel"),
            names(&codex["models"], "slug"),
            copilot.collect(),
            // A reply names the model that "auto" has chosen.
            names(&gemini, "modelId").into_iter().filter(|it| it != "auto").collect(),
        ] {
            let unpriced: Vec<_> = offered.iter().filter(|model| !prices.knows(model)).collect();
            assert!(offered.len() > 3, "only {offered:?}");
            assert!(unpriced.is_empty(), "scripts/prices.py has to add {unpriced:?}");
        }
    });
}

#[test]
fn every_built_in_price_is_what_the_cli_charges() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        agent.enter("/exit");
        let prices: toml::Table = toml::from_str(include_str!("../../policy/prices.toml")).unwrap();
        let models: Vec<&str> = prices["price"]
            .as_array()
            .unwrap()
            .iter()
            .map(|price| price["model"].as_str().unwrap())
            // The second is Copilot's name for fast mode.
            .filter(|model| model.starts_with("claude-") && !model.ends_with("-fast"))
            .collect();
        agent.script([
            json!({"text": "Done.", "usage": usage(1009, 211, 3001, 5003, 101_009), "times": -1}),
        ]);
        let run = "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP=1 claude -p --output-format json --model $m go >~/$m.json";
        agent.shell(&format!("for m in {}; do {run}; done; echo done $?", models.join(" ")));
        agent.until_shown("done 0");
        let rows = lab.json(&["cost", "--by", "model"])["rows"].as_array().unwrap().clone();
        assert_eq!(rows.len(), models.len());
        for row in rows {
            let own: Value = serde_json::from_slice(
                &std::fs::read(lab.home().join(format!("{}.json", row["key"].as_str().unwrap())))
                    .unwrap(),
            )
            .unwrap();
            assert!(
                (row["usd"].as_f64().unwrap() - own["total_cost_usd"].as_f64().unwrap()).abs()
                    < 1e-9,
                "{row} against {own}"
            );
        }
    });
}

#[test]
fn claude_on_bedrock_costs_a_tenth_more_in_a_region() {
    in_lab(|lab| {
        lab.claude("api").enter("/exit");
        let mut totals = Vec::new();
        for region in ["global", "us"] {
            let mut claude = cli(lab, "claude", &["-p", "go", "--model"]);
            let lab_api = lab.atc_with_claude("api");
            let url = lab_api.get_envs().find(|(name, _)| *name == "ANTHROPIC_BASE_URL").unwrap().1;
            claude.env("ANTHROPIC_BEDROCK_BASE_URL", url.unwrap()).env("AWS_REGION", "us-east-1");
            claude.envs(
                ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_SKIP_BEDROCK_AUTH"].map(|it| (it, "1")),
            );
            claude.env("AWS_EC2_METADATA_DISABLED", "true");
            assert_eq!(Ran::of(claude.arg(format!("{region}.anthropic.claude-opus-5-5"))).code, 0);
            totals.push(lab.json(&["cost"])["total"]["usd"].clone());
        }
        assert_eq!(totals, [0.0031, 0.00651]);
    });
}

#[test]
fn codex_is_charged_for_its_default_model_its_priority_tier_and_a_long_prompt() {
    in_lab(|lab| {
        let agent = Engine::Codex.start(lab, "api");
        let turn = |input: u64, usd: f64| {
            let used = json!({"input": input, "cached": 0, "output": 1000});
            agent.go([json!({"id": "same", "text": format!("Up to {usd}."), "usage": used})]);
            agent.until_shown(&format!("Up to {usd}."));
            until(&format!("${usd}"), || lab.json(&["cost"])["total"]["usd"] == usd);
        };
        // gpt-6.3-astra lists at $8 and $40; the tier doubles both, and a long prompt makes them $16 and $60.
        turn(100_000, 0.84);
        agent.enter("/fast");
        agent.until_shown("default fast");
        turn(100_000, 2.52);
        turn(300_000, 12.24);
    });
}
