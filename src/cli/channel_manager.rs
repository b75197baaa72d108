use std::path::PathBuf;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    /// The YAML file that SLIM's own Channel Manager takes
    #[arg(long, value_name = "FILE", default_value = "config.yaml")]
    config_file: PathBuf,
}

#[cfg(feature = "slim")]
pub async fn run(args: Args) -> Result<()> {
    use crate::service::{ChannelManager, ManagerConfig};

    let (stop, config) = (super::stop_signal()?, ManagerConfig::load(&args.config_file)?);
    let clock = std::sync::Arc::new(crate::primitives::SystemClock);
    ChannelManager::bind(config, clock).await?.run(None, stop).await?;
    tracing::info!("stopped");
    Ok(())
}

#[cfg(not(feature = "slim"))]
pub async fn run(_: Args) -> Result<()> {
    anyhow::bail!(crate::service::WITHOUT_SLIM)
}
