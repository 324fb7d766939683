//! Pins what gateways tell each other about downloads, events and replication.

use stowd::engine::Presence;
use stowd::engine::replica::LinkId;
use stowd::engine::replica::records::{AWAITED, Awaited, LinkReport};
use stowd::events::rows::{self, Bundle, BundleCount, Report};

use super::*;

#[test]
fn reports_and_bundles_keep_their_bytes() {
    let mut golden = Golden::new(include_str!("../../golden/reports.txt"));
    let last_error = Some((TIME, "a".to_owned()));
    golden.record(
        "target",
        Report { is_up: Some(false), last_error: last_error.clone(), oldest: Some((TIME, 1)), missed_reads: 2 },
    );
    let read = ObjectChange {
        event: Event::Put,
        bucket: BUCKET,
        bucket_name: BucketName::new("bucket").unwrap(),
        key: key("k"),
        version: marker(),
        time: TIME,
        detail: None,
        owes: None,
    };
    golden.record("bundle", Bundle { reads: vec![(read, 1)], missed: 2 });
    golden.record("bundle-count", BundleCount(3));
    golden.record("link", LinkReport { is_up: Some(true), watermark: Some(TIME), last_error, rules: Some(TIME) });
    golden.record("awaited", Awaited(vec![LinkId(7)]));
    let of_events =
        [rows::report("t"), rows::discarded("t"), rows::bundle(3), rows::BUNDLE_COUNT.into(), rows::LISTENERS.into()];
    golden.line("event-keys", &of_events.join(&b' '));
    golden.line("link-keys", &[LinkId(7).report_row(), AWAITED.into()].join(&b' '));
    golden.record("presence", Presence { run: 1, horizon: 2, pinned: vec![BodyId(NAME)], keeps_counts: None });
    golden.record("counting", Presence { run: 1, horizon: 2, pinned: vec![BodyId(NAME)], keeps_counts: Some(true) });
    golden.assert_unchanged();
}
