use std::{fmt, str::FromStr};

use alloy::primitives::U256;
use num_bigint::BigUint;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

/// Room for the 78 digits of a `uint256` on either side of the point.
const MAX_TEXT_LEN: usize = 160;

const EXPECTED: &str = r#"must be plain digits with an optional fraction, such as "1000" or "0.5""#;
const NOT_TEXT: &str = r#"must be a string in display units, such as "100", never a JSON number"#;

/// An exact decimal amount. Nothing about it is ever rounded.
///
/// Its text has no leading or trailing zeros, which is the form that receipts sign.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Quantity {
    /// The amount is `digits / 10^scale`, with the smallest `scale` that fits.
    digits: BigUint,
    scale: u32,
}

impl Quantity {
    pub fn from_base_units(base_units: U256, decimals: u8) -> Self {
        Self::new(big(base_units), decimals.into())
    }

    fn new(mut digits: BigUint, mut scale: u32) -> Self {
        while scale > 0 && &digits % 10u8 == BigUint::ZERO {
            (digits, scale) = (digits / 10u8, scale - 1);
        }
        Self { digits, scale }
    }

    /// `None` if the amount is finer than the token, or too large.
    pub fn to_base_units(&self, decimals: u8) -> Option<U256> {
        let base_units = &self.digits * ten_to(u32::from(decimals).checked_sub(self.scale)?);
        U256::try_from_le_slice(&base_units.to_bytes_le())
    }

    pub fn times(&self, other: &Self) -> Self {
        Self::new(&self.digits * &other.digits, self.scale + other.scale)
    }

    pub fn is_zero(&self) -> bool {
        self.digits == BigUint::ZERO
    }

    /// Whether `base_units` of a token with `decimals` come to at least this amount.
    pub fn is_reached_by(&self, base_units: U256, decimals: u8) -> bool {
        big(base_units) * ten_to(self.scale) >= &self.digits * ten_to(decimals.into())
    }
}

fn big(value: U256) -> BigUint {
    BigUint::from_bytes_le(value.as_le_slice())
}

fn ten_to(power: u32) -> BigUint {
    BigUint::from(10u8).pow(power)
}

impl FromStr for Quantity {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.len() > MAX_TEXT_LEN {
            return Err("has more digits than any token");
        }
        let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        if !is_digits(whole) || !is_digits(fraction) {
            return Err(EXPECTED);
        }
        let digits = format!("{whole}{fraction}").parse().map_err(|_| EXPECTED)?;
        Ok(Self::new(digits, fraction.len() as u32))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scale = self.scale as usize;
        let digits = format!("{:0>width$}", self.digits.to_string(), width = scale + 1);
        match digits.split_at(digits.len() - scale) {
            (whole, "") => f.write_str(whole),
            (whole, fraction) => write!(f, "{whole}.{fraction}"),
        }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        value.as_str().ok_or(NOT_TEXT).and_then(str::parse).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn text_is_signed_without_spare_zeros() {
        for (sent, signed) in [("00.50", "0.5"), ("1.0", "1"), ("100", "100"), ("0.0010", "0.001")]
        {
            assert_eq!(quantity(sent).to_string(), signed);
        }
    }

    #[test]
    fn only_plain_decimals_are_taken() {
        for text in
            ["", "1e3", ".5", "5.", "1,000", "1_000", "+1", "-1", "0x10", " 1", "1.2.3", "١"]
        {
            assert!(text.parse::<Quantity>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_threshold_finer_than_the_token_still_needs_one_base_unit() {
        assert!(!quantity("0.0000004").is_reached_by(U256::ZERO, 6));
        assert!(quantity("0.0000004").is_reached_by(U256::ONE, 6));
    }

    #[test]
    fn absurd_decimals_do_not_wrap() {
        assert!(!quantity("1").is_reached_by(U256::MAX, 255));
    }

    #[test]
    fn an_amount_is_reached_by_itself_and_not_by_one_unit_less() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..500 {
            let units = U256::from_limbs(random.random()) >> random.random_range(0..250usize);
            let (units, decimals) = (units | U256::ONE, random.random_range(0..=77));
            let text = alloy::primitives::utils::format_units(units, decimals).unwrap();
            assert!(quantity(&text).is_reached_by(units, decimals), "{text}");
            assert!(!quantity(&text).is_reached_by(units - U256::ONE, decimals), "{text}");
        }
    }
}
