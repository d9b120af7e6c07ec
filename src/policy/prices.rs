//! Turns tokens into dollars.

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::model::{Spend, Tariff, Usage};

/// `policy/prices.toml` says what each key is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[price]] section")]
pub struct Price {
    model: String,
    input: Rate,
    output: Rate,
    cache_write_5m: Option<Rate>,
    cache_write_1h: Option<Rate>,
    cache_read: Option<Rate>,
    fast: Option<Rate>,
    long: Option<Rate>,
    long_above: Option<u64>,
}

/// Small enough that no sum of products can overflow.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "Decimal")]
struct Rate(Decimal);

impl TryFrom<Decimal> for Rate {
    type Error = &'static str;

    fn try_from(rate: Decimal) -> Result<Rate, Self::Error> {
        let sane = (Decimal::ZERO..=Decimal::from(10_000)).contains(&rate);
        sane.then_some(Rate(rate)).ok_or("write dollars for a million tokens, from 0 to 10000")
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    web_search: Decimal,
    us_only: Decimal,
    price: Vec<Price>,
}

impl Price {
    /// In the order of `Usage::counts`.
    fn rates(&self) -> [Decimal; 5] {
        let or = |rate: Option<Rate>, hundredths| {
            rate.map_or(self.input.0 * Decimal::new(hundredths, 2), |rate| rate.0)
        };
        [
            self.input.0,
            self.output.0,
            or(self.cache_write_5m, 125),
            or(self.cache_write_1h, 200),
            or(self.cache_read, 10),
        ]
    }
}

impl Prices {
    pub fn with(added: &[Price]) -> Prices {
        let mut prices: Prices = toml::from_str(include_str!("../../policy/prices.toml"))
            .expect("the built-in prices are valid");
        prices.price.splice(
            0..0,
            added.iter().map(|price| Price { model: plain(&price.model), ..price.clone() }),
        );
        prices
    }

    fn find(&self, model: &str) -> Option<&Price> {
        let model = plain(model);
        self.price.iter().find(|price| price.model == model)
    }

    pub fn knows(&self, model: &str) -> bool {
        self.find(model).is_some()
    }

    /// The size of prompt above which this model costs more.
    pub fn long_above(&self, model: &str) -> Option<u64> {
        self.find(model)?.long_above
    }

    pub fn rates(&self, tariff: &Tariff) -> Rates {
        let price = self.find(&tariff.model);
        let dearest = |kind: usize| {
            self.price.iter().map(|price| price.rates()[kind]).max().unwrap_or_default()
        };
        let surcharges = [
            price.and_then(|price| price.fast).filter(|_| tariff.fast).map(|rate| rate.0),
            price.and_then(|price| price.long).filter(|_| tariff.long).map(|rate| rate.0),
            tariff.us_only.then_some(self.us_only),
        ];
        let factor = surcharges.into_iter().flatten().product::<Decimal>() * Decimal::new(1, 6);
        let [a, b, c, d, e] = price
            .map_or_else(|| std::array::from_fn(dearest), Price::rates)
            .map(|rate| rate * factor);
        Rates { each: [a, b, c, d, e, self.web_search], priced: price.is_some() }
    }
}

/// Dollars for one of each thing that `Usage` counts.
pub struct Rates {
    each: [Decimal; 6],
    priced: bool,
}

impl Rates {
    pub fn apply(&self, usage: Usage) -> Spend {
        let usd = usage
            .counts()
            .into_iter()
            .zip(self.each)
            .map(|(count, rate)| Decimal::from(count) * rate)
            .sum();
        Spend {
            usd,
            tokens: usage.tokens(),
            unpriced_tokens: if self.priced { 0 } else { usage.tokens() },
        }
    }
}

/// A model's name without a cloud's prefix, a date, a revision or a context size. A version that
/// is not listed stays unknown, and never takes the price of one that merely starts like it.
fn plain(model: &str) -> String {
    let model = model.trim().to_lowercase();
    let name = &model[model.find("claude-").unwrap_or(0)..];
    let name = name.split(['[', '@']).next().unwrap_or(name);
    // Copilot writes claude-sonnet-4.5.
    let name = if name.starts_with("claude-") { name.replace('.', "-") } else { name.to_owned() };
    let is_suffix = |part: &str| {
        let is_date = part.len() == 8 && part.bytes().all(|byte| byte.is_ascii_digit());
        is_date || matches!(part, "latest" | "0" | "v1" | "v2" | "v1:0" | "v2:0")
    };
    let mut parts: Vec<&str> = name.split('-').collect();
    while name.starts_with("claude-") && parts.pop_if(|part| is_suffix(part)).is_some() {}
    parts.join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(model: &str) -> Spend {
        let tariff = Tariff { model: model.into(), ..Tariff::default() };
        Prices::with(&[]).rates(&tariff).apply(Usage::of([1, 10, 100, 1000, 10_000, 0]))
    }

    #[test]
    fn knows_a_model_under_its_dated_and_cloud_names() {
        assert_eq!(cost("claude-sonnet-4").usd, "0.009528".parse().unwrap());
        for name in [
            "claude-sonnet-4-0",
            "claude-sonnet-4-20250514",
            "us.anthropic.claude-sonnet-4-20250514-v1:0",
            "claude-sonnet-4@20250514",
            "Claude-Sonnet-4[1m]",
        ] {
            assert_eq!(cost(name), cost("claude-sonnet-4"), "{name}");
        }
    }

    #[test]
    fn an_unknown_model_costs_as_much_as_the_dearest() {
        for name in ["claude-haiku-4-9", "gpt-x", ""] {
            assert_eq!(
                cost(name),
                Spend { unpriced_tokens: 11_111, ..cost("claude-opus-4-1") },
                "{name}"
            );
        }
    }
}
