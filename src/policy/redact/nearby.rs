//! Secrets in forms that no other rule knows: whatever looks like a password or a key, soon after
//! a word that speaks of one.

use super::Found;
use super::lists::LISTS;
use super::looks::{self, plain_or, runs};

/// How many words later it may come, on the same line.
const WITHIN: usize = 8;
/// The lengths of the hashes that name commits and images.
const HASHES: [usize; 2] = [40, 64];
const SIGNS: &[u8] = b"!#%^&*@$~";

pub fn find(text: &str, found: &mut Found) {
    let lists = &LISTS.names;
    // How many more words are in reach of one that speaks of a secret, and of one about a login.
    let (mut secret, mut login, mut end) = (0_usize, 0_usize, 0);
    let (mut before, mut is_first) = ("", false);
    for run in runs(text, |it| plain_or(b"_-+")(it) || SIGNS.contains(&it)) {
        if text[end..run.start].contains('\n') {
            (secret, login) = (0, 0);
        }
        let word = text[run.clone()].trim_matches('*');
        // The next setting of a query is no part of it.
        let next_setting = word.rsplit_once('&').filter(|_| text[run.end..].starts_with('='));
        let word = next_setting.map_or(word, |it| it.0);
        let start = run.end - text[run.clone()].trim_start_matches('*').len();
        // In `admin/Hunter22`, the slash is no path's.
        let is_after_user = text[end..run.start] == *"/" && is_first;
        let is_part = || {
            (text[..run.start].ends_with(['/', '.', '?']) && !is_after_user)
                || is_continued(&text[run.end..])
        };
        if secret + login > 0 && (is_password(word) || (secret > 0 && is_key(word))) && !is_part() {
            found.push(start..start + word.len());
        }
        is_first = text[..run.start].ends_with([' ', '(', '`'])
            && login + usize::from(lists.logins.has(word)) > 0;
        (secret, login, end) = (secret.saturating_sub(1), login.saturating_sub(1), run.end);
        if word.eq_ignore_ascii_case("-p") || (word == "p" && text[run.end..].starts_with(':')) {
            login = login.max(1);
        }
        for word in looks::words(word).filter(|it| it.len() > 2) {
            let is_key = word.eq_ignore_ascii_case("key") && lists.private.has(before);
            if is_key || lists.secrets.has(word) {
                secret = WITHIN;
            } else if lists.logins.has(word) {
                login = WITHIN;
            } else if LISTS.public.has(word) {
                secret = 0;
            }
            before = word;
        }
    }
}

/// As a path, a host or a call is.
fn is_continued(rest: &str) -> bool {
    rest.starts_with(['/', '('])
        || rest.strip_prefix('.').is_some_and(|it| it.starts_with(char::is_alphanumeric))
}

/// It has what the rules for passwords ask for: both cases, a digit, and a sign or more digits.
fn is_password(word: &str) -> bool {
    const SIZES: [&str; 9] = ["16", "32", "64", "86", "128", "256", "384", "512", "509"];
    let has = |test: fn(&u8) -> bool| word.as_bytes().iter().any(test);
    let is_own = |digits: &str| digits.len() >= 2 && !SIZES.contains(&digits);
    let has_number = || runs(word, |it| it.is_ascii_digit()).any(|it| is_own(&word[it]));
    let has_later_capital = || word.bytes().skip(1).any(|it| it.is_ascii_uppercase());
    let is_title = || !has_later_capital() && word.matches(['_', '-']).count() < 2;
    let is_encoded = || word.contains("%2") || word.contains("%3");
    let is_mixed =
        || has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase) && has(u8::is_ascii_digit);
    let is_numbered =
        || is_spelt_with_digits(word) || (has_number() && is_title() && !is_release(word));
    (8..=40).contains(&word.len())
        && word.starts_with(char::is_alphanumeric)
        && is_mixed()
        && if has(|it| SIGNS.contains(it)) { !is_encoded() } else { is_numbered() }
}

/// Such as `W1nterC0ming`, with a digit in the place of a letter and at least one more.
fn is_spelt_with_digits(word: &str) -> bool {
    let stands_in = |it: &[u8]| {
        it[0].is_ascii_alphabetic() && b"013457".contains(&it[1]) && it[2].is_ascii_lowercase()
    };
    word.as_bytes().windows(3).any(stands_in)
        && word.matches(char::is_numeric).count() >= 2
        && word.chars().all(char::is_alphanumeric)
}

/// Such as `Windows11`.
fn is_release(word: &str) -> bool {
    let name = word.trim_end_matches(char::is_numeric);
    word.len() - name.len() == 2 && name.chars().all(char::is_alphabetic)
}

fn is_key(word: &str) -> bool {
    let is_hex = word.bytes().all(|it| it.is_ascii_hexdigit());
    let is_unbroken =
        word.bytes().all(|it| it.is_ascii_alphanumeric()) && word.contains(char::is_numeric);
    let is_hash = is_hex && HASHES.contains(&word.len());
    word.len() >= 16 && is_unbroken && !is_hash && looks::is_opaque(word)
}
