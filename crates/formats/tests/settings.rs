//! The readers of a node's settings, on samples from real nodes and on mangled text.

use std::path::Path;

use ofedup_formats::{
    gpfs, lnet,
    modprobe::{self, Command},
    network::{Kind, Profile, ifcfg, ifupdown, keyfile, netplan, networkd, udev},
    openpgp, package_log, pci, repositories,
    settings::Settings,
};
use proptest::{prelude::*, test_runner::RngSeed};

fn sample(name: &str) -> Option<String> {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples");
    if !samples.exists() {
        eprintln!("skipped: there is no {}", samples.display());
    }
    samples.exists().then(|| std::fs::read_to_string(samples.join(name)).unwrap())
}

fn profiles(name: &str, text: &str) -> Vec<Profile> {
    match name.split('-').next().unwrap() {
        "ifcfg" => vec![ifcfg::parse(name, text)],
        "interfaces" => ifupdown::parse(name, text),
        "keyfile" => vec![keyfile::parse(name, text)],
        "networkd" => vec![networkd::parse(name, text)],
        "udev" => udev::parse(name, text),
        _ => netplan::parse(name, text).unwrap_or_default(),
    }
}

fn summary(profile: &Profile) -> String {
    let profile = profile.clone();
    let parts = [
        profile.interface,
        profile.addresses.first().map(|address| address.value.ip.to_string()),
        profile.connected.map(|mode| if mode.value { "connected" } else { "datagram" }.to_owned()),
        profile.mtu.map(|mtu| mtu.value.to_string()),
        profile.hardware_address.map(|address| address.value[51..].to_owned()),
        profile.parent.zip(profile.pkey).map(|(parent, pkey)| format!("{parent}/{pkey:x}")),
        profile.manual.then(|| "manual".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

#[test]
fn every_sample_interface_file() {
    for (name, expected) in [
        ("ifcfg-ib0.80c1", "ib0.80c1 192.168.2.2 connected 65520 00:11:22 ib0/80c1"),
        ("ifcfg-ib0.commented-hwaddr", "ib0 10.18.130.175 datagram manual"),
        ("ifcfg-ib0.connected", "ib0 192.168.124.1 connected"),
        ("ifcfg-ib0.empty-uuid", "ib0 192.168.1.1"),
        ("ifcfg-ib0.hwaddr", "ib0 192.168.2.2 connected 65520 00:11:22"),
        ("ifcfg-pkey-decimal", "ib0.800c 192.168.2.2 connected ib0/800c"),
        ("interfaces-ib0", "ib0 10.30.0.1"),
        ("keyfile-datagram.nmconnection", "datagram 1400 78:89:90"),
        ("keyfile-old-mac-format.nmconnection", "datagram 1400 78:89:90"),
        ("netplan-infiniband.yaml", "connected 88:99:00"),
    ] {
        let Some(text) = sample(&format!("ipoib/{name}")) else { return };
        for saved in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let found: Vec<_> =
                profiles(name, &saved).iter().map(|p| (p.kind, summary(p))).collect();
            assert_eq!(found, [(Kind::Infiniband, expected.to_owned())], "{name}");
        }
    }
}

#[test]
fn the_samples_of_lnet_openib_and_repositories() {
    for (name, expected) in [
        ("ip2nets", "o2ib0=ib0"),
        ("quoted", "o2ib0=ib0 o2ib1=ib1"),
        ("two-networks-unquoted", "o2ib=bond0 tcp=eth2"),
    ] {
        let Some(text) = sample(&format!("modprobe.d/lustre-{name}.conf")) else { return };
        let Command::Options(options) = &modprobe::parse(name, &text)[0].command else { panic!() };
        let networks = lnet::from_options(name, options);
        let found: Vec<_> =
            networks.iter().map(|n| format!("{}={}", n.name, n.interfaces[0])).collect();
        assert_eq!(found.join(" "), expected);
    }
    let read = |name| sample(name).unwrap();
    let openib = read("openib/openib.conf-mlnx-ofed");
    assert_eq!(Settings::shell("f", &openib).flag("", "ONBOOT"), Some(true));
    let doca = &repositories::from_repo(&read("repos/doca-3.2.2.repo"))[0];
    assert!(doca.url.ends_with("3.2.2/rhel9/x86_64/") && !doca.checks_signatures);
    assert_eq!(
        repositories::from_list(&read("repos/mlnx_ofed.list"))[0].suite.as_deref(),
        Some("./")
    );
}

/// Words that lead the readers into their branches.
const WORDS: &str = "iface ib0|auto|mtu|mode|connected|[Match]|[infiniband]|mac-address|HWADDR|MTU|\
    PKEY_ID|ATTR{address}==|NAME=|network:|ethernets:|net type:|interfaces:|0:|networks=|o2ib(|deb |\
    URIs:|baseurl|pagepool| Erase: | remove |10:00:0|-----BEGIN PGP SIGNATURE-----|é|\u{feff}|\
    =|:|;|,|-|\"|'|\\|[|]|)|\n|\n|\n|\r| | |\t|0|65520|0x";

fn mangled() -> impl Strategy<Value = String> {
    let word = prop::sample::select(WORDS.split('|').collect::<Vec<_>>());
    prop::collection::vec(word, 0..40).prop_map(|words| words.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gives_only_lines_that_it_has(text in mangled()) {
        let kinds = ["ifcfg", "interfaces", "keyfile", "networkd", "udev", "netplan"];
        let all = kinds.into_iter().flat_map(|kind| profiles(kind, &text));
        let origins = all
            .flat_map(|profile| [profile.mtu.map(|s| s.origin), profile.hardware_address.map(|s| s.origin)])
            .flatten()
            .chain(lnet::from_yaml("f", &text).into_iter().map(|network| network.origin))
            .chain(gpfs::setting("f", &text, "h", "pagepool").map(|setting| setting.origin));
        let sources = repositories::from_deb822(&text).unwrap_or_default().into_iter()
            .chain(repositories::from_list(&text))
            .chain(repositories::from_repo(&text));
        let lines = origins.map(|origin| origin.rsplit(':').next().unwrap().parse().unwrap())
            .chain(sources.map(|source| source.line))
            .chain(package_log::removals(text.lines()).into_iter().map(|run| run.first_line));
        for line in lines {
            prop_assert!((1..=text.split(['\n', '\r']).count()).contains(&line));
        }
        for network in lnet::from_options("f", &text) {
            prop_assert!(network.interfaces.iter().all(|name| !name.is_empty()));
        }
        prop_assert!(openpgp::signatures(text.as_bytes()).is_empty());
    }

    #[test]
    fn any_bytes_end_the_walk_of_a_pci_configuration(config in prop::collection::vec(any::<u8>(), 0..600)) {
        prop_assert_eq!(pci::acs_control(&config).is_some(), config.len() >= 256);
        prop_assert!(openpgp::key_ids(&config).iter().all(|id| id.len() == 16));
    }
}
