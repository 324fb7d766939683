//! Pins a backup's hold. `tests/upgrades` has a backup's file.

use stowd::engine::Hold;

use super::*;

#[test]
fn a_hold_keeps_its_bytes() {
    let mut golden = Golden::new(include_str!("../../golden/backups.txt"));
    let hold = Hold { id: 1, taken: Time(2), until: Time(3), run: 4, first_unneeded: Some(5) };
    golden.line("key", &hold.key());
    golden.record("hold", hold);
    golden.assert_unchanged();
}
