//! Our `.deb` files. A version ends in a hash of the package's content, so new bytes always get
//! a new version, and the same bytes the same one.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Cursor,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use ofedup_formats::{
    Digest,
    deb::{self, Archive, Stat},
    dpkg,
};
use ofedup_kmod::index::module_name;
use ofedup_model::{lock::Purpose, names, release::PublishedPackage};
use ofedup_os::{
    files::{self, AtPath},
    process::{CommandExt, command},
};
use ofedup_spec::{OFED_STAGE, Stack};

use crate::{
    archive::debian_arch,
    cache::{Draft, Entry, PackageFile, TREE},
    inputs::{plain_mode, walk},
    stage::Job,
};

/// Names every meta-package, so that two stacks cannot be installed together.
const ANY_STACK: &str = "ofedup-stack";

pub(crate) enum Content {
    File(u32, Vec<u8>),
    Link(PathBuf),
}

/// By path from the root, without the leading slash.
pub(crate) type Contents = BTreeMap<String, Content>;

struct Package<'a> {
    name: String,
    /// The version before the hash.
    upstream: &'a str,
    arch: &'a str,
    purpose: Purpose,
    summary: String,
    depends: Vec<&'a PublishedPackage>,
    extra_fields: String,
    scripts: Vec<(&'static str, String)>,
    contents: Contents,
}

pub(crate) fn for_stage(
    job: &Job<'_>,
    draft: &Draft,
    mut modules: Contents,
) -> Result<Vec<PackageFile>> {
    let (stage, kernel) = (job.locked.name.as_str(), job.stack.kernel.get_ref());
    let depending_on = |kind: &str, purpose| {
        let of_kernel = job
            .kernel
            .manifest
            .packages
            .iter()
            .filter(|package| package.published.name == format!("linux-{kind}-{kernel}"));
        let earlier = job.earlier.iter().flat_map(|(_, entry)| &entry.manifest.packages);
        of_kernel
            .chain(earlier)
            .map(|package| &package.published)
            .filter(|package| package.purpose == purpose)
            .collect::<Vec<_>>()
    };
    let package = |name: String, purpose, what: &str, depends, scripts, contents| Package {
        name,
        upstream: job.locked.version.as_deref().unwrap_or("0"),
        arch: &job.stack.arch,
        purpose,
        summary: format!("{stage} {what} for Linux {kernel}"),
        depends,
        extra_fields: String::new(),
        scripts,
        contents,
    };
    let name = names::modules_package(stage, kernel);
    let preference = depmod_overrides(&modules, stage, kernel);
    modules.insert(
        format!("lib/depmod.d/zz-{name}.conf"),
        Content::File(0o644, preference.into_bytes()),
    );
    let scripts = vec![
        ("postinst", refresh_script("configure", kernel)),
        ("postrm", refresh_script("remove", kernel)),
    ];
    let runtime = package(
        name,
        Purpose::Runtime,
        "modules",
        depending_on("image", Purpose::Runtime),
        scripts,
        modules,
    )
    .write(&draft.path(""))?;

    let mut depends = depending_on("headers", Purpose::Development);
    depends.push(&runtime.published);
    let headers = headers(job, &draft.path(TREE))?;
    let development = package(
        names::headers_package(stage, kernel),
        Purpose::Development,
        "headers",
        depends,
        Vec::new(),
        headers,
    )
    .write(&draft.path(""))?;
    Ok(vec![runtime, development])
}

/// Without these, depmod's choice between our module and a DKMS one in `updates` is undefined.
fn depmod_overrides(modules: &Contents, stage: &str, kernel: &str) -> String {
    let pattern = kernel.replace('.', "[.]").replace('+', "[+]");
    let directory = format!("{}/{}", names::MODULE_DIRECTORY, names::package_word(stage));
    // depmod compares the file's name as it is spelt, and a later kmod the module's.
    let spellings = modules.keys().flat_map(|path| {
        [
            path.rsplit('/')
                .next()
                .unwrap_or(path)
                .split('.')
                .next()
                .unwrap_or_default()
                .to_owned(),
            module_name(path),
        ]
    });
    spellings
        .collect::<BTreeSet<_>>()
        .into_iter()
        .map(|name| format!("override {name} ^{pattern}$ {directory}\n"))
        .collect::<Vec<_>>()
        .concat()
}

fn refresh_script(action: &str, kernel: &str) -> String {
    include_str!("refresh.sh").replace("@ACTION@", action).replace("@KERNEL@", kernel)
}

/// An OFED's headers go where consumers' own build scripts look for them.
fn headers(job: &Job<'_>, tree: &Path) -> Result<Contents> {
    let (stage, kernel) = (&job.locked.name, job.stack.kernel.get_ref());
    let top = if stage == OFED_STAGE {
        format!("usr/src/ofa_kernel/{}/{kernel}", job.stack.arch)
    } else {
        format!("usr/src/ofedup/{kernel}/{stage}")
    };
    let mut contents = Contents::new();
    for item in walk(tree) {
        let (relative, entry) = item?;
        if entry.file_type().is_dir()
            || !job
                .inputs
                .recipe
                .headers
                .iter()
                .any(|header| relative.starts_with(header.get_ref()))
        {
            continue;
        }
        let content = if entry.file_type().is_file() {
            Content::File(plain_mode(&entry)?, fs::read(entry.path()).at("read", entry.path())?)
        } else {
            Content::Link(fs::read_link(entry.path()).at("read", entry.path())?)
        };
        contents.insert(format!("{top}/{}", relative.display()), content);
    }
    Ok(contents)
}

/// The one package that an admin installs: it ties the kernel and every stage together.
pub(crate) fn for_stack(
    stack: &Stack,
    lock_id: &str,
    entries: &[&Entry],
    directory: &Path,
) -> Result<PackageFile> {
    let of_kernel = names::package_word(stack.kernel.get_ref());
    let parts =
        entries.iter().flat_map(|entry| &entry.manifest.packages).map(|package| &package.published);
    Package {
        name: names::stack_package(&stack.name),
        upstream: &names::stack_version_prefix(lock_id),
        arch: &stack.arch,
        purpose: Purpose::Runtime,
        summary: format!("the RDMA stack {} on Linux {}", stack.name, stack.kernel),
        depends: parts
            .filter(|package| {
                package.purpose == Purpose::Runtime && package.name.contains(&of_kernel)
            })
            .collect(),
        extra_fields: format!("Provides: {ANY_STACK}\nConflicts: {ANY_STACK}\n"),
        scripts: Vec::new(),
        contents: Contents::new(),
    }
    .write(directory)
}

impl Package<'_> {
    fn write(self, directory: &Path) -> Result<PackageFile> {
        let data = self.data()?;
        let depends: Vec<_> = self
            .depends
            .iter()
            .map(|package| format!("{} (= {})", package.name, package.version))
            .collect();
        let fields = format!(
            "Architecture: {}\nMaintainer: ofedup <root@localhost>\nInstalled-Size: {}\nDepends: \
             {}\n{}Section: kernel\nPriority: optional\nDescription: {}\n",
            debian_arch(self.arch),
            data.len().div_ceil(1024),
            depends.join(", "),
            self.extra_fields,
            self.summary,
        );
        let content = Digest::of(serde_json::to_vec(&(&fields, &self.scripts, Digest::of(&data)))?);
        // A hyphen would split the version into an upstream part and a Debian revision.
        let version = format!("{}+{}", self.upstream.replace(['-', '_'], "."), content.short());
        let control = format!("Package: {}\nVersion: {version}\n{fields}", self.name);

        let mut control_archive = Archive::new(Vec::new());
        control_archive.file("control", Stat::built(0o644), control.as_bytes())?;
        for (name, script) in &self.scripts {
            control_archive.file(name, Stat::built(0o755), script.as_bytes())?;
        }
        let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        std::io::Write::write_all(&mut packed, &data)?;
        let mut bytes = Vec::new();
        deb::assemble(
            &mut bytes,
            &control_archive.finish()?,
            "data.tar.gz",
            Cursor::new(packed.finish()?),
        )?;
        let package = describe(control, self.purpose, bytes.len() as u64, Digest::of(&bytes))?;
        files::write(&directory.join(&package.published.file), bytes)?;
        Ok(package)
    }

    fn data(&self) -> Result<Vec<u8>> {
        let mut data = Archive::new(Vec::new());
        let mut directories = BTreeSet::new();
        for (path, content) in &self.contents {
            for (end, _) in path.match_indices('/') {
                if directories.insert(&path[..end]) {
                    data.directory(&path[..end], Stat::built(0o755))?;
                }
            }
            match content {
                Content::File(mode, bytes) => data.file(path, Stat::built(*mode), bytes)?,
                Content::Link(target) => data.symlink(path, Stat::built(0o777), target)?,
            }
        }
        Ok(data.finish()?)
    }
}

/// Describes a package that someone else made.
pub(crate) fn adopt(file: &Path, purpose: Purpose) -> Result<PackageFile> {
    describe(
        command("dpkg-deb").arg("--field").arg(file).run()?,
        purpose,
        file.metadata()?.len(),
        files::digest(file)?,
    )
}

fn describe(control: String, purpose: Purpose, size: u64, sha256: Digest) -> Result<PackageFile> {
    let record = dpkg::records(&control)?.pop().context("a package has no control record")?;
    let field = |name| record.get(name).unwrap_or_default().to_owned();
    let (name, version) = (field("Package"), field("Version"));
    let file = format!("{name}_{}_{}.deb", version.replace(':', "."), field("Architecture"));
    let installed_size = field("Installed-Size").parse::<u64>().unwrap_or(0) * 1024;
    Ok(PackageFile {
        published: PublishedPackage { name, version, purpose, file, size, installed_size, sha256 },
        control,
    })
}
