//! A verdict that the watch got unasked. The creator pays for it only if it changes the room.

use serde::{Deserialize, Serialize};

use super::{Admission, Room};
use crate::{primitives::Timestamp, receipt::Verdict};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Finding {
    pub admission: Admission,
    /// The member's `checked_at` when the check began.
    pub replaces: Timestamp,
    pub verdict: Verdict,
}

impl Room {
    /// Whether it would change the room, and the member has no verdict of a later block.
    pub fn accepts(&self, finding: &Finding) -> bool {
        self.is_changed_by(finding) && !self.is_behind(finding.admission, &finding.verdict)
    }

    /// Not if the member has gone, nor by a renewal that somebody else has seen to.
    fn is_changed_by(&self, finding: &Finding) -> bool {
        self.admitted_as(finding.admission).is_some_and(|member| {
            member.checked_at == finding.replaces || !self.terms.are_satisfied_by(&finding.verdict)
        })
    }

    /// Whether it would change the room, but the member has a verdict of a later block.
    pub fn has_overtaken(&self, finding: &Finding) -> bool {
        self.is_changed_by(finding) && self.is_behind(finding.admission, &finding.verdict)
    }

    pub(super) fn is_behind(&self, admission: Admission, verdict: &Verdict) -> bool {
        self.admitted_as(admission).is_some_and(|member| verdict.anchor.is_behind(&member.anchor))
    }
}
