//! The flags and `AWS_*` variables that say where a server is and who calls it.
//!
//! A flag overrides its variable, and an empty variable counts as unset. The variables are read here rather than by
//! clap, so that their values can never reach `--help` or a usage error.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_credential_types::Credentials;
use clap::Args;

use super::{Client, DEFAULT_REGION, Endpoint};
use crate::ambient::Clock;
use crate::outbound::s3::is_region;

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Args, Default)]
pub struct EndpointArgs {
    /// The server, such as http://127.0.0.1:9000 [env: AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL]
    #[arg(long, value_name = "URL", global = true, help_heading = "Server")]
    endpoint_url: Option<String>,

    /// PEM certificates to trust instead of the system's [env: AWS_CA_BUNDLE]
    #[arg(long, value_name = "FILE", global = true, help_heading = "Server")]
    ca_bundle: Option<PathBuf>,
}

#[derive(Args, Default)]
pub struct ClientArgs {
    #[command(flatten)]
    server: EndpointArgs,

    /// The region to sign for; the server may correct it [env: AWS_REGION, AWS_DEFAULT_REGION] [default: us-east-1]
    #[arg(long, global = true, help_heading = "Server")]
    region: Option<String>,

    /// The access key, whose secret is read only from AWS_SECRET_ACCESS_KEY [env: AWS_ACCESS_KEY_ID]
    #[arg(long, value_name = "ID", global = true, help_heading = "Server")]
    access_key_id: Option<String>,

    /// The token of temporary credentials [env: AWS_SESSION_TOKEN]
    #[arg(long, value_name = "TOKEN", global = true, help_heading = "Server")]
    session_token: Option<String>,
}

impl EndpointArgs {
    /// A client that signs nothing.
    pub fn anonymous_client(&self, timeout: Duration, clock: Arc<dyn Clock>) -> Result<Arc<Client>> {
        Ok(Client::new(self.endpoint(&process_environment)?, None, DEFAULT_REGION, timeout, clock))
    }

    fn endpoint(&self, environment: Environment) -> Result<Endpoint> {
        let url = setting(&self.endpoint_url, &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], environment)
            .context("no server was named: set AWS_ENDPOINT_URL or pass --endpoint-url")?;
        Endpoint::new(&url, setting(&self.ca_bundle, &["AWS_CA_BUNDLE"], environment).as_deref())
    }
}

impl ClientArgs {
    pub fn client(&self, timeout: Duration, clock: Arc<dyn Clock>) -> Result<Arc<Client>> {
        let endpoint = self.server.endpoint(&process_environment)?;
        let credentials = self.credentials(&process_environment)?;
        Ok(Client::new(endpoint, Some(credentials), &self.region(&process_environment)?, timeout, clock))
    }

    fn credentials(&self, environment: Environment) -> Result<Credentials> {
        let id = setting(&self.access_key_id, &["AWS_ACCESS_KEY_ID"], environment)
            .context("no access key was given: set AWS_ACCESS_KEY_ID or pass --access-key-id")?;
        let secret: String = setting(&None, &["AWS_SECRET_ACCESS_KEY"], environment)
            .context("no secret key was given: set AWS_SECRET_ACCESS_KEY")?;
        let token = setting(&self.session_token, &["AWS_SESSION_TOKEN"], environment);
        ensure!(
            id.bytes().chain(token.iter().flat_map(|token| token.bytes())).all(|byte| byte.is_ascii_graphic()),
            "the access key or session token holds a space or another character that cannot be sent"
        );
        Ok(Credentials::new(id, secret, token, None, "environment"))
    }

    fn region(&self, environment: Environment) -> Result<String> {
        let region = setting(&self.region, &["AWS_REGION", "AWS_DEFAULT_REGION"], environment)
            .unwrap_or_else(|| DEFAULT_REGION.to_owned());
        ensure!(is_region(&region), "{region:?} is not a region: expected a name such as eu-west-1");
        Ok(region)
    }
}

fn process_environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn setting<T: Clone + From<String>>(flag: &Option<T>, names: &[&str], environment: Environment) -> Option<T> {
    flag.clone().or_else(|| names.iter().filter_map(|name| environment(name)).find(|v| !v.is_empty()).map(T::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(pairs: &'static [(&str, &str)]) -> impl Fn(&str) -> Option<String> {
        |name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
    }

    #[test]
    fn flag_beats_the_s3_variable_which_beats_the_general_one() {
        let both = environment(&[("AWS_ENDPOINT_URL", "http://general"), ("AWS_ENDPOINT_URL_S3", "http://s3")]);
        let flag = EndpointArgs { endpoint_url: Some("http://flag".into()), ca_bundle: None };
        assert_eq!(flag.endpoint(&both).unwrap().to_string(), "http://flag");
        assert_eq!(EndpointArgs::default().endpoint(&both).unwrap().to_string(), "http://s3");
    }

    #[test]
    fn empty_variable_counts_as_unset() {
        let variables = environment(&[("AWS_REGION", ""), ("AWS_DEFAULT_REGION", "eu-west-3")]);
        assert_eq!(ClientArgs::default().region(&variables).unwrap(), "eu-west-3");
    }

    #[test]
    fn there_is_no_default_endpoint_or_secret() {
        let variables = environment(&[("AWS_ACCESS_KEY_ID", "id")]);
        let args = ClientArgs::default();
        assert!(args.server.endpoint(&variables).err().unwrap().to_string().contains("AWS_ENDPOINT_URL"));
        assert!(args.credentials(&variables).unwrap_err().to_string().contains("AWS_SECRET_ACCESS_KEY"));
    }
}
