//! What a site stores about its group, beside the `Home` in each bucket's row.
//!
//! | Key | Row |
//! |---|---|
//! | `G` | Empty, and rewritten with every bucket of the group and every grave |
//! | `Gc` | This site's name, and the charter |
//! | `Gd` name, birth | The grave of a deleted bucket |
//! | `Gl` site | Where a peer last said that it is |
//! | `Gv` time, run, serial | Empty. On a shared index, a voucher that has been taken |

use minicbor::{Decode, Encode};

use super::locality::Locality;
use crate::engine::{BucketName, Time};
use crate::meta::{Key, records};

pub const MEMBERSHIP: &[u8] = b"Gc";
pub const GRAVES: &[u8] = b"Gd";
pub const SPENT: &[u8] = b"Gv";

/// What commands have decided about the group. It outranks the config, and the greater of two stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Charter {
    /// Counts promotions.
    #[n(0)]
    pub epoch: u64,
    /// Counts the changes that the primary has made.
    #[n(1)]
    pub serial: u64,
    /// `None` until the first command, and then the config names it.
    #[n(2)]
    pub primary: Option<String>,
    /// The sites that have left.
    #[n(3)]
    pub left: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Membership {
    #[n(0)]
    pub name: String,
    #[n(1)]
    pub charter: Charter,
}

/// Keeps a site that has not heard of a deletion from bringing the bucket back.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Grave {
    #[n(0)]
    pub name: BucketName,
    #[n(1)]
    pub birth: u64,
    #[n(2)]
    pub deleted: Time,
}

records!(Membership => 1, Grave => 1, Locality => 1);

pub fn locality(site: &str) -> Key {
    [b"Gl", site.as_bytes()].concat()
}

pub fn spent(time: Time, run: u64, serial: u64) -> Key {
    [SPENT, &time.0.to_be_bytes(), &run.to_be_bytes(), &serial.to_be_bytes()].concat()
}

pub fn graves_of(name: &BucketName) -> Key {
    [GRAVES, name.as_str().as_bytes(), &[0]].concat()
}

pub fn grave(name: &BucketName, birth: u64) -> Key {
    [graves_of(name), birth.to_be_bytes().into()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::records::BucketRecord;
    use crate::engine::settings::{Home, Standing};
    use crate::meta::Record;

    /// Stores in the field hold these, so a line may be added but never changed.
    const PINNED: &str = include_str!("../../tests/golden/sites.txt");

    fn line<R: Record + PartialEq + std::fmt::Debug>(key: &[u8], record: R) -> String {
        assert_eq!(R::from_stored(&record.to_stored()).unwrap(), record);
        format!("{} {}", hex::encode(key), hex::encode(record.to_stored()))
    }

    #[test]
    fn rows_keep_their_bytes() {
        let (name, sites) = (BucketName::new("media").unwrap(), |name: &str| vec![name.to_owned()]);
        let charter = Charter { epoch: 2, serial: 3, primary: Some("tokyo".into()), left: sites("lima") };
        let home = Home {
            site: "paris".into(),
            holders: sites("tokyo"),
            birth: 7,
            term: 1,
            serial: 4,
            standing: Standing::Made,
            implied: sites("tokyo"),
            former: sites("lima"),
            filled: sites("tokyo"),
        };
        let lines = [
            line(MEMBERSHIP, Membership { name: "paris".into(), charter }),
            line(&grave(&name, 7), Grave { name: name.clone(), birth: 7, deleted: Time(1_700_000_000_123) }),
            line(b"bmedia", BucketRecord { home: Some(home), ..BucketRecord::default() }),
            line(&locality("tokyo"), Locality { region: "asia".into(), zone: "a".into(), subzone: "r1".into() }),
            hex::encode(spent(Time(1), 2, 3)),
        ];
        assert!(PINNED.lines().eq(&lines), "the code now writes:\n{}\n", lines.join("\n"));
    }
}
