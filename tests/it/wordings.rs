//! Every known wording of an error gets its true class.

use std::path::Path;

use fleet_atc::model::{EngineName, Fault};
use fleet_atc::policy::Policy;
use jiff::tz::TimeZone;

/// A line that starts with `##` names the class of the banners under it.
const BANNERS: [(EngineName, &str); 4] = [
    (EngineName::listed("claude-code"), include_str!("../recordings/claude-code-banners.txt")),
    (EngineName::listed("codex"), include_str!("../recordings/codex-banners.txt")),
    (EngineName::listed("copilot"), include_str!("../recordings/copilot-banners.txt")),
    (EngineName::listed("gemini"), include_str!("../recordings/gemini-banners.txt")),
];

fn policy(text: &str) -> Policy {
    Policy::parse(text, Path::new("/"), TimeZone::UTC).unwrap()
}

fn class(policy: &Policy, text: &str, codes: &[&str]) -> Fault {
    let codes: Vec<String> = codes.iter().map(|&code| code.into()).collect();
    policy.dialect(EngineName::listed("claude-code")).classify(text, &codes).fault
}

#[test]
fn every_banner_has_its_class_however_it_is_wrapped_or_punctuated() {
    let policy = policy("");
    let (mut expected, mut checked) = (None, 0);
    let lines =
        BANNERS.iter().flat_map(|&(engine, all)| all.lines().map(move |line| (engine, line)));
    for (engine, line) in lines.filter(|(_, line)| !line.is_empty()) {
        if let Some(class) = line.strip_prefix("## ") {
            expected =
                (class != "not-an-error").then(|| Fault::try_from(class.to_owned()).unwrap());
            continue;
        }
        for text in
            [line.to_owned(), line.replace('\'', "’").replace(' ', "\n  "), line.to_uppercase()]
        {
            let verdict = policy.dialect(engine).classify_banner(&text);
            assert_eq!(verdict.map(|verdict| verdict.fault), expected, "{text}");
        }
        checked += 1;
    }
    assert!(checked > 150);
}

#[test]
fn the_code_and_the_text_decide_together() {
    let policy = policy("");
    for (text, codes, fault) in [
        ("Something new", &["server_error", "503"][..], Fault::Transient),
        ("Something new", &["rate_limit", "usage_limit_reached", "429"], Fault::UsageLimit),
        ("Something new", &["rate_limit", "429"], Fault::Transient),
        ("Something new", &["server_error"], Fault::Transient),
        ("Something new", &["billing_error", "400"], Fault::Billing),
        ("Something new", &["unknown", "530"], Fault::Transient),
        ("Something new", &["unknown", "418"], Fault::Unknown),
        ("Something new", &["unknown"], Fault::Unknown),
        ("API Error: 400 something new", &["invalid_request", "400"], Fault::BadRequest),
        ("API Error: 400 the tool's fetch failed", &["400"], Fault::BadRequest),
        (
            "Unable to connect to API: Self-signed certificate",
            &["connection_failed"],
            Fault::BadRequest,
        ),
        ("Retrying in 8s · attempt 3/10", &[], Fault::Unknown),
    ] {
        assert_eq!(class(&policy, text, codes), fault, "{text} {codes:?}");
    }
}

#[test]
fn a_users_wording_comes_before_the_built_in_ones() {
    let policy = policy("[[wording]]\nfault = 'auth'\ntext = ['gateway login']");
    assert_eq!(class(&policy, "API Error: 502 Gateway Login expired", &["502"]), Fault::Auth);
    assert_eq!(class(&policy, "API Error: 502 Bad Gateway", &["502"]), Fault::Transient);
}

#[test]
fn a_users_last_resort_yields_to_a_known_cause() {
    let policy = policy("[[wording]]\nfault = 'transient'\ncodes = ['40x']\nlast_resort = true");
    assert_eq!(class(&policy, "API Error: 403 Insufficient balance", &["403"]), Fault::Billing);
    assert_eq!(class(&policy, "API Error: 403 Something new", &["403"]), Fault::Transient);
}

#[test]
fn vague_words_class_an_error_and_do_not_make_a_notice_one() {
    let policy = policy("");
    let verdict = |text| policy.dialect(EngineName::listed("claude-code")).classify(text, &[]);
    let notice = verdict("The plugin list is temporarily unavailable");
    assert_eq!((notice.fault, notice.is_telling), (Fault::Transient, false));
    assert!(verdict("Invalid API key").is_telling && verdict("Request timed out").is_telling);
}
