//! The `[billing]` section.

use std::{collections::BTreeMap, sync::Arc};

use alloy::signers::local::PrivateKeySigner;
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_with::{DisplayFromStr, serde_as};
use url::Url;

use super::{Config, settings::ensure_http};
use crate::{
    billing::{
        Tariff, Tier, Till, Usdc,
        usdc::{USDC_TOKENS, UsdcToken},
        x402::{CdpKey, Facilitator, OwnFacilitator, RemoteFacilitator},
    },
    chain::Chains,
    condition::ChainId,
    primitives::{Clock, Secret, SolanaAddress, Wallet},
    store::Store,
};

#[serde_as]
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BillingConfig {
    pub pay_to: Option<PayTo>,
    pub solana_pay_to: Option<SolanaAddress>,
    pub facilitator: Option<Secret<Url>>,
    pub facilitator_key: Option<Secret<String>>,
    pub cdp_api_key_id: Option<String>,
    pub cdp_api_key_secret: Option<Secret<String>>,
    pub free: bool,
    pub prices: Prices,
    /// Credits for a dollar, by the least payment in dollars that gets the rate.
    #[serde_as(as = "BTreeMap<DisplayFromStr, DisplayFromStr>")]
    pub tiers: BTreeMap<Usdc, u32>,
}

/// In dollars, over x402.
#[serde_as]
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prices {
    #[serde_as(as = "Option<DisplayFromStr>")]
    declare: Option<Usdc>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    join: Option<Usdc>,
    #[serde_as(as = "Option<DisplayFromStr>")]
    reverify: Option<Usdc>,
}

/// Money sent to a mistyped address is lost, so here a checksum counts if there is one.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct PayTo(pub Wallet);

impl TryFrom<String> for PayTo {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let wallet: Wallet =
            text.parse().map_err(|_| "must be an address in quotes: 0x and 40 hex digits")?;
        if USDC_TOKENS.iter().any(|token| token.address == wallet.address()) {
            return Err("this is USDC's own address, where payments would be lost: give yours");
        }
        let digits = &text.trim()[2..];
        let has_checksum = digits != digits.to_lowercase() && digits != digits.to_uppercase();
        if has_checksum && digits != &wallet.checksummed()[2..] {
            return Err("the address fails its checksum: look for a typing mistake");
        }
        Ok(Self(wallet))
    }
}

impl Config {
    /// `None` if nothing is charged. It has no facilitator yet, since that needs the store.
    pub(super) fn till(&self) -> Result<Option<Till>> {
        let billing = &self.billing;
        let Some(PayTo(pay_to)) = billing.pay_to else {
            let is_priced = billing
                .prices
                .declare
                .or(billing.prices.join)
                .or(billing.prices.reverify)
                .is_some();
            ensure!(
                billing.facilitator.is_none()
                    && billing.facilitator_key.is_none()
                    && billing.solana_pay_to.is_none()
                    && billing.tiers.is_empty()
                    && !is_priced,
                "[billing] has settings for taking money, but no `pay_to`"
            );
            return Ok(None);
        };
        ensure!(!billing.free, "[billing] has both `pay_to` and `free = true`: choose one");

        // Public endpoints are never believed about money.
        let listed: BTreeMap<ChainId, _> = self
            .chains
            .iter()
            .filter_map(|(name, chain)| Some((name.parse().ok()?, chain)))
            .collect();
        let takes_solana = billing.solana_pay_to.is_some();
        ensure!(
            !takes_solana || listed.contains_key(&ChainId::Solana),
            "`billing.solana_pay_to` needs endpoints under [chains.solana]"
        );
        ensure!(
            takes_solana || listed.keys().any(|id| UsdcToken::on(*id).is_some()),
            "`billing.pay_to` needs a listed chain on which USDC is taken, such as [chains.8453]"
        );
        let depths =
            listed.iter().filter_map(|(id, chain)| Some((*id, chain.confirmations?.get())));
        Ok(Some(Till {
            pay_to,
            solana_pay_to: billing.solana_pay_to,
            tariff: billing.tariff()?,
            confirmations: depths.collect(),
            facilitator: None,
        }))
    }
}

impl BillingConfig {
    fn tariff(&self) -> Result<Tariff> {
        let spec = Tariff::default();
        let tiers =
            self.tiers.iter().map(|(&from, &credits_per_dollar)| Tier { from, credits_per_dollar });
        let tariff = Tariff {
            declare: self.prices.declare.unwrap_or(spec.declare),
            join: self.prices.join.unwrap_or(spec.join),
            reverify_per_agent: self.prices.reverify.unwrap_or(spec.reverify_per_agent),
            tiers: if self.tiers.is_empty() { spec.tiers } else { tiers.collect() },
        };
        let lowest = tariff.declare.min(tariff.join).min(tariff.reverify_per_agent);
        ensure!(lowest.0 > 0, "every price under [billing.prices] must be above 0");
        ensure!(
            tariff.tiers.iter().all(|tier| tier.credits_for(tier.from).0 > 0),
            "every tier under [billing.tiers] must buy at least one credit"
        );
        Ok(tariff)
    }

    pub(super) fn facilitator(
        &self,
        (chains, http): (&Arc<Chains>, &reqwest::Client),
        (store, clock): (&Store, &Arc<dyn Clock>),
    ) -> Result<Option<Box<dyn Facilitator>>> {
        let cdp_key = match (&self.cdp_api_key_id, &self.cdp_api_key_secret, &self.facilitator) {
            (None, None, _) => None,
            (Some(id), Some(secret), Some(_)) => Some(CdpKey::new(id.clone(), secret.expose()).context(
                "`billing.cdp_api_key_secret` must be a P-256 key in PEM, or an Ed25519 key in base64",
            )?),
            _ => bail!("`cdp_api_key_id`, `cdp_api_key_secret` and `facilitator` go together"),
        };
        Ok(match (&self.facilitator, &self.facilitator_key) {
            (Some(_), Some(_)) => {
                bail!("[billing] has both `facilitator` and `facilitator_key`: choose one")
            }
            (Some(url), None) => {
                ensure_http("billing.facilitator", url.expose())?;
                Some(Box::new(RemoteFacilitator::new(http.clone(), url.clone(), cdp_key)))
            }
            (None, Some(key)) => {
                let signer = key.expose().parse::<PrivateKeySigner>().ok();
                let signer = signer
                    .context("`billing.facilitator_key` must be a private key: 64 hex digits")?;
                Some(Box::new(OwnFacilitator::new(
                    Secret::new(signer),
                    chains.clone(),
                    store,
                    clock,
                )))
            }
            (None, None) => None,
        })
    }
}
