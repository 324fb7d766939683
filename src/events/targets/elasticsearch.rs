use crate::config::TargetSettings;
use crate::config::blocks::notify::tables::Elasticsearch;

pub async fn connect(_: &Elasticsearch, _: &TargetSettings) -> anyhow::Result<super::webhook::Hook> {
    anyhow::bail!("not written yet")
}
