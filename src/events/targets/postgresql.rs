use crate::config::TargetSettings;
use crate::config::blocks::notify::tables::Postgresql;

pub async fn connect(_: &Postgresql, _: &TargetSettings) -> anyhow::Result<super::webhook::Hook> {
    anyhow::bail!("not written yet")
}
