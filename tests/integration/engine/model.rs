//! Random histories of a bucket, compared with a model of one.

use std::collections::BTreeMap;

use bytes::Bytes;
use stowd::config::MetaEngine;
use stowd::engine::records::Versioning;
use stowd::engine::{Error, ListQuery, Usage, VersionId};

use crate::store::{Rig, Seeded};

const KEYS: [&str; 12] = ["a", "a\0", "a\0/b", "a/", "a/b", "a/b/c", "a/é", "a0", "é", "éé/a", "\u{10ffff}", "\0"];
/// Prefixes and delimiters.
const QUERIES: [(&str, &str); 8] =
    [("", ""), ("", "/"), ("a", "/"), ("a/", "/"), ("a\0", ""), ("", "\0"), ("", "é"), ("a", "/b")];

/// A key or a common prefix; for a key, the version's id, whether it is a marker, and whether it is the latest.
type Line = (String, Option<(VersionId, bool, bool)>);

/// Each key's versions, newest first. A delete marker has no body.
#[derive(Default)]
struct Model(BTreeMap<&'static str, Vec<(VersionId, Option<Bytes>)>>);

impl Model {
    fn remove(&mut self, key: &'static str, id: VersionId) {
        self.0.entry(key).or_default().retain(|version| version.0 != id);
    }

    fn push(&mut self, key: &'static str, id: VersionId, body: Option<Bytes>) {
        self.remove(key, id);
        self.0.entry(key).or_default().insert(0, (id, body));
    }

    fn list(&self, (prefix, delimiter): (&str, &str), all_versions: bool) -> Vec<Line> {
        let mut lines = Vec::new();
        for (key, versions) in self.0.iter().filter(|(key, _)| key.starts_with(prefix)) {
            let at = key[prefix.len()..].find(delimiter).filter(|_| !delimiter.is_empty());
            for (age, (id, body)) in versions.iter().enumerate() {
                if all_versions || (age == 0 && body.is_some()) {
                    lines.push(match at {
                        Some(at) => (key[..prefix.len() + at + delimiter.len()].into(), None),
                        None => (key.to_string(), Some((*id, body.is_none(), age == 0))),
                    });
                }
            }
        }
        lines.dedup();
        lines
    }
}

/// Makes random changes, and checks the key that each one touched.
async fn play(rig: &Rig, seed: u32, steps: usize, versioned: bool) -> Model {
    let (random, mut model, mut versioning) = (Seeded::new(seed), Model::default(), Versioning::Never);
    for step in 0..steps {
        let key = KEYS[random.below(KEYS.len())];
        let versions = model.0.entry(key).or_default().clone();
        match random.below(12) {
            0..=5 => {
                let body = random.body([0, 10, 20, 70_000][random.below(4)]);
                let id = rig.put(key, &body).await.id;
                assert_eq!(id == VersionId::Null, versioning != Versioning::Enabled);
                model.push(key, id, Some(body));
            }
            6..=7 => match (rig.delete(key, None).await.version, versioning) {
                (None, Versioning::Never) => model.remove(key, VersionId::Null),
                (Some(id @ VersionId::Null), Versioning::Suspended)
                | (Some(id @ VersionId::Uuid(_)), Versioning::Enabled) => model.push(key, id, None),
                outcome => panic!("a delete ended {outcome:?}"),
            },
            8..=9 => {
                let id = versions.get(random.below(versions.len() + 1)).map_or(VersionId::Null, |version| version.0);
                assert_eq!(rig.delete(key, Some(id)).await.is_marker, versions.contains(&(id, None)));
                model.remove(key, id);
            }
            _ if versioned && step > steps / 6 => {
                versioning =
                    if versioning == Versioning::Enabled { Versioning::Suspended } else { Versioning::Enabled };
                rig.set_versioning(versioning).await;
            }
            _ => rig.clock.shift(-1),
        }
        compare_gets(rig, &model, key).await;
    }
    model
}

async fn compare_gets(rig: &Rig, model: &Model, key: &str) {
    let versions = &model.0[key];
    assert!(rig.get(key).await == versions.first().and_then(|version| version.1.clone()), "{key:?}");
    for id in versions.iter().map(|version| version.0).chain([VersionId::Null]) {
        match (rig.read(key, Some(id), None).await, versions.iter().find(|version| version.0 == id)) {
            (Ok(read), Some((_, Some(body)))) => assert!(read == *body, "{key:?} {id}"),
            (Err(Error::IsDeleteMarker { .. }), Some((_, None))) | (Err(Error::NoSuchVersion), None) => {}
            (read, _) => panic!("{key:?} {id} gave {:?}", read.map(|read| read.len())),
        }
    }
}

/// Pages through a listing as a client does. With `deleting`, each page's entries go before the next is asked for.
async fn list(
    rig: &Rig,
    (prefix, delimiter): (&str, &str),
    all_versions: bool,
    limit: usize,
    deleting: bool,
) -> Vec<Line> {
    let (bucket, mut lines) = (rig.bucket().await, Vec::<Line>::new());
    loop {
        let (marker, after) = lines.last().cloned().unwrap_or_default();
        let query = ListQuery { prefix, delimiter, marker: &marker, limit };
        let (page, is_truncated): (Vec<_>, _) = if all_versions {
            let page = rig.engine.list_versions(&bucket, &query, after.map(|after| after.0)).await.unwrap();
            (page.entries.into_iter().map(|entry| (entry.key, entry.item)).collect(), page.is_truncated)
        } else {
            let page = rig.engine.list_objects(&bucket, &query).await.unwrap();
            let entries = page.entries.into_iter().map(|entry| (entry.key, entry.item.map(|item| (item, true))));
            (entries.collect(), page.is_truncated)
        };
        assert!(if is_truncated { page.len() == limit } else { lines.is_empty() || !page.is_empty() });
        assert!(page.len() <= limit && lines.len() < 1000);
        for (key, item) in page {
            if let Some((version, _)) = item.as_ref().filter(|_| deleting) {
                rig.delete(&key, all_versions.then_some(version.id)).await;
            }
            lines.push((key, item.map(|(version, is_latest)| (version.id, version.is_marker(), is_latest))));
        }
        if !is_truncated {
            return lines;
        }
    }
}

#[tokio::test]
async fn gets_listings_and_usage_agree_with_the_model_at_every_page_size() {
    for (seed, engine) in
        [(1, MetaEngine::Fjall), (2, MetaEngine::Fjall), (3, MetaEngine::Fjall), (4, MetaEngine::Sled)]
    {
        let mut rig = Rig::on(engine).await;
        let model = play(&rig, seed, 150, seed != 1).await;
        rig.collect().await;
        for key in model.0.keys() {
            compare_gets(&rig, &model, key).await;
        }

        for (query, all_versions) in QUERIES.into_iter().flat_map(|query| [(query, false), (query, true)]) {
            let expected = model.list(query, all_versions);
            for limit in 1..=expected.len() + 1 {
                let listed = list(&rig, query, all_versions, limit, false).await;
                assert_eq!(listed, expected, "seed {seed}, {query:?}, pages of {limit}");
            }
        }

        let sizes = || model.0.values().flatten().filter_map(|version| Some(version.1.as_ref()?.len() as i64));
        let usage = Usage { objects: sizes().map(|_| 1).sum(), bytes: sizes().sum() };
        assert_eq!(rig.engine.usage(&rig.bucket().await).await.unwrap(), usage);
    }
}

#[tokio::test]
async fn deleting_each_page_before_the_next_misses_and_repeats_nothing() {
    // Deleting a key's latest version makes the next one the latest.
    let ids = |lines: Vec<Line>| Vec::from_iter(lines.into_iter().map(|(key, item)| (key, item.map(|item| item.0))));
    for (seed, limit) in (10..).zip(1..=5) {
        let mut rig = Rig::new().await;
        let mut model = play(&rig, seed, 100, seed != 14).await;
        for query in [("", "/"), ("", "")] {
            let listed = list(&rig, query, true, limit, true).await;
            assert_eq!(ids(listed), ids(model.list(query, true)), "seed {seed}, {query:?}");
            model.0.retain(|key, _| key.contains('/'));
        }
        rig.assert_collects_everything().await;

        let rig = Rig::new().await;
        let expected = play(&rig, seed, 40, seed % 2 == 0).await.list(("", ""), false);
        assert_eq!(list(&rig, ("", ""), false, limit, true).await, expected, "seed {seed}");
        assert_eq!(list(&rig, ("", ""), false, limit, false).await, []);
    }
}
