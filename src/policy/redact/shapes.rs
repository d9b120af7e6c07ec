//! Secrets that are known by their own shape: private keys, tokens, and the logins in addresses.

use std::ops::Range;

use super::Found;
use super::lists::LISTS;
use super::looks::{self, plain_or, runs};

/// The shortest string that is taken for a token with nothing else to go by.
const SHORTEST: usize = 20;
/// What `looks::randomness` has to reach for that.
const RANDOM: usize = 8;

pub fn find(text: &str, found: &mut Found) {
    private_keys(text, found);
    let is_inside = |byte: u8| byte.is_ascii_graphic() && !b"\"'`<>".contains(&byte);
    for word in runs(text, is_inside).filter(|word| word.len() >= 8) {
        let shift = |part: Range<usize>| word.start + part.start..word.start + part.end;
        let inside = &text[word.clone()];
        found.extend(logins(inside).into_iter().chain(hook(inside)).map(shift));
        if word.len() >= SHORTEST {
            found.extend(prefixed(inside).map(shift));
            random(text, word, found);
        }
    }
}

/// One with no end has been cut short, or is only spoken of.
fn private_keys(text: &str, found: &mut Found) {
    const END: &str = "-----END ";
    let (mut done, last_end) = (0, text.rfind(END));
    for (start, begin) in text.match_indices("-----BEGIN ") {
        let label = text[start + begin.len()..].split(['-', '\n']).next().unwrap_or_default();
        if start < done || !label.contains("PRIVATE KEY") {
            continue;
        }
        let dashes =
            |at: usize| at + text[at..].bytes().take(5).take_while(|&it| it == b'-').count();
        let body = dashes(start + begin.len() + label.len());
        let end = last_end.filter(|&it| it >= body).and_then(|_| text[body..].find(END));
        done = if let Some(at) = end.map(|at| body + at + END.len()) {
            let is_label = |it: &u8| it.is_ascii_uppercase() || *it == b' ';
            dashes(at + text[at..].bytes().take_while(is_label).count())
        } else {
            let is_key = |line: &&str| line.trim().bytes().all(plain_or(b"+/=\\"));
            let lines = text[body..].split_inclusive('\n').take_while(is_key);
            body + text[body..body + lines.map(str::len).sum::<usize>()].trim_end().len()
        };
        found.extend((done > body).then_some(start..done));
    }
}

/// `scheme://user:password@`, `scheme://token@`, and Go's `user:password@tcp(`.
fn logins(word: &str) -> Found {
    if !word.contains('@') {
        return Found::new();
    }
    let starts: Vec<usize> = word.match_indices("://").map(|(at, _)| at + 3).collect();
    let ends = starts.iter().skip(1).copied().chain([word.len()]);
    let login = |(&start, end): (&usize, usize)| {
        let address = &word[start..end];
        let is_web = ["http://", "https://"].iter().any(|it| word[..start].ends_with(it));
        // Only on the web does a path have an `@` of its own.
        let first = address.find('@')?;
        let host_ends = address[first..].find(['/', '?']).filter(|_| is_web);
        let login =
            &address[..address[..host_ends.map_or(address.len(), |at| first + at)].rfind('@')?];
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let has_port =
            password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        if user.contains(['/', '[']) || (is_web && has_port) {
            None
        } else if looks::is_opaque(user) {
            Some(start..start + login.len())
        } else {
            let is_example = LISTS.names.chosen.has(password) || looks::is_stand_in(password);
            (!is_example).then(|| start + user.len() + 1..start + login.len())
        }
    };
    let bare = word.find("@tcp(").and_then(|end| Some(word[..end].find(':')? + 1..end));
    let bare = bare.filter(|it| starts.is_empty() && !looks::is_stand_in(&word[it.clone()]));
    starts.iter().zip(ends).filter_map(login).chain(bare).collect()
}

fn hook(word: &str) -> Option<Range<usize>> {
    word.contains('/').then_some(())?;
    let start = LISTS.hooks.iter().find_map(|it| Some(word.find(it.as_str())? + it.len()))?;
    let is_inside = |it: &u8| it.is_ascii_alphanumeric() || b"/_-:@".contains(it);
    let secret = start..start + word[start..].bytes().take_while(is_inside).count();
    (secret.len() >= SHORTEST && !looks::is_wordy(&word[secret.clone()])).then_some(secret)
}

fn prefixed(word: &str) -> impl Iterator<Item = Range<usize>> {
    runs(word, plain_or(b"_-.~+")).filter(|run| run.len() >= SHORTEST).filter_map(|run| {
        let token = word[run.clone()].trim_end_matches('.');
        let prefix_at = |at: usize| {
            let is_there = |it: &&String| token[at..].starts_with(it.as_str());
            Some((at, LISTS.prefixes.iter().find(is_there)?.len()))
        };
        let starts = runs(token, |it| it.is_ascii_alphanumeric()).map(|it| it.start);
        let mut known = starts.filter_map(prefix_at).take(4);
        let (at, _) = known.find(|&(at, prefix)| {
            let body = &token[at + prefix..];

            let is_capitals = body.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit());
            body.len() >= 16
                && (is_capitals || looks::is_opaque(body) || has_run_with_digit(body, 16))
        })?;
        Some(run.start + at..run.start + token.len())
    })
}

/// The path of an address is left, since the ids in it look just like tokens.
fn random(text: &str, word: Range<usize>, found: &mut Found) {
    let inside = &text[word.clone()];
    let path_end = |at: usize| inside[at..].find(['?', '#']).map_or(inside.len(), |end| at + end);
    let path = inside.find("://").map_or(0..0, |at| at..path_end(at));

    let mut last_end = None;
    for run in runs(inside, plain_or(b"+/_-")).filter(|run| !path.contains(&run.start)) {
        let (token, start) = (&inside[run.clone()], word.start + run.start);
        // Some tokens have several parts, of which only the first is long.
        let is_sequel =
            last_end == run.start.checked_sub(1) && inside[..run.start].ends_with(['.', '~']);
        let is_token = || {
            is_random(token) && !is_file_name(&inside[run.end..]) && !is_public(text, start, token)
        };
        if (is_sequel && token.len() > 4) || (token.len() >= SHORTEST && is_token()) {
            let padding = inside[run.end..].bytes().take(2).take_while(|&it| it == b'=').count();
            found.push(start..word.start + run.end + padding);
            last_end = Some(run.end);
        }
    }
}

fn is_random(token: &str) -> bool {
    let is_mixed = token.contains(char::is_uppercase) && token.contains(char::is_lowercase);
    // One case alone is usual in ids, which are shorter, and in lists of options.
    let is_unbroken = || runs(token, |it| it.is_ascii_alphanumeric()).any(|it| it.len() >= 14);
    let has_form = if is_mixed { is_unbroken() } else { has_run_with_digit(token, 30) };
    has_form && looks::randomness(token) >= RANDOM && !looks::is_path(token) && !is_alphabet(token)
}

fn has_run_with_digit(text: &str, length: usize) -> bool {
    let mut runs = runs(text, |it| it.is_ascii_alphanumeric());
    runs.any(|it| it.len() >= length && text[it].contains(char::is_numeric))
}

fn is_alphabet(token: &str) -> bool {
    2 * token.as_bytes().windows(2).filter(|pair| pair[0] + 1 == pair[1]).count() > token.len()
}

fn is_file_name(after: &str) -> bool {
    let Some(rest) = after.strip_prefix('.') else { return false };
    let letters = rest.bytes().take(6).take_while(u8::is_ascii_lowercase).count();
    (2..=4).contains(&letters) && !rest[letters..].starts_with(char::is_alphanumeric)
}

/// Its own first word, or the one before it, says that it is a digest, a public key or an id.
fn is_public(text: &str, start: usize, token: &str) -> bool {
    let before = &text[text.floor_char_boundary(start.saturating_sub(40))..start];
    let before = before.trim_end_matches([' ', '"', '\'', '`', '\\', ':', '=', ',']);
    let before =
        ["-256", "-384", "-512"].iter().find_map(|it| before.strip_suffix(it)).unwrap_or(before);
    let label = before.rsplit(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
    let own = token.split(['_', '-']).next();
    let words = [Some(label), looks::words(label).last(), own];
    words.into_iter().flatten().any(|it| LISTS.public.has(it))
}
