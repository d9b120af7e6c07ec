//! Secrets that are known by the name before them, in code, settings, options and prose alike.

mod judge;
mod table;

use super::Found;
use super::lists::LISTS;
use super::looks::{self, plain_or, runs};
use super::value::Value;

/// How far after its name a value may start, in bytes.
const REACH: usize = 100;
const QUOTES: [char; 2] = ['"', '\''];
const SCHEMES: [&str; 6] = ["Bearer ", "Basic ", "Token ", "Bot ", "ApiKey ", "Digest "];

/// What a name says of its value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Kind {
    Vague,
    Issued,
    Chosen,
}

/// How a value is tied to its name, and so how much it has to look like a secret itself.
#[derive(Clone, Copy, PartialEq)]
enum Tie {
    /// It is only the next word.
    Beside,
    /// `name: value`, `name = value` or "name is value", where the value may be code or prose.
    Loose,
    /// The value is a literal.
    Literal,
}

pub fn find(text: &str, found: &mut Found) {
    table::find(text, found);
    let mut done = 0;
    for run in runs(text, plain_or(b"_-.")) {
        let name = text[run.clone()].trim_end_matches('.');
        let Some(kind) = kind(name).filter(|_| run.start >= done && looks::randomness(name) < 8)
        else {
            continue;
        };
        let (before, end) = (&text[..run.start], run.start + name.len());
        let name = Name { text, name, before, kind };
        if let Some(value) = name.secret_after(end) {
            let range = value.range();
            done = range.end;
            found.push(range);
        }
    }
}

fn kind(name: &str) -> Option<Kind> {
    let lists = &LISTS.names;
    let (mut kind, mut before) = (None, "");
    for word in looks::words(name).filter(|word| word.len() > 1) {
        let is_key = word.eq_ignore_ascii_case("key");
        let own = if lists.chosen.has_end_of(word) {
            Some(Kind::Chosen)
        } else if lists.issued.has_end_of(word) || (is_key && lists.private.has(before)) {
            Some(Kind::Issued)
        } else {
            lists.vague.has(word).then_some(Kind::Vague)
        };
        let is_public =
            || is_key && LISTS.public.has(before) && !before.eq_ignore_ascii_case("prod");
        if own.is_some() && !lists.unrelated.has(word) && !is_public() {
            kind = if own > kind { own } else { kind };
        } else if kind.is_some() && lists.about.has(word) {
            kind = None;
        }
        before = word;
    }
    kind
}

struct Name<'a> {
    text: &'a str,
    name: &'a str,
    before: &'a str,
    kind: Kind,
}

impl<'a> Name<'a> {
    fn is_variable(&self) -> bool {
        !self.name.rsplit('.').next().unwrap_or(self.name).contains(char::is_lowercase)
    }

    fn is_option(&self) -> bool {
        self.name.starts_with('-') && self.name.len() > 3
    }

    fn is_setting(&self) -> bool {
        self.is_variable() || self.is_option()
    }

    fn is(&self, names: &[&str]) -> bool {
        names.iter().any(|it| it.eq_ignore_ascii_case(self.name))
    }

    fn secret_after(&self, end: usize) -> Option<Value<'a>> {
        let near = &self.text[end..self.text.floor_char_boundary(end + REACH)];
        let value = |rest: &str| self.value_at(end + near.len() - rest.len());
        let judged = |(rest, tie): (&str, Tie)| Some(value(rest)).filter(|it| self.holds(it, tie));
        if self.is(&["cookie", "set-cookie"])
            && let Some(cookies) = self.cookies(end)
        {
            return Some(cookies);
        }
        if let Some(password) = self.second_argument(near).map(value)
            && (Name { kind: Kind::Chosen, ..*self }).holds(&password, Tie::Literal)
        {
            return Some(password);
        }
        let forms = [Self::assigned, Self::labelled, Self::told, Self::beside, Self::headed];
        forms.into_iter().filter_map(|form| form(self, near)).find_map(judged)
    }

    fn value_at(&self, at: usize) -> Value<'a> {
        // A letter before a quote is a kind of string, as in Python's b"…".
        let head = &self.text.as_bytes()[at..];
        let is_marked = matches!(head, [b'b' | b'r' | b'N' | b'$' | b'@', b'"' | b'\'', ..]);
        let value = Value::at(self.text, at + usize::from(is_marked));
        let start = if value.quote.is_some() { value.text } else { &self.text[at..] };
        let is_scheme =
            |it: &&str| start.get(..it.len()).is_some_and(|word| word.eq_ignore_ascii_case(it));
        match SCHEMES.into_iter().find(is_scheme) {
            Some(scheme) if value.quote.is_some() => value.from(scheme.len()),
            Some(scheme) => Value::at(self.text, at + scheme.len()),
            None => value,
        }
    }

    /// A header's cookies run to the end of its line or its quotes, and any of them may be a login.
    fn cookies(&self, end: usize) -> Option<Value<'a>> {
        self.text[end..].starts_with(": ").then_some(())?;
        let quote = ["'", "\""].into_iter().find(|it| self.before.ends_with(it)).unwrap_or("\n");
        let cookies = Value::until(self.text, end + 2, quote);
        let is_set = |it: &str| {
            it.split_once('=').is_some_and(|(_, it)| it.len() >= 8 && !looks::is_stand_in(it))
        };
        cookies.text.split(';').any(is_set).then_some(cookies)
    }

    /// After `=`, `:` or the like, in a table's next cell, or in an element.
    fn assigned<'n>(&self, near: &'n str) -> Option<(&'n str, Tie)> {
        let closed = near.trim_start_matches(['"', '\'', '`', '\\', '*', ']']);
        let is_quoted = near.starts_with(['"', '\'', '\\']);
        let spaced = closed.trim_start_matches([' ', '\t']);
        let signs = [
            "::", "==", "||=", ":=", "?=", "=>", "->", "→", ":-", "=", ":", ">", ",", "|", "│",
            "(", "||", "??",
        ];
        let sign =
            signs.into_iter().filter(|it| spaced.starts_with(it)).max_by_key(|it| it.len())?;
        let after = &spaced[sign.len()..];
        let rest = after.trim_start_matches([' ', '\t', '*']);
        let is_literal = |it: &str| it.trim_start_matches(['b', 'r', '\\']).starts_with(QUOTES);
        let is_tight = spaced.len() == closed.len() && !after.starts_with([' ', '\t']);
        let is_used = self.before.ends_with('$');
        let is_closed = || {
            self.before.ends_with(['<', ':']) && (after.contains("</") || after.len() > REACH / 2)
        };
        let is_edge = |c: char| c.is_alphabetic() || "|│".contains(c);
        let is_cell = || self.before.trim_end_matches([' ', '*', '`']).ends_with(is_edge);
        match sign {
            "::" | "==" => None,
            ">" => (is_tight && is_closed() && !after.starts_with(['<', ',', '(', '>']))
                .then_some((after, Tie::Literal)),
            "," => {
                (is_quoted && self.is_variable() && is_literal(rest)).then_some((rest, Tie::Loose))
            }
            "(" => is_literal(rest).then_some((rest, Tie::Beside)),
            "||" | "??" => (is_literal(rest) && self.is_variable()).then_some((rest, Tie::Literal)),
            "|" | "│" => is_cell().then_some((rest, Tie::Beside)),
            "=" | ":-" if is_tight => Some((after, Tie::Literal)),
            "=" if spaced.len() == closed.len() => None,
            // `pass:` is OpenSSL's. Anything else that is so tight is a host, a scope or a place in a file.
            ":" if is_tight && !is_literal(rest) && !after.starts_with(['\n', '\r', '*']) => {
                let tie = if self.name == "pass" { Tie::Literal } else { Tie::Beside };
                (!is_used).then_some((after, tie))
            }
            _ if is_literal(rest) => Some((rest, Tie::Literal)),
            _ => Some(below(rest).or_else(|| typed(rest)).unwrap_or((rest, Tie::Loose))),
        }
    }

    /// The password in `login("me", "…")`.
    fn second_argument<'n>(&self, near: &'n str) -> Option<&'n str> {
        let verb = looks::words(self.name).last()?;
        ["login", "auth"].iter().find(|it| it.eq_ignore_ascii_case(verb))?;
        let (user, rest) = near.strip_prefix('(')?.split_once(',')?;
        let rest = rest.trim_start_matches(' ');
        (!user.contains([')', '\n']) && rest.starts_with(QUOTES)).then_some(rest)
    }

    /// The name is itself a value, as in `name: DB_PASSWORD, value: …`.
    fn labelled<'n>(&self, near: &'n str) -> Option<(&'n str, Tie)> {
        let is_gap = |c: char| c.is_whitespace() || "\"'\\,-{".contains(c);
        let rest = near.trim_start_matches(is_gap);
        let labels = ["value", "Value", "ParameterValue", "default"];
        let rest = labels.iter().find_map(|it| rest.strip_prefix(it))?;
        let rest = rest.trim_start_matches(['"', '\\']);
        let is_option = near[..near.len() - rest.len()].contains("--");
        let signed = rest.trim_start_matches(' ').strip_prefix([':', '=']);
        let value = signed.or(rest.strip_prefix(' ').filter(|_| is_option))?;
        Some((value.trim_start_matches(' '), Tie::Literal))
    }

    /// "The password for the test user is …", "set the token to …".
    fn told<'n>(&self, near: &'n str) -> Option<(&'n str, Tie)> {
        let near = near.trim_start_matches(['`', '*', '"']).strip_prefix(' ')?;
        let qualifiers = ["for ", "FOR ", "of ", "on ", "(", "has ", "was "];
        let is_qualified = qualifiers.iter().any(|it| near.starts_with(it));
        let mut rest = near;
        for word in near.split(' ').take(if is_qualified { 7 } else { 1 }) {
            rest = rest[word.len()..].strip_prefix(' ').unwrap_or(&rest[word.len()..]);
            if matches!(word, "is" | "to" | "=") || word.trim_end_matches('*').ends_with(':') {
                let rest = rest.strip_prefix("now ").unwrap_or(rest).trim_start_matches('*');
                let is_quoted =
                    rest.starts_with(['`', '"', '\'']) && self.is(&["password", "passphrase"]);
                return Some((rest, if is_quoted { Tie::Literal } else { Tie::Beside }));
            } else if let Some((_, after)) = word.split_once(":\n") {
                return below(&near[near.len() - rest.len() - after.len() - 1..]);
            } else if word.ends_with(['.', ',']) || word.contains('\n') {
                break;
            }
        }
        None
    }

    /// Under a heading or a label that ends in the name.
    fn headed<'n>(&self, near: &'n str) -> Option<(&'n str, Tie)> {
        let (rest, tie) = below(near.trim_start_matches('*'))?;
        (rest.starts_with('`') || near.contains("```")).then_some((rest, tie))
    }

    /// An option's value, SQL's `PASSWORD '…'`, a line of `.netrc`, or `config set name value`.
    fn beside<'n>(&self, near: &'n str) -> Option<(&'n str, Tie)> {
        let rest =
            near.trim_start_matches('*').strip_prefix([' ', '\t'])?.trim_start_matches([' ', '\t']);
        let is_quoted = rest.starts_with(QUOTES) && rest[1..].starts_with(char::is_alphanumeric);
        let is_sql =
            is_quoted && self.is(&["password", "secret"]) && !self.before.ends_with(QUOTES);
        let is_shown =
            rest.starts_with('`') && self.is(&["password"]) && self.before.ends_with("and ");
        let setters = [" set ", "ENV ", "#define ", "setenv ", "setx "];
        let is_set = setters.iter().any(|it| self.before.ends_with(it));
        let is_literal =
            is_sql || is_shown || self.is_option() || (is_set && self.name.contains(['_', '.']));
        let is_negated = self.name.starts_with("--no-") || self.name.starts_with("--ask-");
        let is_other = rest.starts_with(['-', '>', '|', '&']) || self.before.ends_with(['$', '/']);
        let tie = if is_literal { Tie::Literal } else { Tie::Beside };
        (!is_other && !is_negated).then_some((rest, tie))
    }
}

/// A value on the next line: after a colon, in a block of YAML or in a fence.
fn below(rest: &str) -> Option<(&str, Tie)> {
    let (end, next) = rest.split_once('\n')?;
    matches!(end.trim(), "" | "|" | "|-" | ">" | ">-").then_some(())?;
    let next = next.trim_start();
    let next = if next.starts_with("```") { next.split_once('\n')?.1.trim_start() } else { next };
    let is_alone = !next.lines().next()?.trim_end().contains([' ', '=', ':']);
    is_alone.then_some((next, Tie::Beside))
}

/// The literal in `name: Type = "…"`.
fn typed(rest: &str) -> Option<(&str, Tie)> {
    let (kind, value) = rest.split_once(" = ")?;
    let is_type = kind.len() <= 20 && kind.chars().all(|c| c.is_alphabetic() || "&' ".contains(c));
    (is_type && value.starts_with(QUOTES)).then_some((value, Tie::Literal))
}
