//! How many transfers fit into the memory that Linux's control groups allow this process.

use std::fs;
use std::path::Path;

use crate::limits::{BESIDE_TRANSFERS_BYTES, FEWEST_TRANSFERS, TRANSFER_BYTES};

pub fn affordable_transfers() -> usize {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cap(&groups, Path::new("/sys/fs/cgroup"))
        .map_or(usize::MAX, |cap| (cap.saturating_sub(BESIDE_TRANSFERS_BYTES) / TRANSFER_BYTES).max(FEWEST_TRANSFERS))
}

/// The least cap of the process's group and those above it, in either version of control groups.
fn cap(groups: &str, mounts: &Path) -> Option<usize> {
    let places = groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
        ("", group) => Some((mounts.into(), group, "memory.max")),
        ("memory", group) => Some((mounts.join("memory"), group, "memory.limit_in_bytes")),
        _ => None,
    });
    let files =
        places.flat_map(|(root, group, name)| Path::new(group).ancestors().map(move |it| root.join(it).join(name)));
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_cap_on_the_way_to_the_root_counts() {
        let mounts = tempfile::tempdir().unwrap();
        let files = [("a/b/memory.max", "max\n"), ("a/memory.max", "700\n"), ("memory/memory.limit_in_bytes", "500\n")];
        for (name, text) in files.map(|(name, text)| (mounts.path().join(name), text)) {
            fs::create_dir_all(name.parent().unwrap()).unwrap();
            fs::write(name, text).unwrap();
        }
        assert_eq!(cap("0::/a/b\n", mounts.path()), Some(700));
        // In a container, the path is the host's, and the group is mounted as the root.
        assert_eq!(cap("5:cpu:/a\n4:memory:/docker/1\n0::/\n", mounts.path()), Some(500));
        assert_eq!(cap("0::/c\n", mounts.path()), None);
    }
}
