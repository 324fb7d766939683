use super::lineage::{Mark, Seen};
use super::*;
use crate::ambient::{Clock, System};
use crate::config::Secret;
use crate::engine::AccountId;
use crate::iam::records::{Entity, Kind};
use crate::iam::{Edit, NewKey};

const FIRST: AccountId = AccountId::FIRST;
const ALLOW: &str = r#"{"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}}"#;

fn empty() -> Directory {
    Directory::default().with(Lineage::starting(&Directory::default(), 0))
}

fn changed(old: &Directory, author: u64, change: impl Fn(&mut Edit<'_>) -> Result<()>) -> Directory {
    let mut edit = Edit::new(old.clone(), System.now().into(), &System, "root");
    change(&mut edit).unwrap();
    edit.finish().marked(old, author, false)
}

fn add_user(edit: &mut Edit<'_>, name: &str, key: &str) -> Result<()> {
    edit.create((FIRST, Kind::User, name), "/")?;
    let new = NewKey { id: Some(key), secret: Some(Secret::new("a secret".into())), ..NewKey::default() };
    edit.create_key(FIRST, Some(name), new).map(drop)
}

fn packed(directory: &Directory) -> Vec<u8> {
    copy::pack(directory, directory.lineage.as_ref().unwrap()).unwrap()
}

/// What `ours` is after it has met `theirs`, which must be fit to send on.
fn met(ours: &Directory, theirs: &Directory, is_primary: bool, overrules: bool) -> (Directory, Imported) {
    let (directory, lineage) = copy::unpack(&packed(theirs), ours).unwrap();
    let import = Import { site: "tokyo", is_from_primary: !is_primary, is_primary, overrules, applies: true };
    let own = Side { directory: ours, lineage: ours.lineage.as_ref().unwrap() };
    let (meeting, imported) = meet(own, Side { directory: &directory, lineage: &lineage }, &import, 99);
    let new = match meeting {
        Meeting::Keep => ours.clone(),
        Meeting::Become(new) | Meeting::StartOver(new) => new,
    };
    copy::unpack(&packed(&new), &Directory::default()).unwrap();
    (new, imported)
}

fn keys(directory: &Directory) -> Vec<(&str, bool)> {
    directory.keys.all().map(|key| (key.id.as_str(), key.is_active)).collect()
}

#[test]
fn an_empty_primary_takes_the_groups_identities_and_replaces_none() {
    let group = changed(&empty(), 1, |edit| add_user(edit, "ann", "ANN"));
    assert_eq!(keys(&met(&empty(), &group, true, false).0), [("ANN", true)]);
    assert_eq!(keys(&met(&group, &empty(), false, false).0), [("ANN", true)]);
}

#[test]
fn additions_and_revocations_of_two_primaries_all_last() {
    let base = changed(&empty(), 1, |edit| ["AAA", "BBB", "CCC"].iter().try_for_each(|key| add_user(edit, key, key)));
    let old = changed(&base, 1, |edit| edit.delete_key("AAA").and(add_user(edit, "old", "OLD")));
    let old = changed(&old, 1, |edit| edit.set_key_status("CCC", false));
    let new = changed(&base, 2, |edit| edit.purge((FIRST, Kind::User, "BBB")).and(add_user(edit, "new", "NEW")));
    assert_eq!(keys(&met(&old, &new, false, false).0), keys(&old), "only the primary merges");
    let (merged, imported) = met(&new, &old, true, false);
    assert_eq!(keys(&merged), [("CCC", false), ("NEW", true), ("OLD", true)]);
    assert!(imported.clashes.is_empty());
    assert_eq!(keys(&met(&old, &merged, false, false).0), keys(&merged));
}

#[test]
fn a_newcomers_user_of_the_same_name_waits_for_the_operator_and_never_gets_the_others_rights() {
    let admin = |edit: &mut Edit<'_>| {
        add_user(edit, "app", "OURS").and(edit.put_inline((FIRST, Kind::User, "app"), "all", ALLOW))
    };
    let (ours, theirs) = (changed(&empty(), 1, admin), changed(&empty(), 2, |edit| add_user(edit, "app", "THEIRS")));
    let (kept, imported) = met(&ours, &theirs, true, false);
    assert!(imported.is_blocked && kept.lineage.unwrap().seen == ours.lineage.as_ref().unwrap().seen);
    assert_eq!(imported.clashes, ["arn:aws:iam::000000000001:user/app"]);
    assert_eq!(keys(&met(&ours, &theirs, true, true).0), [("OURS", true)]);
}

#[test]
fn users_that_differ_only_in_their_keys_are_not_taken_for_one() {
    let [ours, theirs] =
        [(1, "OURS"), (2, "THEIRS")].map(|(author, key)| changed(&empty(), author, |edit| add_user(edit, "app", key)));
    assert!(met(&ours, &theirs, true, false).1.is_blocked);
}

#[test]
fn the_same_user_made_at_two_sites_is_one_and_two_accounts_of_one_name_both_stay() {
    let make = |edit: &mut Edit<'_>| add_user(edit, "app", "APP").and(edit.create_account("lab", None).map(drop));
    let (ours, theirs) = (changed(&empty(), 1, make), changed(&empty(), 2, make));
    let (merged, imported) = met(&ours, &theirs, true, true);
    assert_eq!((imported.clashes, keys(&merged)), (vec!["account lab".to_owned()], vec![("APP", true)]));
    assert_eq!(merged.account("lab@tokyo").unwrap().id, theirs.account("lab").unwrap().id);
}

#[test]
fn a_copy_that_no_call_could_have_made_is_refused() {
    let valid = changed(&empty(), 1, |edit| add_user(edit, "ann", "ANN"));
    let ann = valid.entity(FIRST, Kind::User, "ann").unwrap().clone();
    for entity in [
        Entity { inline: [("own".into(), "{".into())].into(), ..ann.clone() },
        Entity { path: "nowhere".into(), ..ann.clone() },
        Entity { groups: ["missing".into()].into(), ..ann.clone() },
    ] {
        let mut invalid = valid.clone();
        invalid.entities.put(entity);
        assert!(copy::unpack(&packed(&invalid), &valid).is_err());
    }
}

#[test]
fn the_lineage_keeps_its_bytes() {
    let seen = Seen { counts: [(7, 2)].into(), is_provisional: true, provisioned: [9].into() };
    let stored = [Mark { author: 7, count: 2, birth: (7, 1) }.to_stored(), seen.to_stored()].map(hex::encode);
    assert_eq!(stored, ["01830702820701", "0183a10702f58109"]);
}
