//! Finds the slow ports of each rail in a few rounds of disjoint pairs.
//!
//! The first round pairs all ports off. Each port of a pair that did not pass then meets one that
//! did. While a third of the ports pass, two more rounds are enough for that.

use std::collections::{BTreeMap, VecDeque};

use ofedup_model::{NodeName, bandwidth::TestPort};

use crate::{PairResult, PortName, PortResult, Report, Verdict, passing_share, rate_text};

/// The share of its link's or slot's rate that any healthy port reaches. The headers of PCIe alone
/// take up to a fifth.
const SHARE_OF_LIMIT: f64 = 0.7;

#[derive(Debug, Clone, PartialEq)]
pub struct NodePort {
    pub node: NodeName,
    pub port: TestPort,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Figures {
    /// That of the slower direction.
    pub gbps: f64,
    pub latency_us: Option<f64>,
}

/// Why a pair gave no figure.
#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    /// The node at this end, 0 or 1, has got work or does not answer. That says nothing of the other.
    Unavailable {
        end: usize,
        why: String,
    },
    Test(String),
}

type Outcome = Result<Figures, Failure>;
/// Ports that should all reach the same figure.
type Kind<'a> = (&'a str, bool);

/// Measures each rail in turn. `measure` is given the number of a round and its pairs, of which no two
/// share a node, and returns their outcomes in order.
pub fn survey(
    ports: &[NodePort],
    mut measure: impl FnMut(usize, &[[&NodePort; 2]]) -> Vec<Outcome>,
) -> Report {
    let mut rails: BTreeMap<_, Vec<_>> = BTreeMap::new();
    ports.iter().for_each(|end| rails.entry(end.port.rail).or_default().push(end));
    let mut report = Report::default();
    for ends in rails.into_values() {
        let mut rail = RailSurvey::new(ends);
        let mut pairs = rail.first_pairs();
        for round in 1.. {
            if pairs.is_empty() {
                break;
            }
            let ends = Vec::from_iter(pairs.iter().map(|pair| pair.map(|at| rail.ports[at].end)));
            rail.record(round, &pairs, measure(round, &ends));
            pairs = rail.next_pairs();
            pairs.extend(rail.last_of_three().filter(|_| pairs.is_empty()));
        }
        rail.add_to(&mut report);
    }
    report
}

/// The upper quartile of each kind's figures, which is a good one while a third of them are good.
fn upper_quartiles<'a>(figures: impl Iterator<Item = (Kind<'a>, f64)>) -> BTreeMap<Kind<'a>, f64> {
    let mut by_kind: BTreeMap<_, Vec<f64>> = BTreeMap::new();
    figures.for_each(|(kind, figure)| by_kind.entry(kind).or_default().push(figure));
    let quartile = |(kind, mut figures): (_, Vec<f64>)| {
        figures.sort_by(|one, other| other.total_cmp(one));
        (kind, figures[(figures.len() - 1) / 4])
    };
    by_kind.into_iter().map(quartile).collect()
}

struct PortState<'a> {
    end: &'a NodePort,
    /// The tests that it has had, as indexes.
    tests: Vec<usize>,
    has_passed: bool,
    slow_tests: usize,
    failed_tests: usize,
    unavailable: Option<String>,
}

struct Test {
    round: usize,
    ports: [usize; 2],
    outcome: Outcome,
    verdict: Verdict,
}

struct RailSurvey<'a> {
    ports: Vec<PortState<'a>>,
    tests: Vec<Test>,
    /// What a good pair of each kind reaches.
    usual: BTreeMap<Kind<'a>, f64>,
    /// The limit that a healthy port of each kind has. One whose link has trained too low has less.
    limits: BTreeMap<Kind<'a>, f64>,
}

impl<'a> PortState<'a> {
    fn kind(&self) -> Kind<'a> {
        (&self.end.port.card, self.end.port.gpu.is_some())
    }

    fn is_suspect(&self) -> bool {
        !self.has_passed
            && self.slow_tests < 2
            && self.failed_tests < 2
            && self.unavailable.is_none()
    }
}

impl<'a> RailSurvey<'a> {
    fn new(ends: Vec<&'a NodePort>) -> Self {
        let state = |end| PortState {
            end,
            tests: Vec::new(),
            has_passed: false,
            slow_tests: 0,
            failed_tests: 0,
            unavailable: None,
        };
        let ports = Vec::from_iter(ends.into_iter().map(state));
        let limits = ports.iter().filter_map(|it| Some((it.kind(), it.end.port.limit_gbps?)));
        Self { limits: upper_quartiles(limits), ports, tests: Vec::new(), usual: BTreeMap::new() }
    }

    fn by_kind(
        &self,
        is_wanted: impl Fn(&PortState<'_>) -> bool,
    ) -> BTreeMap<Kind<'a>, VecDeque<usize>> {
        let mut kinds: BTreeMap<_, VecDeque<_>> = BTreeMap::new();
        for (at, port) in self.ports.iter().enumerate().filter(|(_, port)| is_wanted(port)) {
            kinds.entry(port.kind()).or_default().push_back(at);
        }
        kinds
    }

    /// Pairs neighbours, which mostly share a switch, so that the pairs do not compete for uplinks.
    /// The ports that are left over meet each other only if no kind has a pair.
    fn first_pairs(&self) -> Vec<[usize; 2]> {
        let in_twos = |ports: Vec<usize>| ports.as_chunks::<2>().0.to_vec();
        let like = self.by_kind(|_| true).into_values().flat_map(|ports| in_twos(ports.into()));
        let like = Vec::from_iter(like);
        if like.is_empty() { in_twos(Vec::from_iter(0..self.ports.len())) } else { like }
    }

    /// Gives as many suspects as possible a good partner that they have not met.
    fn next_pairs(&self) -> Vec<[usize; 2]> {
        let mut good = self.by_kind(|port| port.has_passed && port.unavailable.is_none());
        let kinds_with_good = Vec::from_iter(good.keys().copied());
        let mut suspects =
            Vec::from_iter((0..self.ports.len()).filter(|&at| self.ports[at].is_suspect()));
        // One that has had no test may need two.
        suspects.sort_by_key(|&at| self.ports[at].tests.len());
        if good.is_empty() {
            return self.pair_of_odd_port(&suspects);
        }
        let mut pairs = Vec::new();
        for at in suspects {
            let suspect = &self.ports[at];
            let has_like = kinds_with_good.contains(&suspect.kind());
            let is_new = |partner: &usize| {
                suspect.tests.iter().all(|&test| !self.tests[test].ports.contains(partner))
            };
            // A slower kind of card would hide a loss.
            let is_as_fast = |partner: &usize| {
                self.ports[*partner].end.port.limit_gbps >= suspect.end.port.limit_gbps
            };
            let mut pools =
                good.iter_mut().filter(|(kind, _)| !has_like || **kind == suspect.kind());
            let partner = pools.find_map(|(_, pool)| {
                let place = pool.iter().position(|it| is_new(it) && (has_like || is_as_fast(it)));
                pool.remove(place?)
            });
            pairs.extend(partner.map(|partner| [at, partner]));
        }
        pairs
    }

    /// Among three ports, a slow one may be in both pairs so far, which then look alike.
    fn last_of_three(&self) -> Option<[usize; 2]> {
        let once = (0..self.ports.len()).filter(|&at| self.ports[at].tests.len() == 1);
        let pair = <[usize; 2]>::try_from(Vec::from_iter(once)).ok()?;
        let have_passed = self.ports.iter().all(|port| port.has_passed);
        (self.ports.len() == 3 && have_passed).then_some(pair)
    }

    /// Where no pair has passed, the port that was left over may still find a good one.
    fn pair_of_odd_port(&self, suspects: &[usize]) -> Vec<[usize; 2]> {
        let is_odd =
            |&at: &usize| self.ports[at].tests.iter().all(|&test| self.tests[test].round > 1);
        let Some(odd) = suspects.iter().copied().find(is_odd) else { return Vec::new() };
        let is_unmet = |&at: &usize| at != odd && self.ports[at].tests.len() == 1 && !is_odd(&at);
        Vec::from_iter(suspects.iter().copied().find(is_unmet).map(|other| [odd, other]))
    }

    fn record(&mut self, round: usize, pairs: &[[usize; 2]], outcomes: Vec<Outcome>) {
        for (&ports, outcome) in pairs.iter().zip(outcomes) {
            ports.iter().for_each(|&at| self.ports[at].tests.push(self.tests.len()));
            if let Err(Failure::Unavailable { end, why }) = &outcome {
                self.ports[ports[*end]].unavailable = Some(why.clone());
            }
            self.tests.push(Test { round, ports, outcome, verdict: Verdict::Unknown });
        }
        let figures = self.tests.iter().filter_map(|test| {
            let [one, other] = test.ports.map(|at| self.ports[at].kind());
            Some((one, test.outcome.as_ref().ok().filter(|_| one == other)?.gbps))
        });
        for (kind, figure) in upper_quartiles(figures) {
            self.usual.entry(kind).and_modify(|usual| *usual = usual.max(figure)).or_insert(figure);
        }
        self.judge_all();
    }

    /// Judges the earlier tests again too, since among few nodes a later one may raise what is usual.
    fn judge_all(&mut self) {
        for index in 0..self.tests.len() {
            let Test { ports, outcome, .. } = &self.tests[index];
            self.tests[index].verdict = match outcome {
                Ok(figures) if figures.gbps >= self.threshold(*ports) => Verdict::Ok,
                Ok(_) => Verdict::Slow,
                Err(_) => Verdict::Unknown,
            };
        }
        for port in &mut self.ports {
            let tests = || port.tests.iter().map(|&test| &self.tests[test]);
            port.has_passed = tests().any(|test| test.verdict == Verdict::Ok);
            port.slow_tests = tests().filter(|test| test.verdict == Verdict::Slow).count();
            port.failed_tests =
                tests().filter(|it| matches!(it.outcome, Err(Failure::Test(_)))).count();
        }
    }

    /// The least that a pair must reach.
    fn threshold(&self, pair: [usize; 2]) -> f64 {
        let [one, other] = pair.map(|at| &self.ports[at]);
        let usual = self.usual.get(&one.kind()).filter(|_| one.kind() == other.kind());
        let limits = self.limits.get(&one.kind()).zip(self.limits.get(&other.kind()));
        let limit = limits.map(|(one, other)| one.min(*other));
        let by_like = usual.map_or(0.0, |usual| usual * passing_share(one.end.port.is_software));
        by_like.max(limit.map_or(0.0, |limit| limit * SHARE_OF_LIMIT))
    }

    fn add_to(&self, report: &mut Report) {
        report.ports.extend(self.ports.iter().map(|port| self.port_result(port)));
        report.pairs.extend(self.tests.iter().map(|test| {
            let ports = test.ports.map(|at| &self.ports[at]);
            let (figures, error) = match &test.outcome {
                Ok(figures) => (Some(figures), None),
                Err(Failure::Test(why) | Failure::Unavailable { why, .. }) => (None, Some(why)),
            };
            let was_tried = !matches!(test.outcome, Err(Failure::Unavailable { .. }));
            PairResult {
                rail: ports[0].end.port.rail.to_string(),
                round: test.round,
                ends: ports.map(|PortState { end: NodePort { node, port }, .. }| PortName {
                    node: node.to_string(),
                    device: port.device.clone(),
                    port: port.number,
                }),
                gbps: figures.map(|figures| figures.gbps),
                latency_us: figures.and_then(|figures| figures.latency_us),
                verdict: test.verdict,
                bad_path: was_tried
                    && test.verdict != Verdict::Ok
                    && ports.iter().all(|port| port.has_passed),
                error: error.cloned(),
            }
        }));
    }

    fn port_result(&self, state: &PortState<'a>) -> PortResult {
        let NodePort { node, port } = state.end;
        let outcomes = || state.tests.iter().map(|&test| &self.tests[test].outcome);
        let best = outcomes().flatten().max_by(|one, other| one.gbps.total_cmp(&other.gbps));
        let limit = self.limits.get(&state.kind()).copied();
        let has_good_partner = |&test: &usize| {
            let Test { verdict, ports, .. } = &self.tests[test];
            *verdict == Verdict::Slow && ports.iter().any(|&at| self.ports[at].has_passed)
        };
        let is_credible = |usual: &f64| limit.is_none_or(|limit| *usual >= limit * SHARE_OF_LIMIT);
        let expected = self.usual.get(&state.kind()).copied().filter(is_credible).or(limit);
        // A software device has no limit, so a rail's only pair would be compared with itself.
        let has_yardstick = limit.is_some() || self.tests.len() > 1;
        let error = outcomes().rev().find_map(|outcome| match outcome {
            Err(Failure::Test(why)) if port.gpu.is_some() => {
                Some(format!("its test with GPU memory failed, so try --host-memory: {why}"))
            }
            Err(Failure::Test(why)) => Some(format!("its test failed: {why}")),
            _ => None,
        });
        let (verdict, reason) = match best {
            _ if state.has_passed && has_yardstick => (Verdict::Ok, None),
            _ if state.has_passed => {
                let reason =
                    "its rail has no other pair to compare with; add nodes, or use --since";
                (Verdict::Unknown, Some(reason.to_owned()))
            }
            _ if state.slow_tests > 1 && state.tests.iter().any(has_good_partner) => {
                let expected =
                    expected.map(|gbps| format!(", where {} is expected", rate_text(gbps)));
                let reason =
                    format!("it was slow with two partners{}", expected.unwrap_or_default());
                (Verdict::Slow, Some(reason))
            }
            _ if state.unavailable.is_some() => (Verdict::Unknown, state.unavailable.clone()),
            Some(_) => {
                let reason = "its pair was slow, and no good partner was left to tell which end is";
                (Verdict::Unknown, Some(reason.to_owned()))
            }
            None => {
                let alone = || "no other node on its rail could be measured".to_owned();
                (Verdict::Unknown, Some(error.unwrap_or_else(alone)))
            }
        };
        PortResult {
            node: node.to_string(),
            device: Some(port.device.clone()),
            port: Some(port.number),
            rail: Some(port.rail.to_string()),
            id: Some(port.lasting_name.clone()),
            gbps: best.map(|figures| figures.gbps),
            expected_gbps: expected.filter(|_| has_yardstick),
            earlier_gbps: None,
            latency_us: best.and_then(|figures| figures.latency_us),
            gpu_memory: port.gpu.is_some(),
            software: port.is_software,
            verdict,
            reason,
        }
    }
}
