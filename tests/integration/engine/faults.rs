//! Every kind of fault at every step of each operation. Afterwards what was acknowledged is whole, the operation can be
//! repeated, and nothing is leaked.
//!
//! A failure names its seed, which is a step and a fault. `STOWD_TEST_SEED` begins there.

use futures_util::TryStreamExt;
use stowd::engine::records::{Version, Versioning};
use stowd::engine::replica::records::Trail;
use stowd::engine::replica::{Incoming, Subject};
use stowd::engine::settings::{Replication, ReplicationRule, StorageClass};
use stowd::engine::upkeep::PassWorker;
use stowd::engine::{
    AccountId, Deletion, LifecycleWorker, ListQuery, PassKind, Result, Stowage, Time, TransitionWorker, UploadId,
    Worker,
};

use super::lifecycle::set_rule;
use super::{large, long};
use crate::harness::number_from;
use crate::store::{Fault, Rig, key, whole};

const FAULTS: [Fault; 6] = [Fault::Crash, Fault::Io, Fault::Full, Fault::Applied, Fault::Lost, Fault::Late];

/// Each works on the object `a` of the first rig.
trait Scenario {
    async fn rigs(&self) -> Vec<Rig> {
        vec![Rig::new().await]
    }

    async fn prepare(&mut self, rigs: &[Rig]) {
        rigs[0].put("a", &large(1)).await;
    }

    async fn act(&mut self, rigs: &mut [Rig]) -> Result<()>;

    /// `is_done` says that the last try was acknowledged.
    async fn check(&mut self, rigs: &[Rig], is_done: bool);
}

async fn endure(mut scenario: impl Scenario) {
    let mut is_commit = true;
    for seed in number_from("STOWD_TEST_SEED", 0) as usize.. {
        let (step, fault) = (seed / FAULTS.len(), FAULTS[seed % FAULTS.len()]);
        // For any other call, these are the same as a fault that comes before them.
        if matches!(fault, Fault::Lost | Fault::Late) && !is_commit {
            continue;
        }
        println!("seed {seed}: {fault:?} at step {step}");
        let mut rigs = scenario.rigs().await;
        scenario.prepare(&rigs).await;
        // So that the steps include reserving names, and the collector's start.
        rigs = rigs.into_iter().map(Rig::restarted).collect();
        let steps = rigs[0].steps.clone();
        steps.fail(step, fault);
        let outcome = scenario.act(&mut rigs).await;
        let plan = steps.calm();
        is_commit = plan.has_struck_commit;
        // The collector takes a manifest that it cannot read for damaged, and leaves it until the next start.
        if matches!(fault, Fault::Crash | Fault::Io) {
            rigs = rigs.into_iter().map(Rig::restarted).collect();
        }
        for rig in &mut rigs {
            rig.collect().await;
        }
        scenario.check(&rigs, outcome.is_ok()).await;

        scenario.act(&mut rigs).await.unwrap();
        scenario.check(&rigs, true).await;
        for rig in &mut rigs {
            assert_eq!(rig.fsck().await, [""; 0]);
            empty(rig).await;
            assert_eq!((rig.collect().await, rig.fsck().await), (0, vec![]), "something is leaked");
        }
        if !plan.has_struck {
            return assert!(step > 1, "the operation has hardly a step");
        }
    }
}

async fn empty(rig: &Rig) {
    let query = ListQuery { prefix: "", delimiter: "", marker: "", limit: 1000 };
    for entry in rig.engine.list_versions(&rig.bucket().await, &query, None).await.unwrap().entries {
        rig.delete(&entry.key, entry.item.map(|(version, _)| version.id)).await;
    }
}

async fn assert_old_or_new(rig: &Rig, new: &[u8], must_be_new: bool) {
    let found = rig.get("a").await.expect("the object is lost");
    assert!(found == new || (found == large(1) && !must_be_new));
}

async fn run(worker: &mut dyn Worker) -> Result<()> {
    while worker.step().await? {}
    Ok(())
}

#[tokio::test]
async fn put() {
    struct Put(bytes::Bytes);

    impl Scenario for Put {
        async fn act(&mut self, rigs: &mut [Rig]) -> Result<()> {
            rigs[0].commit("a", rigs[0].stage(whole(&self.0)).await?).await.map(drop)
        }

        async fn check(&mut self, rigs: &[Rig], is_done: bool) {
            assert_old_or_new(&rigs[0], &self.0, is_done).await;
        }
    }
    endure(Put(large(2))).await;
    endure(Put(long(2))).await;
}

#[tokio::test]
async fn complete() {
    struct Complete(Option<UploadId>);

    impl Scenario for Complete {
        async fn prepare(&mut self, rigs: &[Rig]) {
            rigs[0].put("a", &large(1)).await;
            let upload = *self.0.insert(rigs[0].start_upload("a").await);
            // One part is replaced, and one is left out.
            for number in [1, 2] {
                rigs[0].put_part("a", upload, number, b"dropped").await.unwrap();
            }
        }

        async fn act(&mut self, rigs: &mut [Rig]) -> Result<()> {
            let (rig, upload) = (&rigs[0], self.0.unwrap());
            match rig.put_part("a", upload, 1, &large(2)).await {
                Err(stowd::engine::Error::NoSuchUpload) => Ok(()),
                part => rig.complete("a", upload, &[&part?]).await.map(drop),
            }
        }

        async fn check(&mut self, rigs: &[Rig], is_done: bool) {
            assert_old_or_new(&rigs[0], &large(2), is_done).await;
        }
    }
    endure(Complete(None)).await;
}

#[tokio::test]
async fn delete() {
    struct Delete;

    impl Scenario for Delete {
        async fn prepare(&mut self, rigs: &[Rig]) {
            rigs[0].put("a", &large(1)).await;
            rigs[0].copy("a", "shares its bytes").await;
        }

        async fn act(&mut self, rigs: &mut [Rig]) -> Result<()> {
            let deletion = Deletion { version: None, if_match: None, caller: AccountId::FIRST, bypass: false };
            rigs[0].engine.delete_object(rigs[0].bucket().await, key("a"), deletion).await.map(drop)
        }

        async fn check(&mut self, rigs: &[Rig], is_done: bool) {
            assert!(rigs[0].get("a").await.is_none_or(|body| !is_done && body == large(1)));
            assert!(rigs[0].get("shares its bytes").await == Some(large(1)));
        }
    }
    endure(Delete).await;
}

#[tokio::test]
async fn collect() {
    struct Collect;

    impl Scenario for Collect {
        async fn rigs(&self) -> Vec<Rig> {
            vec![Rig::tiered().await]
        }

        async fn prepare(&mut self, rigs: &[Rig]) {
            let rig = &rigs[0];
            rig.put("source", &large(1)).await;
            rig.copy("source", "a").await;
            rig.put("plain", &large(2)).await;
            rig.put_in(StorageClass::Glacier, "cold", &large(3)).await;
            for name in ["source", "plain", "cold"] {
                rig.delete(name, None).await;
            }
            let id = rig.start_upload("aborted").await;
            rig.put_part("aborted", id, 1, b"part").await.unwrap();
            let upload = rig.engine.upload(&rig.bucket().await, &key("aborted"), id).await.unwrap();
            rig.engine.abort_upload(&upload).await.unwrap();
        }

        async fn act(&mut self, rigs: &mut [Rig]) -> Result<()> {
            rigs[0].try_collect().await
        }

        async fn check(&mut self, rigs: &[Rig], _: bool) {
            assert!(rigs[0].get("a").await == Some(large(1)));
        }
    }
    endure(Collect).await;
}

#[tokio::test]
async fn transition() {
    /// Counts the tries, of which the second must move the object.
    struct Transition(usize);

    impl Scenario for Transition {
        async fn rigs(&self) -> Vec<Rig> {
            let rig = Rig::tiered().await;
            set_rule(&rig, r#""Filter": {}, "Transitions": [{"Date": "2001-01-01", "StorageClass": "GLACIER"}]"#).await;
            vec![rig]
        }

        async fn act(&mut self, rigs: &mut [Rig]) -> Result<()> {
            self.0 += 1;
            rigs[0].clock.shift(24 * 60 * 60);
            run(&mut LifecycleWorker::new(rigs[0].engine.clone())).await?;
            run(&mut TransitionWorker::new(rigs[0].engine.clone())).await
        }

        async fn check(&mut self, rigs: &[Rig], _: bool) {
            assert!(rigs[0].get("a").await == Some(large(1)));
            let object = rigs[0].engine.look_at_object(&rigs[0].bucket().await, &key("a"), None).await.unwrap();
            assert!(self.0 % 2 == 1 || object.version().summary.class == StorageClass::Glacier);
        }
    }
    endure(Transition(0)).await;
}

/// Shards do not pass through `Blobs`, so these are the steps of the index. `tests/root` has drives that fail.
#[tokio::test]
async fn heal() {
    struct Heal;

    impl Scenario for Heal {
        async fn rigs(&self) -> Vec<Rig> {
            vec![Rig::pooled().await]
        }

        async fn prepare(&mut self, rigs: &[Rig]) {
            rigs[0].put("a", &large(1)).await;
            std::fs::remove_file(&rigs[0].blobs()[0]).unwrap();
        }

        async fn act(&mut self, rigs: &mut [Rig]) -> Result<()> {
            rigs[0].engine.stop_pass(PassKind::Heal).await?;
            rigs[0].engine.start_pass(PassKind::Heal, false).await?;
            run(&mut PassWorker::new(rigs[0].engine.clone(), PassKind::Heal)).await
        }

        async fn check(&mut self, rigs: &[Rig], _: bool) {
            assert!(rigs[0].get("a").await == Some(large(1)));
        }
    }
    endure(Heal).await;
}

#[tokio::test]
async fn replicate() {
    struct Replicate;

    impl Scenario for Replicate {
        async fn rigs(&self) -> Vec<Rig> {
            let source = Rig::at_site(1).await;
            let (target, name) = (source.beside(2).await, source.bucket().await.name);
            let rules = vec![ReplicationRule::whole("all".into(), "2".into(), name, None)];
            for rig in [&source, &target] {
                rig.set_versioning(Versioning::Enabled).await;
            }
            source
                .configure(|it| {
                    it.replication = Some(Replication { role: String::new(), rules: rules.clone(), saved: Time(0) })
                })
                .await;
            vec![source, target]
        }

        async fn act(&mut self, rigs: &mut [Rig]) -> Result<()> {
            let (source, target, key, bucket) = (&rigs[0].engine, &rigs[1].engine, key("a"), rigs[0].bucket().await);
            let link = bucket.links()[0].id;
            let mut settlement = source.settlement(&bucket, link);
            for owed in source.debts_of(link, std::slice::from_ref(&key)).await?.concat() {
                if let Subject::Live(object) = source.subject(&bucket, &key, owed.debt.stamp).await? {
                    let piece = source.pieces(&object).await?.remove(0);
                    let bytes = source.read_piece(&object, 0).await?.try_collect::<Vec<_>>().await?.concat();
                    let loaded = target.load_whole(&piece, bytes.into(), Stowage::default(), None).await?;
                    let own = object.version().clone();
                    let trail = own.trail.map(|trail| Box::new(Trail { is_replica: true, links: vec![], ..*trail }));
                    let incoming = Incoming { key: &key, version: &Version { trail, ..own }, is_repair: false };
                    target.accept_version(rigs[1].bucket().await, &incoming, Some(loaded)).await?;
                }
                settlement.pay(&key, &owed).await?;
            }
            settlement.commit(None).await
        }

        async fn check(&mut self, rigs: &[Rig], is_done: bool) {
            let (owed, _) = rigs[0].engine.backlog(rigs[0].bucket().await.links()[0].id).await.unwrap();
            assert!(rigs[1].get("a").await.map_or(owed > 0 && !is_done, |body| body == large(1)));
        }
    }
    endure(Replicate).await;
}
