//! Seeded fuzzing of the parsers that are this project's own. `PROPTEST_CASES` makes it run longer.

use std::path::Path;
use std::sync::LazyLock;

use fleet_atc::engine::{self, AnswerProgress, Answering, Input, View, reset};
use fleet_atc::host::screen::Screen;
use fleet_atc::model::when::{self, Direction};
use fleet_atc::model::{Amount, Budget, Cadence, Choice, Dialog, Form, Gauge, Mark, Part, Span};
use fleet_atc::openfleet::{Home, tree};
use fleet_atc::policy::Policy;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::support::isolate::repo;

static POLICY: LazyLock<Policy> =
    LazyLock::new(|| Policy::parse("", Path::new("/"), TimeZone::UTC).unwrap());

/// Each with its cursor.
static SCREENS: LazyLock<Vec<(String, (usize, usize))>> = LazyLock::new(|| {
    let files = walkdir::WalkDir::new(repo().join("tests/recordings")).sort_by_file_name();
    let read = |pane: walkdir::DirEntry| {
        let meta: Value =
            serde_json::from_slice(&std::fs::read(pane.path().with_file_name("meta.json")).ok()?)
                .ok()?;
        let cursor = |key: &str| meta[key].as_u64().unwrap_or(0) as usize;
        Some((std::fs::read_to_string(pane.path()).ok()?, (cursor("cursor_x"), cursor("cursor_y"))))
    };
    files
        .into_iter()
        .flatten()
        .filter(|it| it.file_name() == "pane.ansi")
        .filter_map(read)
        .collect()
});

const SCREEN_BITS: &str = "\n|\n\n|❯|❯\u{a0}|› |❯ 1. Yes|  2. No|9. |0. |────────|│|╰|╭|●|[ ] |[✔] |…|好|\u{301}|\t| |\x1b[2m|\x1b[7m|\x1b[0m|\x1b[38m|\x1b[38;2m|\x1b|esc to cancel|!";
const TIME_BITS: &str = "resets |try again |at |in |on |tomorrow |ago|Jan |Feb |Dec |31|30|29|12|0|7|24|60|2027|9999|-|:|.|,| |st|am|PM|noon|s|m|h|d|ms| days| hours|(|)|(Europe/Berlin)|(Pacific/Apia)|UTC|T|Z|+|*|/|99999999999999999999|9223372036854775807|é|İ|٣";
const AMOUNT_BITS: &str = "$|usd|USD|tokens|k|M| |0|1|5|000|,|.|_|-|+|e|EUR|79228162514264337593543950335|18446744073709551616|0.0000000000000000000000000001|é|٣";

fn strung(bits: &'static str, most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(Vec::from_iter(bits.split('|'))), 0..most)
        .prop_map(|bits| bits.concat())
}

/// A recording with pieces cut out and put in.
fn screen() -> impl Strategy<Value = Screen> {
    let edits = prop::collection::vec(
        (any::<Index>(), prop_oneof![0..4usize, 0..2000usize], strung(SCREEN_BITS, 4)),
        0..6,
    );
    (any::<Index>(), edits, prop::option::weighted(0.2, (0..200usize, 0..60usize))).prop_map(
        |(which, edits, cursor)| {
            let (mut text, own_cursor) = which.get(&SCREENS).clone();
            for (place, length, bits) in edits {
                let from = text.floor_char_boundary(place.index(text.len() + 1));
                text.replace_range(from..text.floor_char_boundary(from + length), &bits);
            }
            Screen::parse(&text, cursor.unwrap_or(own_cursor))
        },
    )
}

fn ledger_line() -> impl Strategy<Value = Value> {
    let events = [
        "fleet.open",
        "fleet.cap",
        "swarm.spawn",
        "swarm.end",
        "member.start",
        "member.spend",
        "member.end",
    ];
    let odd = || {
        select(vec![
            json!(null),
            json!(-1),
            json!(1e300),
            json!([]),
            json!({}),
            json!(""),
            json!("../x"),
            json!(u64::MAX),
        ])
    };
    let id = move || prop_oneof![9 => select(&["a", "b", "c", "f"][..]).prop_map(Value::from), 1 => odd()];
    let amounts =
        ["1 USD", "5 tokens", "3 EUR", "79228162514264337593543950335 USD", "0 USD", "-1 USD"];
    let amount =
        move || prop_oneof![9 => select(amounts.to_vec()).prop_map(Value::from), 1 => odd()];
    let until = prop_oneof![
        select(&["9999-12-30T00:00:00Z", "2000-01-01T00:00:00Z", "soon"][..]).prop_map(Value::from),
        odd()
    ];
    (select(events.to_vec()), [id(), id(), id(), id()], [amount(), amount()], odd(), until, select(&["done", "lost", "?"][..])).prop_map(
        |(event, [member, swarm, parent, by], [total, budget], number, until, state)| {
            json!({"event": event, "fleet": "f", "host": "here", "by": by, "member": member, "parent": by, "swarm": swarm, "target": swarm,
                "parent_swarm": parent, "total": total, "state": state, "depth": number, "pieces": [{"member": member}],
                "ceiling": {"budget": budget, "depth": number, "fan_out": number, "until": until}})
        },
    )
}

fn folded(lines: &[Value]) -> String {
    let dir = tempfile::tempdir().unwrap();
    let home = Home::at(dir.path().into());
    let text: String = lines
        .iter()
        .map(|line| {
            format!("{}\n", line.to_string().replace("\"here\"", &json!(home.host).to_string()))
        })
        .collect();
    std::fs::create_dir_all(dir.path().join("fleets/f")).unwrap();
    std::fs::write(dir.path().join("fleets/f/ledger.jsonl"), text).unwrap();
    let mut fleet = home.fleet("f").unwrap().whole().unwrap();
    fleet.fleet_state(Timestamp::now(), |_| false, &mut (1 << 30)).unwrap();
    tree::of(&fleet, &Default::default());
    let member = |id: &str| {
        format!("{id} {:?} {:?} {:?}", fleet.end_state(id), fleet.spend(id), fleet.swarm_state(id))
    };
    fleet.member_ids().into_iter().map(member).collect()
}

#[test]
fn a_sign_does_not_turn_dollars_into_a_unit_that_nothing_counts() {
    for text in ["-000 $", "+5 $", "+5 dollars"] {
        assert!(text.parse::<Amount>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_a_screen_shows_its_rows_exist_and_a_box_holds_the_cursor(screen in screen(), pick in 0..3usize, typed: bool, parts in 0..2usize) {
        let part = Part { text: "Which database?".into(), options: vec!["Postgres".into(), "SQLite".into()], details: vec![String::new(); 2], multi: typed };
        let choices = [Choice { picks: vec![pick % 2], text: (pick == 2).then(|| "mine".into()) }];
        for name in engine::ALL {
            let (engine, dialect) = (engine::named(name), POLICY.dialect(name));
            match engine.view(&screen, dialect) {
                View::Prompt { rows, input } => {
                    prop_assert!(screen.rows.get(rows.clone()).is_some());
                    prop_assert!(input != Input::Empty || rows.contains(&screen.cursor.1));
                }
                View::LimitMenu { rows } => prop_assert!(screen.rows.get(rows).is_some()),
                _ => {}
            }
            for form in [Form::Permission, Form::Plan, Form::Questions] {
                let dialog = Dialog { parts: Vec::from_iter((form == Form::Questions).then(|| part.clone())), ..Dialog::of("c".into(), form, Mark::Mention(String::new())) };
                let course = Answering { dialog: &dialog, choices: &choices, done: AnswerProgress { parts: if form == Form::Questions { parts } else { 0 }, opened: typed, pasted: false } };
                if let Ok(next) = engine.steer(&screen, course, dialect) {
                    prop_assert!(screen.rows.get(next.rows).is_some());
                }
            }
        }
    }

    #[test]
    fn a_reset_is_within_about_a_year_or_is_not_known(lead in select(&["resets ", "try again at ", "try again in ", ""][..]), text in strung(TIME_BITS, 10), second in 1_700_000_000..2_000_000_000i64) {
        let (at, zone) = (Timestamp::from_second(second).unwrap(), TimeZone::get("America/Santiago").unwrap());
        for reset in [Some(&zone), None].into_iter().filter_map(|zone| reset::resolve(&format!("{lead}{text}"), at, zone)) {
            prop_assert!(reset.latest() <= at + Span::hours(366 * 24), "{reset:?}");
        }
    }

    #[test]
    fn a_time_or_a_duration_is_refused_or_reads_back(text in strung(TIME_BITS, 7)) {
        for direction in [Direction::Past, Direction::Future] {
            let _ = when::parse(&text, direction, Timestamp::from_second(1_800_000_000).unwrap(), &TimeZone::UTC);
        }
        if let Ok(span) = text.parse::<Span>() {
            prop_assert_eq!(span.to_string().parse(), Ok(span));
        }
        if let Ok(cadence) = text.parse::<Cadence>() {
            prop_assert_eq!(cadence.to_string().parse(), Ok(cadence));
        }
    }

    #[test]
    fn a_budget_is_refused_or_reads_back(text in strung(AMOUNT_BITS, 6)) {
        if let Ok(budget) = text.parse::<Budget>() {
            prop_assert!(!text.contains('-'));
            prop_assert_eq!(budget.to_string().parse(), Ok(budget));
        }
        if let Ok(amount) = text.parse::<Amount>() {
            prop_assert_eq!(amount.to_string().parse(), Ok(amount.clone()));
            let gauge = Gauge { spent: amount.value, budget: amount, set_aside: 0.into() };
            prop_assert!(gauge.is_reached(100) && gauge.percent() == 100 && !gauge.used().is_empty());
            gauge.short_of(u32::MAX);
        }
    }

    #[test]
    fn a_ledger_folds_the_same_in_whatever_order_its_lines_came(mut lines in prop::collection::vec(ledger_line(), 0..14), seed: u64) {
        for (line, second) in lines.iter_mut().zip(Timestamp::now().as_second() - 100..) {
            line["at"] = json!(Timestamp::from_second(second).unwrap());
        }
        let in_order = folded(&lines);
        fastrand::Rng::with_seed(seed).shuffle(&mut lines);
        prop_assert_eq!(folded(&lines), in_order);
    }
}
