//! The walk that finds all that a replication target should have.

use super::convergence::site;

#[tokio::test]
async fn every_version_is_found_once_however_many_its_key_has() {
    let (rig, mut written) = (site(0).await, Vec::new());
    for number in 0..70 {
        let versions = match number {
            3 => 1030,
            30..36 => number - 16,
            _ => 1,
        };
        let (key, mut stamps) = (format!("k{number:02}"), Vec::new());
        for _ in 0..versions {
            stamps.push(rig.put(&key, b"").await.stamp);
        }
        written.push((key, stamps));
    }
    let bucket = rig.bucket().await;
    let surveyed = rig.engine.survey(&bucket, &bucket.links()[0], "").await.unwrap();
    let found: Vec<(_, Vec<_>)> = surveyed
        .iter()
        .map(|(key, debts)| (key.as_str().to_owned(), debts.iter().map(|it| it.stamp).collect()))
        .collect();
    assert_eq!(found, written);
}
