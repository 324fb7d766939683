use crate::config::TargetSettings;
use crate::config::blocks::notify::queues::Nsq;

pub async fn connect(_: &Nsq, _: &TargetSettings) -> anyhow::Result<super::webhook::Hook> {
    anyhow::bail!("not written yet")
}
