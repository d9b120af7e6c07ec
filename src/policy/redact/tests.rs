//! The rules themselves are measured on whole sets of forms, in `tests/it/secrets.rs`.

use super::*;
use crate::model::prose::LastWords;

fn plain() -> Redactor {
    Redactor::new(&[])
}

fn token(length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..length).map(|_| random.alphanumeric()).collect()
}

#[test]
fn only_the_secret_goes() {
    for form in [
        "Shall I use #?",
        "curl -H 'Authorization: Bearer #' x",
        "psql postgres://app:#@db/app",
        "a?access_token=#&b=1",
        "Server=db;Password=#;Encrypt=true",
        "{\"token\": \"#\", \"ttl\": 60}",
        "sshpass -p # ssh -p 2222 host",
        "echo # | docker login -u me --password-stdin",
    ] {
        assert_eq!(plain().redact(&form.replace('#', &token(32))), form.replace('#', BLANK));
    }
}

#[test]
fn a_private_key_with_no_end_takes_no_question_with_it() {
    let text = format!("-----BEGIN {} KEY-----\nabc\ndef\n\nShall I go on?", "PRIVATE");
    assert_eq!(plain().redact(&text), "[redacted]\n\nShall I go on?");
}

#[test]
fn an_added_pattern_blanks_its_group_and_leaves_earlier_blanks_whole() {
    let patterns = [r"pin (\S+)", "act"].map(|it| Pattern::try_from(it.to_owned()).unwrap());
    let redactor = Redactor::new(&patterns);
    assert_eq!(
        redactor.redact("pin 12 or pin [redacted], ok"),
        "pin [redacted] or pin [redacted], ok"
    );
}

#[test]
fn the_edge_of_a_pane_hides_no_secret() {
    let (hex, word) = ("9f3a7c1e".repeat(8), "quzzlewick");
    for command in [format!("API_KEY={hex} make"), format!("docker login -u me -p {word} x")] {
        for lead in 0..40 {
            let line = format!("true {} && {command}", "x".repeat(lead + 20));
            let options =
                textwrap::Options::new(50).wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
            let cut: Vec<_> = line.as_bytes().chunks(50).map(String::from_utf8_lossy).collect();
            for rows in [textwrap::wrap(&line, options), cut] {
                let rows = format!("Allow this?\n{}\nDo you want to proceed?", rows.join("\n"));
                let kept = text::squeezed(&plain().redact_rows(&rows));
                assert!(
                    !["9f3", "c1e", "quz", "ick"].iter().any(|it| kept.contains(it)),
                    "{rows}\n{kept}"
                );
            }
        }
    }
    let ordinary = format!("Allow this?\ngit show {}\nDo you want to proceed?", &hex[..40]);
    assert_eq!(plain().redact_rows(&ordinary), ordinary);
}

#[test]
fn the_cut_leaves_no_half_of_a_secret() {
    let secret = token(40);
    let long = format!("PASSWORD={} ", "q".repeat(4 * (text::EXCERPT + MARGIN) - 20));
    for lead in ["a ".repeat(text::EXCERPT / 2 - 5), long] {
        let excerpt = plain().excerpt(&format!("{lead}{secret} {}", "and so on ".repeat(2000)));
        assert!(excerpt.ends_with('…') && !excerpt.contains(&secret[..4]), "{excerpt}");
    }
}

#[test]
fn a_reply_of_any_length_keeps_its_question_and_needs_and_no_secret() {
    for filler in [1, 10_000] {
        let middle = "And so on.\n".repeat(filler);
        let reply = format!(
            "PGPASSWORD=quzzle\n{middle}NEED: DB_PASS=quzzle\n{middle}\nUse DB_PASS=quzzle?"
        );
        let kept = plain().reply(&reply, 8);
        assert_eq!(kept.words, LastWords::Question("Use DB_PASS=[redacted]?".into()));
        assert_eq!(kept.flagged, ["DB_PASS=[redacted]"]);
        assert!(kept.excerpt.starts_with("PGPASSWORD=[redacted]\n"));
    }
    let parted = plain().reply("Password:\n\nHunter2!x\nShall I go on?", 8);
    assert_eq!(parted.words.text(), "Password:\n\n[redacted]\nShall I go on?");
    for filler in [1, 10_000] {
        let middle = "And so on.\n".repeat(filler);
        let reply = format!("{middle}\nWhich one?\n\n1. DB_PASS=quzzle\n2. None\n{middle}");
        let kept = plain().reply(&format!("{reply}\nWhich one? DB_PASS=quzzle"), 8);
        assert!(!format!("{:?}", kept.words).contains("quzzle"), "{:?}", kept.words);
        assert!(kept.excerpt.ends_with("DB_PASS=[redacted]"));
    }
}

#[test]
fn an_excerpt_is_known_by_what_it_kept() {
    for (excerpt, text, same) in [
        ("rm a", "rm\n a", true),
        ("rm a", "rm a b", false),
        ("K=[redacted] make [redacted] x", "K=12 make 34 x", true),
        ("K=[redacted] make", "K=12 make clean", false),
        ("rm a…", "rm a b", true),
        ("rm a…", "rm b", false),
    ] {
        assert_eq!(is_excerpt_of(excerpt, text), same, "{excerpt} {text}");
    }
}

#[test]
fn any_mixture_of_its_own_signs_is_blanked_once_and_for_all() {
    let pieces = "password|TOKEN|key|Cookie: |Bearer |--secret|value|is|for|=|:| | | |\n|\"|'|`|\\|\\\"|é|日|…|\u{a0}|\
        ://|@|/|<|>|</|,|;|&|*|?|(|$|.|-|b|curl -u|echo|mysql -p|sudo -S|<<<|<<|by|Hunter2!x|sk-|[redacted]|\
        -----BEGIN |PRIVATE KEY|-----|-----END |@tcp(|/api/webhooks/|```";
    let (long, short) = (token(130), token(24));
    let pieces: Vec<&str> = pieces.split('|').chain(["|", " | ", &long, &short]).collect();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let text: String =
            (0..random.usize(..24)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        for blanked in [plain().redact(&text), plain().redact_rows(&text)] {
            assert_eq!(plain().redact(&blanked), blanked, "{text:?}");
        }
    }
}
