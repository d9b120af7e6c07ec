//! Splits a command line as the CLIs' own parsers do, so that a prompt or a flag's value is never
//! taken for a flag or a subcommand.

/// How many values a flag takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Nothing,
    One,
    /// One, unless a flag follows.
    Maybe,
    Many,
}

/// The names in each row have spaces between them.
pub type Table = [(Takes, &'static str)];

pub struct Flag<'a> {
    pub name: String,
    /// The first, if it has several.
    pub value: Option<&'a str>,
    /// As it was written, with its values.
    pub words: &'a [String],
}

#[derive(Default)]
pub struct Arguments<'a> {
    pub flags: Vec<Flag<'a>>,
    /// The first word before any `--` that belongs to no flag: a subcommand, or else a prompt.
    pub operand: Option<&'a str>,
}

pub fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

pub fn look_up(table: &Table, flag: &str) -> Option<Takes> {
    table.iter().find(|(_, names)| is_among(names, flag)).map(|(takes, _)| *takes)
}

impl<'a> Arguments<'a> {
    /// `words` are those after the program. A flag that no table has takes nothing.
    pub fn parse(mut words: &'a [String], tables: &[&Table]) -> Arguments<'a> {
        let takes = |flag: &str| {
            tables.iter().find_map(|table| look_up(table, flag)).unwrap_or(Takes::Nothing)
        };
        let mut parsed = Arguments::default();
        while let Some((word, rest)) = words.split_first().filter(|(word, _)| *word != "--") {
            let named = flags_in(word, takes);
            let plain = rest.iter().take_while(|value| !value.starts_with('-')).count();
            let values = match named.last().map(|(name, joined)| (takes(name), joined)) {
                Some((Takes::One, None)) => rest.len().min(1),
                Some((Takes::Maybe, None)) => plain.min(1),
                Some((Takes::Many, None)) => plain,
                _ => 0,
            };
            let (own, later) = words.split_at(1 + values);
            if named.is_empty() {
                parsed.operand.get_or_insert(word);
            }
            for (name, joined) in named {
                let next = own.get(1).filter(|_| takes(&name) != Takes::Nothing);
                let value = joined.or(next.map(String::as_str));
                parsed.flags.push(Flag { name, value, words: own });
            }
            words = later;
        }
        parsed
    }

    pub fn has(&self, names: &str) -> bool {
        self.flags.iter().any(|flag| is_among(names, &flag.name))
    }

    pub fn value(&self, names: &str) -> Option<&'a str> {
        self.flags.iter().rfind(|flag| is_among(names, &flag.name))?.value
    }

    /// It runs the program with one of these subcommands or flags, and so starts no session.
    pub fn is_tool(&self, subcommands: &str, flags: &str) -> bool {
        self.runs(subcommands) || self.has(flags)
    }

    pub fn runs(&self, subcommands: &str) -> bool {
        self.operand.is_some_and(|word| is_among(subcommands, word))
    }
}

/// Each with any value that is joined to it. Short flags can share a word, as in `-cp`.
fn flags_in(word: &str, takes: impl Fn(&str) -> Takes) -> Vec<(String, Option<&str>)> {
    if word.starts_with("--") {
        let (name, value) = word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b)));
        return vec![(name.to_owned(), value)];
    }
    let (letters, mut flags) = (word.strip_prefix('-').unwrap_or_default(), Vec::new());
    for (index, letter) in letters.char_indices() {
        let (name, rest) = (format!("-{letter}"), &letters[index + letter.len_utf8()..]);
        if !rest.is_empty() && (takes(&name) != Takes::Nothing || !letter.is_ascii_alphabetic()) {
            flags.push((name, Some(rest.strip_prefix('=').unwrap_or(rest))));
            break;
        }
        flags.push((name, None));
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &Table = &[(Takes::One, "-m --model"), (Takes::Maybe, "-r"), (Takes::Many, "-i")];

    fn parsed(line: &str) -> String {
        let words = shlex::split(line).unwrap();
        let parsed = Arguments::parse(&words, &[TABLE]);
        let flags = parsed.flags.iter().map(|it| format!("{}:{}", it.name, it.value.unwrap_or("")));
        Vec::from_iter(flags.chain(parsed.operand.map(String::from))).join(" ")
    }

    #[test]
    fn a_value_or_a_prompt_is_no_flag_and_no_subcommand() {
        for (line, parts) in [
            ("-m -p exec", "-m:-p exec"),
            ("--model=a=b go on", "--model:a=b go"),
            ("-r -p", "-r: -p:"),
            ("-r last go", "-r:last go"),
            ("-i a exec -p", "-i:a -p:"),
            ("-cpm x", "-c: -p: -m:x"),
            ("-mpx -m=y", "-m:px -m:y"),
            ("'- fix p'", "- :fix p"),
            ("-- -p exec", ""),
            ("-m", "-m:"),
            ("-é", "-é:"),
        ] {
            assert_eq!(parsed(line), parts, "{line}");
        }
    }
}
