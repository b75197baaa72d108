//! Every `error_msg`. Clients match on these texts, which are those of SLIM's API reference.

use std::fmt;

use super::BadDocument;
use crate::slim::{ChangeError, SlimError};

#[derive(Debug, Clone, Copy)]
pub enum Document {
    Create,
    Delete,
    Grant,
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "signed create request",
            Self::Delete => "signed delete request",
            Self::Grant => "grant",
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "channel manager is running in config mode; modify the config file and restart to change channels or participants"
    )]
    ConfigMode,
    #[error("channel {0} already exists")]
    Exists(String),
    #[error("channel {0} not found")]
    NotFound(String),
    #[error("ttl-seconds must be positive")]
    ZeroTtl,
    #[error("invalid {role} name: invalid name format: {text}")]
    BadName { role: &'static str, text: String },
    #[error("this channel manager requires a create request signed by the channel's owner")]
    UnsignedCreate,
    #[error(
        "owner-callback-name needs a signed create request: a channel with no owner has no one to ask"
    )]
    CallbackWithoutOwner,
    #[error("signed create request does not match this request")]
    OtherSettings,
    #[error("failed to record state of channel {0}")]
    NotRecorded(String),

    #[error("channel {0} can only be deleted with a request signed by its owner")]
    UnsignedDelete(String),
    #[error("channel {0} has no owner: only a delete request signed by an operator can delete it")]
    OnlyOperators(String),
    #[error(
        "channel {0} has no owner and this channel manager has no operators, so it can't be deleted"
    )]
    NoOperators(String),
    #[error("signed delete request is for a different channel")]
    OtherChannel,

    #[error("invalid {0}: {1}")]
    Invalid(Document, BadDocument),
    #[error("{document} is for {theirs:?}, not this channel manager ({ours:?})")]
    OtherAudience { document: Document, theirs: String, ours: String },
    #[error("{0} is valid for too long: not_after may be at most 24 hours ahead")]
    ValidTooLong(Document),
    #[error("{0} has expired")]
    Expired(Document),
    #[error("{0} has already been used")]
    Used(Document),
    #[error("could not record the {0}'s use: {1}")]
    UseNotRecorded(Document, String),

    #[error(
        "channel {0} has no owner to sign for changes, and this channel manager refuses unsigned ones"
    )]
    Ownerless(String),
    #[error("channel {0} requires a grant from its owner")]
    GrantRequired(String),
    #[error("channel owner did not answer the approval request in time")]
    OwnerSilent,
    #[error("could not ask the channel owner for approval: approval call failed: {0}")]
    OwnerUnreachable(SlimError),
    #[error("could not ask the channel owner for approval: malformed approval response: {0}")]
    OwnerUnintelligible(String),
    #[error("channel owner denied the request: {0}")]
    Denied(String),
    #[error("grant does not authorize this change")]
    OtherChange,
    #[error("failed to invite participant {participant} to channel {channel}: {cause}")]
    NotInvited { participant: String, channel: String, cause: ChangeError },
    #[error("failed to remove participant {participant} from channel {channel}: {cause}")]
    NotRemoved { participant: String, channel: String, cause: ChangeError },

    // The rest are ours.
    #[error("channel {0} is an Anteroom room's, and follows its roster alone")]
    OfARoom(String),
    #[error("failed to create channel {0}: this channel manager has {1}, which is the most")]
    TooManyChannels(String, usize),
    #[error(
        "could not ask the channel owner for approval: approval call failed: too many are waiting"
    )]
    TooManyApprovals,
}
