//! MQTT 3.1.1 with a clean session, and nothing retained. An event is acknowledged by PUBACK, or by PUBCOMP at QoS 2.
//! QoS 0 has no acknowledgement, so QoS 1 is used in its place.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use percent_encoding::percent_decode_str;
use rumqttc::{AsyncClient, Event, EventLoop, MqttOptions, Packet, QoS, TlsConfiguration, Transport};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Connection, Message, Verdict};
use crate::ambient::{Entropy, System};
use crate::config::TargetSettings;
use crate::config::blocks::notify::queues::Mqtt;
use crate::limits::EVENTS_PER_WAVE;
use crate::outbound::{self, Url};

/// The protocol's own limit. The library's default is 10 KiB.
const LARGEST_PACKET: usize = (1 << 28) - 1;

pub struct Publisher {
    client: AsyncClient,
    topic: String,
    qos: QoS,
    acknowledgements: mpsc::Receiver<Result<()>>,
    _driver: AbortOnDropHandle<()>,
}

pub async fn connect(block: &Mqtt, settings: &TargetSettings) -> Result<Publisher> {
    let mut options = options(block, settings).await?;
    // A broker bounds the QoS 2 exchanges that are open at once. This version of the protocol can tell us neither
    // the bound nor that a message beyond it was dropped.
    let (qos, at_once) = if block.qos == 2 { (QoS::ExactlyOnce, 1) } else { (QoS::AtLeastOnce, 16) };
    options.set_inflight(at_once);
    let (client, mut events) = AsyncClient::new(options, EVENTS_PER_WAVE);
    events.network_options.set_tcp_nodelay(true);
    events.poll().await.map_err(anyhow::Error::msg)?;
    let (report, acknowledgements) = mpsc::channel(EVENTS_PER_WAVE);
    let driver = AbortOnDropHandle::new(tokio::spawn(drive(events, report)));
    Ok(Publisher { client, topic: block.topic.clone(), qos, acknowledgements, _driver: driver })
}

async fn options(block: &Mqtt, settings: &TargetSettings) -> Result<MqttOptions> {
    let url: Url = block.broker.expose().parse().ok().context("its broker is not a URL")?;
    let tls = || super::tls(settings).map(|config| TlsConfiguration::Rustls(Arc::new(config)));
    let (transport, usual_port) = match url.scheme() {
        "tcp" => (Transport::Tcp, 1883),
        "ssl" | "tls" | "tcps" => (Transport::Tls(tls()?), 8883),
        "ws" => (Transport::Ws, 80),
        "wss" => (Transport::Wss(tls()?), 443),
        _ => bail!("its broker is not a tcp, ssl, tls, tcps, ws or wss URL"),
    };
    let (written_host, port) = (url.host_str().context("its broker has no host")?, url.port().unwrap_or(usual_port));
    let host = written_host.trim_matches(['[', ']']);
    outbound::resolve(host, port).await?;
    let address = match transport {
        Transport::Ws | Transport::Wss(_) => {
            let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
            format!("{}://{written_host}:{port}{}{query}", url.scheme(), url.path())
        }
        _ => host.to_owned(),
    };
    let id = match block.client_id.as_str() {
        "" => {
            let mut bytes = [0; 8];
            System.fill(&mut bytes);
            format!("stowd{}", hex::encode(bytes))
        }
        id => id.to_owned(),
    };
    let mut options = MqttOptions::new(id, address, port);
    options.set_transport(transport).set_max_packet_size(1024, LARGEST_PACKET);
    if block.keep_alive_interval > 0 {
        let seconds = Duration::from_nanos(block.keep_alive_interval.unsigned_abs()).as_secs();
        options.set_keep_alive(Duration::from_secs(seconds.clamp(1, u16::MAX.into())));
    }
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    if !url.username().is_empty() {
        options
            .set_credentials(decoded(url.username()), url.password().map_or(block.password.expose().into(), decoded));
    } else if !block.username.is_empty() {
        options.set_credentials(&block.username, block.password.expose());
    }
    Ok(options)
}

/// Runs between waves too, for the keep-alive. It ends at the first error, since another poll would reconnect.
async fn drive(mut events: EventLoop, report: mpsc::Sender<Result<()>>) {
    let error = loop {
        match events.poll().await {
            Ok(Event::Incoming(Packet::PubAck(_) | Packet::PubComp(_))) => _ = report.send(Ok(())).await,
            Ok(_) => {}
            Err(error) => break error,
        }
    };
    let _ = report.send(Err(anyhow::Error::msg(error))).await;
}

#[async_trait]
impl Connection for Publisher {
    async fn send(&mut self, messages: &[Message]) -> Result<Vec<Verdict>> {
        for message in messages {
            // This fails only when the driver has ended, and then its reason is read below.
            let _ = self.client.publish_bytes(&self.topic, self.qos, false, message.payload.clone()).await;
        }
        // Counting is enough: the library ends the connection at an acknowledgement that matches no open message.
        for _ in messages {
            self.acknowledgements.recv().await.context("the connection was lost")??;
        }
        Ok(vec![Verdict::Acknowledged; messages.len()])
    }
}
