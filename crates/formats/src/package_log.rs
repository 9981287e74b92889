//! What the logs of dpkg, dnf, yum and zypper say was removed.

/// The longest pause between two removals of one run.
const RUN_GAP_SECONDS: u32 = 120;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Run {
    pub first_line: usize,
    pub removed: Vec<String>,
}

/// The runs that removed something, oldest first. A log can be huge, so it comes line by line.
pub fn removals(log: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    let mut latest: Option<(String, u32)> = None;
    for (number, line) in (1..).zip(log) {
        let line = line.as_ref();
        if line.contains("logging initialized") {
            latest = None;
        }
        let Some(package) = removed_package(line) else { continue };
        let moment = day_and_second(line);
        let continues = latest.take().zip(moment).is_some_and(|((day, second), (today, now))| {
            day == today && now.abs_diff(second) <= RUN_GAP_SECONDS
        });
        latest = moment.map(|(day, second)| (day.to_owned(), second));
        match runs.last_mut().filter(|_| continues) {
            Some(run) => run.removed.push(package.to_owned()),
            None => runs.push(Run { first_line: number, removed: vec![package.to_owned()] }),
        }
    }
    runs
}

fn removed_package(line: &str) -> Option<&str> {
    let after = |marker| line.split_once(marker).map(|(_, rest): (&str, &str)| rest.trim());
    if let Some(package) = after(" Erase: ").or_else(|| after(" Erased: ")) {
        return Some(rpm_name(package));
    }
    let by_dpkg = || after(" remove ").filter(|_| !line.contains(" packages "));
    after("|remove |").or_else(by_dpkg)?.split(['|', ':', ' ']).next()
}

/// Takes the package's name from `1:name-2.0-3.el8.x86_64`, or from the bare name that old releases
/// of yum log.
fn rpm_name(package: &str) -> &str {
    let parts: Vec<&str> = package.rsplitn(3, '-').collect();
    let name = match parts[..] {
        [release, _, name] if release.contains('.') => name,
        _ => package,
    };
    name.rsplit(':').next().unwrap_or(name)
}

/// The day and the time of a line. Every log starts a line with a date in its own form, and then
/// `HH:MM:SS`.
fn day_and_second(line: &str) -> Option<(&str, u32)> {
    let start = line.find(':')?.checked_sub(2)?;
    let second = |sum: u32, part: &str| Some(sum * 60 + u32::from(part.parse::<u8>().ok()?));
    Some((line.get(..start)?, line.get(start..start + 8)?.splitn(3, ':').try_fold(0, second)?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_manager_logs_in_its_own_way() {
        let log = "2024-01-02T10:00:00+0000 SUBDEBUG Erase: librdmacm-44.0-2.el8.x86_64\n\
                   2024-01-02T10:00:03+0000 SUBDEBUG Erase: ohpc-base-compute-1:2.6-1.x86_64\n\
                   2024-01-02T11:00:00+0000 SUBDEBUG Erase: later-1-1.noarch\n\
                   Jan 03 10:00:00 Erased: 2:rdma-3.10-3.el6.noarch\n\
                   Jan 03 10:00:01 Erased: infiniband-diags\n\
                   2024-01-04 10:00:00 startup packages remove\n\
                   2024-01-04 10:00:00 remove librdmacm1:amd64 44.0-2 <none>\n\
                   2024-01-05 10:00:00|remove |openmpi4|4.1|x86_64||\n";
        let runs: Vec<_> =
            super::removals(log.lines()).iter().map(|run| run.removed.join(" ")).collect();
        let expected = [
            "librdmacm ohpc-base-compute",
            "later",
            "rdma infiniband-diags",
            "librdmacm1",
            "openmpi4",
        ];
        assert_eq!(runs, expected);
    }
}
