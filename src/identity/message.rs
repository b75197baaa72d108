//! The text of a challenge: EIP-4361, with SkyeSkiff's statement line.

use std::fmt;

use alloy::primitives::B256;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use crate::{
    primitives::{Timestamp, Wallet},
    room::ChannelId,
};

/// What a signature allows its sender to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Declare,
    Join,
    Reverify,
    Kick,
    Leave,
    Credits,
    Pass,
}

impl Action {
    pub fn may_cost(self) -> bool {
        matches!(self, Self::Declare | Self::Join | Self::Reverify)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

pub struct Message<'a> {
    /// From the configuration, never from a `Host` header.
    pub service: &'a Url,
    pub wallet: Wallet,
    pub action: Action,
    pub channel: Option<ChannelId>,
    pub nonce: B256,
    pub issued_at: Timestamp,
    pub expires_at: Timestamp,
}

impl fmt::Display for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // No scheme means https, and old parsers refuse one.
        if self.service.scheme() != "https" {
            write!(f, "{}://", self.service.scheme())?;
        }
        f.write_str(&self.service[Position::BeforeHost..Position::AfterPort])?;
        write!(
            f,
            " wants you to sign in with your Ethereum account:\n{wallet}\n\n\
             SkyeSkiff proof-of-control. Action: {action}\n\n\
             URI: {uri}\nVersion: 1\nChain ID: 8453\nNonce: {nonce:x}\n\
             Issued At: {issued_at}\nExpiration Time: {expires_at}",
            wallet = self.wallet.checksummed(),
            action = self.action,
            uri = self.service.as_str().trim_end_matches('/'),
            nonce = self.nonce,
            issued_at = self.issued_at,
            expires_at = self.expires_at,
        )?;
        if let Some(channel) = self.channel {
            write!(f, "\nResources:\n- urn:anteroom:channel:{channel}")?;
        }
        Ok(())
    }
}
