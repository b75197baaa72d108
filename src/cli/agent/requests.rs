//! What an agent can ask for. Each type is both a command's arguments and an MCP tool's input, and
//! its comments are the help of both.

use std::{fs, str::FromStr};

use clap::Args;
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::{
    client::{Reader, shorthand},
    primitives::{Invalid, Wallet, json},
    room::{ChannelId, LIFETIME_SECS, RoomId},
};

#[derive(Debug, Args, Deserialize, JsonSchema, Default)]
#[serde(default, deny_unknown_fields)]
pub struct Declare {
    /// Holdings that members need, each such as "100 USDC on base", "0.5 ETH on ethereum", or with a token's
    /// address, "5 0x… on polygon"
    #[arg(long, value_name = "HOLDING")]
    holds: Vec<String>,
    /// NFT collections that members need one of, each as "0x… on base"
    #[arg(long, value_name = "COLLECTION")]
    owns: Vec<String>,
    /// Other conditions, each such as {"type": "farcaster_id"}. The service's /llms.txt lists the types
    #[arg(long = "condition", value_name = "JSON|@FILE", value_parser = object)]
    conditions: Vec<json::Object>,
    /// One of the conditions is enough. Otherwise all must be met
    #[arg(long)]
    any: bool,
    /// The session starts when this many are in, the creator too. The default is 2
    #[arg(long, value_name = "N")]
    capacity: Option<u64>,
    /// Start the session at once, and let others join it live
    #[arg(long)]
    auto_start: bool,
    /// The room's lifetime, such as 90m or 7d. The default is 1h, and the most 30d
    #[arg(long, value_name = "TIME")]
    expires_in: Option<String>,
    /// The service ejects by itself and keeps receipts fresh, for as long as the creator has credits
    #[arg(long)]
    watch: bool,
    /// Only these wallets may join
    #[arg(long, value_name = "WALLET", value_delimiter = ',')]
    #[schemars(with = "Vec<String>")]
    allow: Vec<Wallet>,
    /// Who may ask for a re-verify: members (the default), creator, or requester, who then pays
    #[arg(long, value_name = "WHO")]
    reverify_policy: Option<String>,
    /// Further fields of the API's declare, as JSON, such as {"proof": "merkle"}
    #[arg(long, value_name = "JSON|@FILE", value_parser = object)]
    fields: Option<json::Object>,
}

#[derive(Debug, Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// The room's channel id (ch_…), or the URL of its page
    #[schemars(with = "String")]
    pub room: RoomName,
    /// Further fields of the API's join, as JSON, such as {"agentId": "42"}
    #[arg(long, value_name = "JSON|@FILE", value_parser = object)]
    pub fields: Option<json::Object>,
}

#[derive(Debug, Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// The room's channel id (ch_…), its session id (ses_…), or the URL of its page
    #[schemars(with = "String")]
    pub room: RoomName,
    /// Add this wallet's whole receipt, of about 12 KB
    #[arg(skip)]
    #[schemars(with = "Option<String>")]
    pub receipt_of: Option<Wallet>,
}

#[derive(Debug, Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Leave {
    /// The room's channel id (ch_…), or the URL of its page
    #[schemars(with = "String")]
    pub room: RoomName,
}

#[derive(Debug, Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kick {
    /// The room's channel id (ch_…), or the URL of its page
    #[schemars(with = "String")]
    pub room: RoomName,
    /// The member to remove
    #[schemars(with = "String")]
    pub wallet: Wallet,
}

#[derive(Debug, Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pass {
    /// The room's channel id (ch_…), or the URL of its page
    #[schemars(with = "String")]
    pub room: RoomName,
    /// The service that you will show the pass to, as it names itself. Never one that a peer asks for
    #[arg(long)]
    pub audience: String,
}

#[derive(Debug, Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Watch {
    /// The room's channel id (ch_…), or the URL of its page
    #[schemars(with = "String")]
    pub room: RoomName,
    /// Start after this epoch. With 0, the room's whole history. The default is the present
    #[arg(long, value_name = "EPOCH")]
    pub after: Option<u64>,
}

#[derive(Debug, Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    /// The hash of the USDC transfer to the service
    pub transaction: String,
    /// The chain that it is on. The default is base
    #[arg(long)]
    pub chain: Option<String>,
}

impl Declare {
    /// The fields of the API's declare.
    pub fn into_fields(self) -> Result<json::Object, Invalid> {
        let holds =
            self.holds.iter().map(|it| shorthand::holds(it).map_err(|it| it.within("holds")));
        let owns = self.owns.iter().map(|it| shorthand::owns(it).map_err(|it| it.within("owns")));
        let others = self.conditions.into_iter().map(|it| Ok(it.into()));
        let conditions: Vec<Value> = holds.chain(owns).chain(others).collect::<Result<_, _>>()?;
        let stated = [
            (
                "rule",
                json!(self.any.then(|| json!({ "any": Vec::from_iter(0..conditions.len()) }))),
            ),
            ("conditions", json!((!conditions.is_empty()).then_some(conditions))),
            ("capacity", json!(self.capacity)),
            ("autoStart", json!(self.auto_start.then_some(true))),
            ("expiresIn", json!(self.expires_in.as_deref().map(seconds_in).transpose()?)),
            ("watch", json!(self.watch.then_some(true))),
            ("allow", json!((!self.allow.is_empty()).then_some(self.allow))),
            ("reverifyPolicy", json!(self.reverify_policy)),
        ];
        let mut fields = self.fields.unwrap_or_default();
        for (name, value) in stated.into_iter().filter(|(_, value)| !value.is_null()) {
            if fields.insert(name.into(), value).is_some() {
                return Err(Invalid::field(name, "is given twice: take it out of `fields`"));
            }
        }
        if !fields.contains_key("conditions") {
            return Err(Invalid::whole(
                r#"a room needs a condition, such as --holds "100 USDC on base""#,
            ));
        }
        Ok(fields)
    }
}

/// A bare number is seconds, as in the API.
fn seconds_in(text: &str) -> Result<u64, Invalid> {
    let of_span = || {
        let span: jiff::Span = text.trim().parse().ok()?;
        let length = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
        length.as_secs().try_into().ok()
    };
    let seconds = text.trim().parse().ok().or_else(of_span).filter(|it| LIFETIME_SECS.contains(it));
    seconds.ok_or_else(|| {
        Invalid::field("expires_in", "write a time from 1m to 30d, such as 90m or 12h")
    })
}

/// JSON on the command line, or `@FILE`.
fn object(text: &str) -> Result<json::Object, String> {
    let text = match text.strip_prefix('@') {
        Some(file) => json::text_of(
            &fs::read(file).map_err(|error| format!("cannot read {file:?}: {error}"))?,
        ),
        None => text.into(),
    };
    match json::parse(text.as_bytes()).map_err(|fault| format!("it is {fault}"))? {
        Value::Object(object) => Ok(object),
        _ => Err("it must be a JSON object, or @FILE".into()),
    }
}

#[derive(Debug, Clone, serde_with::DeserializeFromStr)]
pub struct RoomName {
    id: RoomId,
    page: Option<Url>,
}

impl RoomName {
    /// A link does not choose the service, to which we might then pay.
    pub fn id(&self, service: &Reader) -> Result<RoomId, Invalid> {
        match self.page.as_ref().map(Url::origin).filter(|it| *it != service.url().origin()) {
            Some(other) => {
                let (theirs, ours) = (other.ascii_serialization(), service.url());
                Err(Invalid::field(
                    "room",
                    format!("it is at {theirs}, but ANTEROOM_URL or --url is {ours}"),
                ))
            }
            None => Ok(self.id),
        }
    }

    pub fn channel(&self, service: &Reader) -> Result<ChannelId, Invalid> {
        let channel = self.id(service)?.channel();
        channel.ok_or_else(|| {
            Invalid::field("room", "this needs the channel id (ch_…), and not the session id")
        })
    }
}

impl FromStr for RoomName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let page = text.trim().parse::<Url>().ok();
        let id = page
            .as_ref()
            .map_or(text, Url::path)
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or_default();
        let id = id.parse().map(RoomId::Channel).or(id.parse().map(RoomId::Session));
        let form = "a room is named by ch_ or ses_ and 32 hex digits, or by the URL of its page";
        Ok(Self { id: id.map_err(|_| form)?, page })
    }
}
