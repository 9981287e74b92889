//! A security fix with a date.

use crate::harness::{Cluster, NEW_KERNEL, assert_lasts, assert_mentions};

#[test]
#[ignore = "two runs on four nodes"]
fn packages_are_staged_under_jobs_and_a_downtime_takes_every_node() {
    let cluster = Cluster::up(4);
    cluster.configure("rollout.max_out = 1");
    cluster.drain("n4", "bad memory");
    let job = cluster.occupy("n2", "");
    let mut staging = cluster.start("rollout --stage");
    assert_eq!(staging.finish(0).phases(), ["staged"; 4]);
    assert_eq!(staging.nodes_through("draining"), [""; 0]);
    for node in cluster.nodes() {
        node.assert_settled_after(&[]);
        assert_ne!(node.run("find /var/lib/ofedup -name 'linux-image-*.deb'"), "");
    }
    job.release();
    cluster.assert_every_job_completes();

    let mut run = cluster.start("rollout --downtime --include-drained");
    assert_eq!(run.finish(0).phases(), ["done"; 4]);
    assert_eq!(run.most_out_among(&["n1", "n2", "n3", "n4"]), 3, "all but the canary");
    cluster.nodes().for_each(|node| node.assert_settled_after(&[NEW_KERNEL]));
    cluster.assert_out_of_service(&[("n4", "bad memory")]);
}

#[test]
fn a_date_reserves_the_nodes_and_names_the_jobs_in_the_way() {
    let cluster = Cluster::up(2);
    let in_the_way = cluster.occupy("n2", "--time=600");
    let date = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(2);
    let mut run = cluster.start(&format!("rollout --by {date:.0}"));
    run.wait_until("the reservation", || cluster.on_head("sinfo -h -T").contains("n[1-2]"));
    assert_mentions(&run.log(), &[&format!("job {}", in_the_way.id)]);
    assert_mentions(&cluster.on_head("scontrol show reservation"), &["MAINT"]);

    run.wait_for("n1", "done");
    assert_lasts("the job in the way", || in_the_way.state() == "RUNNING");
    in_the_way.release();
    assert_eq!(run.finish(0).phases(), ["done"; 2]);
    assert_eq!(cluster.on_head("scontrol show reservation"), "No reservations in the system");
    cluster.assert_every_job_completes();
}

#[test]
#[ignore = "three nodes, and a wait for the date"]
fn once_the_date_has_come_the_limit_falls_and_each_finished_node_takes_jobs() {
    let cluster = Cluster::up(3);
    let jobs = ["n2", "n3"].map(|node| cluster.occupy(node, ""));
    let mut run = cluster.start("rollout --max-out 1 --by +10s");
    run.wait_for("n2", "draining");
    run.wait_for("n3", "draining");
    let later = cluster.occupy("n1", "");
    assert_eq!(later.kernel().unwrap(), NEW_KERNEL);
    jobs.iter().chain([&later]).for_each(|job| job.release());
    assert_eq!(run.finish(0).phases(), ["done"; 3]);
    cluster.assert_every_job_completes();
    cluster.wait_until_all_idle();
}

#[test]
#[ignore = "stages two nodes"]
fn a_node_fetches_from_the_mirror_and_gets_over_ssh_what_is_wrong_there() {
    let cluster = Cluster::up(2);
    cluster.configure("rollout.mirror = '/shared/mirror'");
    cluster.on_head("cp -r .ofedup/repository /shared/mirror");
    let mut good = cluster.start("rollout --stage -w n1 --debug");
    assert_eq!(good.finish(0).phases(), ["staged"]);
    assert!(good.log().contains("request Fetch") && !good.log().contains("request Receive"));

    cluster.on_head("for file in /shared/mirror/*/*/linux-image-*.deb; do echo >>$file; done");
    let mut spoilt = cluster.start("rollout --stage -w n2");
    assert_eq!(spoilt.finish(0).phases(), ["staged"]);
    assert_mentions(&spoilt.log(), &["its packages went over ssh", "linux-image-"]);
}
