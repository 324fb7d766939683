//! Opens the layers from the bottom up, and wires them into a server.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;

use super::duties::Duties;
use super::front::Front;
use super::listener::{self, Listeners};
use super::loggers::Loggers;
use super::provision::{Provisioner, declared_buckets};
use super::reload::{self, Latecomers, Launch, Reloader};
use super::store::{self, Index, Store};
use super::{Server, credentials, secrets, self_signed, tls};
use crate::access::Authorizer;
use crate::admin;
use crate::ambient::{Clock, Entropy};
use crate::auth::Authenticator;
use crate::blobs::drive::Drive;
use crate::config::Settings;
use crate::engine::{Revoker, Schedule, Worker};
use crate::events::{self, Events};
use crate::iam::{self, Iam};
use crate::kms::Kms;
use crate::meta::postgres::Purpose;
use crate::providers::Providers;
use crate::remotes::Remotes;
use crate::replication::{self, Replicator};
use crate::s3::{self, Hosts};
use crate::sites::{self, Sites};
use crate::telemetry::Journal;

impl Server {
    /// When this returns the port is bound, the store is open and the named buckets exist.
    pub async fn start(
        settings: Settings,
        launch: Launch,
        data: &Path,
        self_signed: bool,
        journal: Arc<Journal>,
        clock: Arc<dyn Clock>,
        entropy: Arc<dyn Entropy>,
    ) -> anyhow::Result<Self> {
        let buckets = declared_buckets(&settings, &*entropy)?;
        store::refuse_minio_drives(&settings.storage).await?;
        let drive = Drive::open(data)?;
        let mut listeners = Listeners { main: listener::bind(&settings.address, "--address").await?, admin: None };
        if let Some(address) = &settings.admin_address {
            listeners.admin = Some(
                listener::bind(address, if settings.moves_only_console { "--console-address" } else { "adminAddress" })
                    .await?,
            );
        }
        let address = listeners.main.local_addr().context("cannot read the bound address")?;
        let admin_address = listeners.admin.as_ref().map(TcpListener::local_addr).transpose()?;
        let name = format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), address.port());
        let loggers = Loggers::start(&journal.outboxes, &name)?;
        let reloader = settings.tls.clone().filter(|_| !self_signed).map(tls::Reloader::start).transpose()?;
        let store = Store::open(drive, &settings, name.clone(), Purpose::Serve, clock.clone(), entropy.clone()).await?;
        let (meta, store_id, data) = (store.index.meta(), store.index.store_id(), store.data.root());
        let load = || {
            let issued = self_signed.then(|| self_signed::issue(data, &settings, clock.now())).transpose()?;
            let kms = Arc::new(Kms::open(&settings, data, entropy.clone())?);
            Ok((issued.unzip(), kms, credentials::resolve(settings.credential.clone(), data, &*entropy)?))
        };
        let ((certificates, ca_file), kms, (credential, credential_origin)) =
            secrets::share(&*meta, data, load).await?;
        store.keep_secrets().await?;
        let certificates = certificates.or(reloader.as_ref().map(tls::Reloader::certificates));
        let mut workers: Vec<Box<dyn Worker>> = reloader.into_iter().map(|it| Box::new(it) as _).collect();

        let engine = store.engine(&settings, clock.clone(), entropy.clone());
        engine.confirm_pools().await?;
        workers.push(Box::new(Revoker(engine.clone())));
        let parts = events::Parts {
            meta: meta.clone(),
            engine: engine.clone(),
            settings: settings.events.clone(),
            region: settings.region.clone(),
            store: store_id,
        };
        let events = Events::open(parts).await?;

        let Providers { logins, authorizer } = Providers::new(&settings, clock.clone())?;
        let authorizer = Arc::new(Authorizer::new(authorizer));
        let remotes = Remotes::open(meta.clone(), &settings, kms.clone(), clock.clone(), entropy.clone()).await?;
        let replicator = Replicator::new(replication::Parts {
            meta: meta.clone(),
            engine: engine.clone(),
            kms: kms.clone(),
            remotes: remotes.clone(),
            entropy: entropy.clone(),
        });
        let parts = iam::Parts {
            meta: meta.clone(),
            clock: clock.clone(),
            entropy: entropy.clone(),
            authorizer: authorizer.clone(),
            logins,
            root: credential.clone(),
        };
        let iam = Iam::open(parts, &settings).await?;
        let parts = sites::Parts {
            meta: meta.clone(),
            engine: engine.clone(),
            remotes: remotes.clone(),
            roster: iam.clone(),
            entropy: entropy.clone(),
            root: credential.clone(),
        };
        let sites = Sites::open(parts, &settings).await?;
        let tunables = Arc::new(s3::Tunables::default());
        tunables.set(&settings);
        let parts = reload::Parts {
            settings: settings.clone(),
            provisioner: Provisioner {
                engine: engine.clone(),
                kms: kms.clone(),
                remotes: remotes.clone(),
                replicator: replicator.clone(),
                sites: sites.clone(),
                region: settings.region.clone(),
            },
            iam: iam.clone(),
            tunables: tunables.clone(),
            clock: clock.clone(),
            entropy: entropy.clone(),
        };
        let config = Reloader::start(parts, launch, buckets).await?;
        if sites.group().is_some() {
            workers.push(Box::new(Latecomers(config.clone())));
        }
        workers.extend(events.local_workers().into_iter().chain(sites.local_workers()));
        let duties: Duties = {
            let (engine, events, replicator, sites) =
                (engine.clone(), events.clone(), replicator.clone(), sites.clone());
            Box::new(move || {
                let readers = events.workers().into_iter().chain(replicator.workers()).chain(sites.workers());
                let backup = engine.storage().settings.backup.clone();
                let schedule = backup.map(|backup| Box::new(Schedule::new(engine.clone(), backup, store_id)) as _);
                readers.chain(engine.workers()).chain(schedule).collect()
            })
        };
        if let Index::Shared(meta) = &store.index {
            meta.present(engine.clone()).await;
        }
        let authenticator = Arc::new(Authenticator::new(iam.clone(), clock.clone()));
        let inquiries = admin::Inquiries { meta: meta.clone(), journal: journal.clone(), clock: clock.clone(), name };
        if meta.is_shared() {
            workers.push(Box::new(inquiries.clone()));
        }
        let admin = admin::Parts {
            certificate: {
                let certificates = certificates.clone();
                Box::new(move || certificates.as_ref()?.leaf())
            },
            public_url: settings.public_url.clone(),
            address,
            entropy: entropy.clone(),
            journal,
            inquiries,
            config: config.clone(),
            authenticator: authenticator.clone(),
            authorizer: authorizer.clone(),
            iam: iam.clone(),
            engine: engine.clone(),
            kms: kms.clone(),
            events: events.clone(),
            remotes: remotes.clone(),
            replicator: replicator.clone(),
            sites: sites.clone(),
        };
        let s3 = s3::Service {
            engine,
            authenticator,
            authorizer,
            iam,
            kms,
            events: events.clone(),
            replicator,
            sites,
            entropy: entropy.clone(),
            tunables,
            hosts: Hosts::new(settings.domains.clone(), settings.region.clone()),
            region: settings.region.clone(),
            allowance: s3::Allowance::new(
                settings.limits.stall_timeout,
                settings.limits.max_transfers.unwrap_or_else(super::memory::affordable_transfers),
            ),
            next_request_id: u64::from_be_bytes(entropy.bytes()).into(),
        };
        let tls = certificates.map(tls::acceptor).transpose()?;
        let is_tls = tls.is_some();
        let front = Arc::new(Front::new(s3, admin, meta, tls, &settings, clock));
        Ok(Self {
            address,
            admin_address,
            is_tls,
            ca_file,
            credential,
            credential_origin,
            config,
            store,
            events,
            remotes,
            listeners,
            front,
            workers,
            duties,
            loggers,
        })
    }
}
