use std::sync::Arc;

use anteroom::{
    primitives::SystemClock,
    service::{Config, Service},
};

fn variables(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

async fn start(toml: &str) -> Result<(), String> {
    let directory = tempfile::tempdir().unwrap();
    let started = async {
        let config = Config::parse(
            toml,
            variables(&[("ANTEROOM_DATA_DIR", directory.path().to_str().unwrap())]),
        )?;
        let listen = (config.listen.ip(), 0).into();
        Service::bind(&Config { listen, ..config }, Arc::new(SystemClock)).await
    };
    started.await.map(drop).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_variable_overrides_the_file() {
    let file = "\u{feff}listen = \"127.0.0.1:1\"\r\n[limits]\r\nmax_capacity = 5\r\n[chains.8453]\r\nrpc = [\"http://a.test\"]\r\nmax_head_age_sec = 7\r\n";
    for list in ["http://b.test,http://c.test", r#"["http://b.test", "http://c.test"]"#] {
        let set = [
            ("ANTEROOM_LIMITS__MAX_CAPACITY", "6"),
            ("ANTEROOM_CHAINS__8453__RPC", list),
            ("ANTEROOM_ATTESTER__API_KEY", "007"),
            ("ANTEROOM_URL", "the client's"),
            ("ANTEROOM_SERVICE_PORT", "Kubernetes's"),
        ];

        let config = Config::parse(file, variables(&set)).unwrap();

        let base = &config.chains["8453"];
        assert_eq!(
            (config.listen.port(), config.limits.max_capacity, base.max_head_age_sec),
            (1, 6, 7)
        );
        assert_eq!(
            base.rpc.0.iter().map(|url| url.expose().as_str()).collect::<Vec<_>>(),
            ["http://b.test/", "http://c.test/"]
        );
        assert_eq!(config.attester.api_key.unwrap().expose(), "007");
    }
}

#[test]
fn a_misspelt_variable_is_named() {
    let error = Config::parse("", variables(&[("ANTEROOM_LIMITS__MAX_CAPACTY", "6")])).unwrap_err();
    assert!(error.to_string().contains("max_capacty"), "{error}");
    let error = Config::parse("", variables(&[("ANTEROOM_BILLING_PAY_TO", "0x")])).unwrap_err();
    assert!(error.to_string().contains("ANTEROOM_BILLING__PAY_TO"), "{error}");
}

#[tokio::test]
async fn a_doubtful_configuration_stops_the_start_and_shows_the_way_out() {
    let cases = [
        ("lisen = '127.0.0.1:1'", "lisen"),
        ("[limits]\nmax_capacty = 5", "max_capacty"),
        ("[limits]\nmax_capacity = 'many'", "limits.max_capacity"),
        ("[limits]\nchallenges_per_minute = 0", "limit of 0"),
        ("[chains.base]\nrpc = ['http://127.0.0.1:1']", "[chains.base]"),
        ("[chains.81457]\nrpc = ['http://127.0.0.1:1']", "[chains.81457]"),
        ("[chains.8453]\nmax_head_age_sec = 5", "chains.8453.rpc"),
        ("[chains.8453]\nrpc = ['wss://127.0.0.1/5ecret']", "http:// or https://"),
        ("[chains.8453]\nrpc = ['node/5ecret']", "chains.8453.rpc"),
        ("[chains]\n8453 = 'http://127.0.0.1/5ecret'", "chains.8453"),
        ("[attester]\nkind = 'insumer'", "attester.api_key"),
        ("[attester]\napi_key = '5ecret'", "kind = \"insumer\""),
        ("[attester]\napi_key = '5ecret", "line 2"),
        ("store = 'redis://:5ecret@127.0.0.1:1'", "cannot use the Redis"),
        ("listen = '0.0.0.0:0'", "free = true"),
        ("public_url = 'https://door.example'", "free = true"),
        ("public_url = 'https://door.example'\n[billing]\nfree = true", "trusted_proxies"),
        ("trusted_proxies = ['nginx']", "\"nginx\""),
        ("[billing]\nPAID", "needs a listed chain"),
        ("[billing]\npay_to = '0x4A62316623ad457F02cDC5D997deD67a383EC569'", "checksum"),
        ("[billing]\npay_to = '0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913'", "USDC's own address"),
        ("BASE\ntiers.5 = 2.5", "billing.tiers.5"),
        ("BASE\nfacilitator_key = 0x5ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e7", "in quotes"),
        ("[billing]\nfacilitator = 'http://127.0.0.1:1/5ecret'", "no `pay_to`"),
        ("BASE\nfree = true", "choose one"),
        ("BASE\nfacilitator_key = '5ecret'", "64 hex digits"),
        ("BASE\nfacilitator_key = '5ecret'\nfacilitator = 'http://127.0.0.1:1'", "choose one"),
        ("BASE\ncdp_api_key_secret = '5ecret'", "go together"),
        ("BASE\nsolana_pay_to = '11111111111111111111111111111111'", "[chains.solana]"),
        ("BASE\nprices.join = 0", "above 0"),
        ("BASE\nprices.join = '0.0000001'", "at most 6 decimals"),
        ("BASE\ntiers.5 = 0", "at least one credit"),
    ];
    for (toml, way_out) in cases {
        let toml = &toml
            .replace("BASE", "chains.8453.rpc = ['http://127.0.0.1:1']\n[billing]\nPAID")
            .replace("PAID", "pay_to = '0x0000000000000000000000000000000000000402'");
        let error = start(toml).await.expect_err(toml);
        assert!(error.contains(way_out) && !error.contains("5ecret"), "{toml}: {error}");
    }
}

#[tokio::test]
async fn no_configuration_is_needed() {
    assert_eq!(start("").await, Ok(()));
    assert_eq!(Config::parse("", []).unwrap().listen.to_string(), "127.0.0.1:8402");
}
