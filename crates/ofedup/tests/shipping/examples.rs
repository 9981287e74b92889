use std::{fs, path::Path};

use crate::{blocks, checkout, shell};

/// The folder, and what its commands must print.
const CASES: [(&str, &[&str]); 9] = [
    ("roce-rails", &["10.7.0.62", "ofedup-qos-rail7.service"]),
    ("repository", &["5.4-3.5.8.0/rhel7.9", "next: supported"]),
    ("rocks", &["192.168.3.239", "rocks add host interface compute-1-16", "192.168.3.223"]),
    ("lustre-debian", &["lustre: unknown"]),
    ("farm", &["aarch64", "2.16.1"]),
    ("gpfs", &["10.20.0.120", "4.9-7.1.0.0"]),
    ("doca", &["ofed \"2.9\" is 2.9."]),
    ("doca-gpu", &["DOCA 2.9.1", "ubuntu24.04"]),
    ("kernel-update", &["24.10-1.1.4.0"]),
];

#[test]
fn each_case_runs_as_far_as_it_needs_no_vendor_and_no_node() {
    for (name, expected) in CASES {
        let scratch = tempfile::tempdir().unwrap();
        let page =
            fs::read_to_string(checkout().join(format!("examples/{name}/README.md"))).unwrap();
        let (runnable, _) = blocks(&page, "sh")[0].split_once("# From here on").unwrap();
        // 3 is the verdict `unknown`.
        let ofedup = r#"ofedup() { "$OFEDUP" --offline "$@" || [ $? = 3 ]; }"#;
        let said =
            shell(scratch.path(), &format!("cp -r $TOP/examples/{name}/. .; {ofedup}\n{runnable}"));
        assert!(expected.iter().all(|part| said.contains(part)), "{name}:\n{said}");
    }
}

#[test]
fn the_rocks_fragment_holds_a_script_that_calls_apply() {
    let script = "xmllint --xpath 'string(//file)' examples/rocks/extend-compute.xml | tail -n +2";
    let checked = shell(checkout(), &format!("{script} | shellcheck - && {script}"));
    assert!(checked.contains("ofedup apply --file") && checked.contains("2>&1"));
}

#[test]
fn the_charm_passes_its_type_check_and_the_harness_of_ops() {
    shell(
        Path::new(env!("CARGO_TARGET_TMPDIR")),
        r#"charm=$TOP/examples/repository/charm
        /usr/bin/python3 -m venv charm && charm/bin/pip install --quiet mypy==1.18.2 -r "$charm/requirements.txt"
        export PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$charm/src
        charm/bin/mypy --strict --cache-dir=/dev/null "$charm"/{src,tests}/*.py
        charm/bin/python -m unittest discover -s "$charm/tests""#,
    );
}
