//! A quantity in any unit, as OpenFleet writes budgets and spend: `20 USD`, `500000 tokens`.

use std::str::FromStr;

use derive_more::Display;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::budget;
use crate::model::{Budget, Spend, dollars};

const USD: &str = "USD";
const TOKENS: &str = "tokens";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[display("{} {unit}", value.normalize())]
pub struct Amount {
    pub value: Decimal,
    pub unit: String,
}

impl Amount {
    /// In tokens if that is the unit of `budget`, and otherwise in dollars.
    pub fn of(spend: Spend, budget: Option<&Amount>) -> Amount {
        match budget {
            Some(budget) if budget.unit == TOKENS => Budget::Tokens(spend.tokens).into(),
            _ => Budget::Usd(spend.usd).into(),
        }
    }

    /// Zero, in dollars unless this spend has cost none.
    pub fn least_of(spend: Spend) -> Amount {
        if spend.usd.is_zero() { Budget::Tokens(0) } else { Budget::Usd(Decimal::ZERO) }.into()
    }

    /// As a person types a budget. A slip in dollars or tokens must not pass for some other unit,
    /// in which nothing would be enforced.
    pub fn typed(text: &str) -> Result<Amount, String> {
        let complaint = match text.parse::<Budget>() {
            Ok(budget) => return Ok(budget.into()),
            Err(complaint) => complaint,
        };
        let is_slip = |amount: &Amount| {
            let is_ours = |word| format!("1 {word}").parse::<Budget>().is_ok();
            amount.unit.starts_with(|c: char| c.is_ascii_digit())
                || amount.unit.split_whitespace().any(is_ours)
                || budget::number(budget::split(text).1) != Some(amount.value)
        };
        let amount = text.parse().ok().filter(|amount| !is_slip(amount)).ok_or(complaint)?;
        budget::refuse_points_as_commas(text).map(|()| amount)
    }

    /// Whether the meter can count in its unit.
    pub fn is_metered(&self) -> bool {
        [USD, TOKENS].contains(&self.unit.as_str())
    }

    /// By how much it exceeds an earlier total. One in another unit counts as nothing.
    pub fn beyond(&self, earlier: Option<&Amount>) -> Amount {
        let earlier = earlier.filter(|earlier| earlier.unit == self.unit);
        let more = self.value - earlier.map_or(Decimal::ZERO, |earlier| earlier.value);
        self.with(more.max(Decimal::ZERO))
    }

    /// Another quantity in the same unit.
    pub fn with(&self, value: Decimal) -> Amount {
        Amount { value, unit: self.unit.clone() }
    }

    pub fn rounded(&self) -> String {
        match (self.unit.as_str(), u64::try_from(self.value)) {
            (USD, _) => format!("{} {USD}", dollars(self.value)),
            (TOKENS, Ok(count)) => format!("{} {TOKENS}", crate::model::text::number(count)),
            _ => self.to_string(),
        }
    }
}

impl From<Budget> for Amount {
    fn from(budget: Budget) -> Amount {
        match budget {
            Budget::Usd(value) => Amount { value, unit: USD.into() },
            Budget::Tokens(tokens) => Amount { value: tokens.into(), unit: TOKENS.into() },
        }
    }
}

/// As OpenFleet's files hold it.
impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Amount, String> {
        let other = || {
            let (number, unit) = text.trim().split_once(char::is_whitespace)?;
            let (value, unit) = (Decimal::from_str(number).ok()?, unit.trim());
            // A currency code has no letter case; an asset id does.
            let unit = if unit.len() == 3 { unit.to_uppercase() } else { unit.to_owned() };
            number.starts_with(|c: char| c.is_ascii_digit()).then_some(Amount { value, unit })
        };
        Budget::try_from(text.to_owned())
            .map(Amount::from)
            .or_else(|complaint| other().ok_or(complaint))
    }
}

/// A budget, and how much of it is spent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    pub budget: Amount,
    pub spent: Decimal,
    /// For hosts that are out of reach, and may be spending it.
    pub set_aside: Decimal,
}

impl Gauge {
    pub fn new(budget: Budget, spend: Spend) -> Gauge {
        let budget = Amount::from(budget);
        Gauge { spent: Amount::of(spend, Some(&budget)).value, budget, set_aside: Decimal::ZERO }
    }

    /// Whether this much of the budget, in percent, is spent.
    pub fn is_reached(&self, percent: u32) -> bool {
        self.spent >= self.mark(percent)
    }

    fn mark(&self, percent: u32) -> Decimal {
        let mark = self.budget.value.saturating_mul(Decimal::new(percent.into(), 2));
        if percent < 100 { mark } else { mark.saturating_sub(self.set_aside) }
    }

    /// What is left until then, if the meter can count in its unit.
    pub fn short_of(&self, percent: u32) -> Option<Budget> {
        let left = self.mark(percent).saturating_sub(self.spent);
        match self.budget.unit.as_str() {
            USD => Some(Budget::Usd(left)),
            TOKENS => Some(Budget::Tokens(left.ceil().try_into().unwrap_or(u64::MAX))),
            _ => None,
        }
    }

    /// How much of it is spent, in percent.
    pub fn percent(&self) -> u32 {
        let share = self.spent.checked_div(self.budget.value).unwrap_or(Decimal::ONE);
        share.saturating_mul(Decimal::ONE_HUNDRED).try_into().unwrap_or(u32::MAX)
    }

    pub fn used(&self) -> String {
        self.budget.with(self.spent).rounded()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_each_unit_in_one_way() {
        for (typed, written) in [
            ("20.50 usd", "20.5 USD"),
            ("$20", "20 USD"),
            ("5M Tokens", "5000000 tokens"),
            (" 3  eur", "3 EUR"),
            ("0.1 eip155:1/erc20:0xAb", "0.1 eip155:1/erc20:0xAb"),
        ] {
            assert_eq!(typed.parse::<Amount>().unwrap().to_string(), written);
        }
        for typed in ["20", "-1 EUR", "EUR 3", "2,50 USD", "0,500 USD", ""] {
            assert!(typed.parse::<Amount>().is_err(), "{typed}");
        }
    }

    #[test]
    fn a_slip_in_a_typed_budget_is_no_other_unit() {
        for typed in [
            "1 000 USD",
            "5 million tokens",
            "20 US dollars",
            "1.5 Tokens",
            "0_5 USD",
            "0_5 EUR",
            "2.500 USD",
            "2.500 EUR",
        ] {
            assert!(Amount::typed(typed).is_err(), "{typed}");
        }
        for typed in ["3 EUR", "2 gpu hours", "0.1 eip155:1/erc20:0xAb", "2.5 USD"] {
            assert_eq!(Amount::typed(typed).unwrap().to_string(), typed);
        }
        assert_eq!("2.500 USD".parse(), Amount::typed("2.5 USD"));
    }
}
