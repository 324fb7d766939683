//! Three engines change the same few versions, and hear of each other late, twice, and in any order.

use std::collections::BTreeSet;

use stowd::engine::records::{Event, Provenance, Version, Versioning};
use stowd::engine::replica::records::Trail;
use stowd::engine::replica::{Cause, Incoming, Loaded, Subject, Tombstone};
use stowd::engine::settings::{LockConfig, Mode, Replication, ReplicationRule, Retention};
use stowd::engine::{
    AccountId, Algorithm, Attributes, Deletion, ListQuery, NewObject, Stamp, Tags, Target, Time, VersionId,
};

use crate::store::{Rig, Seeded, key, whole};

const SITES: usize = 3;

#[derive(Clone)]
enum Message {
    Live(Box<Version>),
    /// With the site that sends it.
    Gone(Tombstone, usize),
}

pub(super) async fn site(number: usize) -> Rig {
    let rig = Rig::at_site(number.try_into().unwrap()).await;
    let name = rig.bucket().await.name;
    let rule = |other: usize| ReplicationRule {
        deletes: Some(true),
        ..ReplicationRule::whole(other.to_string(), other.to_string(), name.clone(), None)
    };
    rig.configure(|record| {
        let rules = (0..SITES).filter(|&other| other != number).map(rule).collect();
        (record.versioning, record.lock) = (Versioning::Enabled, Some(LockConfig::default()));
        record.replication = Some(Replication { role: String::new(), rules, saved: Time(0) });
    })
    .await;
    rig
}

async fn versions(rig: &Rig) -> Vec<Version> {
    let (bucket, mut all) = (rig.bucket().await, Vec::new());
    let query = ListQuery { prefix: "", delimiter: "", marker: "", limit: 1000 };
    for entry in rig.engine.list_versions(&bucket, &query, None).await.unwrap().entries {
        let Subject::Live(object) = rig.engine.subject(&bucket, &key("k"), entry.item.unwrap().0.stamp).await.unwrap()
        else {
            panic!("a listed version is gone")
        };
        all.push(object.version().clone());
    }
    all
}

/// Pays the site's debts with messages that are still to arrive.
async fn post(rig: &Rig, sender: usize, mail: &mut Vec<(usize, Message)>) {
    let bucket = rig.bucket().await;
    for link in bucket.links() {
        let mut settlement = rig.engine.settlement(&bucket, link.id);
        for owed in rig.engine.debts_of(link.id, &[key("k")]).await.unwrap().concat() {
            let message = match rig.engine.subject(&bucket, &key("k"), owed.debt.stamp).await.unwrap() {
                Subject::Live(object) => Some(Message::Live(Box::new(object.version().clone()))),
                Subject::Gone(Some(gone)) if owed.debt.cause == Cause::Deleted => Some(Message::Gone(gone, sender)),
                Subject::Gone(_) => None,
            };
            mail.extend(message.map(|message| (link.target.parse().unwrap(), message)));
            settlement.pay(&key("k"), &owed).await.unwrap();
        }
        settlement.commit(None).await.unwrap();
    }
}

async fn receive(rig: &Rig, message: Message) {
    let (bucket, key) = (rig.bucket().await, &key("k"));
    match message {
        Message::Gone(gone, sender) => {
            let way_back = bucket.links().iter().find(|link| link.target == sender.to_string()).map(|link| link.id);
            rig.engine.accept_deletion(bucket, key, &gone, way_back).await.unwrap();
        }
        Message::Live(mut version) => {
            version.trail = version.trail.map(|trail| Box::new(Trail { is_replica: true, links: vec![], ..*trail }));
            let incoming = Incoming { key, version: &version, is_repair: false };
            assert!(rig.engine.accept_version(bucket, &incoming, Some(Loaded::nothing())).await.unwrap());
        }
    }
}

#[derive(Default)]
struct Ledger {
    made: BTreeSet<Stamp>,
    deleted: BTreeSet<Stamp>,
    ever_locked: BTreeSet<Stamp>,
    under_compliance: BTreeSet<Stamp>,
}

async fn change(rig: &Rig, draw: &impl Fn(usize) -> usize, ledger: &mut Ledger) {
    let (all, bucket, key) = (versions(rig).await, rig.bucket().await, &key("k"));
    let Some(Version { summary, .. }) = all.get(draw(all.len() + 1)).filter(|_| draw(12) > 0 || all.len() > 2) else {
        if all.len() < 4 {
            ledger.made.insert(rig.put("k", b"").await.stamp);
        }
        return;
    };
    let (engine, target, bypass) =
        (&rig.engine, Target { bucket: bucket.clone(), key, version: summary }, draw(2) == 0);
    let until = Time(engine.now().0 + 1_000_000 * (1000 + i64::try_from(draw(9)).unwrap()));
    let lock = match draw(16) {
        0..=2 => engine
            .set_tags(target, Tags::new(vec![("t".into(), draw(99).to_string())], 1).unwrap())
            .await
            .map(|()| None),
        3..=4 => engine.set_legal_hold(target, true).await.map(|()| Some(Mode::Governance)),
        5..=8 => engine.set_legal_hold(target, false).await.map(|()| None),
        9..=10 => {
            let mode = if draw(6) == 0 { Mode::Compliance } else { Mode::Governance };
            engine.set_retention(target, Some(Retention { mode, until }), bypass).await.map(|()| Some(mode))
        }
        11 => engine.set_retention(target, None, bypass).await.map(|()| None),
        _ => {
            let deletion = Deletion { version: Some(summary.id), if_match: None, caller: AccountId::FIRST, bypass };
            engine
                .delete_object(bucket, key.clone(), deletion)
                .await
                .map(|_| ledger.deleted.insert(summary.stamp))
                .map(|_| None)
        }
    };
    if let Ok(Some(mode)) = lock {
        ledger.ever_locked.insert(summary.stamp);
        ledger.under_compliance.extend((mode == Mode::Compliance).then_some(summary.stamp));
    }
}

/// Returns how many deletes a lock has undone.
async fn converge(seed: u32) -> usize {
    let entropy = Seeded::new(seed);
    let draw = |bound| entropy.below(bound);
    let rigs = [site(0).await, site(1).await, site(2).await];
    let (mut mail, mut ledger) = (Vec::new(), Ledger::default());
    for _ in 0..200 {
        let number = draw(SITES);
        let rig = &rigs[number];
        match draw(8) {
            0..=2 => change(rig, &draw, &mut ledger).await,
            3 => post(rig, number, &mut mail).await,
            _ if mail.is_empty() => rig.clock.shift(1),
            _ => {
                let at = draw(mail.len());
                let (to, message) = if draw(5) == 0 { mail[at].clone() } else { mail.swap_remove(at) };
                receive(&rigs[to], message).await;
            }
        }
    }
    for round in 0.. {
        assert!(round < 10, "seed {seed}: the sites keep sending");
        for (number, rig) in rigs.iter().enumerate() {
            post(rig, number, &mut mail).await;
        }
        if mail.is_empty() {
            break;
        }
        while !mail.is_empty() {
            let (to, message) = mail.swap_remove(draw(mail.len()));
            receive(&rigs[to], message).await;
        }
    }

    let mut seen: Vec<Vec<(Stamp, Attributes)>> = Vec::new();
    for rig in &rigs {
        seen.push(versions(rig).await.into_iter().map(|version| (version.summary.stamp, version.attributes)).collect());
    }
    assert!(seen.iter().all(|other| *other == seen[0]), "seed {seed}: {seen:#?}");
    let present: BTreeSet<Stamp> = seen[0].iter().map(|(stamp, _)| *stamp).collect();
    let undone = &present & &ledger.deleted;
    assert!(present.is_superset(&(&(&ledger.made - &ledger.deleted) | &ledger.under_compliance)), "seed {seed}");
    assert!(undone.is_subset(&ledger.ever_locked), "seed {seed}");
    undone.len()
}

#[tokio::test]
async fn sites_that_hear_each_other_in_any_order_end_up_the_same() {
    let seeds = crate::harness::number_from("STOWD_SEEDS", 12);
    let mut undone = 0;
    for seed in 0..seeds {
        undone += converge(seed).await;
    }
    assert!(undone > 0, "no delete met a lock");
}

#[tokio::test]
async fn a_version_that_is_imported_again_after_its_deletion_comes_back_everywhere() {
    let rigs = [site(0).await, site(1).await, site(2).await];
    let (id, modified) = (VersionId::Uuid([7; 16]), rigs[0].engine.now());
    let provenance = Some(Provenance { id, modified, tick: 1000, etag: None, is_replica: false });
    for is_there in [true, false, true, false] {
        if is_there {
            let (new, staged) =
                (NewObject { provenance, ..rigs[0].target("k").await }, rigs[0].stage(whole(b"")).await);
            rigs[0].engine.put_object(new, staged.unwrap(), Algorithm::DEFAULT, Event::Put).await.unwrap();
        } else {
            rigs[0].delete("k", Some(id)).await;
        }
        let mut mail = Vec::new();
        post(&rigs[0], 0, &mut mail).await;
        for (to, message) in mail {
            receive(&rigs[to], message).await;
        }
        for rig in &rigs {
            assert_eq!(rig.get("k").await.is_some(), is_there);
        }
    }
}
