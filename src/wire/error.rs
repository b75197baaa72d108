use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::ErrorCode;

/// Every refusal but a signed "not met".
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    /// Always `false`.
    pub ok: bool,
    pub error: ErrorDetail,
    /// With a 429, and some 503s: how long to wait. The `Retry-After` header says the same.
    pub retry_after_sec: Option<u64>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ErrorDetail {
    pub code: ErrorCode,
    /// For people: what to change.
    pub message: String,
    /// The field at fault, such as `conditions[0].threshold`.
    pub field: Option<String>,
}

/// A signed "not met", or a refusal of permission.
#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Forbidden {
    NotMet(super::NotMet),
    Refused(Refusal),
}
