use crate::config::TargetSettings;
use crate::config::blocks::notify::queues::Amqp;

pub async fn connect(_: &Amqp, _: &TargetSettings) -> anyhow::Result<super::webhook::Hook> {
    anyhow::bail!("not written yet")
}
