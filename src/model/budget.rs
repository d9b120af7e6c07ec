//! An amount of money or tokens, as people write it: `20 USD`, `$20`, `5,000,000 tokens`.

use std::fmt;
use std::str::FromStr;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::Spend;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Budget {
    Usd(Decimal),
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

impl FromStr for Budget {
    type Err = String;

    fn from_str(text: &str) -> Result<Budget, String> {
        parse(&text.trim().to_lowercase()).ok_or_else(|| {
            format!(r#"{text:?} is not a budget; write an amount and a unit, like "20 USD", "$2.50" or "5000000 tokens""#)
        })
    }
}

fn parse(text: &str) -> Option<Budget> {
    let is_numeral = |c: char| c.is_ascii_digit() || ".,_".contains(c);
    let (before, rest) = text.split_at(text.find(is_numeral)?);
    let (digits, after) = rest.split_at(rest.find(|c| !is_numeral(c)).unwrap_or(rest.len()));
    let amount = number(digits)?;
    let unit: String = before.chars().chain(after.chars()).filter(|c| !c.is_whitespace()).collect();
    let scale = match unit.as_str() {
        "$" | "usd" | "$usd" | "us$" | "dollar" | "dollars" => return Some(Budget::Usd(amount)),
        "token" | "tokens" => 1,
        "ktokens" => 1_000,
        "mtokens" => 1_000_000,
        _ => return None,
    };
    let tokens = amount.checked_mul(scale.into()).filter(Decimal::is_integer)?;
    tokens.try_into().ok().map(Budget::Tokens)
}

/// A comma must group thousands: `2,50` could mean either 2.5 or 250.
fn number(digits: &str) -> Option<Decimal> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let grouped = whole.split(',').skip(1).all(|group| group.len() == 3) && !fraction.contains(',');
    grouped.then(|| digits.replace([',', '_'], "").parse().ok())?
}

impl TryFrom<String> for Budget {
    type Error = String;

    fn try_from(text: String) -> Result<Budget, String> {
        text.parse()
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Budget::Usd(usd) => write!(f, "{} USD", usd.normalize()),
            Budget::Tokens(tokens) => write!(f, "{tokens} tokens"),
        }
    }
}

impl From<Budget> for String {
    fn from(budget: Budget) -> String {
        budget.to_string()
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
    fn refuses_an_amount_that_could_mean_two_things() {
        for text in ["20", "2,50 USD", "-5 USD", "20 EUR", "1.5 tokens", "1.000,50 USD", "USD"] {
            assert!(text.parse::<Budget>().is_err(), "{text}");
        }
    }
}
