//! Reads what someone wrote as the answer to a dialog.

use crate::model::{Choice, Form, Part, text};

/// Words with which nobody begins a refusal.
const ASSENT: &str = "ok okay sure yeah yep yup go proceed lgtm approved allowed fine good accept";

/// One argument for each of several questions; or a single one, in which lines or semicolons
/// separate them. It may hold fewer answers than there are questions, but never more.
pub fn read(
    form: Form,
    parts: &[Part],
    words: &[String],
    as_text: bool,
) -> Result<Vec<Choice>, String> {
    let joined = words.join(" ");
    let written: Vec<&str> = match words {
        _ if parts.len() == 1 => vec![&joined],
        [one] if one.trim().contains('\n') => one.lines().filter(|line| !is_blank(line)).collect(),
        [one] => one.split(';').filter(|piece| !is_blank(piece)).collect(),
        several => several.iter().map(String::as_str).collect(),
    };
    if written.len() > parts.len() {
        return Err(format!(
            "there are {} questions and {} answers; put quotes around an answer of several words",
            parts.len(),
            written.len()
        ));
    }
    if written.is_empty() || written.iter().any(|each| is_blank(each)) {
        return Err("the answer is empty".into());
    }
    let choose = |(part, written): (&Part, &str)| match form {
        _ if as_text => Ok(free(written)),
        Form::Permission | Form::Plan => approval(part, written.trim()),
        Form::Questions | Form::Text => question(part, written.trim()),
    };
    parts.iter().zip(written).map(choose).collect()
}

/// Which option of a list in prose this is, if it is one. `signs` are those of the agent's own list.
pub fn listed(labels: &[String], signs: &[&str], written: &str) -> Result<Option<usize>, String> {
    let part = Part { options: labels.to_vec(), ..Part::default() };
    let bare = written.trim().trim_end_matches(['.', ')', '!']);
    let bare = ["option ", "Option "].iter().find_map(|it| bare.strip_prefix(it)).unwrap_or(bare);
    let signed = || signs.iter().position(|sign| sign.eq_ignore_ascii_case(bare));
    match option(&part, written).or_else(|| option(&part, bare)).or_else(signed) {
        None if !signs.is_empty() && bare.len() == 1 && bare.parse::<u8>().is_ok() => {
            Err(no_such(&part, bare))
        }
        pick => Ok(pick),
    }
}

fn is_blank(written: &str) -> bool {
    text::squeezed(written).is_empty()
}

pub fn free(written: &str) -> Choice {
    Choice { picks: Vec::new(), text: Some(written.trim().to_owned()) }
}

/// Only a bare yes approves. One with more to it must not turn into a refusal either.
fn approval(part: &Part, written: &str) -> Result<Choice, String> {
    let lower = written.to_lowercase();
    let first = lower.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
    let is_yes = |word| ["1", "y", "yes", "allow", "approve"].contains(&word);
    match lower.trim_end_matches(['.', '!']) {
        word if is_yes(word) => Ok(Choice::of(0)),
        "2" | "n" | "no" | "deny" | "reject" => Ok(Choice::of(1)),
        word if word.parse::<u64>().is_ok() => Err(no_such(part, written)),
        word if is_yes(first) || ASSENT.split(' ').any(|it| it == first) || word == "do it" => {
            Err("to approve, answer with the one word yes; other text refuses, as the reason"
                .into())
        }
        _ => Ok(free(written)),
    }
}

fn question(part: &Part, written: &str) -> Result<Choice, String> {
    if let Some(pick) = option(part, written) {
        return Ok(Choice::of(pick));
    }
    let is_digit = |word: &str| word.len() == 1 && word.parse::<u8>().is_ok();
    let digits: Vec<&str> = written.split([',', ' ']).filter(|word| !word.is_empty()).collect();
    let all_digits = digits.iter().all(|word| is_digit(word));
    if !part.multi {
        return match digits.len() {
            2.. if all_digits => Err("this question takes only one of its options".into()),
            1 if all_digits => Err(no_such(part, written)),
            _ => Ok(free(written)),
        };
    }
    let pieces = if all_digits { digits } else { written.splitn(64, ',').collect() };
    let (mut picks, mut stray, mut rest) = (Vec::new(), None, &pieces[..]);
    while let [first, ..] = rest {
        // A label can hold commas of its own.
        let mut runs = (1..=rest.len().min(8)).rev();
        let found = runs.find_map(|run| Some((option(part, &rest[..run].join(","))?, run)));
        picks.extend(found.map(|(pick, _)| pick));
        stray = stray.or(Some(first).filter(|piece| found.is_none() && !is_blank(piece)));
        rest = &rest[found.map_or(1, |(_, run)| run)..];
    }
    picks.sort_unstable();
    picks.dedup();
    match stray {
        Some(stray) if all_digits || !picks.is_empty() => Err(no_such(part, stray.trim())),
        _ if picks.is_empty() => Ok(free(written)),
        _ => Ok(Choice { picks, text: None }),
    }
}

/// A label outranks a number, since a label can be one.
fn option(part: &Part, written: &str) -> Option<usize> {
    let plain = |label: &str| text::squeezed(label).to_lowercase().replace("(recommended)", "");
    let (written, wanted) = (written.trim(), plain(written));
    let exact = part.options.iter().position(|label| label == written);
    let loose = || part.options.iter().position(|label| plain(label) == wanted);
    let numbered = || written.parse::<usize>().ok()?.checked_sub(1);
    exact.or_else(loose).or_else(numbered).filter(|&pick| pick < part.options.len())
}

fn no_such(part: &Part, written: &str) -> String {
    let options = part.options.iter().zip(1..).map(|(label, number)| format!("{number}. {label}"));
    let options = options.collect::<Vec<_>>().join("; ");
    format!("{:?} is not one of the options: {options}", text::clip(written, 60))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(options: &[&str], multi: bool) -> Part {
        Part {
            options: options.iter().map(|&label| label.into()).collect(),
            multi,
            ..Part::default()
        }
    }

    fn one(form: Form, part: Part, written: &str) -> Result<Choice, String> {
        read(form, &[part], &[written.into()], false).map(|mut choices| choices.remove(0))
    }

    #[test]
    fn an_option_goes_by_its_label_before_its_number() {
        let answer = |written| {
            one(Form::Questions, part(&["3", "SQLite (Recommended)", "Postgres"], false), written)
        };
        for (written, pick) in [("3", 0), ("1", 0), (" sqlite\r\n", 1), ("2", 1), ("POSTGRES", 2)] {
            assert_eq!(answer(written), Ok(Choice::of(pick)), "{written}");
        }
        assert_eq!(answer("8080"), Ok(free("8080")));
        assert_eq!(answer("Postgres; but later"), Ok(free("Postgres; but later")));
        assert!(["4", "0", "1,2", " ", "\u{200b}"].map(answer).iter().all(Result::is_err));
    }

    #[test]
    fn several_options_are_a_list() {
        let answer =
            |written| one(Form::Questions, part(&["Auth", "Cache, fast", "Logs"], true), written);
        for written in ["2,3", "3 2", "logs, cache, fast", "2, Logs, 2,"] {
            assert_eq!(answer(written).unwrap().picks, [1, 2], "{written}");
        }
        assert_eq!(answer("none, thanks"), Ok(free("none, thanks")));
        assert!(answer("Auth, Lgos").unwrap_err().contains("\"Lgos\" is not one of"));
        assert!(answer("1 7").is_err());
    }

    #[test]
    fn only_a_bare_yes_approves() {
        let answer = |written| one(Form::Permission, part(&["Yes", "No"], false), written);
        assert!(["1", "Y", "yes.", "Approve"].map(answer).iter().flatten().all(Choice::approves));
        assert_eq!(answer("No"), Ok(Choice::of(1)));
        assert_eq!(answer("continue"), Ok(free("continue")));
        assert!(
            ["yes, but not prod", "ok", "Go ahead", "3"].map(answer).iter().all(Result::is_err)
        );
    }

    #[test]
    fn several_questions_take_an_answer_each() {
        let parts = [part(&["A", "B"], false), part(&["C", "D"], false)];
        let answer = |words: &[&str]| {
            let words: Vec<String> = words.iter().map(|&word| word.into()).collect();
            read(Form::Questions, &parts, &words, false)
        };
        for words in [&["b", "1"][..], &["B; C"], &["2\r\n\r\nc\r\n"]] {
            assert_eq!(answer(words), Ok(vec![Choice::of(1), Choice::of(0)]));
        }
        assert!(answer(&["use", "both", "please"]).is_err());
    }
}
