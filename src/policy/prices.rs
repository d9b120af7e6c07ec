//! Turns tokens into dollars.

use std::collections::BTreeMap;

use jiff::civil::Date;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::model::{Spend, Tariff, Usage};

/// `docs/spend.md` says what each key is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[price]] section")]
pub struct Price {
    model: String,
    input: Rate,
    output: Rate,
    cache_write_5m: Option<Rate>,
    cache_write_1h: Option<Rate>,
    cache_read: Option<Rate>,
    long_above: Option<u64>,
    // The rest are factors.
    long: Option<Rate>,
    long_output: Option<Rate>,
    fast: Option<Rate>,
    tiers: Option<BTreeMap<String, Rate>>,
    regional: Option<Rate>,
    gov_cloud: Option<Rate>,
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
    unpriced: String,
    /// How the names start that `plain` tidies.
    family: String,
    price: Vec<Price>,
    /// The rates for a model with no price.
    #[serde(skip)]
    dearest: [Decimal; 5],
}

impl Price {
    /// In the order of `Usage::counts`.
    fn rates(&self) -> [Decimal; 5] {
        let or = |rate: Option<Rate>, hundredths| {
            rate.map_or(self.input.0 * Decimal::new(hundredths, 2), |rate| rate.0)
        };
        let (write_5m, write_1h) = (or(self.cache_write_5m, 125), or(self.cache_write_1h, 200));
        [self.input.0, self.output.0, write_5m, write_1h, or(self.cache_read, 10)]
    }

    /// The same, with what the size of the prompt, the tier and the endpoint add.
    fn rates_for(&self, tariff: &Tariff) -> [Decimal; 5] {
        let tier = tariff.tier.as_ref().and_then(|tier| self.tiers.as_ref()?.get(tier).copied());
        let endpoint = match bedrock(&tariff.model.to_lowercase()) {
            None | Some(("global", _)) => None,
            Some(("us-gov", _)) => self.gov_cloud.or(self.regional),
            Some(_) => self.regional,
        };
        let tier = self.fast.filter(|_| tariff.fast).or(tier);
        let factor = |long: Option<Rate>| {
            let all = [long.filter(|_| tariff.long), tier, endpoint];
            all.into_iter().flatten().map(|rate| rate.0).product::<Decimal>()
        };
        let (prompt, output) = (factor(self.long), factor(self.long_output.or(self.long)));
        let [a, b, c, d, e] = self.rates();
        [a * prompt, b * output, c * prompt, d * prompt, e * prompt]
    }
}

impl Prices {
    pub fn with(added: &[Price]) -> Prices {
        let mut prices: Prices = toml::from_str(include_str!("../../policy/prices.toml"))
            .expect("the built-in prices are valid");
        let models = || added.iter().chain(prices.find(&prices.unpriced));
        prices.dearest = std::array::from_fn(|kind| {
            models().map(|price| price.rates()[kind]).max().unwrap_or_default()
        });
        let own = |price: &Price| Price { model: prices.plain(&price.model), ..price.clone() };
        prices.price.splice(0..0, Vec::from_iter(added.iter().map(own)));
        prices
    }

    fn find(&self, model: &str) -> Option<&Price> {
        let named = |name: &str| self.price.iter().find(|price| price.model == name);
        let model = self.plain(model);
        named(&model).or_else(|| named(bare(&model)))
    }

    /// A name of `family` without a cloud's prefix, a date, a revision or a context size. A version
    /// that is not listed stays unknown, and never takes the price of one that starts like it.
    fn plain(&self, model: &str) -> String {
        let model = model.trim().to_lowercase();
        let name = &model[model.find(&self.family).unwrap_or(0)..];
        let name = name.split(['[', '@']).next().unwrap_or(name);
        // Some CLIs write a version as 4.5.
        let name =
            if name.starts_with(&self.family) { name.replace('.', "-") } else { name.to_owned() };
        let is_suffix = |part: &str| {
            let is_date = part.len() == 8 && part.bytes().all(|byte| byte.is_ascii_digit());
            is_date || matches!(part, "latest" | "0" | "v1" | "v2" | "v1:0" | "v2:0")
        };
        let mut parts: Vec<&str> = name.split('-').collect();
        while name.starts_with(&self.family) && parts.pop_if(|part| is_suffix(part)).is_some() {}
        parts.join("-")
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
        let factor = if tariff.us_only { self.us_only } else { Decimal::ONE } * Decimal::new(1, 6);
        let [a, b, c, d, e] =
            price.map_or(self.dearest, |price| price.rates_for(tariff)).map(|rate| rate * factor);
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
        let counts = usage.counts().map(Decimal::from);
        let usd = counts.into_iter().zip(self.each).map(|(count, rate)| count * rate).sum();
        let tokens = usage.tokens();
        Spend { usd, tokens, unpriced_tokens: if self.priced { 0 } else { tokens } }
    }
}

/// Any other maker's, without a gateway's or Bedrock's prefix or the date of a snapshot.
fn bare(model: &str) -> &str {
    let name = bedrock(model).map_or(model, |(_, name)| name);
    let name = name.rsplit('/').next().unwrap_or(name);
    let parts = name.split_at_checked(name.len().saturating_sub("-2025-08-07".len()));
    let is_date = |end: &str| end.strip_prefix('-').is_some_and(|it| it.parse::<Date>().is_ok());
    parts.filter(|(_, end)| is_date(end)).map_or(name, |(name, _)| name)
}

/// The two ends of a Bedrock id, `REGION.MAKER.NAME`, which may end an ARN. One with no region is
/// served in the region that is called.
fn bedrock(model: &str) -> Option<(&str, &str)> {
    let id = model.rsplit('/').next()?;
    let (region, name) = id.split_once("anthropic.").or_else(|| id.split_once("openai."))?;
    Some((region.trim_end_matches('.'), name))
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

    /// For a million tokens of input, and of output.
    fn rates(added: &str, tariff: Tariff) -> String {
        let added = Vec::from_iter((!added.is_empty()).then(|| toml::from_str(added).unwrap()));
        let rates = Prices::with(&added).rates(&tariff);
        let [input, output] = [[1_000_000, 0, 0, 0, 0, 0], [0, 1_000_000, 0, 0, 0, 0]]
            .map(|counts| rates.apply(Usage::of(counts)).usd.normalize());
        format!("{input} {output}")
    }

    fn of(model: &str) -> Tariff {
        Tariff { model: model.into(), ..Tariff::default() }
    }

    #[test]
    fn a_long_prompt_and_a_tier_each_have_their_factor() {
        assert_eq!(rates("", of("gpt-5.5")), "5 30");
        assert_eq!(rates("", Tariff { long: true, ..of("gpt-5.5") }), "10 45");
        assert_eq!(rates("", Tariff { fast: true, ..of("gpt-5.5") }), "12.5 75");
        assert_eq!(rates("", Tariff { tier: Some("flex".into()), ..of("gpt-5.5") }), "2.5 15");
        assert_eq!(rates("", Tariff { long: true, fast: true, ..of("gpt-6.3-astra") }), "32 120");
        assert_eq!(rates("", Tariff { long: true, ..of("gemini-2.5-pro") }), "2.5 15");
        assert_eq!(rates("", Tariff { long: true, ..of("claude-haiku-5-5") }), "0.5 2.5");
    }

    #[test]
    fn bedrock_costs_more_in_a_region_and_a_snapshot_what_its_model_does() {
        for (model, expected) in [
            ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", "3 15"),
            ("eu.anthropic.claude-sonnet-4-5-20250929-v1:0", "3.3 16.5"),
            ("us-gov.anthropic.claude-sonnet-4-5-20250929-v1:0", "3.6 18"),
            (
                "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-5-5",
                "4.4 22",
            ),
            ("anthropic/claude-opus-5-5", "4 20"),
            ("openai.gpt-5.5", "5.5 33"),
            ("global.openai.gpt-5.5", "5 30"),
            ("openai/gpt-5.5-2026-04-23", "5 30"),
            ("gpt-4o-2024-08-06", "2.5 10"),
            ("gpt-4o-2024-05-13", "5 15"),
        ] {
            assert_eq!(rates("", of(model)), expected, "{model}");
        }
    }

    #[test]
    fn a_price_of_ones_own_is_the_whole_price() {
        let own =
            "model = 'claude-opus-5-5'\ninput = 20\noutput = 2\nlong = 3\nlong_above = 9\nfast = 5";
        assert_eq!(rates(own, of("us.anthropic.claude-opus-5-5")), "20 2");
        assert_eq!(
            rates(own, Tariff { long: true, fast: true, ..of("claude-opus-5-5") }),
            "300 30"
        );
        assert_eq!(rates(own, of("unheard-of")), "20 75");
        let gateway = "model = 'openai/gpt-5.5'\ninput = 1\noutput = 2";
        assert_eq!(rates(gateway, of("openai/gpt-5.5")), "1 2");
        assert_eq!(rates(gateway, of("gpt-5.5")), "5 30");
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
