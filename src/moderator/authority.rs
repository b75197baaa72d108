//! Who may create, delete and change a channel. The order of the checks is part of the API.

use std::sync::Arc;

use super::{Action, Change, Charter, Create, Document, Manager, Refusal, Verifier, name_of};
use crate::primitives::SlimName;

const MAX_VALIDITY_SECS: u64 = 24 * 3600;

pub struct Policy {
    /// What signed requests must call this manager.
    pub audience: String,
    pub require_signatures: bool,
    /// They may delete any channel, and do nothing else.
    pub operators: Vec<String>,
    pub verifier: Arc<dyn Verifier>,
}

impl Manager {
    pub(super) async fn authorize_create(
        &self,
        name: &SlimName,
        asked: &Create,
    ) -> Result<Charter, Refusal> {
        let callback =
            asked.callback.as_deref().map(|it| name_of("owner callback", it)).transpose()?;
        let owner = match &asked.proof {
            None if self.policy.require_signatures => return Err(Refusal::UnsignedCreate),
            None if callback.is_some() => return Err(Refusal::CallbackWithoutOwner),
            None => None,
            Some(proof) => {
                let signed = self.policy.verifier.create_request(proof);
                let signed = signed.map_err(|fault| Refusal::Invalid(Document::Create, fault))?;
                if (
                    &signed.channel,
                    signed.mls_enabled,
                    signed.ttl_seconds,
                    &signed.owner_callback_name,
                ) != (&asked.channel, asked.is_encrypted, asked.ttl_seconds, &asked.callback)
                {
                    return Err(Refusal::OtherSettings);
                }
                let once = (signed.nonce.as_str(), signed.not_after);
                self.spend_request(Document::Create, name, signed.audience, once).await?;
                Some(signed.owner)
            }
        };
        let expires_at = asked.ttl_seconds.map(|ttl| self.now().saturating_add(ttl));
        Ok(Charter { is_encrypted: asked.is_encrypted, owner, callback, expires_at })
    }

    /// `channel` is the name as it was sent, and `owner` is `None` for an unknown one too.
    pub(super) async fn authorize_delete(
        &self,
        (name, channel): (&SlimName, &str),
        owner: Option<&str>,
        proof: Option<&[u8]>,
    ) -> Result<(), Refusal> {
        let proof = match (owner, proof) {
            (None, _) if !self.policy.require_signatures => return Ok(()),
            (None, None) => return Err(Refusal::OnlyOperators(channel.into())),
            (Some(_), None) => return Err(Refusal::UnsignedDelete(channel.into())),
            (_, Some(proof)) => proof,
        };
        let signers = owner.into_iter().chain(self.policy.operators.iter().map(String::as_str));
        let mut verdicts = signers.map(|signer| self.policy.verifier.delete_request(proof, signer));
        let first = verdicts.next().ok_or_else(|| Refusal::NoOperators(channel.into()))?;
        let signed = first.or_else(|fault| verdicts.find_map(Result::ok).ok_or(fault));
        let signed = signed.map_err(|fault| Refusal::Invalid(Document::Delete, fault))?;
        if signed.channel != channel {
            return Err(Refusal::OtherChannel);
        }
        self.spend_request(
            Document::Delete,
            name,
            signed.audience,
            (&signed.nonce, signed.not_after),
        )
        .await
    }

    pub(super) async fn authorize_change(
        &self,
        name: &SlimName,
        charter: &Charter,
        asked: &Change,
    ) -> Result<(), Refusal> {
        let owner = match &charter.owner {
            Some(owner) => owner,
            None if self.policy.require_signatures => {
                return Err(Refusal::Ownerless(asked.channel.clone()));
            }
            None => return Ok(()),
        };
        let grant = match (&asked.grant, &charter.callback) {
            (Some(grant), _) => grant.clone(),
            (None, Some(callback)) => self.approvals.ask(callback, asked).await?,
            (None, None) => return Err(Refusal::GrantRequired(asked.channel.clone())),
        };
        let grant = self.policy.verifier.grant(&grant, owner);
        let grant = grant.map_err(|fault| Refusal::Invalid(Document::Grant, fault))?;
        let granted: (_, _, Action) = (&grant.channel, &grant.invitee, grant.action);
        if granted != (&asked.channel, &asked.participant, asked.action) {
            return Err(Refusal::OtherChange);
        }
        self.records.spend(Document::Grant, name, (&grant.nonce, grant.not_after), self.now()).await
    }

    async fn spend_request(
        &self,
        document: Document,
        name: &SlimName,
        audience: String,
        once @ (_, not_after): (&str, u64),
    ) -> Result<(), Refusal> {
        let ours = &self.policy.audience;
        if audience != *ours {
            return Err(Refusal::OtherAudience { document, theirs: audience, ours: ours.clone() });
        }
        if not_after > self.now() + MAX_VALIDITY_SECS {
            return Err(Refusal::ValidTooLong(document));
        }
        self.records.spend(document, name, once, self.now()).await
    }
}
