//! Says how to mend a folder that the process may not use, which is the first thing to go wrong in a container.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::{getegid, geteuid};

/// Adds the remedy to an error from using `path`, which is `folder` or lies in it. Other errors pass unchanged.
pub fn with_remedy(error: io::Error, folder: &Path, path: &Path) -> io::Error {
    let remedy = match error.kind() {
        ErrorKind::PermissionDenied => for_user(geteuid().as_raw(), getegid().as_raw(), folder, path),
        ErrorKind::ReadOnlyFilesystem => Some(format!(
            "Mount a writable volume at {}, or name another folder. Under systemd, list it in ReadWritePaths. A drive \
             that has turned read-only by itself is failing",
            folder.display()
        )),
        _ => None,
    };
    match remedy {
        Some(remedy) => io::Error::new(error.kind(), format!("{error}. {remedy}")),
        None => error,
    }
}

fn for_user(uid: u32, gid: u32, folder: &Path, path: &Path) -> Option<String> {
    let (folder, path) = (std::path::absolute(folder).ok()?, std::path::absolute(path).ok()?);
    let (obstacle, found) = path.ancestors().find_map(|path| Some((path, path.metadata().ok()?)))?;
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from).ok();
    // Only the folder itself is ever handed over: what is above it may be /var/lib.
    let own = quoted(&folder)?;
    let command = match (obstacle.starts_with(&folder), found.uid() == uid) {
        (true, true) => format!("chmod -R u+rwX {own}"),
        (true, false) => format!("chown -R {uid}:{gid} {own}"),
        (false, _) if obstacle.join(".").metadata().is_err() => format!("chmod a+x {}", quoted(obstacle)?),
        (false, _) => format!("mkdir -p {own} && chown {uid}:{gid} {own}"),
    };
    Some(format!(
        "stowd runs as UID {uid} and GID {gid}, and {} belongs to {}:{} with mode {:04o}. Run `{command}` as root; for \
         a container, on the host's side of the mount, which under SELinux also needs the option :Z. On Kubernetes, \
         set the pod's securityContext.fsGroup to {gid}",
        obstacle.display(),
        found.uid(),
        found.gid(),
        found.mode() & 0o7777
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_folder_itself_is_handed_over() {
        let parent = tempfile::tempdir().unwrap();
        let (folder, owner) = (parent.path().join("my data"), geteuid().as_raw());
        let remedy = |uid| for_user(uid, 7, &folder, &folder.join("lock")).unwrap();
        let (other, shown) = (owner + 1, folder.display());
        assert!(remedy(other).contains(&format!("`mkdir -p '{shown}' && chown {other}:7 '{shown}'`")));
        std::fs::create_dir(&folder).unwrap();
        assert!(remedy(other).contains(&format!("`chown -R {other}:7 '{shown}'`")));
        assert!(remedy(owner).contains(&format!("`chmod -R u+rwX '{shown}'`")));
    }

    #[test]
    fn read_only_file_system_asks_for_a_volume_and_other_errors_get_no_advice() {
        let told = |kind: ErrorKind| with_remedy(kind.into(), Path::new("/data"), Path::new("/data/lock")).to_string();
        assert!(told(ErrorKind::ReadOnlyFilesystem).contains("Mount a writable volume at /data,"));
        assert_eq!(told(ErrorKind::StorageFull), io::Error::from(ErrorKind::StorageFull).to_string());
    }
}
