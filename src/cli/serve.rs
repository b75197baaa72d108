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
    let service = Service::bind(&args.load()?, Arc::new(SystemClock)).await?;
    tracing::info!(address = %service.address, url = %service.url, "listening");
    service.run(stop).await?;
    tracing::info!("stopped");
    Ok(())
}
