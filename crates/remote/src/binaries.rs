//! What a node is given to run: this program, or `ofedup-ARCH` from beside it.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use ofedup_base::Digest;

use crate::Error;

/// Every build has these bytes in it, which tells the release of one that cannot be run here.
static RELEASE: &str = concat!("ofedup-release(", env!("CARGO_PKG_VERSION"), ")");
/// Each program that a node may unpack with, and the ending of its files. The best comes first.
const PACKINGS: [(&str, &str); 2] = [("xz", "xz"), ("gzip", "gz")];
const ELF_MACHINES: [(&str, u8); 3] = [("x86_64", 62), ("aarch64", 183), ("ppc64le", 21)];

pub(crate) struct Binary {
    pub bytes: Vec<u8>,
    pub digest: Digest,
    /// Its compressed copies, in the order of [`PACKINGS`].
    packed: [OnceLock<Option<Vec<u8>>>; 2],
}

impl Binary {
    /// The smallest form that a node with these programs can unpack, and the program for it.
    /// Compressing takes longer than sending, so only the copies that a package has brought are used.
    pub fn packed_for(&self, unpackers: &str) -> (&'static str, &[u8]) {
        let read = |ending| {
            let beside = format!("../share/ofedup/agents/{}.{ending}", self.digest);
            std::fs::read(std::env::current_exe().ok()?.parent()?.join(beside)).ok()
        };
        let usable = PACKINGS.iter().zip(&self.packed);
        let mut usable = usable
            .filter(|((program, _), _)| unpackers.split_whitespace().any(|it| it == *program));
        let found = usable.find_map(|((program, ending), copy)| {
            Some((*program, copy.get_or_init(|| read(ending)).as_deref()?))
        });
        found.unwrap_or(("none", &self.bytes))
    }
}

#[derive(Default)]
pub(crate) struct Binaries(Mutex<BTreeMap<String, Arc<Binary>>>);

impl Binaries {
    /// `arch` is as `uname -m` prints it.
    pub fn of(&self, arch: &str) -> Result<Arc<Binary>, Error> {
        let mut read = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(binary) = read.get(arch) {
            return Ok(binary.clone());
        }
        let bytes = match arch == ofedup_os::arch() {
            true => std::fs::read("/proc/self/exe").map_err(cannot_read_this_program),
            false => sibling(arch),
        };
        let bytes = bytes.map_err(Error::Failed)?;
        let binary =
            Arc::new(Binary { digest: Digest::of(&bytes), bytes, packed: Default::default() });
        read.insert(arch.to_owned(), binary.clone());
        Ok(binary)
    }
}

fn cannot_read_this_program(error: io::Error) -> String {
    format!("cannot read this program: {error}")
}

fn sibling(arch: &str) -> Result<Vec<u8>, String> {
    // The word comes from the node, and becomes part of a path.
    if !(1..=20).contains(&arch.len()) || !arch.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return Err("`uname -m` on the node names no architecture".to_owned());
    }
    let this_program = std::env::current_exe().map_err(cannot_read_this_program)?;
    let path = this_program.with_file_name(format!("ofedup-{arch}"));
    let refusal = |why: &str| format!("the node is {arch}, and {} {why}", path.display());
    let bytes = std::fs::read(&path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => refusal(&format!(
            "does not exist; this ofedup is built for {}, so put a build for {arch} there",
            ofedup_os::arch()
        )),
        _ => refusal(&format!("cannot be read: {error}")),
    })?;
    let machine = ELF_MACHINES.iter().find(|(name, _)| *name == arch).map(|(_, machine)| machine);
    if !bytes.starts_with(b"\x7fELF")
        || machine.is_some_and(|expected| bytes.get(18) != Some(expected))
    {
        return Err(refusal("is not a program for that architecture"));
    }
    if memchr::memmem::find(&bytes, std::hint::black_box(RELEASE).as_bytes()).is_none() {
        return Err(refusal(concat!("is not ofedup ", env!("CARGO_PKG_VERSION"))));
    }
    Ok(bytes)
}
