use crate::config::TargetSettings;
use crate::config::blocks::notify::queues::Kafka;

pub async fn connect(_: &Kafka, _: &TargetSettings) -> anyhow::Result<super::webhook::Hook> {
    anyhow::bail!("not written yet")
}
