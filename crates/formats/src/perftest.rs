//! What perftest's programs print with `--output=bandwidth` or `--output=latency`.

/// The figure, which stands alone on the last such line. A build for CUDA prints other lines around
/// it. perftest prints 0 or `nan` when it could not time the processor's clock, and that is no result.
pub fn figure(output: &str) -> Option<f64> {
    let last = output.lines().rev().find_map(|line| line.trim().parse::<f64>().ok());
    last.filter(|figure| figure.is_finite() && *figure > 0.0)
}

/// Whether `--help` lists an option. It lists those for GPUs only in a build that has them.
pub fn has_option(help: &str, option: &str) -> bool {
    help.lines().any(|line| line.trim_start().split(['=', ' ']).next() == Some(option))
}

/// Whether `/proc/net/tcp` or `tcp6` shows a socket that listens on this port.
pub fn is_listening(sockets: &str, port: u16) -> bool {
    let ending = format!(":{port:04X}");
    sockets.lines().any(|line| {
        let mut columns = line.split_whitespace().skip(1).step_by(2);
        columns.next().is_some_and(|local| local.ends_with(&ending)) && columns.next() == Some("0A")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_figure_is_found_among_other_lines() {
        let mut rng = fastrand::Rng::with_seed(1);
        let noise = ["initializing CUDA", "[pid = 7, dev = 0] device name = [H100]", "", "---"];
        for _ in 0..200 {
            let value = f64::from(rng.u32(1..800_000_000)) / 1e6;
            let mut other = || noise[rng.usize(..noise.len())];
            assert_eq!(figure(&format!("{}\n{value:.6}\r\n{}\n", other(), other())), Some(value));
        }
        for nothing in ["", "0.000000\n", "-nan\n", "inf\n", "Couldn't connect to node2:18515\n"] {
            assert_eq!(figure(nothing), None);
        }
    }

    #[test]
    fn an_option_is_not_taken_for_one_that_it_starts_with() {
        let help = "      --use_cuda_bus_id=<cuda full BUS id> Use CUDA\n  --use_cuda_dmabuf Use";
        let known = ["--use_cuda_bus_id", "--use_cuda_dmabuf", "--use_cuda"];
        assert_eq!(known.map(|option| has_option(help, option)), [true, true, false]);
    }

    #[test]
    fn only_a_listening_socket_counts() {
        let sockets = "sl local_address rem_address st\n0: 00000000:4853 00000000:0000 0A 0\n\
                       1: 0100007F:4854 0100007F:4855 01 0\n";
        assert_eq!(
            [18515, 18516, 18517].map(|port| is_listening(sockets, port)),
            [true, false, false]
        );
    }
}
