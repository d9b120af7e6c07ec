//! An amount of money or tokens, as people write it: `20 USD`, `$20`, `5,000,000 tokens`.

use std::str::FromStr;

use derive_more::Display;
use rust_decimal::Decimal;
use serde::Deserialize;
use serde_with::SerializeDisplay;

use crate::model::Spend;

#[derive(
    Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, Deserialize,
)]
#[serde(try_from = "String")]
pub enum Budget {
    #[display("{} USD", _0.normalize())]
    Usd(Decimal),
    #[display("{_0} tokens")]
    Tokens(u64),
}

impl Budget {
    /// What is left of it.
    pub fn less(self, spend: Spend) -> Budget {
        match self {
            Budget::Usd(usd) => Budget::Usd((usd - spend.usd).max(Decimal::ZERO)),
            Budget::Tokens(tokens) => Budget::Tokens(tokens.saturating_sub(spend.tokens)),
        }
    }
}

/// As a person has just typed it, and can type it again.
impl FromStr for Budget {
    type Err = String;

    fn from_str(text: &str) -> Result<Budget, String> {
        let budget = Budget::try_from(text.to_owned())?;
        refuse_points_as_commas(text).map(|()| budget)
    }
}

/// As a file holds it, where a point is always a decimal point.
impl TryFrom<String> for Budget {
    type Error = String;

    fn try_from(text: String) -> Result<Budget, String> {
        if super::reserve::before_percent(&text).is_some() {
            return Err(format!(
                r#"{text:?} is not a budget; write an amount like "20 USD", or to stop at 80% of a subscription, --keep 20% (`keep` in a policy)"#
            ));
        }
        let (before, digits, after) = split(&text);
        if !is_grouped(digits) {
            return Err(format!(
                r#"{text:?} is not a budget: a comma or an underscore may only group thousands; write a decimal with a point, like "20 USD", "0.50 USD" or "1,500 USD""#
            ));
        }
        let budget = number(digits).and_then(|amount| in_unit(amount, before, after));
        budget.ok_or_else(|| {
            format!(r#"{text:?} is not a budget; write an amount and a unit, like "20 USD", "$2.50" or "5000000 tokens""#)
        })
    }
}

/// Around its first number.
pub(super) fn split(text: &str) -> (&str, &str, &str) {
    let is_numeral = |c: char| c.is_ascii_digit() || ".,_".contains(c);
    let (before, rest) = text.split_at(text.find(is_numeral).unwrap_or(0));
    let (digits, after) = rest.split_at(rest.find(|c| !is_numeral(c)).unwrap_or(rest.len()));
    (before, digits, after)
}

fn in_unit(amount: Decimal, before: &str, after: &str) -> Option<Budget> {
    let [before, after] =
        [before, after].map(|part| part.split_whitespace().collect::<String>().to_lowercase());
    let scale = match (before.as_str(), after.as_str()) {
        ("", "$" | "usd" | "$usd" | "us$" | "dollar" | "dollars")
        | ("$" | "usd" | "$usd" | "us$" | "dollar" | "dollars", "")
        | ("$", "usd") => return Some(Budget::Usd(amount)),
        ("", "token" | "tokens") | ("token" | "tokens", "") => 1,
        ("", "ktokens") => 1_000,
        ("", "mtokens") => 1_000_000,
        _ => return None,
    };
    let tokens = amount.checked_mul(scale.into()).filter(Decimal::is_integer)?;
    tokens.try_into().ok().map(Budget::Tokens)
}

/// `2,50` and `0,500` have a decimal comma, and would read as 250 and 500.
fn is_grouped(digits: &str) -> bool {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let groups: Vec<&str> = whole.split([',', '_']).collect();
    let in_threes = groups[1..].iter().all(|group| group.len() == 3);
    !fraction.contains([',', '_']) && (groups.len() == 1 || can_lead(groups[0]) && in_threes)
}

/// Whether thousands could follow these digits.
fn can_lead(digits: &str) -> bool {
    (1..=3).contains(&digits.len()) && !digits.starts_with('0')
}

pub(super) fn number(digits: &str) -> Option<Decimal> {
    is_grouped(digits).then(|| digits.replace([',', '_'], "").parse().ok())?
}

/// Much of the world writes two and a half thousand as `2.500`.
pub(super) fn refuse_points_as_commas(text: &str) -> Result<(), String> {
    match split(text).1.split_once('.') {
        Some((whole, rest)) if can_lead(whole) && rest.len() == 3 && rest.ends_with("00") => {
            let decimal = format!("{whole}.{}", &rest[..1]);
            let decimal = decimal.trim_end_matches(".0");
            Err(format!("{text:?} could mean two things; write {decimal} or {whole}{rest}"))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_amounts_as_people_write_them() {
        for text in ["20 USD", "20 usd", "$20", "20$", " USD 20.00 ", "20usd", "$ 20"] {
            assert_eq!(text.parse(), Ok(Budget::Usd(20.into())), "{text}");
        }
        for text in ["5000000 tokens", "5,000,000 Tokens", "5M tokens", "5_000k tokens"] {
            assert_eq!(text.parse(), Ok(Budget::Tokens(5_000_000)), "{text}");
        }
    }

    #[test]
    fn reads_thousands_and_small_change() {
        for (text, usd) in
            [("$1,500.25", "1500.25"), ("0.500 USD", "0.5"), ("$.5", "0.5"), ("$1.125", "1.125")]
        {
            assert_eq!(text.parse(), Ok(Budget::Usd(usd.parse().unwrap())), "{text}");
        }
    }

    #[test]
    fn refuses_an_amount_that_could_mean_two_things() {
        for text in ["20", "-5 USD", "20 EUR", "1.5 tokens", "USD", "1 000 USD", "m 5 tokens"] {
            assert!(text.parse::<Budget>().is_err(), "{text}");
        }
        for digits in ["0,500", "00,500", ",500", "1234,567", "2,50", "1.000,50", "0_5", "5,"] {
            for text in [format!("{digits} USD"), format!("{digits}M tokens")] {
                let complaint = Budget::try_from(text.clone()).unwrap_err();
                assert!(complaint.contains("write a decimal with a point"), "{text}: {complaint}");
            }
        }
    }

    #[test]
    fn a_point_that_may_group_thousands_is_refused_when_typed_and_kept_in_a_file() {
        assert!("2.500 USD".parse::<Budget>().unwrap_err().ends_with("write 2.5 or 2500"));
        assert!("500.000 tokens".parse::<Budget>().unwrap_err().ends_with("write 500 or 500000"));
        assert_eq!(Budget::try_from("2.500 USD".to_owned()), "2.5 USD".parse());
    }
}
