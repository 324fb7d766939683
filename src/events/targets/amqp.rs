//! AMQP 0-9-1. An event is acknowledged by the broker's publisher confirm. With `mandatory`, one that reaches no queue
//! is sent again; without it, the broker confirms such an event and drops it.

use std::io;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{AsyncTcpStream, BasicProperties, Channel, Confirmation, ConnectionProperties, ExchangeKind};
use parking_lot::Mutex;

use super::{Connection, Message, Verdict};
use crate::config::TargetSettings;
use crate::config::blocks::notify::queues::Amqp;
use crate::outbound;

pub struct Publisher {
    channel: Channel,
    _connection: lapin::Connection,
    exchange: ShortString,
    routing_key: ShortString,
    options: BasicPublishOptions,
    properties: BasicProperties,
}

pub async fn connect(block: &Amqp, settings: &TargetSettings) -> Result<Publisher> {
    let connection = open(block, settings).await?;
    let channel = connection.create_channel().await?;
    let exchange = ShortString::try_new(&block.exchange)?;
    // The exchange with no name always exists, and may not be declared.
    if !block.exchange.is_empty() {
        let kind = match block.exchange_type.as_str() {
            "" => ExchangeKind::Direct,
            kind => ExchangeKind::Custom(kind.to_owned()),
        };
        let options = ExchangeDeclareOptions {
            durable: block.durable,
            auto_delete: block.auto_deleted,
            nowait: block.no_wait,
            ..Default::default()
        };
        channel.exchange_declare(exchange.clone(), kind, options, FieldTable::default()).await?;
    }
    channel.confirm_select(ConfirmSelectOptions::default()).await?;
    let properties = BasicProperties::default().with_content_type("application/json".into());
    Ok(Publisher {
        channel,
        _connection: connection,
        exchange,
        routing_key: ShortString::try_new(&block.routing_key)?,
        options: BasicPublishOptions { mandatory: block.mandatory, immediate: false },
        properties: properties.with_delivery_mode(block.delivery_mode.max(1)),
    })
}

async fn open(block: &Amqp, settings: &TargetSettings) -> Result<lapin::Connection> {
    // The parser's errors may quote the URL.
    let mut uri: AMQPUri = block.url.expose().parse().ok().context("its url is not an AMQP URL")?;
    // MinIO reads a trailing slash as the default virtual host.
    if uri.vhost.is_empty() {
        uri.vhost = "/".into();
    }
    let runtime = lapin::runtime::default_runtime()?;
    let addresses = outbound::resolve(&uri.authority.host, uri.authority.port).await?;
    let mut stream = AsyncTcpStream::connect(&runtime, addresses).await?;
    if uri.scheme == AMQPScheme::AMQPS {
        stream = stream.into_rustls(&super::tls(settings)?.into(), &uri.authority.host).await?;
    }
    // The library would connect on a thread of its own, where no deadline of ours could stop it.
    let stream = Mutex::new(Some(stream));
    let hand_over = async move |_, _| stream.lock().take().ok_or_else(|| io::Error::other("it hung up").into());
    Ok(lapin::Connection::connector(uri, runtime, hand_over, ConnectionProperties::default()).await?)
}

#[async_trait]
impl Connection for Publisher {
    async fn send(&mut self, messages: &[Message]) -> Result<Vec<Verdict>> {
        let mut confirms = Vec::new();
        for message in messages {
            let mut headers = FieldTable::default();
            headers.insert("minio-bucket".into(), AMQPValue::LongString(message.bucket.as_str().into()));
            headers.insert("minio-event".into(), AMQPValue::LongString(message.name.as_str().into()));
            let (exchange, key) = (self.exchange.clone(), self.routing_key.clone());
            let properties = self.properties.clone().with_headers(headers);
            confirms.push(self.channel.basic_publish(exchange, key, self.options, &message.payload, properties).await?);
        }
        let mut verdicts = Vec::new();
        for confirm in confirms {
            verdicts.push(match confirm.await? {
                Confirmation::Ack(None) => Verdict::Acknowledged,
                // A return carries no delivery tag, so it may belong to any message of the wave.
                Confirmation::Ack(Some(_)) | Confirmation::Nack(Some(_)) => bail!("it routed an event to no queue"),
                Confirmation::Nack(None) | Confirmation::NotRequested => {
                    Verdict::Failed("it did not take the event; a queue may be full".into())
                }
            });
        }
        Ok(verdicts)
    }
}
