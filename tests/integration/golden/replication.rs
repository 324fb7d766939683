//! Pins what replication stores, and what it says to other sites.

use stowd::engine::replica::records::*;
use stowd::replication::wire::{self, Cargo, Consignment, Inventory, Label, Live, Offer, Place, Standing, State};

use super::*;

#[test]
fn rules_debts_tombstones_and_messages_keep_their_bytes() {
    let mut golden = Golden::new(include_str!("../../golden/replication.txt"));
    let (link, stamp, id) = (LinkId(7), Stamp { tick: 5, site: 6 }, marker().id);
    let rule = ReplicationRule {
        priority: Some(2),
        class: Some(StorageClass::Glacier),
        key_id: Some("k".into()),
        deletes: Some(false),
        replica_changes: Some(true),
        kms_objects: Some(false),
        metrics: Some(true),
        ..ReplicationRule::whole("a".into(), "b".into(), BucketName::new("bucket").unwrap(), Some("p".into()))
    };
    let replication = Some(Replication { role: "r".into(), rules: vec![rule], saved: TIME });
    golden.record("bucket", BucketRecord { replication, ..BucketRecord::default() });

    let holds = vec![HoldMark { site: 1, set: 3, released: 2 }];
    let trail =
        Trail { is_replica: true, links: vec![link], outlived: Some(stamp), holds: holds.clone(), ..Trail::default() };
    let version = Version { trail: Some(Box::new(trail)), ..Version::new(marker(), Body::Empty, attributes(), None) };
    golden.record("version", version.clone());
    let revived = Some(Box::new(Trail { revived: Some(stamp), ..Trail::default() }));
    golden.record("version-revived", Version { trail: revived, ..version.clone() });
    let locks =
        Locks { retention: Some(Retention { mode: Mode::Compliance, until: TIME }), retention_stamp: stamp, holds };
    let tombstone = |reach| Tombstone {
        id,
        version: marker().stamp,
        stamp,
        time: TIME,
        reach,
        locks: locks.clone(),
        bypassed_governance: true,
    };
    for reach in [Reach::Shared, Reach::Local, Reach::Expired] {
        golden.record(&format!("tombstone-{reach:?}"), tombstone(reach));
    }
    for cause in [Cause::Made, Cause::Changed, Cause::Deleted, Cause::Surveyed, Cause::Repaired] {
        golden.record(&format!("debt-{cause:?}"), Debt { id, stamp, since: TIME, cause, failure: Some("f".into()) });
    }
    let mark = Mark { epoch: 1, bucket: BUCKET, run: 3, changes: 2 };
    golden.record("witness-stowd", Witness::Stowd(mark));
    golden.record("witness-foreign", Witness::Foreign);
    golden.record(
        "link",
        LinkState { watermark: Some(TIME), rules: Some(Time(1)), walk: Some("w".into()), is_resync: true },
    );
    let runs = stowd::replication::Runs(vec![(3, 1)]);
    golden.line("runs", &runs.to_stored());
    golden.line(
        "keys",
        &[RUNS.into(), link.state_row(), link.witness_row(), link.copy_row(&key("k"), stamp)].join(&b' '),
    );
    golden.line("events", &minicbor::to_vec([Event::Replicated, Event::ReplicationFailed, Event::Merged]).unwrap());

    let piece = Piece { size: 9, seal: Some((Salt([1; 16]), Cipher::Aes256Gcm)), part: Some(digest()), md5: [2; 16] };
    let live = |cargo| {
        State::Live(Box::new(Live {
            version: version.clone(),
            needs_class: true,
            is_repair: false,
            cargo: Some(cargo),
        }))
    };
    let cargoes = [Cargo::Empty, Cargo::Whole(piece.clone(), vec![3].into()), Cargo::Pieces(vec![piece.clone()])];
    let states = cargoes.into_iter().map(live).chain([State::Gone(tombstone(Reach::Shared))]);
    let offers = states.map(|state| Offer { key: "k".into(), state }).collect();
    golden.line(
        "consignment",
        &Consignment { sender: link, owner: OWNER, only_compares: false, offers, from: mark }.to_stored(),
    );
    let verdicts = {
        use wire::Verdict::*;
        wire::Verdicts(vec![Level, Missing(vec![1]), Behind, Refused("r".into()), Busy("b".into())], mark)
    };
    golden.line("verdicts", &verdicts.to_stored());
    golden.line("standing", &Standing { mark, runs, is_versioned: true, has_lock: false }.to_stored());
    golden.line("label", &Label { sender: link, key: "k".into(), version: stamp, index: 1, piece }.to_stored());
    golden.line("inventory", &Inventory(vec![Place { key: "k".into(), version: Some((id, stamp)) }]).to_stored());
    golden.assert_unchanged();
}
