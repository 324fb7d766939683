use crate::config::TargetSettings;
use crate::config::blocks::notify::queues::Mqtt;

pub async fn connect(_: &Mqtt, _: &TargetSettings) -> anyhow::Result<super::webhook::Hook> {
    anyhow::bail!("not written yet")
}
