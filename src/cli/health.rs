//! `stowd health`: succeeds only if the server says that it is ready.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{Method, StatusCode};

use super::units;
use crate::ambient::System;
use crate::client::{Client, EndpointArgs, Request};

#[derive(clap::Args)]
pub struct Args {
    /// How long to wait for the answer
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = units::duration)]
    timeout: Duration,

    #[command(flatten)]
    server: EndpointArgs,
}

pub fn run(args: Args) -> Result<()> {
    let client = args.server.anonymous_client(args.timeout, Arc::new(System))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answer = runtime.block_on(ask(&client));
    // A name look-up that hangs must not outlast the deadline.
    runtime.shutdown_background();
    answer.with_context(|| format!("{} is not ready", client.endpoint()))?;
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
