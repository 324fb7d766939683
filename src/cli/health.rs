//! `stowd health`: succeeds only if the server says that it is ready.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{Method, StatusCode};
use rustls::RootCertStore;

use super::units;
use crate::ambient::System;
use crate::client::{self, Client, DEFAULT_REGION, Endpoint, EndpointArgs, Request};
use crate::outbound;

#[derive(clap::Args)]
pub struct Args {
    /// How long to wait for the answer
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = units::duration)]
    timeout: Duration,

    /// Ask this port of 127.0.0.1 instead, with or without TLS and whatever its certificate, as a container's check
    #[arg(long, value_name = "PORT", conflicts_with_all = ["endpoint_url", "ca_bundle"])]
    local: Option<u16>,

    #[command(flatten)]
    server: EndpointArgs,
}

pub fn run(args: Args) -> Result<()> {
    super::block_on(check(args))
}

async fn check(args: Args) -> Result<()> {
    let Some(port) = args.local else {
        return report(&args.server.anonymous_client(args.timeout, Arc::new(System))?).await;
    };
    // A server's certificate seldom names the loopback address, and this request carries nothing to protect.
    let tls = || outbound::tls_config(RootCertStore::empty()).map(outbound::unverified);
    let local = |scheme| {
        let endpoint = Endpoint::with_tls(&format!("{scheme}://127.0.0.1:{port}"), tls)?;
        anyhow::Ok(Client::new(endpoint, None, DEFAULT_REGION, args.timeout, Arc::new(System)))
    };
    match report(&local("https")?).await {
        Err(error) if matches!(error.downcast_ref(), Some(client::Error::Connect { .. })) => {
            report(&local("http")?).await
        }
        outcome => outcome,
    }
}

async fn report(client: &Arc<Client>) -> Result<()> {
    ask(client).await.with_context(|| format!("{} is not ready", client.endpoint()))?;
    println!("{} is ready", client.endpoint());
    Ok(())
}

async fn ask(client: &Arc<Client>) -> Result<()> {
    let status = client.connection().send(&Request::new(Method::GET, "/_stowd/health/ready")).await?.status();
    ensure!(status == StatusCode::OK, "the server answered {status}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::mock::{Mock, answer};

    #[tokio::test]
    async fn only_200_is_ready_and_the_cause_is_passed_on() {
        let draining = answer("503 Service Unavailable", "shutting down\n");
        let mock = Mock::start([answer("200 OK", ""), answer("204 No Content", ""), draining]).await;
        ask(&mock.client).await.unwrap();
        assert!(mock.requests()[0].starts_with("GET /_stowd/health/ready "));
        assert!(ask(&mock.client).await.unwrap_err().to_string().contains("204"));
        assert!(ask(&mock.client).await.unwrap_err().to_string().ends_with("503 Service Unavailable: shutting down"));
    }
}
