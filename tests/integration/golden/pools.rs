//! Pins the shards, labels and rows of pools.

use std::fs;

use sha2::{Digest, Sha256};
use stowd::blobs::pool::{Member, MirrorPlace, PoolLabel, Role, Roster};
use stowd::blobs::storage::{Code, Piece, Placement, Shelf};
use stowd::engine::upkeep::rows::{self, Damage, Drain, Location, Pass, Repair};
use uuid::Uuid;

use super::*;
use crate::store::{drive_set, files, new_folder};

#[tokio::test]
async fn shards_and_rows_keep_their_bytes() {
    let mut golden = Golden::new(include_str!("../../golden/pools.txt"));
    let body: Vec<u8> = (0..=250).cycle().take(300_001).collect();
    for (drives, parity) in [(2, 1), (6, 2), (16, 4)] {
        let folder = new_folder();
        let written =
            crate::blobs::erasure::write(&drive_set(folder.path(), drives, parity).await, &body, 70_000).await;
        let shard = |piece: &Piece| fs::read(&files(&folder.path().join(format!("{}/blobs", piece.drive)))[0]).unwrap();
        let shards: Vec<u8> = written.placement.unwrap().pieces.iter().flat_map(shard).collect();
        golden.line(&format!("sha256-of-{drives}-shards"), &Sha256::digest(shards));
    }

    let (piece, shelf) = (Piece { drive: 300, name: NAME }, Shelf { pool: "cold".into(), drive: 300 });
    for (name, code) in [("remote", None), ("striped", Some(Code { data: 4, block: 65_536, is_reduced: true }))] {
        golden.record(
            name,
            Location { blob: BLOB, placement: Placement { pool: "cold".into(), pieces: vec![piece], code } },
        );
    }
    golden.record("repair", Repair { bad: vec![piece], restripe: true });
    let (started, ended, cursor) = (Some(TIME), Some(Time(9)), b"row".to_vec());
    let pass = Pass {
        started,
        ended,
        cursor,
        is_extended: true,
        checked: 1,
        bytes: 2,
        repaired: 3,
        failed: 4,
        was_stopped: false,
        drain: None,
    };
    golden.record("pass", pass);
    let drain = Some(Drain { from: "cold".into(), to: "default".into(), was_busy: true });
    golden.record("drain", Pass { drain, ..Pass::default() });
    golden
        .record("damage", Damage { bucket: "b".into(), key: "k".into(), version: VersionId::Null, cause: "c".into() });
    golden.line("location-key", &rows::location(NAME));
    golden.line("stored-key", &rows::stored(&shelf));
    golden.line("trash-key", &rows::trash(&shelf, TIME, NAME));
    golden.line("repair-key", &rows::repair("cold", NAME));
    golden.line("pool-key", &rows::pool("cold"));
    golden.line("pass-key", &rows::pass("scrub"));
    golden.assert_unchanged();
}

#[test]
fn a_pools_label_keeps_its_text() {
    let member = |(number, role)| Member {
        number,
        id: Uuid::from_u128(number.into()),
        path: format!("/mnt/{number}").into(),
        is_listed: number < 3,
        role,
    };
    let members = (1..).zip([Role::Active, Role::Draining, Role::Replaced]).map(member).collect();
    let mirrors = vec![MirrorPlace { drive: 1, engine: "fjall".into(), folder: "00ff".into() }];
    let roster = Roster { epoch: (4, 5), is_formed: true, parity: 1, last_number: 3, members, mirrors };
    let (store, drive, folder) = (Uuid::from_u128(9), Uuid::from_u128(1), new_folder());
    let label = PoolLabel { format: 2, store, pool: "default".into(), drive, promised: 6, group: 7, roster };
    label.write(folder.path()).unwrap();
    let written = fs::read_to_string(folder.path().join("label.json")).unwrap();
    assert!(written == include_str!("../../golden/pool-label.json").trim_end(), "the code now writes:\n{written}\n");
    assert_eq!(PoolLabel::read(folder.path()).unwrap().unwrap().roster, label.roster);
}
