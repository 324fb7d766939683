//! The whole server inside this process, where a test can move its clock and a fuzzer can see its coverage.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use stowd::ambient::{Clock, System};
use stowd::config::{Environment, Loaded, LogSettings, Source};
use stowd::server::{Launch, Server};
use stowd::telemetry::{self, Journal};
use tokio_util::sync::{CancellationToken, DropGuard};

pub struct Served {
    pub address: SocketAddr,
    pub clock: Arc<dyn Clock>,
    running: Option<(DropGuard, JoinHandle<()>)>,
}

impl Served {
    /// With the store in `data` beside the config, and one bucket named `bucket`.
    pub fn start(config: &Path, clock: Arc<dyn Clock>) -> Self {
        let (file, address, buckets) = (Some(config.into()), Some("127.0.0.1:0".into()), vec!["bucket".into()]);
        let source = Source { file, env: Environment::default(), address, buckets, command: None };
        let (Loaded { settings, .. }, outline) = source.load(&*clock).unwrap();
        let log = telemetry::log::start(LogSettings { enabled: false, ..settings.log }, &[]);
        let (launch, data) = (Launch { source, outline, log }, config.with_file_name("data"));
        let (stop, (tell, told)) = (CancellationToken::new(), std::sync::mpsc::sync_channel(1));
        let (its_clock, stopped) = (clock.clone(), stop.clone().cancelled_owned());
        let thread = std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let server =
                    Server::start(settings, launch, &data, false, Journal::new(&[]), its_clock, Arc::new(System));
                let server = server.await.unwrap();
                tell.send(server.address).unwrap();
                server.run(stopped).await;
            });
        });
        Self { address: told.recv().unwrap(), clock, running: Some((stop.drop_guard(), thread)) }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let (stop, thread) = self.running.take().unwrap();
        drop(stop);
        let _ = thread.join();
    }
}
