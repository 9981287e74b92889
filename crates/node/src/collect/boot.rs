//! The boot loader's menu and what lies in `/boot`.

use ofedup_formats::{bls, grub};
use ofedup_model::snapshot::BootSetup;

use super::Gaps;
use crate::{Root, files::Files};

const SECURE_BOOT: &str =
    "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";

pub(crate) struct GrubDirectory<'a> {
    pub root: &'a Root,
    pub path: &'a str,
    /// Stands in for `custom.cfg`, to try a change before it is written.
    pub custom: Option<&'a str>,
}

impl GrubDirectory<'_> {
    pub fn menu(&self) -> std::io::Result<grub::Menu> {
        Ok(grub::evaluate(&self.root.text(&format!("{}/grub.cfg", self.path))?, self))
    }
}

impl grub::Files for GrubDirectory<'_> {
    fn read(&self, name: &str) -> Option<String> {
        let stand_in = self.custom.filter(|_| name == "custom.cfg").map(str::to_owned);
        stand_in.or_else(|| self.root.text(&format!("{}/{name}", self.path)).ok())
    }

    fn bls_entries(&self) -> Vec<bls::Entry> {
        let names = self.root.list("/boot/loader/entries").unwrap_or_default();
        let entry = |name: &String| {
            Some(bls::parse(name, &self.root.text(&format!("/boot/loader/entries/{name}")).ok()?))
        };
        names.iter().filter(|name| name.ends_with(".conf")).filter_map(entry).collect()
    }
}

pub(crate) fn grub_directory(root: &Root) -> Option<String> {
    let on_efi = root
        .list("/boot/efi/EFI")
        .unwrap_or_default()
        .into_iter()
        .map(|vendor| format!("/boot/efi/EFI/{vendor}"));
    ["/boot/grub", "/boot/grub2"]
        .map(str::to_owned)
        .into_iter()
        .chain(on_efi)
        .find(|directory| root.exists(&format!("{directory}/grub.cfg")))
}

pub(super) fn read(root: &Root, gaps: &mut Gaps) -> BootSetup {
    let grub_directory = grub_directory(root);
    let menu = grub_directory.as_deref().and_then(|path| {
        gaps.note(&format!("{path}/grub.cfg"), GrubDirectory { root, path, custom: None }.menu())
    });
    let in_boot = gaps.list(root, "/boot").into_iter().map(|name| format!("/boot/{name}"));
    let is_image = |path: &String| {
        ["/boot/vmlinu", "/boot/initr"].iter().any(|prefix| path.starts_with(prefix))
    };
    let in_menu = menu
        .iter()
        .flat_map(|menu| &menu.entries)
        .flat_map(|entry| entry.linux.iter().chain(&entry.initrds));
    let images = in_boot.filter(is_image).chain(in_menu.map(|image| grub::path_in_boot(image)));
    BootSetup {
        image_sizes: images
            .filter_map(|path| Some((path.clone(), root.size(&path).ok()?)))
            .collect(),
        given_cmdline: None,
        default_cmdline: gaps.text(root, "/etc/kernel/cmdline").map(|text| text.trim().to_owned()),
        running_cmdline: root.value("/proc/cmdline"),
        secure_boot: gaps
            .note(SECURE_BOOT, root.read(SECURE_BOOT))
            .is_some_and(|bytes| bytes.get(4) == Some(&1)),
        grub_directory,
        menu,
    }
}
