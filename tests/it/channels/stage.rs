//! A node, a manager on it, and those who call the one and take part through the other.

#[path = "../../../examples/common/key.rs"]
mod key;
#[path = "../../../examples/common/network.rs"]
pub mod network;

use std::{fs, net::TcpListener, path::PathBuf, sync::Arc, time::Duration};

pub use agntcy_slim_proto::channel_manager::proto::v1::*;
use anteroom::service::{ChannelManager, ManagerConfig};
use channel_manager_service_client::ChannelManagerServiceClient;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

pub use self::{
    key::Key,
    network::{Node, Participant},
};
pub use crate::support::*;

pub const MANAGER: &str = "test/rooms/manager";
pub const LOBBY: &str = "test/rooms/lobby";
pub const PATIENCE: Duration = Duration::from_secs(30);
/// How long a test listens for what must not come.
pub const SILENCE: Duration = Duration::from_millis(1500);

pub type Outcome = Result<(), String>;

pub fn shared_secret() -> Value {
    json!({ "type": "shared_secret", "secret": "a secret of at least thirty-two bytes" })
}

pub fn key() -> Key {
    Key::random().unwrap()
}

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

pub fn yaml(node: &str, more: Value) -> String {
    let defaults = json!({
        "slim-connection": { "endpoint": node, "tls": { "insecure": true } },
        "api-server": { "endpoint": "127.0.0.1:0", "tls": { "insecure": true } },
        "local-name": MANAGER,
        "auth": shared_secret(),
    });
    yaml_serde::to_string(&json!({ "channel-manager": with(defaults, more) })).unwrap()
}

pub struct Stage {
    pub node: Node,
    pub directory: TempDir,
    pub clock: Arc<TestClock>,
}

impl Stage {
    pub async fn new() -> Self {
        Self {
            node: Node::start().await.unwrap(),
            directory: TempDir::new().unwrap(),
            clock: Arc::default(),
        }
    }

    pub async fn with_manager(more: Value) -> (Self, Manager) {
        let stage = Self::new().await;
        let manager = run(stage.bind(more).await).await;
        (stage, manager)
    }

    pub async fn bind(&self, more: Value) -> ChannelManager {
        let config = ManagerConfig::parse(&yaml(&self.node.url, more)).unwrap();
        ChannelManager::bind(config, self.clock.clone()).await.unwrap()
    }

    pub fn file(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.directory.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }

    /// The YAML file of a manager at a new address.
    pub fn config_file(&self, more: Value) -> (PathBuf, String) {
        let address = free_address();
        let api = json!({ "api-server": { "endpoint": address, "tls": { "insecure": true } } });
        (self.file(&format!("{address}.yaml"), yaml(&self.node.url, with(api, more))), address)
    }

    /// The real binary.
    pub async fn process(&self, more: Value) -> (Running, Manager) {
        let (file, address) = self.config_file(more);
        let command = &mut anteroom(&["channel-manager", "--config-file", file.to_str().unwrap()]);
        (Running::until(command, "is listening").await, Manager::at(&address).await)
    }

    pub fn persistence(&self, survives_a_stop: bool) -> Value {
        json!({ "persistence": {
            "path": self.directory.path().join("state"),
            "encryption-passphrase": "a passphrase",
            "delete-sessions-on-shutdown": !survives_a_stop,
        }})
    }

    /// A stock participant under the shared secret.
    pub async fn participant(&self, name: &str) -> Participant {
        self.participant_with(name, shared_secret()).await
    }

    pub async fn participant_with(&self, name: &str, auth: Value) -> Participant {
        let name = format!("test/agents/{name}");
        let it = network::credentials(&name, auth).await.unwrap();
        Participant::connect(&self.node.url, &name, it.provider, it.verifier.into()).await.unwrap()
    }

    /// They are in a new, ownerless `LOBBY`.
    pub async fn lobby_of<const N: usize>(
        &self,
        manager: &Manager,
        names: [&str; N],
    ) -> [Participant; N] {
        manager.create(unsigned(LOBBY)).await.unwrap();
        let mut members = Vec::new();
        for name in names {
            let member = self.participant(name).await;
            manager.add(LOBBY, &member.name, None).await.unwrap();
            assert!(member.gets(true, PATIENCE).await);
            members.push(member);
        }
        members.try_into().ok().unwrap()
    }
}

pub async fn run(manager: ChannelManager) -> Manager {
    let address = manager.address.to_string();
    tokio::spawn(manager.run(None, CancellationToken::new()));
    let manager = Manager::at(&address).await;
    manager.channels().await;
    manager
}

/// SLIM's own generated client.
#[derive(Clone)]
pub struct Manager {
    pub client: ChannelManagerServiceClient<Channel>,
}

fn outcome(answer: Result<tonic::Response<CommandResponse>, tonic::Status>) -> Outcome {
    let CommandResponse { success, error_msg } = answer.unwrap().into_inner();
    assert_eq!(success, error_msg.is_none());
    error_msg.map_or(Ok(()), Err)
}

impl Manager {
    pub async fn at(address: &str) -> Self {
        let client =
            ChannelManagerServiceClient::connect(format!("http://{address}")).await.unwrap();
        Self { client }
    }

    pub async fn create(&self, request: CreateChannelRequest) -> Outcome {
        outcome(self.client.clone().create_channel(request).await)
    }

    pub async fn delete(&self, channel: &str, owner_proof: Option<Vec<u8>>) -> Outcome {
        let request = DeleteChannelRequest { channel_name: channel.into(), owner_proof };
        outcome(self.client.clone().delete_channel(request).await)
    }

    pub async fn add(&self, channel: &str, participant: &str, grant: Option<Vec<u8>>) -> Outcome {
        let request = AddParticipantRequest {
            channel_name: channel.into(),
            participant_name: participant.into(),
            grant,
        };
        outcome(self.client.clone().add_participant(request).await)
    }

    pub async fn remove(
        &self,
        channel: &str,
        participant: &str,
        grant: Option<Vec<u8>>,
    ) -> Outcome {
        let request = DeleteParticipantRequest {
            channel_name: channel.into(),
            participant_name: participant.into(),
            grant,
        };
        outcome(self.client.clone().delete_participant(request).await)
    }

    pub async fn channels(&self) -> Vec<ChannelInfo> {
        let answer =
            self.client.clone().list_channels(ListChannelsRequest {}).await.unwrap().into_inner();
        assert!(
            answer.success
                && answer.channel_name.iter().eq(answer.channels.iter().map(|it| &it.channel_name))
        );
        answer.channels
    }

    pub async fn channel_names(&self) -> Vec<String> {
        self.channels().await.into_iter().map(|it| it.channel_name).collect()
    }

    /// The third part of each name, sorted.
    pub async fn participants(&self, channel: &str) -> Result<Vec<String>, String> {
        let request = ListParticipantsRequest { channel_name: channel.into() };
        let answer = self.client.clone().list_participants(request).await.unwrap().into_inner();
        assert_eq!(answer.success, answer.error_msg.is_none());
        let third = |name: &String| {
            <[&str; 4]>::try_from(Vec::from_iter(name.split('/'))).unwrap()[2].to_owned()
        };
        let mut names: Vec<_> = answer.participant_name.iter().map(third).collect();
        names.sort();
        answer.error_msg.map_or(Ok(names), Err)
    }

    pub async fn await_participants(&self, channel: &str, expected: &[&str]) {
        eventually(async || self.participants(channel).await.is_ok_and(|names| names == expected))
            .await;
    }
}

pub fn unsigned(channel: &str) -> CreateChannelRequest {
    CreateChannelRequest { channel_name: channel.into(), mls_enabled: true, ..Default::default() }
}

impl Key {
    /// `changes` apply to the document alone.
    pub fn signs(&self, request: CreateChannelRequest, changes: Value) -> CreateChannelRequest {
        let document = json!({
            "audience": MANAGER,
            "channel": request.channel_name,
            "owner": self.did(),
            "mls_enabled": request.mls_enabled,
            "ttl_seconds": request.ttl_seconds,
            "owner_callback_name": request.owner_callback_name,
        });
        let owner_proof = Some(self.sign("SLIM-CHANNEL-CREATE/1", with(document, changes)));
        CreateChannelRequest { owner_proof, ..request }
    }

    pub fn creates(&self, channel: &str) -> CreateChannelRequest {
        self.signs(unsigned(channel), json!({}))
    }

    pub fn deletes(&self, channel: &str, changes: Value) -> Option<Vec<u8>> {
        let document = json!({ "audience": MANAGER, "channel": channel });
        Some(self.sign("SLIM-CHANNEL-DELETE/1", with(document, changes)))
    }

    pub fn grants(&self, action: &str, invitee: &str) -> Option<Vec<u8>> {
        Some(self.grant(LOBBY, invitee, action))
    }
}

/// `readers` get what `speaker` says, and `outsiders` do not.
pub async fn assert_heard(
    speaker: &Participant,
    readers: &[&Participant],
    outsiders: &[&Participant],
) {
    let text = rand::random::<u64>().to_string();
    speaker.say(&text).await.unwrap();
    for reader in readers {
        assert_eq!(reader.hear(PATIENCE).await.as_ref(), Some(&text), "{}", reader.name);
    }
    for outsider in outsiders {
        assert_eq!(outsider.hear(SILENCE).await, None, "{}", outsider.name);
    }
}

#[track_caller]
pub fn assert_refused(outcome: Outcome, start: &str) {
    assert!(
        outcome.as_ref().is_err_and(|text| text.starts_with(start)),
        "{outcome:?} is not {start:?}"
    );
}
