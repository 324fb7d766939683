//! What a mirrored index promises beyond the contract.

use std::fs;

use stowd::meta::{Batch, Meta, MetaError};

use super::{bytes, commit, puts, value};
use crate::store::{Mirrored, Seeded, copy_tree, eventually, export, new_folder};

#[tokio::test]
async fn each_mirror_alone_has_every_acknowledged_write() {
    let index = Mirrored::open(new_folder()).await;
    commit(&index.meta, puts(&[("a", "row"), ("d", "body")])).await;
    for survivor in index.mirror_drives() {
        let lost: Vec<_> = index.mirror_drives().into_iter().filter(|drive| *drive != survivor).collect();
        assert_eq!(lost.len(), 2);
        let after = Mirrored::open(index.crash_image(&lost)).await;
        assert_eq!(export(&after.meta).await, export(&index.meta).await);
    }
}

#[tokio::test]
async fn a_group_that_reached_one_mirror_is_brought_to_the_others_without_a_rebuild() {
    let index = Mirrored::open(new_folder()).await;
    commit(&index.meta, puts(&[("deleted", "old"), ("kept", "old")])).await;
    let image = index.crash_image(&[]);
    let mut batch = puts(&[("kept", "new")]);
    batch.delete("deleted".into());
    commit(&index.meta, batch).await;
    let drives = index.mirror_drives();
    fs::remove_dir_all(image.path().join(&drives[2])).unwrap();
    copy_tree(&index.folder.path().join(&drives[2]), &image.path().join(&drives[2]));

    let after = Mirrored::open(image).await;
    assert_eq!(after.set.state().roster.mirrors, index.set.state().roster.mirrors);
    let alone = Mirrored::open(after.crash_image(&drives[1..])).await;
    assert_eq!((value(&alone.meta, "kept").await, value(&alone.meta, "deleted").await), (Some(bytes("new")), None));
}

#[tokio::test]
async fn mirrors_that_are_rebuilt_during_writes_miss_nothing() {
    let (index, random) = (Mirrored::open(new_folder()).await, Seeded::new(1));
    let write = async |count: usize| {
        let mut batch = Batch::default();
        for _ in 0..count {
            let key = format!("{}{}", ["a", "d", "z"][random.below(3)], random.below(3000));
            if random.below(4) == 0 {
                batch.delete(key.into())
            } else {
                batch.put_raw(key.into(), None, random.body(2000))
            }
        }
        batch.log.push(random.body(10));
        commit(&index.meta, batch).await
    };
    write(4000).await;
    let old = index.mirror_drives();
    old[..2].iter().for_each(|drive| index.set.online(drive.parse().unwrap()).unwrap().take_out("a test".into()));
    while index.mirror_drives().iter().filter(|drive| !old.contains(drive)).count() < 2 {
        write(20).await;
    }

    let new = index.mirror_drives();
    for lost in [[&new[0], &new[1]], [&new[0], &new[2]]] {
        let after = Mirrored::open(index.crash_image(&lost.map(String::clone))).await;
        assert!(export(&after.meta).await == export(&index.meta).await);
        assert_eq!(after.meta.read_log(None, 9999).await.unwrap(), index.meta.read_log(None, 9999).await.unwrap());
    }
}

#[tokio::test]
async fn no_write_is_taken_while_a_lost_mirror_cannot_be_struck_off_the_roster() {
    let index = Mirrored::open(new_folder()).await;
    commit(&index.meta, puts(&[("a", "kept")])).await;
    let mirrors = index.mirror_drives();
    let others = index.set.drives_in().into_iter().filter(|drive| !mirrors[1..].contains(&drive.number.to_string()));
    others.for_each(|drive| drive.take_out("a test".into()));
    assert!(matches!(index.meta.commit(puts(&[("a", "refused")])).await, Err(MetaError::Degraded)));
    assert_eq!(value(&index.meta, "a").await, Some(bytes("kept")));
}

#[tokio::test]
async fn a_mirror_whose_folder_is_removed_is_replaced() {
    let index = Mirrored::open(new_folder()).await;
    let old = index.set.state().roster.mirrors[0].clone();
    fs::remove_dir_all(index.folder.path().join(old.drive.to_string()).join("index").join(&old.folder)).unwrap();
    commit(&index.meta, puts(&[("a", "kept")])).await;
    assert!(!index.set.state().roster.mirrors.contains(&old));
    eventually("there are three again", || index.mirror_drives().len() == 3).await;
}
