//! The node's end of a connection. It carries out what it is told, and checks only that the
//! order still fits the node.

mod boot;
mod firmware;
pub mod guard;
mod image;
mod in_use;
mod mounts;
mod packages;
mod probes;
mod programs;
mod services;
mod settings;
mod site_commands;
mod site_files;
mod steps;
mod store;

use std::{
    io::{self, BufRead, Read, Write},
    time::Duration,
};

use anyhow::Result;
use ofedup_os::{
    files,
    process::{CommandExt, command},
};
use ofedup_protocol::wire::{GREETING, MAX_LINE_BYTES, Reply, Request};

use ofedup_collect::Root;
use probes::perftest::Perftest;
use services::job_daemon;
use steps::diskless;
pub use steps::{deadline::deadline, rescue::rescue, work};
use store::{Store, binaries, delivery};

const MAX_LOG_LINES: usize = 5000;

/// Answers requests on the standard streams until they close.
pub fn serve() -> Result<()> {
    rustix::process::umask(0o022.into());
    // The login's home may be on a file system that has to be unmounted.
    std::env::set_current_dir("/")?;
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    writeln!(output, "\n{GREETING}")?;
    binaries::remove_others(binaries::GRACE);
    let mut perftest = Perftest::default();
    loop {
        let mut line = String::new();
        if input.by_ref().take(MAX_LINE_BYTES).read_line(&mut line)? == 0 {
            return Ok(());
        }
        let reply = answer(serde_json::from_str(&line)?, &mut input, &mut perftest)
            .unwrap_or_else(|error| Reply::Failed(format!("{error:#}")));
        writeln!(output, "{}", serde_json::to_string(&reply)?)?;
    }
}

fn answer(request: Request, input: &mut impl Read, perftest: &mut Perftest) -> Result<Reply> {
    let store = Store::of_this_machine();
    match request {
        Request::Snapshot(scope) => {
            return Ok(Reply::Snapshot(Box::new(ofedup_collect::snapshot(
                &Root::this_machine(),
                &scope,
            ))));
        }
        Request::Abridged(scope) => {
            let (abridged, _) = ofedup_collect::snapshot(&Root::this_machine(), &scope).abridge();
            return Ok(Reply::Abridged(Box::new(abridged)));
        }
        Request::Examine(question) => {
            let snapshot = ofedup_collect::snapshot(&Root::this_machine(), &question.scope());
            return Ok(Reply::Examined(Box::new(ofedup_doctor::examine(&snapshot, &question))));
        }
        Request::Simulate { index, order } => {
            let manager = packages::manager(ofedup_collect::packaging(&Root::this_machine()));
            return manager.simulate(&index, &order).map(Reply::Transitions);
        }
        Request::Guard(order) => {
            return guard::carry_out(&Root::this_machine(), order).map(Reply::Guard);
        }
        Request::Discover(port) => return ofedup_collect::discover(&port).map(Reply::Text),
        Request::ReadCounters(port) => {
            return ofedup_collect::read_counters(&port).map(Reply::Text);
        }
        Request::Probe(probes) => return Ok(Reply::Probed(probes::run_all(&probes))),
        Request::Equipment => return Ok(Reply::Equipment(probes::perftest::equipment())),
        Request::Perftest(order) => return perftest.carry_out(&order),
        Request::PlanFence(daemons) => return job_daemon::planned(&daemons).map(Reply::Fence),
        Request::State => return Ok(Reply::State(Box::new(store.state()?))),
        Request::OpenState => {
            let mut state = store.state()?;
            state.record.transactions = Vec::from_iter(state.record.unfinished().cloned());
            return Ok(Reply::State(Box::new(state)));
        }
        Request::Begin(transaction) => store.begin(*transaction)?,
        Request::Receive { run, file, size, sha256 } => {
            let mut body = input.take(size);
            let received = delivery::receive(&store, &run, &file, &mut body, sha256);
            // The next request starts after the body, whatever became of it.
            io::copy(&mut body, &mut io::sink())?;
            received?;
        }
        Request::Reuse { run, file, sha256 } => delivery::reuse(&store, &run, &file, sha256)?,
        Request::Fetch { run, source, file, sha256 } => {
            delivery::fetch(&store, &run, &file, &source, sha256)?
        }
        Request::Rebase(transaction) => store.rebase(*transaction)?,
        Request::NoteService { run, holder, is_stopped } => {
            store.note_service(&run, &holder, is_stopped)?
        }
        Request::SetPartnerLock { holder, is_locked } => {
            store.set_partner_lock(&holder, is_locked)?
        }
        Request::Start { order, inputs } => steps::start(&store, &order, inputs)?,
        Request::Diskless { transaction, step } => {
            return Ok(Reply::StepEnded(store::failure_of(&diskless::take(&transaction, step))));
        }
        Request::InstallIntoImage(transaction) => image::install(&transaction)?,
        Request::Log => {
            let latest = store.record()?.last_worked_on().map(|last| store.run(&last.run).log());
            let text = latest.map(|log| files::optional_text(&log)).transpose()?.flatten();
            let text = text.unwrap_or_default();
            let lines: Vec<&str> = text.lines().collect();
            return Ok(Reply::Text(lines[lines.len().saturating_sub(MAX_LOG_LINES)..].join("\n")));
        }
        Request::Modprobe(modules) => {
            drop(command("modprobe").args(["--all", "--"]).args(modules).run()?)
        }
        Request::RunCommand { command, timeout_seconds } => {
            let limit = Duration::from_secs(timeout_seconds);
            site_commands::run(&command, limit)?.succeeded_within(limit)?
        }
    }
    Ok(Reply::Done)
}
