//! What is blanked and what is left, and that no secret reaches anything that the daemon writes.

use std::time::Instant;

use fastrand::Rng;
use fleet_atc::policy::Redactor;
use serde_json::json;

use crate::support::isolate::repo;
use crate::support::{Lab, QUICK, Receiver, bash, in_lab, streamed, until};

/// How often each form is filled in.
const FILLS: usize = 20;
/// This many characters of a secret are a leak.
const PIECE: usize = 6;

/// A text, and the made-up secrets in it.
struct Filled {
    text: String,
    secrets: Vec<String>,
}

impl Filled {
    fn of(form: &str, random: &mut Rng) -> Filled {
        let form = form.replace('⏎', "\n");
        let (mut text, mut secrets) = (String::new(), Vec::new());
        for (index, part) in form.split(['«', '»']).enumerate() {
            if index % 2 == 0 {
                text += part;
            } else {
                secrets.push(made_up(part, random));
                text += &secrets[secrets.len() - 1];
            }
        }
        Filled { text, secrets }
    }

    fn leak(&self, output: &str) -> Option<&str> {
        let pieces =
            self.secrets.iter().flat_map(|it| (PIECE..=it.len()).map(|end| &it[end - PIECE..end]));
        pieces.into_iter().find(|piece| output.contains(piece))
    }
}

fn made_up(kind: &str, random: &mut Rng) -> String {
    const HEX: &str = "0123456789abcdef";
    let base62: String = ('A'..='Z').chain('a'..='z').chain('0'..='9').collect();
    let mut pick = |from: &str, count: usize| -> String {
        (0..count).map(|_| char::from(from.as_bytes()[random.usize(..from.len())])).collect()
    };
    let mut syllables =
        |count| (0..count).map(|_| pick("bcdglmnprstv", 1) + &pick("aeiou", 1)).collect::<String>();
    match kind {
        "word" => syllables(5),
        "pw" => {
            let (start, end) = (syllables(3), syllables(1));
            let (digits, sign) = (pick("0123456789", 2), pick("!#%_-x", 1));
            format!("{}{}{digits}{sign}{end}", start[..1].to_uppercase(), &start[1..])
        }
        "hex" => pick(HEX, 32),
        "sha" => pick(HEX, 40),
        "uuid" => [8, 4, 4, 4, 12].map(|count| pick(HEX, count)).join("-"),
        "b32" => pick(&(base62[..26].to_owned() + "234567"), 16),
        "b62" => pick(&base62, 32),
        "b64" => pick(&(base62 + "+/"), 40),
        _ => panic!("{kind} is no kind of secret"),
    }
}

/// For each form of a set, the fillings that come out wrong.
fn mistakes(set: &str) -> Vec<Vec<String>> {
    let forms = std::fs::read_to_string(repo().join(format!("tests/secrets/{set}.txt"))).unwrap();
    let (redactor, mut random) = (Redactor::new(&[]), Rng::with_seed(1));
    let mut wrong = |form: &str| {
        let filled = Filled::of(form, &mut random);
        let blanked = redactor.redact(&filled.text);
        assert_eq!(redactor.redact(&blanked), blanked);
        let is_wrong = if set.ends_with("ordinary") {
            blanked != filled.text
        } else {
            filled.leak(&blanked).is_some()
        };
        is_wrong.then_some(blanked)
    };
    let forms = forms.lines().filter(|line| !line.starts_with("# "));
    let all: Vec<Vec<_>> =
        forms.map(|form| (0..FILLS).filter_map(|_| wrong(form)).collect()).collect();
    println!(
        "{set}: {} forms, {} of {} texts wrong",
        all.len(),
        all.concat().len(),
        all.len() * FILLS
    );
    all
}

/// Now and then a random value reads like words, and is missed where nothing else marks it.
#[test]
fn everyday_forms_are_blanked() {
    let missed = mistakes("everyday");
    assert_eq!(missed.iter().find(|form| form.len() > FILLS / 5), None);
    assert!(missed.concat().len() * 100 < missed.len() * FILLS, "{:#?}", missed.concat());
}

#[test]
fn ordinary_text_stays_whole() {
    assert_eq!(mistakes("ordinary").concat(), [""; 0]);
}

#[test]
fn the_held_out_forms_do_as_well_as_the_docs_say() {
    let share = |set| {
        let all = mistakes(set);
        100 * all.concat().len() / (all.len() * FILLS)
    };
    assert!(share("held-out") <= 10);
    assert!(share("held-out-ordinary") <= 5);
}

#[test]
fn no_text_takes_more_than_linear_time() {
    let redactor = Redactor::new(&[]);
    for unit in
        ["key=", "password=\"", "a://a:b@", "-----BEGIN PRIVATE KEY-----x y", "echo \"a ", "sk-"]
    {
        let time = |bytes: usize| {
            let text = unit.repeat(bytes / unit.len());
            let once = |_| {
                let start = Instant::now();
                redactor.redact(&text);
                start.elapsed()
            };
            (0..2).map(once).min().unwrap()
        };
        until(&format!("{unit} to take linear time"), || time(16_000) < 64 * time(1000));
    }
}

/// All that a person, a channel or another program can read.
fn everything(lab: &Lab, hook: &Receiver, key: &str) -> String {
    let page = lab.home().join("night.html");
    lab.ok(&["report", "--html", page.to_str().unwrap()]);
    let verbs: [&[&str]; 6] =
        [&["status"], &["needs"], &["log"], &["explain", key], &["report"], &["cost"]];
    let printed = verbs.map(|verb| lab.ok(verb) + &lab.ok(&[verb, &["--json"]].concat()));
    let posts: String = hook.posts().iter().map(|post| post.json.to_string()).collect();
    printed.concat()
        + &posts
        + &lab.output()
        + &std::fs::read_to_string(page).unwrap()
        + &stored(lab)
}

fn stored(lab: &Lab) -> String {
    let files =
        walkdir::WalkDir::new(lab.home().join(".local/state/fleet-atc")).into_iter().flatten();
    let bytes: Vec<_> = files.filter_map(|file| std::fs::read(file.path()).ok()).collect();
    String::from_utf8_lossy(&bytes.concat()).into_owned()
}

#[test]
fn no_secret_of_a_real_session_reaches_a_push_a_log_a_report_or_a_file() {
    in_lab(|lab| {
        let mut random = Rng::with_seed(3);
        let [name, command, words, message, reason] = [
            "deploy-«b62»",
            "touch a⏎SECRET_KEY_BASE=«hex»«hex»«hex»«hex» API_KEY_PROD=«hex» true⏎\
             echo '{\"SecretAccessKey\": \"«b64»\"}' postgres://app:«pw»/«pw»@db/app⏎\
             aws configure set aws_secret_access_key «b64»⏎docker login -u me -p «pw»⏎\
             psql -c \"CREATE USER app WITH PASSWORD '«word»'\"",
            "It is set up.⏎**Password:** «pw»⏎⏎Shall I keep «b62»?",
            "Keep it, and log in with DB_PASSWORD=«pw»",
            "Use --password «word» instead",
        ]
        .map(|form| Filled::of(form, &mut random));
        let (agent, hook) =
            (lab.claude_with("api", &["--name", &name.text], &[]), Receiver::start());
        let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
        let ordinary =
            format!("touch /tmp/{}-{}", made_up("uuid", &mut random), made_up("sha", &mut random));
        let steps = [
            bash(&ordinary),
            bash(&command.text),
            streamed(bash(&format!("touch b\n{}", command.text))),
        ];
        agent.go(steps.into_iter().chain([json!({"text": words.text}), json!({"text": "Done."})]));
        let pushed = |words: &str| {
            until(words, || hook.posts().iter().any(|it| it.json.to_string().contains(words)));
            lab.until_need(words)
        };

        let need = pushed(&ordinary);
        let key = need["key"].as_str().unwrap().to_owned();
        assert_eq!((&need["whole"], &need["name"]), (&json!(true), &json!("[redacted]")));
        lab.ok(&["answer", need["id"].as_str().unwrap(), "not that"]);
        for (turn, start) in [(2, "touch a"), (3, "touch b")] {
            let need = pushed(start);
            assert!(
                need["whole"] == false
                    && need.to_string().contains("docker login -u me -p [redacted]"),
                "{need}"
            );
            lab.ok(&["answer", need["id"].as_str().unwrap(), "--", &reason.text]);
            assert!(agent.until_result(turn).contains(&reason.text));
        }
        pushed("Shall I keep [redacted]?");

        // A draft holds the message up, and a new limit copies it to the spare file.
        agent.draft("x");
        lab.run(&["send", &key, &message.text]);
        lab.ok(&["limit", "--budget", "500 USD"]);
        assert!(stored(lab).contains(&message.text));
        let explained = lab.ok(&["explain", &key]);
        assert!(explained.contains("log in with DB_PASSWORD=[redacted]"), "{explained}");
        agent.press("BSpace");
        until("the message", || agent.prompts().iter().any(|it| it.contains(&message.text)));
        until("it to leave the files", || !stored(lab).contains(&message.text));

        let everything = everything(lab, &hook, &key);
        assert!(everything.contains("It is set up.") && everything.contains(&ordinary));
        for filled in [name, command, words, message, reason] {
            let around = |piece| {
                everything.find(piece).map(|at| {
                    &everything[everything.floor_char_boundary(at.saturating_sub(200))..at + PIECE]
                })
            };
            assert_eq!(filled.leak(&everything).and_then(around), None);
        }
    });
}
