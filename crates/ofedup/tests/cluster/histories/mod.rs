//! Seeded histories of `rollout`, `rollback`, `retry`, `abort` and damage, each step held against a
//! model. `OFEDUP_HISTORY=SEED` makes `an_hour_of_histories` run only that one.

mod bench;
mod model;

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use fastrand::Rng;

use bench::{Bench, FRAGILE, STACKS, listed, name};
use model::{Direction, Model, NODE_COUNT, Nodes, Run, State};

const COMMANDS: usize = 8;

struct History {
    bench: Bench,
    model: Model,
    rng: Rng,
    /// Damage has dice of its own, so that a seed's commands do not depend on it.
    damage_rng: Rng,
    declared: State,
    /// The nodes that fail the gate of a change.
    failing: Nodes,
    /// The run that has lost its controller, by its index in the model.
    open: Option<usize>,
    /// Whether a rollback has begun to take nodes from that run, so that it can only be ended.
    is_superseded: bool,
    /// What has been typed so far, for whoever reads a failure.
    typed: Vec<String>,
}

/// How far a command has to get with the nodes that it may change.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    All,
    Any,
}

fn members(run: &Run) -> Nodes {
    run.goals.keys().copied().collect()
}

fn verb(run: &Run) -> &'static str {
    if run.direction == Direction::Rollout { "rollout" } else { "rollback" }
}

impl History {
    fn play(seed: u64) {
        let mut history = Self {
            bench: Bench::up(),
            model: Model::default(),
            rng: Rng::with_seed(seed),
            damage_rng: Rng::with_seed(!seed),
            declared: State { stack: Some("later"), ..State::default() },
            failing: Nodes::new(),
            open: None,
            is_superseded: false,
            typed: vec![format!("seed {seed}")],
        };
        for _ in 0..COMMANDS {
            history.step();
        }
        if history.open.is_some() {
            history.abort();
        }
        println!("passed: {}", history.typed.join("; "));
    }

    /// Some of these, and at least one. All of them, as often as not.
    fn some_of(&mut self, nodes: Nodes) -> Nodes {
        let (takes_all, certain) = (self.rng.bool(), *self.rng.choice(&nodes).unwrap());
        nodes.into_iter().filter(|node| takes_all || *node == certain || self.rng.bool()).collect()
    }

    fn step(&mut self) {
        let (dice, chosen) = (self.rng.u8(..10), self.some_of((0..NODE_COUNT).collect()));
        let last = self.model.runs.last();
        let has_left_nodes = last.is_some_and(|run| {
            let is_left = |(node, goal): (&usize, &State)| self.model.nodes[*node].state != *goal;
            run.direction == Direction::Rollout && run.goals.iter().any(is_left)
        });
        match self.open.map(|run| (run, self.model.runs[run].direction)) {
            Some(_) if dice < 3 || self.is_superseded => self.abort(),
            Some((run, Direction::Rollout)) if dice < 7 => self.take_back_from(run),
            Some((run, _)) => self.carry_on(run),
            None if has_left_nodes && dice < 4 => self.retry(),
            None if dice >= 6 && !self.model.runs.is_empty() => {
                // A gate that has been spoilt since the rollout would rightly fail its rollback.
                self.failing.clear();
                self.bench.spoil_gates(&self.failing);
                self.start(self.model.rollback(&chosen))
            }
            None => {
                self.edit_cluster_file();
                self.spoil_gates();
                self.damage_one_of(&chosen);
                self.start(self.model.rollout(&chosen, self.declared));
            }
        }
    }

    /// A setting alone needs the stack to be there, so most edits leave that as it is.
    fn edit_cluster_file(&mut self) {
        if self.rng.u8(..3) == 0 {
            self.declared.stack = self.rng.choice(STACKS).map(|(name, _)| name);
        }
        if !self.model.runs.is_empty() && self.rng.u8(..4) > 0 {
            // A node's slurmd may be unable to get more than the test has.
            self.declared.memlock = Some(self.rng.u32(64..1000));
        }
        self.typed.push(format!("{:?}", self.declared));
        self.bench.declare(self.declared);
    }

    /// Now and then, damages a node that is to keep its stack, for the next rollout to repair.
    fn damage_one_of(&mut self, chosen: &Nodes) {
        let node = *self.damage_rng.choice(chosen).unwrap();
        let state = &mut self.model.nodes[node].state;
        if state.stack == self.declared.stack && !state.is_damaged && self.damage_rng.bool() {
            let file = self.damage_rng.choice(FRAGILE).unwrap();
            self.typed.push(format!("{} loses {file}", name(node)));
            self.bench.damage(node, file);
            state.is_damaged = true;
        }
    }

    fn spoil_gates(&mut self) {
        self.failing = (0..NODE_COUNT).filter(|_| self.rng.u8(..8) == 0).collect();
        self.typed.push(format!("failing gates: [{}]", listed(&self.failing)));
        self.bench.spoil_gates(&self.failing);
    }

    fn start(&mut self, run: Run) {
        let line = format!("{} -w {}", verb(&run), listed(&run.chosen));
        if run.goals.is_empty() {
            assert_eq!(self.type_in(&line, &Nodes::new(), None), Some(0));
            return self.check_status();
        }
        // The model knows only the running kernel, and not which files an older run has saved.
        for (&node, goal) in &run.goals {
            let state = &mut self.model.nodes[node].state;
            let is_repaired = run.direction == Direction::Rollout && goal.stack == state.stack;
            if state.is_damaged && !is_repaired {
                self.bench.mend_by_hand(node);
                state.is_damaged = false;
            }
        }
        let (index, touched) = (self.model.runs.len(), members(&run));
        self.model.runs.push(run);
        // Each node goes through at least so many phases, unless the run halts.
        let kill_after = (self.rng.u8(..4) == 0).then(|| self.rng.usize(1..=5 * touched.len()));
        match self.type_in(&line, &touched, kill_after) {
            Some(code) => self.conclude(index, code),
            None => {
                self.open = Some(index);
                self.check_interrupted(index);
            }
        }
    }

    fn carry_on(&mut self, index: usize) {
        let run = self.model.runs[index].clone();
        let line = format!("{} -w {}", verb(&run), listed(&run.chosen));
        let code = self.type_in(&line, &members(&run), None).unwrap();
        self.conclude(index, code);
    }

    /// For a run that has gone to its end unhindered.
    fn conclude(&mut self, index: usize, code: i32) {
        let run = &self.model.runs[index];
        let fails = run.direction == Direction::Rollout && !self.failing.is_disjoint(&members(run));
        assert_eq!(code, i32::from(fails), "the exit status");
        self.settle(index, if fails { Reach::Any } else { Reach::All });
    }

    fn abort(&mut self) {
        let index = self.open.unwrap();
        let code = self.type_in("abort", &members(&self.model.runs[index]), None);
        self.settle(index, Reach::Any);
        // An abort that comes too late to stop any node leaves a run that has succeeded.
        let mut goals = self.model.runs[index].goals.iter();
        let is_complete = goals.all(|(node, goal)| self.model.nodes[*node].state == *goal);
        assert!(code == Some(1) || (code == Some(0) && is_complete), "exit status {code:?}");
    }

    fn retry(&mut self) {
        let index = self.model.runs.len() - 1;
        let run = self.model.runs[index].clone();
        let is_left = |model: &Model, node: &usize| model.nodes[*node].state != run.goals[node];
        let left: Nodes =
            run.goals.keys().filter(|node| is_left(&self.model, node)).copied().collect();
        let named = self.some_of(left.clone());
        self.spoil_gates();
        let code = self.type_in(&format!("retry -w {}", listed(&named)), &named, None).unwrap();
        let is_clear = named == left && self.failing.is_disjoint(&named);
        self.settle(index, if is_clear { Reach::All } else { Reach::Any });
        let is_complete = !left.iter().any(|node| is_left(&self.model, node));
        assert!(if is_complete { code == 0 } else { [1, 3].contains(&code) }, "exit status {code}");
    }

    /// `rollback` on nodes of a rollout that has lost its controller, however far each has come.
    fn take_back_from(&mut self, index: usize) {
        let named = self.some_of(members(&self.model.runs[index]));
        let traces = |bench: &Bench| Vec::from_iter(named.iter().map(|node| bench.traces(*node)));
        let before = traces(&self.bench);
        let line = format!("rollback -w {}", listed(&named));
        let mut code = self.type_in(&line, &named, None);
        // A node that was told to reboot just before the kill may go away while it is asked.
        if code == Some(3) && self.typed.iter().any(|typed| typed.contains("\"rebooting\"")) {
            let are_back = || self.bench.0.nodes().all(|node| node.has_booted());
            crate::harness::wait_until("the end of the reboot", are_back);
            code = self.type_in(&line, &named, None);
        }
        assert_eq!(code, Some(0), "the exit status");
        let mut goals = std::collections::BTreeMap::new();
        for ((&node, before), after) in named.iter().zip(before).zip(traces(&self.bench)) {
            let state = self.model.nodes[node].state;
            assert_eq!(self.bench.state(node), state, "{} is not as before the run", name(node));
            goals.extend((before != after).then_some((node, state)));
        }
        if !goals.is_empty() {
            self.model.runs.push(Run { direction: Direction::Rollback, chosen: named, goals });
        }
        self.is_superseded = true;
        if self.bench.0.ask("status").1.0["run"].is_null() {
            self.settle(index, Reach::Any);
        }
    }

    /// Returns the exit status, unless the controller was killed. It may touch only these nodes.
    fn type_in(&mut self, line: &str, may_touch: &Nodes, kill_after: Option<usize>) -> Option<i32> {
        self.typed.push(line.to_owned());
        // The nodes of a run without a controller finish their steps by themselves.
        let in_flight = self.open.map(|run| members(&self.model.runs[run])).unwrap_or_default();
        let others =
            (0..NODE_COUNT).filter(|node| !may_touch.contains(node) && !in_flight.contains(node));
        let before: Vec<_> = others.map(|node| (node, self.bench.traces(node))).collect();
        let mut controller = self.bench.0.start(line);
        if let Some(moves) = kill_after {
            let is_due = || controller.moves().len() >= moves || !controller.is_running();
            controller.wait_until("the moment to kill it", is_due);
            if controller.is_running() {
                self.typed.push(format!("killed at {:?}", controller.moves().pop().unwrap()));
                controller.kill();
            }
        }
        let code = controller.exit_status().filter(|code| *code < 128);
        for (node, traces) in before {
            assert!(traces == self.bench.traces(node), "`{line}` touched {}", name(node));
        }
        code
    }

    /// Holds each node of a run that has ended against the model, and tells the model where the
    /// run was free to choose.
    fn settle(&mut self, index: usize, reach: Reach) {
        (self.open, self.is_superseded) = (None, false);
        let run = self.model.runs[index].clone();
        for (&node, &goal) in &run.goals {
            let is_barred = run.direction == Direction::Rollout && self.failing.contains(&node);
            if reach == Reach::All || (!is_barred && self.bench.state(node) == goal) {
                self.model.arrive(index, node);
            }
        }
        self.check_status();
    }

    fn check_status(&self) {
        let (code, status) = self.bench.0.ask("status");
        assert!(code == 0 && status.0["run"].is_null(), "{}", status.0);
        let mut behind = Vec::new();
        for (node, report) in status.nodes().enumerate() {
            let state = self.model.nodes[node].state;
            assert_eq!(self.bench.state(node), state, "what {} runs", name(node));
            assert_eq!(report["stack"].as_str(), state.stack, "{report}");
            let is_as_declared = state.after_rollout_of(self.declared) == state;
            assert_eq!(report["phase"] == "done", is_as_declared, "{report}");
            behind.extend((!is_as_declared).then(|| name(node)));
        }
        let (_, listed) = self.bench.0.ask("status --behind");
        assert_eq!(
            Vec::from_iter(listed.nodes().map(|node| node["name"].as_str().unwrap())),
            behind
        );
        self.bench.assert_all_in_service();
    }

    fn check_interrupted(&mut self, index: usize) {
        let (code, status) = self.bench.0.ask("status");
        // It was killed between its last word and its exit.
        if status.0["run"].is_null() {
            return self.settle(index, Reach::Any);
        }
        assert_eq!(status.0["run"]["running"], false);
        let is_unfinished = status.phases().contains(&"unfinished");
        assert_eq!(code, if is_unfinished { 3 } else { 0 }, "{}", status.0);
        for (node, _) in status.phases().iter().enumerate().filter(|(_, phase)| **phase == "done") {
            let state = self.bench.state(node);
            assert_eq!(state.after_rollout_of(self.declared), state, "{} is not done", name(node));
        }
    }
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the history so far:\n  {}", self.typed.join("\n  "));
        }
    }
}

#[test]
fn a_history_in_which_a_setting_and_then_a_stack_are_undone() {
    History::play(100);
}

#[test]
#[ignore = "takes minutes"]
fn a_history_in_which_two_runs_have_the_same_lock() {
    History::play(101);
}

#[test]
#[ignore = "it takes an hour"]
fn an_hour_of_histories() {
    if let Ok(seed) = std::env::var("OFEDUP_HISTORY") {
        return History::play(seed.parse().unwrap());
    }
    let (started, next_seed) = (Instant::now(), AtomicU64::new(100));
    // A history mostly waits, so two share the hour.
    ofedup_os::parallel::map(&[(); 2], 2, |()| {
        loop {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if seed >= 125 && started.elapsed() >= Duration::from_hours(1) {
                break;
            }
            History::play(seed);
        }
    });
}
