//! TLS, client certificates and tokens on the API, and its health service.

use anteroom::primitives::{Clock, SystemClock};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Request, transport::Channel};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{
    approval::{owner_endpoint, with_callback},
    stage::*,
};

const SERVICE: &str = "channel_manager.proto.v1.ChannelManagerService";
const TOKEN_SECRET: &str = "the secret that signs callers' tokens";

fn jwt_auth() -> Value {
    json!({
        "type": "jwt",
        "claims": { "audience": ["manager"] },
        "key": { "type": "decoding", "algorithm": "HS256", "format": "pem", "key": { "data": TOKEN_SECRET } },
    })
}

fn bearer(secret: &str, more: Value) -> String {
    let claims = with(json!({ "sub": "a caller", "exp": SystemClock.now().secs() + 600 }), more);
    let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
    format!(
        "Bearer {}",
        jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key).unwrap()
    )
}

fn authorized<T>(message: T, authorization: &str) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("authorization", authorization.parse().unwrap());
    request
}

async fn serve_api(stage: &Stage, api: Value) -> String {
    let api = with(json!({ "endpoint": "127.0.0.1:0", "tls": { "insecure": true } }), api);
    let manager = stage.bind(json!({ "api-server": api })).await;
    let address = manager.address.to_string();
    tokio::spawn(manager.run(None, CancellationToken::new()));
    address
}

fn denied() -> AddParticipantRequest {
    AddParticipantRequest {
        channel_name: LOBBY.into(),
        participant_name: "a/b/denied".into(),
        grant: None,
    }
}

#[tokio::test]
async fn a_token_is_required_and_its_subject_is_told_to_the_owner() {
    let (stage, owner) = (Stage::new().await, key());
    let address = serve_api(&stage, json!({ "auth": jwt_auth() })).await;
    let (mut client, mut requests) =
        (Manager::at(&address).await.client, owner_endpoint(&stage, &owner).await);
    let refused = [
        String::new(),
        bearer("another secret", json!({ "aud": ["manager"] })),
        bearer(TOKEN_SECRET, json!({ "aud": ["another"] })),
        bearer(TOKEN_SECRET, json!({})),
        bearer(TOKEN_SECRET, json!({ "aud": ["manager"], "exp": 1 })),
    ];
    for authorization in refused {
        let status = client
            .list_channels(authorized(ListChannelsRequest {}, &authorization))
            .await
            .unwrap_err();
        assert_eq!(status.code(), Code::Unauthenticated);
    }

    let token = bearer(TOKEN_SECRET, json!({ "aud": ["manager"] }));
    assert!(
        client
            .create_channel(authorized(with_callback(&owner), &token))
            .await
            .unwrap()
            .get_ref()
            .success
    );
    client.add_participant(authorized(denied(), &token)).await.unwrap();
    assert_eq!(requests.recv().await.unwrap().requester.as_deref(), Some("a caller"));

    let line = Channel::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap();
    for service in ["", SERVICE] {
        let health = HealthClient::new(line.clone())
            .check(HealthCheckRequest { service: service.into() })
            .await;
        assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);
    }
}

#[tokio::test]
async fn a_password_is_required() {
    let stage = Stage::new().await;
    let address =
        serve_api(&stage, json!({ "auth": { "type": "basic", "username": "a", "password": "b" } }))
            .await;
    let mut client = Manager::at(&address).await.client;
    let wrong = client.list_channels(authorized(ListChannelsRequest {}, "Basic YTpj")).await;
    assert_eq!(wrong.unwrap_err().code(), Code::Unauthenticated);
    client.list_channels(authorized(ListChannelsRequest {}, "Basic YTpi")).await.unwrap();
}

#[tokio::test]
async fn grpcio_connects_over_tls_and_a_client_certificate_can_be_required() {
    let (stage, owner) = (Stage::new().await, key());
    let path = tools::certificates(stage.directory.path());
    let call = async |address: &str, tls: &Value, method: &str, request: Vec<u8>| {
        let method = format!("/{SERVICE}/{method}");
        let asked = json!({ "address": address, "tls": tls, "method": method, "request": request });
        tools::python("grpc_call.py", &asked).await["status"].clone()
    };
    let tls = json!({ "source": { "type": "file", "cert": path("server.crt"), "key": path("server.key") } });
    let anonymous = json!({ "root_certificates": path("ca.crt") });
    let address = serve_api(&stage, json!({ "tls": tls })).await;
    assert_eq!(call(&address, &anonymous, "ListChannels", vec![]).await, "OK");

    let mutual = with(tls, json!({ "client_ca": { "type": "file", "path": path("ca.crt") } }));
    let (address, mut requests) =
        (serve_api(&stage, json!({ "tls": mutual })).await, owner_endpoint(&stage, &owner).await);
    assert_eq!(call(&address, &anonymous, "ListChannels", vec![]).await, "UNAVAILABLE");
    let known = with(
        anonymous,
        json!({ "certificate_chain": path("client.crt"), "private_key": path("client.key") }),
    );
    assert_eq!(
        call(&address, &known, "CreateChannel", with_callback(&owner).encode_to_vec()).await,
        "OK"
    );
    assert_eq!(call(&address, &known, "AddParticipant", denied().encode_to_vec()).await, "OK");
    assert_eq!(requests.recv().await.unwrap().requester.as_deref(), Some(tools::SPIFFE_ID));
}

#[tokio::test]
async fn the_node_is_reached_over_tls_and_only_under_its_own_name() {
    let stage = Stage::new().await;
    let (path, address) = (tools::certificates(stage.directory.path()), free_address());
    let tls = json!({ "source": { "type": "file", "cert": path("server.crt"), "key": path("server.key") } });
    let _node = Node::start_at(&address, tls).await.unwrap();
    let connection = json!({
        "endpoint": format!("https://{}", address.replace("127.0.0.1", "localhost")),
        "tls": { "ca_source": { "type": "file", "path": path("ca.crt") } },
    });
    run(stage.bind(json!({ "slim-connection": connection })).await)
        .await
        .create(unsigned(LOBBY))
        .await
        .unwrap();

    let misnamed = with(connection, json!({ "server_name": "another.example" }));
    let manager = stage.bind(json!({ "slim-connection": misnamed })).await;
    assert!(tokio::time::timeout(SILENCE * 2, run(manager)).await.is_err());
}
