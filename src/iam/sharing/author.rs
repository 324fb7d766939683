//! The name under which this process marks its changes. It never gives one mark twice.

use parking_lot::Mutex;

use crate::ambient::Entropy;
use crate::iam::Directory;

/// With the count of the last mark that it has given. `None` until it is first needed.
#[derive(Default)]
pub struct Author(Mutex<Option<(u64, u64)>>);

fn count_in(directory: &Directory, author: u64) -> u64 {
    directory.lineage.as_ref().and_then(|lineage| lineage.seen.counts.get(&author).copied()).unwrap_or(0)
}

impl Author {
    /// Has `make` change `old`. The name is a new one if `old` has forgotten any of this process's marks, as it has
    /// once any gateway has started the lineage anew.
    pub fn sign(&self, old: &Directory, entropy: &dyn Entropy, make: impl FnOnce(u64) -> Directory) -> Directory {
        let mut last = self.0.lock();
        let known = last.filter(|&(author, count)| count_in(old, author) >= count);
        let (author, count) = known.unwrap_or_else(|| (u64::from_be_bytes(entropy.bytes()), 0));
        let new = make(author);
        *last = Some((author, count.max(count_in(&new, author))));
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ambient::System;
    use crate::iam::sharing::lineage::Lineage;

    #[test]
    fn a_name_is_kept_until_the_lineage_forgets_one_of_its_marks() {
        let author = Author::default();
        let change = |old: &Directory| {
            let mut mark = (0, 0);
            let new = author.sign(old, &System, |name| {
                let mut lineage = Lineage::default();
                mark = (name, count_in(old, name) + 1);
                lineage.seen.counts.insert(mark.0, mark.1);
                old.clone().with(lineage)
            });
            (new, mark)
        };
        let (first, (name, _)) = change(&Directory::default());
        assert_eq!(change(&first).1, (name, 2));
        assert_ne!(change(&first).1.0, name);
    }
}
