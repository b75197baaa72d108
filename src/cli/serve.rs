use std::{path::PathBuf, sync::Arc};

use anyhow::Result;

use crate::{
    primitives::SystemClock,
    service::{Config, Service},
};

#[derive(clap::Args)]
pub struct ConfigArgs {
    /// A TOML file. Any key can also be set as ANTEROOM_SECTION__KEY
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
}

impl ConfigArgs {
    pub fn load(&self) -> Result<Config> {
        Config::load(self.config.as_deref())
    }
}

pub async fn run(args: ConfigArgs) -> Result<()> {
    let stop = super::stop_signal()?;
    let config = args.load()?;
    let service = Service::bind(&config, Arc::new(SystemClock)).await?;
    let listed: Vec<_> = config.chains.keys().map(String::as_str).collect();
    tracing::info!(
        address = %service.address,
        url = %service.url,
        store = config.store.as_ref().map_or("embedded", |url| url.expose().scheme()),
        metrics = service.metrics_address.map(tracing::field::display),
        key_file = %config.key_file().display(),
        attester = ?config.attester.kind,
        chains = if listed.is_empty() { "public endpoints".into() } else { listed.join(",") },
        pay_to = config.billing.pay_to.map_or("nobody".into(), |it| it.0.checksummed()),
        facilitator = match (&config.billing.facilitator, &config.billing.facilitator_key) {
            (Some(_), _) => "remote",
            (_, Some(_)) => "own key",
            _ => "none",
        },
        "listening"
    );
    service.run(stop).await?;
    tracing::info!("stopped");
    Ok(())
}
