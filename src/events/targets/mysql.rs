use crate::config::TargetSettings;
use crate::config::blocks::notify::tables::Mysql;

pub async fn connect(_: &Mysql, _: &TargetSettings) -> anyhow::Result<super::webhook::Hook> {
    anyhow::bail!("not written yet")
}
