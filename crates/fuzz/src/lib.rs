//! The parsers that we wrote. Each must return, whatever it is given.

use std::{hint::black_box, io::Cursor};

use ofedup_base::{compression, glob};
use ofedup_config::{Cluster, Document, Range, Recipe};
use ofedup_formats::{
    apt_hook, autofs, block, bls, cmdline, dpkg, efi, firmware, gpfs, grub, install_command,
    inventory, lnet, modprobe, network, nftables, offer, openpgp, package_log, pci, repositories,
    settings, sos, tables, yum_variables,
};
use ofedup_kmod::{
    Certificate, ModuleFacts, Parameter, Program, Scalar, index, initramfs, kernel, trust,
};
use ofedup_model::{Distro, auster, examination::CheckRequest, snapshot::SavedSnapshot};
use ofedup_resolve::{Catalogue, Description};

pub type Parser = fn(&[u8]);

macro_rules! parsers {
    (|$bytes:ident, $text:ident| $($name:literal => $read:expr,)*) => {
        &[$(($name, |$bytes| {
            let $text: &str = &String::from_utf8_lossy($bytes);
            black_box($text);
            black_box(&$read);
        })),*]
    };
}

pub const PARSERS: &[(&str, Parser)] = parsers! { |bytes, text|
    "address-csv" => (
        network::address_list::csv(text, None, &["ib0"], &|address| address.is_ipv4()),
        network::address_list::hosts(text).count(),
    ),
    "ansible" => (
        listed(inventory::ansible::parse(text)),
        inventory::ansible::configures_a_plugin(text),
    ),
    "apt-hook" => apt_hook::parse(text),
    "auster" => auster::cases(text, &["sanity".to_owned()]),
    "autofs" => autofs::read(&mut SameText(text)),
    "catalogue" => document(bytes).map(|document| Catalogue::builtin().with_site(&document)),
    "certificate" => (
        Certificate::from_der(bytes),
        Certificate::read_efi_lists(bytes),
        trust::ListedKey::read_all(text),
    ),
    "cluster-file" => document(bytes).map(|document| (Recipe::parse(&document), Cluster::parse(document))),
    "clustershell" => listed(inventory::clustershell::parse(text)),
    "compression" => compression::unpack(bytes),
    "description" => (
        ["lustre", "mlnx", "zfs"].map(|product| described(product, text)),
        Description::from_urls("f", &[text.to_owned()]),
        Description::from_bundle_name(text),
        text.parse::<Distro>(),
    ),
    "dpkg" => (
        dpkg::records(text).map(|all| Vec::from_iter(all.iter().map(|record| {
            (offer::Offer::from_control(record), dpkg::installed(record), dpkg::conffiles(record).count())
        }))),
        dpkg::contents(text),
        dpkg::simulation(text),
        package_log::removals(text.lines()),
    ),
    "firmware" => (
        firmware::config::query(text),
        firmware::flint::query(text),
        firmware::manager::devices(text),
        firmware::complaint(text),
    ),
    "grub" => (
        grub::Installation::new(&SameText(text), "/boot/grub").menu(),
        grub::Installation::new(&SameText(text), "/boot/grub").with_file("grub.cfg", grub::BLS_CONFIG).rehearse(),
        efi::boot_option(bytes),
        bls::systemd_boot_menu(vec![bls::parse("f.conf", text)], text, &|_| Some(bytes.into())),
        grub::without_block(text),
        grub::defaults_with_argument(text, "a=b"),
        grub::entry_with_argument(text, "a=b"),
    ),
    // The same reader takes what iblinkinfo and ibqueryerrors print.
    "ibnetdiscover" => ofedup_fabric::Dump::parse("f", bytes)
        .map(|dump| ofedup_fabric::judge(&dump, ofedup_fabric::Context::default())),
    "initramfs" => initramfs::list(bytes, &|_| true),
    "install-command" => install_command::names(&install_command::parse(text)),
    "interfaces" => (
        block::COMMENTS.replaced(text, "line\n"),
        network::port_guid(text),
        network::removal::without_stanzas(text, "ib0"),
        network::ifcfg::parse("ifcfg-f", text),
        network::ifupdown::parse("f", text),
        network::keyfile::parse("f", text),
        network::networkd::parse("f", text),
        network::udev::parse("f", text),
    ),
    "juju" => listed(inventory::juju::parse(text)),
    "kernel-image" => kernel::Image::open(Cursor::new(bytes))
        .map(|mut image| (image.exports(&|_| true), image.certificates())),
    "kernel-log" => (
        ofedup_formats::kernel_log::last_boot(text, Some(1000), |_| true),
        ofedup_formats::kernel_log::last_boot(text, None, |_| true),
    ),
    "job-settings" => (
        ofedup_formats::job_settings::variables("f", text, ""),
        ofedup_formats::job_settings::login_memlock("f", text, "soft"),
    ),
    "perftest" => (
        ofedup_formats::perftest::figure(text),
        ofedup_formats::perftest::has_option(text, "--use_cuda"),
        ofedup_formats::perftest::is_listening(text, 18515),
    ),
    "routes" => (
        ofedup_formats::routes::parse(text),
        ofedup_formats::routes::local_addresses(text),
        ofedup_formats::routes::listed_routes(text),
        ofedup_formats::routes::listed_rules(text),
    ),
    "kubernetes" => (
        ofedup_formats::kubernetes::nodes(text).map(|all| all.iter().flat_map(|it| it.cordoned_by()).count()),
        ofedup_formats::kubernetes::pods(text),
    ),
    "updateinfo" => ofedup_rpm::advisories::read(bytes, |_, _| true),
    "listing" => ["doca", "zfs"]
        .map(|product| Catalogue::builtin().listing(product).map(|listing| listing.releases(text))),
    "lnet" => (
        lnet::from_options("f", text).iter().any(|net| net.is_for([10, 0, 0, 1].into())),
        lnet::from_yaml("f", text),
        lnet::from_commands("f", text),
    ),
    "modprobe" => (
        modprobe::parse("f", text),
        modprobe::pieces(text),
        modprobe::from_cmdline(text),
        cmdline::arguments(text).count(),
        [Scalar::Bool, Scalar::Int, Scalar::Ulong].map(|scalar| Parameter::Scalar(scalar).accepts_on((6, 1), Some(text))),
    ),
    "module" => (ModuleFacts::read(bytes), trust::unsigned(bytes), Program::read(bytes)),
    "module-index" => (
        index::read_modules(bytes),
        index::read_aliases(bytes),
        index::find_aliases(bytes, &["crct10dif".to_owned()].into()),
        index::read_builtin(bytes),
        kernel::exports_from_symvers(text, &|_| true),
    ),
    "sos" => (
        [sos::adapters::Adapters::add_labelled, sos::adapters::Adapters::add_links, sos::adapters::Adapters::add_interfaces]
            .into_iter()
            .fold(sos::adapters::Adapters::default(), |mut adapters, add| { add(&mut adapters, text); adapters }),
        sos::adapters::error_counters(text),
        sos::links::parse(text),
        sos::lspci::parse(text).iter().map(|it| (it.has_made(it), it.leads_to(it))).collect::<Vec<_>>(),
        (sos::packages::of_dpkg(text), sos::packages::of_rpm(text)),
        sos::udev::devices(text, "net"),
    ),
    "netplan" => network::netplan::parse("f", text)
        .map(|all| network::removal::without_definition(text, all.first()?)),
    "node-list" => [
        inventory::genders::parse,
        inventory::plain::parse,
        inventory::rocks::parse,
        inventory::sinfo::parse,
    ].map(|parse| listed(parse(&ofedup_base::text::decode(bytes)))),
    "node-set" => text.parse::<ofedup_model::NodeSet>()
        .map(|set| ofedup_model::nodeset::fold(set.iter().map(|node| node.as_str()))),
    "openpgp" => (openpgp::key_ids(bytes), openpgp::signatures(bytes)),
    "patterns" => text.split_once(' ').map(|(pattern, word)| (
        glob::matches(pattern, word),
        Range::of_version(pattern).map(|range| range.admits(word)),
        Range::of_release(pattern),
    )),
    "repository" => (
        repositories::from_list(text),
        repositories::from_deb822(text),
        repositories::from_repo(text),
        repositories::misread_line(text),
        repositories::with_keys(text, &["/key".to_owned()]),
        repositories::without_credentials(text),
        yum_variables::expand(text, &[("a".to_owned(), "b".to_owned())].into()),
    ),
    "secrets" => (
        ofedup_base::secrets::hidden(text),
        ofedup_base::secrets::masked(text),
        ofedup_base::url::shown(text),
        ofedup_base::secrets::outline(text),
        ofedup_base::secrets::without_logins(text),
    ),
    "rpm" => (
        ofedup_rpm::Head::read(&mut &bytes[..]).map(|head| {
            (head.nevra(), head.needs(), head.provides(), head.paths(), head.resigned(Some(b"s")))
        }),
        offer::from_repoquery(text),
        ofedup_rpm::resolved::from_table(text),
        ofedup_rpm::resolved::from_zypper(text),
    ),
    "processes" => (
        ofedup_formats::procfs::Stat::parse(text),
        ofedup_formats::procfs::effective_uid(text),
        ofedup_formats::procfs::cgroup(text),
        gpfs::roles(text, text),
    ),
    "settings" => (
        settings::Settings::shell("f", text),
        settings::bytes(text),
        tables::assignments(text),
        tables::mounts(text),
        gpfs::setting("f", text, "n1", "pagepool"),
        gpfs::ports(text).count(),
        nftables::input_chains(text),
        pci::acs_control(bytes),
        pci::has_vf_windows(text),
    ),
    "snapshot" => serde_json::from_slice::<SavedSnapshot>(bytes)
        .map(|saved| ofedup_doctor::examine(&saved.snapshot, &CheckRequest::default())),
};

pub fn named(name: &str) -> Option<Parser> {
    PARSERS.iter().find(|(known, _)| *known == name).map(|(_, parser)| *parser)
}

fn document(bytes: &[u8]) -> Option<Document> {
    Document::new("f", bytes.to_vec()).ok()
}

fn listed<E>(listing: Result<inventory::Listing, E>) -> Option<usize> {
    let listing = listing.ok()?;
    Some(listing.group(listing.first_group()?)?.len())
}

fn described(product: &str, text: &str) -> Option<Description> {
    let files = Description::files_of(product).iter().map(|name| ((*name).into(), text.into()));
    Description::from_files(product, "f", &files.collect())
}

/// A root in which every file that a menu reads is the menu itself.
struct SameText<'a>(&'a str);

impl autofs::Files for SameText<'_> {
    fn read(&mut self, _: &str) -> Option<String> {
        Some(self.0.to_owned())
    }

    fn list(&mut self, _: &str) -> Vec<String> {
        vec!["f.autofs".to_owned()]
    }

    fn is_executable(&self, _: &str) -> bool {
        false
    }
}

impl grub::Files for SameText<'_> {
    fn read(&self, _: &str) -> std::io::Result<Vec<u8>> {
        Ok(self.0.into())
    }

    fn list(&self, _: &str) -> std::io::Result<Vec<String>> {
        Ok(vec!["f.conf".to_owned()])
    }
}
