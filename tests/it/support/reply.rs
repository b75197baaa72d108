use reqwest::header::HeaderMap;
use serde_json::Value;

use super::Agent;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// `null` if the body is not JSON.
    pub json: Value,
}

impl Reply {
    pub async fn to(request: reqwest::RequestBuilder) -> Self {
        Self::try_to(request).await.unwrap()
    }

    pub async fn try_to(request: reqwest::RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        Ok(Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{:.600}", self.text);
        self.json
    }

    /// Checks the error's shape too.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Self {
        let error = &self.json["error"];
        assert_eq!(
            (self.status, error["code"].as_str()),
            (status, Some(code)),
            "{:.600}",
            self.text
        );
        assert_eq!(self.json["ok"], false);
        assert!(error["message"].as_str().is_some_and(|message| !message.is_empty()));
        self
    }

    #[track_caller]
    pub fn invalid(self, field: &str) -> Self {
        let reply = self.refused(400, "invalid_request");
        assert_eq!(reply.json["error"]["field"], field, "{}", reply.text);
        reply
    }

    #[track_caller]
    pub fn no_verdict(self) -> Self {
        self.refused(503, "upstream_unavailable")
    }

    /// The receipt of a signed "not met".
    #[track_caller]
    pub fn not_met(self) -> Value {
        assert_eq!((self.status, &self.json["pass"]), (403, &false.into()), "{:.600}", self.text);
        assert_eq!(self.json["attestation"]["attestation"]["pass"], false);
        self.json["attestation"].clone()
    }

    #[track_caller]
    pub fn ejects(self, expected: &[&Agent]) -> Value {
        let expected: Vec<_> = expected.iter().map(|agent| agent.wallet.as_str()).collect();
        let answer = self.ok();
        assert_eq!(answer["ejected"], serde_json::json!(expected));
        answer
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.json["error"]["message"].as_str().unwrap().contains(words), "{}", self.text);
        self
    }

    /// The whole body of a 200, with what differs from run to run replaced by its kind.
    #[track_caller]
    pub fn masked(self) -> Value {
        mask(self.ok())
    }
}

fn mask(value: Value) -> Value {
    let mask_field = |(key, value): (String, Value)| {
        let is_id = |prefix| {
            value.as_str().and_then(|id| id.strip_prefix(prefix)).is_some_and(|id| id.len() == 32)
        };
        let masked = match key.as_str() {
            "channelId" if is_id("ch_") => "[channel]".into(),
            "sessionId" if is_id("ses_") => "[session]".into(),
            "issuedAt" | "expiresAt" if value.as_str().is_some_and(|it| it.len() == 24) => {
                "[time]".into()
            }
            "roster" if value.is_string() => "[jwt]".into(),
            "attestation" if value["jwt"].is_string() => "[receipt]".into(),
            "conditionsHash" if value.as_str().is_some_and(|it| it.len() == 66) => "[hash]".into(),
            _ => mask(value),
        };
        (key, masked)
    };
    match value {
        Value::Object(fields) => fields.into_iter().map(mask_field).collect(),
        Value::Array(items) => items.into_iter().map(mask).collect(),
        other => other,
    }
}
