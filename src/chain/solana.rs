//! Reading Solana.

use serde::{Serialize, de::DeserializeOwned};

use super::{ChainUnavailable, endpoints::Endpoints};

pub struct SolanaChain(pub(super) Endpoints);

impl SolanaChain {
    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, ChainUnavailable> {
        self.0.first_to_answer(|endpoint| endpoint.rpc.call(method, &params)).await
    }
}
