//! Pins what notifications store.

use stowd::engine::backlog_key;
use stowd::events::rows::{self, Letter, Marks};

use super::*;

#[test]
fn rules_notices_and_dead_letters_keep_their_bytes() {
    let mut golden = Golden::new(include_str!("../../golden/events.txt"));
    let [a, b, c, d, e] = ["a", "b", "c", "d", "e"].map(|text| move || text.to_owned());
    let selection = Selection { events: vec![a()], prefix: Some(b()), suffix: Some(c()) };
    let notifications = Some(vec![NotificationRule { id: a(), arn: b(), target: c(), selection }]);
    golden.record("bucket", BucketRecord { notifications, ..BucketRecord::default() });
    let detail = Some(Box::new(Detail {
        notices: vec![Notice { target: a(), rule: b(), name: c() }],
        origin: Some(Origin { principal: a(), address: b(), user_agent: c(), request_id: d(), endpoint: e() }),
        headers: vec![Header { name: a(), value: b().into() }],
        bucket_owner: OWNER,
        is_versioned: true,
    }));
    let bucket_name = BucketName::new("bucket").unwrap();
    let change = ObjectChange {
        event: Event::Put,
        bucket: BUCKET,
        bucket_name,
        key: key("k"),
        version: marker(),
        time: TIME,
        detail,
        owes: None,
    };
    let letter = Letter { change, sequence: 300, name: a(), rule: b(), reason: Some(c()) };
    golden.line("letter-key", &rows::dead_letter("1:nsq", &letter));
    golden.record("letter", letter);
    golden.record("marks", Marks { epoch: 1, first_sequencer: 2, whole_from: TIME });
    golden.line(
        "keys",
        &[rows::MARKS.into(), backlog_key("t"), rows::cursor("t"), rows::dead_count("t"), rows::lost_count("t")]
            .join(&b' '),
    );
    golden.assert_unchanged();
}
