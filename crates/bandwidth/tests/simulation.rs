//! Generated fabrics whose slow ports and paths are known.

use std::collections::{BTreeSet, HashSet};

use fastrand::Rng;
use ofedup_bandwidth::{Failure, Figures, NodePort, Report, Verdict, page, survey};
use ofedup_model::bandwidth::{Rail, TestPort};

const FULL_GBPS: f64 = 390.0;

fn ports(nodes: usize, rails: usize) -> Vec<NodePort> {
    let port = |node: usize, index: usize| NodePort {
        node: format!("n{node}").try_into().unwrap(),
        port: TestPort {
            device: format!("mlx5_{index}"),
            number: 1,
            lasting_name: format!("{node}/{index}"),
            rail: Rail { is_roce: false, index },
            limit_gbps: Some(400.0),
            ..TestPort::default()
        },
    };
    (0..nodes).flat_map(|node| (0..rails).map(move |index| port(node, index))).collect()
}

/// Surveys ports whose pairs reach `speed`, with a normal error of 2% in each direction.
fn measured(
    ports: &[NodePort],
    seed: u64,
    speed: impl Fn([&NodePort; 2]) -> Result<f64, Failure>,
) -> Report {
    let mut rng = Rng::with_seed(seed);
    let mut noise = move || 1.0 + 0.02 * ((0..12).map(|_| rng.f64()).sum::<f64>() - 6.0);
    survey(ports, |_, pairs| {
        let nodes = HashSet::<_>::from_iter(pairs.iter().flatten().map(|end| &end.node));
        assert_eq!(nodes.len(), 2 * pairs.len(), "a node is in two pairs at once");
        let mut figures =
            |gbps: f64| Figures { gbps: gbps * noise().min(noise()), latency_us: None };
        pairs.iter().map(|pair| speed(*pair).map(&mut figures)).collect()
    })
}

fn with_slow(ports: &[NodePort], seed: u64, slow: &BTreeSet<String>) -> Report {
    measured(ports, seed, |pair| {
        let is_slow = pair.iter().any(|end| slow.contains(&end.port.lasting_name));
        Ok(if is_slow { FULL_GBPS / 2.0 } else { FULL_GBPS })
    })
}

fn named(report: &Report, verdict: Verdict) -> BTreeSet<String> {
    let those = report.ports.iter().filter(|port| port.verdict == verdict);
    those.map(|port| port.id.clone().unwrap()).collect()
}

fn rounds(report: &Report) -> usize {
    report.pairs.iter().map(|pair| pair.round).max().unwrap()
}

fn set(names: &[&str]) -> BTreeSet<String> {
    names.iter().map(|name| (*name).to_owned()).collect()
}

#[test]
fn among_80_000_ports_every_slow_one_is_named_and_no_other_within_three_rounds() {
    let ports = ports(10_000, 8);
    for (seed, share) in [0.0, 0.0001, 0.003, 0.01].into_iter().enumerate() {
        let mut rng = Rng::with_seed(seed as u64);
        let slow = ports.iter().filter(|_| rng.f64() < share);
        let slow = slow.map(|end| end.port.lasting_name.clone()).collect();
        let report = with_slow(&ports, seed as u64, &slow);
        assert_eq!(named(&report, Verdict::Slow), slow);
        assert_eq!(report.count(Verdict::Ok), ports.len() - slow.len());
        assert!(rounds(&report) <= 3 && !report.pairs.iter().any(|pair| pair.bad_path));
    }
}

#[test]
fn three_rounds_are_enough_while_a_third_of_the_ports_pass() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let (ports, share) = (ports(rng.usize(2..60), 1), rng.f64() * 0.5);
        let slow = ports.iter().filter(|_| rng.f64() < share);
        let slow = slow.map(|end| end.port.lasting_name.clone()).collect();
        let report = with_slow(&ports, seed, &slow);
        let passed = report.pairs.iter().filter(|it| it.round == 1 && it.verdict == Verdict::Ok);
        let passed = 2 * passed.count();
        assert!(named(&report, Verdict::Slow).is_subset(&slow), "seed {seed}");
        assert!(named(&report, Verdict::Ok).is_disjoint(&slow), "seed {seed}");
        if 3 * passed >= ports.len() {
            assert_eq!(named(&report, Verdict::Slow), slow, "seed {seed}");
            assert!(rounds(&report) <= 3, "seed {seed}");
        }
    }
}

#[test]
fn a_slow_path_between_good_ports_is_named_as_a_path() {
    let report = measured(&ports(6, 1), 1, |pair| {
        Ok(if pair.map(|end| end.node.as_str()) == ["n2", "n3"] { 100.0 } else { FULL_GBPS })
    });
    let bad = report.pairs.iter().filter(|pair| pair.bad_path);
    assert_eq!(Vec::from_iter(bad.map(|pair| pair.ends[0].node.as_str())), ["n2"]);
    assert!(report.count(Verdict::Ok) == 6 && report.has_fault());
}

#[test]
fn a_cluster_that_is_slow_everywhere_does_not_pass_unless_it_is_software() {
    let mut ports = ports(8, 2);
    let report = measured(&ports, 1, |_| Ok(190.0));
    assert!(report.count(Verdict::Unknown) == 16 && report.has_fault());
    ports.iter_mut().for_each(|end| (end.port.limit_gbps, end.port.is_software) = (None, true));
    assert_eq!(measured(&ports, 1, |_| Ok(0.01)).count(Verdict::Ok), 16);
}

#[test]
fn an_older_kind_of_card_is_compared_only_with_its_like() {
    let mut ports = ports(9, 1);
    for end in ports.iter_mut().step_by(2).take(4) {
        (end.port.card, end.port.limit_gbps) = ("old".into(), Some(100.0));
    }
    // The last has no like, and no partner that is as fast.
    (ports[8].port.card, ports[8].port.limit_gbps) = ("newest".into(), Some(800.0));
    let report = measured(&ports, 1, |[one, other]| {
        Ok(0.97 * one.port.limit_gbps.unwrap().min(other.port.limit_gbps.unwrap()))
    });
    assert_eq!((report.count(Verdict::Ok), named(&report, Verdict::Unknown)), (8, set(&["8/0"])));
}

#[test]
fn a_node_that_fails_or_goes_away_costs_only_its_own_verdict() {
    let report = measured(&ports(8, 1), 1, |pair| {
        let place = |name| pair.iter().position(|end| end.node.as_str() == name);
        match (place("n1"), place("n4")) {
            (Some(end), _) => Err(Failure::Unavailable { end, why: "it is in use".into() }),
            (_, Some(_)) => Err(Failure::Test("<b>no route</b>".into())),
            _ => Ok(FULL_GBPS),
        }
    });
    assert_eq!(named(&report, Verdict::Unknown), set(&["1/0", "4/0"]));
    assert!(report.count(Verdict::Ok) == 6 && !report.has_fault());
    let page = page(&report);
    assert!(page.contains("&lt;b&gt;no route") && page.find(">n4<") < page.find(">n0<"));
}

#[test]
fn an_earlier_result_shows_a_loss_that_all_share_and_a_port_that_has_gone() {
    let earlier = measured(&ports(4, 2), 1, |_| Ok(FULL_GBPS));
    let mut now = measured(&ports(4, 1), 2, |_| Ok(295.0));
    assert!(!now.has_fault());
    now.compare_with(&earlier);
    assert_eq!([now.count(Verdict::Slow), now.count(Verdict::Unknown)], [4, 4]);
}

#[test]
fn among_three_nodes_a_port_at_half_speed_is_named_wherever_it_stands() {
    for (at, is_software) in (0..3).flat_map(|at| [(at, false), (at, true)]) {
        let mut ports = ports(3, 1);
        // Its link has trained at half its rate, so its own limit would let it pass.
        ports[at].port.limit_gbps = Some(200.0);
        for port in ports.iter_mut().map(|end| &mut end.port).filter(|_| is_software) {
            (port.limit_gbps, port.is_software) = (None, true);
        }
        let slow = set(&[&format!("{at}/0")]);
        let report = with_slow(&ports, 1, &slow);
        assert_eq!((named(&report, Verdict::Slow), report.count(Verdict::Ok)), (slow, 2));
    }
}

#[test]
fn a_lone_pair_of_software_devices_is_judged_only_by_an_earlier_result() {
    let mut ports = ports(2, 1);
    ports.iter_mut().for_each(|end| (end.port.limit_gbps, end.port.is_software) = (None, true));
    let earlier = measured(&ports, 1, |_| Ok(0.03));
    assert_eq!(earlier.count(Verdict::Unknown), 2);
    for (gbps, verdict) in [(0.03, Verdict::Ok), (0.004, Verdict::Slow)] {
        let mut now = measured(&ports, 2, |_| Ok(gbps));
        now.compare_with(&earlier);
        assert_eq!(now.count(verdict), 2);
    }
}
