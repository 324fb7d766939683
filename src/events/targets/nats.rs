use crate::config::TargetSettings;
use crate::config::blocks::notify::queues::Nats;

pub async fn connect(_: &Nats, _: &TargetSettings) -> anyhow::Result<super::webhook::Hook> {
    anyhow::bail!("not written yet")
}
