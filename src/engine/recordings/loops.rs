//! Plays the corpus in `tests/loops/` through each engine's fold, in that engine's own format.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::engine::shared::{Cli, Context, Fold, TranscriptState, harness};
use crate::engine::{claude_code, codex, copilot, gemini};
use crate::host::tail::Line;
use crate::model::{Repetition, Span};

const ROUNDS: u32 = 40;
/// With the default settings.
const TOLD: u32 = 10;
const INTERRUPTED: u32 = 20;
const LATEST: u32 = 25;

#[derive(Clone, Default)]
struct Step {
    line: String,
    result: String,
    seconds: i64,
}

#[derive(Default)]
struct Case {
    name: String,
    is_loop: bool,
    is_shuffled: bool,
    steps: Vec<Step>,
}

/// How an engine logs each thing. `call` takes an id, a tool and its input; `result` the same, a
/// number that is new each time, and the output.
struct Format {
    cli: &'static Cli,
    shell: (&'static str, &'static str),
    prompt: fn(&str) -> Value,
    self_start: fn(&str) -> Value,
    reply: fn(&str) -> Value,
    call: fn(&str, &str, &Value) -> Value,
    result: fn(&str, &str, u32, &str) -> Value,
}

const FORMATS: [Format; 4] = [
    Format {
        cli: &claude_code::CLI,
        shell: ("Bash", "command"),
        prompt: |text| json!({"type": "user", "message": {"content": text}}),
        self_start: |text| json!({"type": "user", "isMeta": true, "message": {"content": format!("Stop hook feedback:\n{text}")}}),
        reply: |text| json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}),
        call: |id, tool, input| json!({"type": "assistant", "message": {"content": [{"type": "tool_use", "id": id, "name": tool, "input": input}]}}),
        result: |id, _, _, text| json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": id, "content": text}]}}),
    },
    Format {
        cli: &codex::CLI,
        shell: ("exec_command", "cmd"),
        prompt: |text| json!({"type": "event_msg", "payload": {"type": "item_completed", "item": {"type": "UserMessage", "content": text}}}),
        self_start: |text| json!({"type": "event_msg", "payload": {"type": "item_completed", "item": {"type": "HookPrompt", "fragments": [{"text": text}]}}}),
        reply: |text| json!({"type": "event_msg", "payload": {"type": "item_completed", "item": {"type": "AgentMessage", "content": text}}}),
        call: |id, tool, input| json!({"type": "response_item", "payload": {"type": "function_call", "call_id": id, "name": tool, "arguments": input.to_string()}}),
        result: |id, _, n, text| {
            let head =
                format!("Chunk ID: {n:06x}\nWall time: 0.{n} seconds\nOriginal token count: {n}");
            json!({"type": "response_item", "payload": {"type": "function_call_output", "call_id": id, "output": format!("{head}\nOutput:\n{text}")}})
        },
    },
    Format {
        cli: &copilot::CLI,
        shell: ("bash", "command"),
        prompt: |text| json!({"type": "user.message", "data": {"content": text}}),
        self_start: |text| json!({"type": "user.message", "data": {"content": text, "delivery": "queued"}}),
        reply: |text| json!({"type": "assistant.message", "data": {"content": text}}),
        call: |id, tool, input| json!({"type": "assistant.message", "data": {"model": "m", "toolRequests": [{"toolCallId": id, "name": tool, "arguments": input}]}}),
        result: |id, _, n, text| json!({"type": "tool.execution_complete", "data": {"toolCallId": id, "result": {"content": format!("{text}<shellId: {n} completed>")}}}),
    },
    Format {
        cli: &gemini::CLI,
        shell: ("run_shell_command", "command"),
        prompt: |text| json!({"type": "user", "content": text}),
        self_start: |text| json!({"type": "user", "content": text, "displayContent": [{"text": "the first prompt"}]}),
        reply: |text| json!({"type": "gemini", "content": text}),
        call: |id, tool, input| json!({"type": "gemini", "toolCalls": [{"id": id, "name": tool, "args": input, "status": "scheduled"}]}),
        result: |id, tool, n, text| {
            let output = format!("Output: {text}Process Group PGID: {n}");
            json!({"type": "gemini", "toolCalls": [{"id": id, "name": tool, "status": "success", "result": [{"functionResponse": {"response": {"output": output}}}]}]})
        },
    },
];

fn parse(corpus: &str) -> Vec<Case> {
    let mut cases: Vec<Case> = Vec::new();
    for line in corpus.lines().filter(|line| !line.is_empty()) {
        if let Some((label @ ("loop" | "healthy"), name)) = line.split_once(": ") {
            cases.push(Case { name: name.into(), is_loop: label == "loop", ..Case::default() });
            continue;
        }
        let case = cases.last_mut().unwrap();
        match line.split_at(1) {
            (">", text) => case.steps.last_mut().unwrap().result += &format!("{}\n", &text[1..]),
            ("~", time) => case.steps.last_mut().unwrap().seconds = time.trim().parse().unwrap(),
            _ if line == "shuffled" => case.is_shuffled = true,
            _ => case.steps.push(Step { line: line.into(), ..Step::default() }),
        }
    }
    cases
}

fn fill(text: &str, round: u32, at: Timestamp, random: &mut fastrand::Rng) -> String {
    let mut hex = |length| String::from_iter((0..length).map(|_| random.digit(16)));
    let values = [
        ("{i}", round.to_string()),
        ("{i/5}", (round / 5).to_string()),
        ("{hex}", hex(12)),
        ("{uuid}", [8, 4, 4, 4, 12].map(hex).join("-")),
        ("{n}", random.u32(1000..65_000).to_string()),
        ("{tmp}", String::from_iter((0..6).map(|_| random.alphanumeric()))),
        ("{clock}", at.strftime("%T").to_string()),
        ("{epoch}", at.as_second().to_string()),
    ];
    values.iter().fold(text.into(), |text, (name, value)| text.replace(name, value))
}

struct Player {
    format: &'static Format,
    state: TranscriptState,
    at: Timestamp,
}

impl Player {
    fn new(format: &'static Format) -> Player {
        let at = Timestamp::from_second(1_799_100_000).unwrap();
        Player { format, state: TranscriptState::default(), at }
    }

    fn write(&mut self, mut line: Value) {
        self.at += Span::secs(1).std();
        line["timestamp"] = json!(self.at);
        let pass = harness::pass(self.at);
        let context = &mut Context::new(&pass, None);
        match self.format.cli.fold {
            Fold::Json(fold) => fold(&mut self.state, &line, context),
            Fold::Raw(fold) => {
                fold(&mut self.state, Line::Whole(line.to_string().as_bytes()), context)
            }
        }
    }

    fn take(&mut self, line: &str, result: &str, seconds: i64) {
        let (format, number) = (self.format, self.at.as_second() as u32 % 100_000);
        let (tool, input) = match line.split_once(' ').unwrap() {
            (kind @ ("?" | "!"), text) => {
                self.at = self.at + Span::secs(seconds);
                self.write(if kind == "?" { format.prompt } else { format.self_start }(text));
                return if !result.is_empty() {
                    self.write((format.reply)(result))
                };
            }
            ("$", command) => (format.shell.0, json!({format.shell.1: command})),
            (tool, input) => (&tool[1..], serde_json::from_str(input).expect(line)),
        };
        self.write((format.call)(&format!("call{number}"), tool, &input));
        self.at = self.at + Span::secs(seconds);
        self.write((format.result)(&format!("call{number}"), tool, number, result));
    }

    fn count(&self) -> u32 {
        self.state.repetition().map_or(0, |it| it.count)
    }
}

/// The highest count by the end of each round.
fn play(case: &Case, format: &'static Format) -> Vec<u32> {
    let (mut player, mut random, mut highest) =
        (Player::new(format), fastrand::Rng::with_seed(7), 0);
    let play_round = |round| {
        let mut steps = case.steps.clone();
        if case.is_shuffled {
            random.shuffle(&mut steps);
        }
        for Step { line, result, seconds } in steps {
            let [line, result] = [line, result].map(|it| fill(&it, round, player.at, &mut random));
            player.take(&line, &result, seconds);
            highest = highest.max(player.count());
        }
        highest
    };
    (1..=ROUNDS).map(play_round).collect()
}

/// The names of the loops that some engine misses, and of the healthy cases that it would be told of.
fn score(corpus: &str) -> (Vec<String>, Vec<String>) {
    let (cases, mut missed, mut alarms) = (parse(corpus), Vec::new(), Vec::new());
    for case in &cases {
        let counts = FORMATS.each_ref().map(|format| play(case, format));
        let by = |round: u32| counts.each_ref().map(|it| it[round as usize - 1]);
        match case.is_loop {
            true if by(LATEST).iter().any(|&it| it < INTERRUPTED) => missed.push(case.name.clone()),
            false if by(ROUNDS).iter().any(|&it| it >= TOLD) => alarms.push(case.name.clone()),
            _ => continue,
        }
        println!("{}: {:?}", case.name, by(ROUNDS));
    }
    let loops = cases.iter().filter(|it| it.is_loop).count();
    let healthy = cases.len() - loops;
    println!("missed {} of {loops}; false alarms {} of {healthy}", missed.len(), alarms.len());
    (missed, alarms)
}

#[test]
fn every_tuning_case_is_judged_as_labelled() {
    assert_eq!(score(include_str!("../../../tests/loops/tuning.txt")), (vec![], vec![]));
}

#[test]
fn no_healthy_held_out_case_raises_an_alarm() {
    let (missed, alarms) = score(include_str!("../../../tests/loops/held-out.txt"));
    assert!(alarms.is_empty() && missed.len() <= 3, "{alarms:?} {missed:?}");
}

#[test]
fn neither_our_notice_nor_an_interrupt_ends_a_repetition_and_a_person_does() {
    for format in &FORMATS {
        let mut player = Player::new(format);
        (0..10).for_each(|_| player.take("$ make", "FAIL", 0));
        player.take(&format!("? {}: stop it", Repetition::NOTICE), "", 0);
        player.take("$ make", "[Request interrupted by user for tool use]", 0);
        player.take("$ make", "FAIL", 0);
        assert_eq!(player.count(), 11, "{}", format.cli.name);
        player.take("? once more", "", 0);
        player.take("$ make", "FAIL", 0);
        assert_eq!(player.count(), 0);
    }
}

#[test]
fn a_repetition_is_stored_without_its_secrets_and_goes_on_from_there() {
    let secret = "ghp_0123456789abcdefghijABCDEFGHIJ012345";
    for format in &FORMATS {
        let mut player = Player::new(format);
        for _ in 0..5 {
            player.take(&format!("$ GH_TOKEN={secret} make"), &format!("FAIL {secret}"), 0);
            let stored = serde_json::to_string(&player.state).unwrap();
            assert!(!stored.contains(secret));
            player.state = serde_json::from_str(&stored).unwrap();
        }
        let repetition = player.state.repetition().unwrap();
        assert!(repetition.count == 5 && repetition.calls[0].ends_with(" make"), "{repetition:?}");
    }
}

#[test]
fn like_calls_side_by_side_are_one_step() {
    for format in &FORMATS {
        let mut player = Player::new(format);
        let ids = Vec::from_iter((0..25).map(|it| it.to_string()));
        ids.iter()
            .for_each(|id| player.write((format.call)(id, "Agent", &json!({"prompt": "Vote"}))));
        ids.iter().for_each(|id| player.write((format.result)(id, "Agent", 1, "Yes")));
        assert_eq!(player.count(), 0);
    }
}

#[test]
fn a_long_result_is_compared_by_its_ends() {
    let middle = "é passes\n".repeat(20_000);
    for (last, count) in [("FAIL in {i} ms", 5), ("{i} left", 0)] {
        let mut player = Player::new(&FORMATS[0]);
        for round in 0..5 {
            player.take("$ make", &(middle.clone() + &last.replace("{i}", &round.to_string())), 0);
        }
        assert_eq!(player.count(), count);
    }
}

#[test]
fn a_read_that_copilot_makes_by_itself_is_nothing_new() {
    let mut player = Player::new(&FORMATS[2]);
    (0..10).for_each(|_| player.take("$ make", "FAIL", 0));
    player.take("$ make", "<command with shellId: 2 moved to background by the user.>", 0);
    let read = json!({"toolCallId": "own", "name": "read_bash", "arguments": {"shellId": "2"}});
    player.write(json!({"type": "assistant.message", "data": {"toolRequests": [read]}}));
    player.take("$ make", "FAIL", 0);
    assert_eq!(player.count(), 11);
}
