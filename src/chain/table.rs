//! The chains that InsumerAPI serves, and so Anteroom.

use crate::condition::ChainId;

pub const SUI_COIN: &str = "0x2::sui::SUI";

pub const SOLANA_RPC: &str = "https://api.mainnet-beta.solana.com";
pub const SUI_GRAPHQL: &str = "https://graphql.mainnet.sui.io/graphql";
pub const TRON_API: &str = "https://api.trongrid.io";

pub struct ChainInfo {
    pub id: u64,
    pub name: &'static str,
    /// A keyless endpoint, used only while the configuration lists no chain at all.
    pub public_rpc: &'static str,
    /// Whether its nodes keep Ethereum's state trie, and with it Merkle proofs and reads by hash.
    pub standard_state: bool,
}

const fn chain(id: u64, name: &'static str, public_rpc: &'static str) -> ChainInfo {
    ChainInfo { id, name, public_rpc, standard_state: true }
}

impl ChainInfo {
    const fn with_own_state(self) -> Self {
        Self { standard_state: false, ..self }
    }

    pub fn find(id: u64) -> Option<&'static Self> {
        EVM_CHAINS.iter().find(|chain| chain.id == id)
    }
}

pub static EVM_CHAINS: [ChainInfo; 31] = [
    chain(1, "Ethereum", "https://ethereum.reth.rs/rpc"),
    chain(10, "Optimism", "https://mainnet.optimism.io"),
    chain(50, "XDC", "https://rpc.xdcrpc.com").with_own_state(),
    chain(56, "BNB Smart Chain", "https://bsc-dataseed.bnbchain.org"),
    chain(88, "Viction", "https://rpc.viction.xyz").with_own_state(),
    chain(100, "Gnosis", "https://rpc.gnosischain.com"),
    chain(130, "Unichain", "https://mainnet.unichain.org"),
    chain(137, "Polygon", "https://polygon.drpc.org"),
    chain(146, "Sonic", "https://rpc.soniclabs.com"),
    chain(204, "opBNB", "https://opbnb-mainnet-rpc.bnbchain.org"),
    chain(324, "ZKsync Era", "https://mainnet.era.zksync.io").with_own_state(),
    chain(480, "World Chain", "https://worldchain-mainnet.g.alchemy.com/public"),
    chain(1329, "Sei", "https://evm-rpc.sei-apis.com").with_own_state(),
    chain(1868, "Soneium", "https://rpc.soneium.org"),
    chain(2020, "Ronin", "https://api.roninchain.com/rpc"),
    chain(4217, "Tempo", "https://rpc.tempo.xyz"),
    chain(4663, "Robinhood Chain", "https://rpc.mainnet.chain.robinhood.com"),
    chain(5000, "Mantle", "https://rpc.mantle.xyz"),
    chain(5042, "Arc", "https://rpc.mainnet.arc.io"),
    chain(8453, "Base", "https://mainnet.base.org"),
    chain(33139, "ApeChain", "https://rpc.apechain.com/http"),
    chain(42161, "Arbitrum", "https://arb1.arbitrum.io/rpc"),
    chain(42220, "Celo", "https://forno.celo.org"),
    chain(43114, "Avalanche", "https://api.avax.network/ext/bc/C/rpc"),
    chain(57073, "Ink", "https://rpc-gel.inkonchain.com"),
    chain(59144, "Linea", "https://rpc.linea.build"),
    chain(80094, "Berachain", "https://rpc.berachain.com"),
    chain(88888, "Chiliz", "https://rpc.chiliz.com"),
    chain(98866, "Plume", "https://rpc.plume.org"),
    chain(167000, "Taiko", "https://rpc.mainnet.taiko.xyz"),
    chain(534352, "Scroll", "https://rpc.scroll.io"),
];

pub fn name_of(chain: ChainId) -> String {
    match chain {
        ChainId::Evm(id) => ChainInfo::find(id).map_or(format!("chain {id}"), |it| it.name.into()),
        ChainId::Solana => "Solana".into(),
        ChainId::Sui => "Sui".into(),
        ChainId::Tron => "Tron".into(),
    }
}

/// The symbol of the chain's own coin, where that is widely known.
pub fn coin_of(chain: ChainId) -> Option<&'static str> {
    Some(match chain {
        ChainId::Evm(
            1 | 10 | 130 | 324 | 480 | 1868 | 8453 | 42161 | 57073 | 59144 | 167000 | 534352,
        ) => "ETH",
        ChainId::Evm(56 | 204) => "BNB",
        ChainId::Evm(137) => "POL",
        ChainId::Evm(43114) => "AVAX",
        ChainId::Evm(_) => return None,
        ChainId::Solana => "SOL",
        ChainId::Sui => "SUI",
        ChainId::Tron => "TRX",
    })
}
