use crate::config::TargetSettings;
use crate::config::blocks::notify::tables::Redis;

pub async fn connect(_: &Redis, _: &TargetSettings) -> anyhow::Result<super::webhook::Hook> {
    anyhow::bail!("not written yet")
}
