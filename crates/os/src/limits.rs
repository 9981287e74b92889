//! How many connections to nodes this process has room for.

use std::{fs, path::Path};

use rustix::process::{Resource, geteuid, getrlimit};

/// Three stay open. While ssh starts there are five more, or one for a file that is being sent.
const DESCRIPTORS_EACH: u64 = 8;
/// A worker, two readers, ssh, and its proxy.
const TASKS_EACH: u64 = 5;
/// What is left for everything else.
const SPARE: u64 = 32;

/// The most connections, and the limit that allows no more.
pub fn most_connections() -> Option<(usize, &'static str)> {
    let of_user = getrlimit(Resource::Nproc).current.filter(|_| !geteuid().is_root());
    let rooms = [
        (getrlimit(Resource::Nofile).current, DESCRIPTORS_EACH, "open files (ulimit -n)"),
        // The user's other programs count against this one too.
        (of_user.map(|limit| limit / 2), TASKS_EACH, "processes (ulimit -u)"),
        (free_tasks_of_cgroup(), TASKS_EACH, "tasks (systemd's TasksMax)"),
    ];
    let connections = |(room, each, name): (Option<u64>, u64, _)| {
        Some((usize::try_from(room?.saturating_sub(SPARE) / each).ok()?.max(1), name))
    };
    rooms.into_iter().filter_map(connections).min()
}

fn free_tasks_of_cgroup() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let directory = groups.lines().find_map(|line| match line.split_once(":pids:") {
        Some((_, group)) => Some(format!("/sys/fs/cgroup/pids{group}")),
        None => Some(format!("/sys/fs/cgroup{}", line.strip_prefix("0::")?)),
    })?;
    let free = |group: &Path| {
        let number = |name| fs::read_to_string(group.join(name)).ok()?.trim().parse::<u64>().ok();
        Some(number("pids.max")?.saturating_sub(number("pids.current")?))
    };
    Path::new(&directory).ancestors().filter_map(free).min()
}
