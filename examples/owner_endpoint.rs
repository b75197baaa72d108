//! A channel's owner, who approves the guests on a list and denies everyone else.
//!
//!     cargo run --features slim --example owner_endpoint -- --key owner.pem \
//!         --name example/owners/desk --manager did:key:z6Mk… example/agents/alice
//!
//! Create the channel with the same key, and with `--owner-callback-name example/owners/desk`.

#[path = "common/key.rs"]
#[expect(dead_code, reason = "the other example uses the rest")]
mod key;
#[path = "common/network.rs"]
#[expect(dead_code, reason = "the other example uses the rest")]
mod network;

use std::{fs, future::ready, path::PathBuf};

use agntcy_slim_proto::channel_manager::proto::v1::{
    ApprovalRequest, ApprovalResponse, ParticipantAction, approval_response::Decision,
};
use anteroom::{moderator::APPROVAL_RPC, primitives::DidKey};
use anyhow::Result;
use clap::Parser;
use prost::Message;
use slim_rpc::{Context, RpcError, Server};

use self::{key::Key, network::Online};

#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "http://127.0.0.1:46357")]
    node: String,
    /// The channel's `owner-callback-name`
    #[arg(long)]
    name: String,
    /// The owner's Ed25519 key, in PEM
    #[arg(long)]
    key: PathBuf,
    /// The did:key of the Channel Manager's `approval-auth`, or else of its `auth`
    #[arg(long)]
    manager: DidKey,
    /// The names that may be added
    guests: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let key = Key::from_pem(fs::read_to_string(&args.key)?)?;
    let identity = network::credentials(&args.name, key.auth(&[args.manager])).await?;
    let (online, calls) =
        Online::connect(&args.node, &args.name, identity.provider, identity.verifier).await?;
    println!("{} answers through {}", args.name, args.node);

    let (app, connection) = (online.app.clone(), Some(online.connection));
    let server = Server::new_with_connection_and_runtime(
        app,
        online.app.app_name().clone(),
        connection,
        calls,
        None,
    );
    let (service, method) = APPROVAL_RPC;
    server.register_unary_unary(service, method, move |request: Vec<u8>, context| {
        ready(decide(&args, &key, &request, &context))
    });
    Ok(server.serve().await?)
}

fn decide(args: &Args, key: &Key, request: &[u8], context: &Context) -> Result<Vec<u8>, RpcError> {
    // The request's `requester` is only the manager's word. The session's peer is verified.
    if context.peer_subject() != Some(args.manager.to_string()) {
        return Err(RpcError::permission_denied("only the channel manager may ask"));
    }
    let request = ApprovalRequest::decode(request)
        .map_err(|error| RpcError::invalid_argument(error.to_string()))?;
    let (channel, participant) = (&request.channel_name, &request.participant_name);
    let decision = if request.action() == ParticipantAction::Add
        && args.guests.contains(participant)
    {
        println!("approved: {participant:?} joins {channel:?}");
        Decision::Grant(key.grant(channel, participant, "add"))
    } else {
        println!("denied: a change to {participant:?} in {channel:?}");
        Decision::Denied("only the guests on my list are added, and only I remove anyone".into())
    };
    Ok(ApprovalResponse { decision: Some(decision) }.encode_to_vec())
}
