//! A tree of files in which every link, absolute or not, stays inside the tree.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

use ofedup_kmod::{
    compression::MAX_UNPACKED_BYTES,
    initramfs::{Member, Members},
};

const MAX_LINKS: usize = 40;
const MAX_TEXT_BYTES: u64 = 64 << 20;

/// A directory on disk or an initramfs. The `*_resolved` methods take paths without links.
pub(crate) trait Files {
    /// `None` for anything that exists and is no link.
    fn link_target(&self, resolved: &str) -> io::Result<Option<String>>;
    fn read_resolved(&self, resolved: &str, limit: u64) -> io::Result<Vec<u8>>;
    fn list_resolved(&self, resolved: &str) -> io::Result<Vec<String>>;

    fn resolve(&self, path: &str) -> io::Result<String> {
        let mut pending: Vec<String> = path.rsplit('/').map(str::to_owned).collect();
        let (mut resolved, mut links) = (String::new(), 0);
        while let Some(part) = pending.pop() {
            match part.as_str() {
                "" | "." => {}
                ".." => resolved.truncate(resolved.rfind('/').unwrap_or(0)),
                _ => {
                    let candidate = format!("{resolved}/{part}");
                    let Some(target) = self.link_target(&candidate)? else {
                        resolved = candidate;
                        continue;
                    };
                    links += 1;
                    if links > MAX_LINKS {
                        return Err(io::Error::new(
                            io::ErrorKind::InvalidData,
                            "its links go in a circle",
                        ));
                    }
                    if target.starts_with('/') {
                        resolved.clear();
                    }
                    pending.extend(target.rsplit('/').map(str::to_owned));
                }
            }
        }
        Ok(resolved)
    }

    fn exists(&self, path: &str) -> bool {
        self.resolve(path).is_ok()
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        self.read_resolved(&self.resolve(path)?, MAX_UNPACKED_BYTES)
    }

    fn text(&self, path: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.read_resolved(&self.resolve(path)?, MAX_TEXT_BYTES)?)
            .into_owned())
    }

    /// A one-line file of sysfs or procfs.
    fn value(&self, path: &str) -> Option<String> {
        self.text(path).ok().map(|text| text.trim().to_owned())
    }

    /// Sorted names.
    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        let mut names = self.list_resolved(&self.resolve(path)?)?;
        names.sort();
        Ok(names)
    }
}

/// A live node (`/`), an image or a captured tree.
#[derive(Debug, Clone)]
pub struct Root(PathBuf);

impl Root {
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self(directory.into())
    }

    pub fn this_machine() -> Self {
        Self::new("/")
    }

    fn on_disk(&self, resolved: &str) -> PathBuf {
        self.0.join(resolved.trim_start_matches('/'))
    }

    pub(crate) fn open(&self, path: &str) -> io::Result<File> {
        self.open_resolved(&self.resolve(path)?)
    }

    /// Opening a device can act on it, and opening a pipe would wait.
    fn open_resolved(&self, resolved: &str) -> io::Result<File> {
        let path = self.on_disk(resolved);
        if !path.symlink_metadata()?.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it is not a regular file"));
        }
        let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK;
        File::options().read(true).custom_flags(flags.bits().cast_signed()).open(path)
    }

    pub(crate) fn size(&self, path: &str) -> io::Result<u64> {
        Ok(self.on_disk(&self.resolve(path)?).symlink_metadata()?.len())
    }
}

impl Files for Root {
    fn link_target(&self, resolved: &str) -> io::Result<Option<String>> {
        match fs::read_link(self.on_disk(resolved)) {
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(None),
            target => Ok(Some(target?.to_string_lossy().into_owned())),
        }
    }

    fn read_resolved(&self, resolved: &str, limit: u64) -> io::Result<Vec<u8>> {
        let file = self.open_resolved(resolved)?;
        let size = file.metadata()?.len();
        if size > limit {
            return Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20)));
        }
        let mut content = Vec::with_capacity(size as usize);
        file.take(limit).read_to_end(&mut content)?;
        Ok(content)
    }

    fn list_resolved(&self, resolved: &str) -> io::Result<Vec<String>> {
        fs::read_dir(self.on_disk(resolved))?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }
}

impl Files for Members {
    fn link_target(&self, resolved: &str) -> io::Result<Option<String>> {
        match self.get(resolved) {
            Some(Member::Link(target)) => Ok(Some(target.clone())),
            Some(_) => Ok(None),
            None => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn read_resolved(&self, resolved: &str, _limit: u64) -> io::Result<Vec<u8>> {
        match self.get(resolved) {
            Some(Member::File(Some(content))) => Ok(content.clone()),
            _ => Err(io::Error::other("it was not taken from the initramfs")),
        }
    }

    fn list_resolved(&self, resolved: &str) -> io::Result<Vec<String>> {
        let prefix = format!("{resolved}/");
        let below = self.range(prefix.clone()..).map_while(|(path, _)| path.strip_prefix(&prefix));
        Ok(below.filter(|name| !name.contains('/')).map(str::to_owned).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_leads_out_of_the_root() {
        let outer = tempfile::tempdir().unwrap();
        let inner = outer.path().join("root");
        fs::create_dir_all(inner.join("etc")).unwrap();
        fs::write(outer.path().join("file"), "outside").unwrap();
        fs::write(inner.join("file"), "inside").unwrap();
        for (name, target) in
            [("absolute", "/file"), ("upward", "../../file"), ("circle", "circle")]
        {
            symlink(target, inner.join("etc").join(name)).unwrap();
        }
        let root = Root::new(inner);
        assert_eq!(root.text("/etc/absolute").unwrap(), "inside");
        assert_eq!(root.text("/etc/upward").unwrap(), "inside");
        assert_eq!(root.text("/etc/circle").unwrap_err().to_string(), "its links go in a circle");
    }

    #[test]
    fn a_pipe_is_refused_without_waiting() {
        let directory = tempfile::tempdir().unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, directory.path().join("pipe"), 0o600.into()).unwrap();
        assert_eq!(
            Root::new(directory.path()).text("/pipe").unwrap_err().to_string(),
            "it is not a regular file"
        );
    }
}
