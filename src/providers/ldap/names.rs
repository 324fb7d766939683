//! User names and DNs: which names are accepted, how they enter a DN or a filter, and how the config's maps match them.

use ldap3::{dn_escape, ldap_escape};

use crate::config::PolicyMap;
use crate::limits::LDAP_CREDENTIAL_BYTES;

/// Directories ignore spare white space, which would give one user many names.
pub fn is_plain(name: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && !word.contains(|c: char| c.is_control() || c.is_whitespace());
    name.len() <= LDAP_CREDENTIAL_BYTES && name.split(' ').all(is_word)
}

/// Directories also fold look-alikes, such as full-width letters, into the letters of the name that they keep.
pub fn is_spelled_as_in(name: &str, dn: &str) -> bool {
    let dn = dn.to_lowercase();
    name.chars().all(|letter| letter.is_ascii() || dn.contains(letter))
}

pub fn fill_dn(template: &str, name: &str, dn: &str) -> String {
    fill(template, &dn_escape(name), dn)
}

pub fn fill_filter(template: &str, name: &str, dn: &str) -> String {
    fill(template, &ldap_escape(name), &ldap_escape(dn))
}

/// What one value brings in is never searched for the other placeholder.
fn fill(template: &str, name: &str, dn: &str) -> String {
    template.split("${usernamedn}").map(|part| part.replace("${username}", name)).collect::<Vec<_>>().join(dn)
}

/// A key with an equals sign is a DN, so no name can pass for one.
pub fn policies<'m>(map: &'m PolicyMap, names: &[String], dn: &str) -> impl Iterator<Item = &'m String> {
    let matches = move |key: &str| match key.contains('=') {
        true => comparable(key) == comparable(dn),
        false => names.iter().any(|name| name.to_lowercase() == key.to_lowercase()),
    };
    map.iter().filter(move |(key, _)| matches(key)).flat_map(|(_, policies)| policies)
}

/// In lower case, with escaped commas in one spelling and no spaces after the others.
fn comparable(dn: &str) -> Vec<String> {
    let dn = dn.to_lowercase().replace(r"\\", r"\5c").replace(r"\,", r"\2c");
    dn.split(',').map(|part| part.trim_start().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn name_cannot_change_the_shape_of_a_dn_or_a_filter() {
        assert_eq!(fill_dn("uid=${username},o=x", "a,ou=admins", ""), r"uid=a\2cou\3dadmins,o=x");
        let filter = fill_filter("(|(uid=${username})(member=${usernamedn}))", "*)(${usernamedn}", r"uid=a\2c");
        assert_eq!(filter, r"(|(uid=\2a\29\28${usernamedn})(member=uid=a\5c2c))");
    }

    #[test]
    fn name_with_spare_white_space_is_not_plain() {
        assert!(is_plain("ann lee"));
        for name in ["", " ann", "ann ", "ann  lee", "ann\u{a0}lee", "ann\0"] {
            assert!(!is_plain(name), "{name:?}");
        }
    }

    #[test]
    fn map_matches_names_and_dns_but_never_one_as_the_other() {
        let map = [("Ann", "by-name"), (r"UID=lee\, ann, o=x", "by-dn")];
        let map: PolicyMap = map.into_iter().map(|(key, policy)| (key.into(), vec![policy.into()])).collect();
        let found = |name: &str, dn| policies(&map, &[name.to_owned()], dn).cloned().collect::<Vec<_>>();
        assert_eq!(found("ann", r"uid=Lee\2C Ann,o=x"), ["by-name", "by-dn"]);
        assert!(found(r"uid=lee\, ann, o=x", "uid=other,o=x").is_empty());
    }
}
