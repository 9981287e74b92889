//! Writes `.deb` files. The same members in the same order give the same bytes.

use std::io::{self, Read, Seek, Write};

/// One of a package's two tar archives.
pub struct Archive<W: Write>(tar::Builder<W>);

#[derive(Debug, Clone, Copy)]
pub struct Stat {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub modified: u64,
}

impl Stat {
    /// 2020-01-01, the time of everything that ofedup builds.
    pub const BUILD_TIME: u64 = 1_577_836_800;

    pub const fn built(mode: u32) -> Self {
        Self { mode, uid: 0, gid: 0, modified: Self::BUILD_TIME }
    }

    fn header(self, kind: tar::EntryType, size: u64) -> tar::Header {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_mode(self.mode);
        header.set_uid(self.uid.into());
        header.set_gid(self.gid.into());
        header.set_mtime(self.modified);
        header
    }
}

/// Paths are relative, and a directory comes before what it holds.
impl<W: Write> Archive<W> {
    pub fn new(writer: W) -> Self {
        Self(tar::Builder::new(writer))
    }

    pub fn directory(&mut self, path: &str, stat: Stat) -> io::Result<()> {
        self.0.append_data(
            &mut stat.header(tar::EntryType::Directory, 0),
            format!("{path}/"),
            io::empty(),
        )
    }

    pub fn file(&mut self, path: &str, stat: Stat, content: &[u8]) -> io::Result<()> {
        self.0.append_data(
            &mut stat.header(tar::EntryType::Regular, content.len() as u64),
            path,
            content,
        )
    }

    pub fn symlink(&mut self, path: &str, stat: Stat, target: &std::path::Path) -> io::Result<()> {
        self.0.append_link(&mut stat.header(tar::EntryType::Symlink, 0), path, target)
    }

    pub fn finish(self) -> io::Result<W> {
        self.0.into_inner()
    }
}

/// Joins the archives. `data_name` is `data.tar` with the suffix of its compression.
pub fn assemble(
    out: impl Write,
    control: &[u8],
    data_name: &str,
    mut data: impl Read + Seek,
) -> io::Result<()> {
    let header = |name: &str, size: u64| {
        let mut header = ar::Header::new(name.into(), size);
        header.set_mode(0o100_644);
        header.set_mtime(Stat::BUILD_TIME);
        header
    };
    let data_size = data.seek(io::SeekFrom::End(0))?;
    data.rewind()?;
    let mut package = ar::Builder::new(out);
    package.append(&header("debian-binary", 4), &b"2.0\n"[..])?;
    package.append(&header("control.tar", control.len() as u64), control)?;
    package.append(&header(data_name, data_size), data)?;
    package.into_inner()?.flush()
}
