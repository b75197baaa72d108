//! Common conditions, as people say them.

use serde_json::{Value, json};

use crate::{
    billing::usdc::{SOLANA_MINT, UsdcToken},
    chain::{ChainInfo, EVM_CHAINS, SUI_COIN, coin_of},
    condition::{ChainId, Quantity},
    primitives::Invalid,
};

/// `100 USDC on base`, `0.5 ETH on ethereum`, or `5 0x… on 137`.
pub fn holds(text: &str) -> Result<Value, Invalid> {
    let form = r#"write an amount, a token and a chain, as in "100 USDC on base""#;
    let ([amount, token], chain) = on_chain(text).ok_or_else(|| Invalid::whole(form))?;
    let chain = self::chain(&chain)?;
    if amount.parse::<Quantity>().is_err() {
        return Err(Invalid::whole(format!(
            "{amount:?} is no amount: write digits and a point, as in 1000 or 0.5"
        )));
    }
    let contract = contract_of(token, chain)?;
    Ok(
        json!({ "type": "token_balance", "chainId": chain, "contractAddress": contract, "threshold": amount }),
    )
}

/// `0x… on base`: an NFT of that collection.
pub fn owns(text: &str) -> Result<Value, Invalid> {
    let form = r#"write a collection's address and a chain, as in "0x… on base""#;
    let ([collection], chain) = on_chain(text).ok_or_else(|| Invalid::whole(form))?;
    Ok(
        json!({ "type": "nft_ownership", "chainId": self::chain(&chain)?, "contractAddress": collection }),
    )
}

/// A chain's id, its name, or the first word of its name.
pub fn chain(text: &str) -> Result<ChainId, Invalid> {
    let text = text.trim().to_lowercase();
    let is_named = |chain: &&ChainInfo| {
        let name = chain.name.to_lowercase();
        name == text || name.split(' ').next() == Some(&text)
    };
    let named = EVM_CHAINS.iter().find(is_named).map(|chain| ChainId::Evm(chain.id));
    named.or(text.parse().ok()).ok_or_else(|| {
        Invalid::whole(format!("{text:?} is no chain: give a name, such as base, ethereum or solana, or an id, such as 8453"))
    })
}

/// The words before `on`, and the rest.
fn on_chain<const N: usize>(text: &str) -> Option<([&str; N], String)> {
    let words: Vec<_> = text.split_whitespace().collect();
    let (before, [on, chain @ ..]) = words.split_first_chunk()? else { return None };
    (on.eq_ignore_ascii_case("on") && !chain.is_empty()).then(|| (*before, chain.join(" ")))
}

/// Anyone can give a token any symbol, so only Circle's USDC and a chain's own coin go by name.
fn contract_of(token: &str, chain: ChainId) -> Result<String, Invalid> {
    let is = |name: &str| token.eq_ignore_ascii_case(name);
    let known = match chain {
        _ if token.contains("::") || token.len() >= 32 => Some(token.into()),
        ChainId::Solana if is("USDC") => Some(SOLANA_MINT.into()),
        _ if is("USDC") => UsdcToken::on(chain).map(|usdc| usdc.address.to_string()),
        _ if !is("native") && !coin_of(chain).is_some_and(is) => None,
        ChainId::Sui => Some(SUI_COIN.into()),
        _ => Some("native".into()),
    };
    known.ok_or_else(|| {
        Invalid::whole(format!("{token:?} is not known by name on that chain: give its address, or \"native\" for the chain's own coin"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holding_is_read_as_people_type_it() {
        let usdc = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913";
        let cases = [
            ("100 USDC on base", json!([8453, usdc, "100"])),
            ("  100  usdc ON Base ", json!([8453, usdc, "100"])),
            (&format!("0.5 {usdc} on 10"), json!([10, usdc, "0.5"])),
            ("1 ETH on zksync era", json!([324, "native", "1"])),
            ("2 native on world", json!([480, "native", "2"])),
            ("3 SUI on sui", json!(["sui", SUI_COIN, "3"])),
            ("4 USDC on solana", json!(["solana", SOLANA_MINT, "4"])),
        ];
        for (text, expected) in cases {
            let it = holds(text).unwrap();
            assert_eq!(json!([it["chainId"], it["contractAddress"], it["threshold"]]), expected);
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        let cases = [
            ("100 USDC", "write an amount"),
            ("1,000 USDC on base", "no amount"),
            ("1 ETH on polygon", "not known by name"),
            ("1 USDC on linea", "not known by name"),
            ("1 USDC on bse", "no chain"),
        ];
        for (text, reason) in cases {
            assert!(holds(text).unwrap_err().reason.contains(reason), "{text}");
        }
    }
}
