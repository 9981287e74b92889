//! Many nodes, of which some hang or are down, and this machine's own limits.

use ofedup_testing::{Directory, assert_mentions};

/// `wedged` greets and then says nothing more, and `good` is this machine's agent in a sandbox.
const SSH: &str = r#"#!/bin/sh
while [ "$1" != -- ]; do shift; done
case $2 in
  wedged) echo ofedup-agent-ready; while read -r _; do touch asked; done ;;
  good) bwrap --unshare-all --tmpfs / --ro-bind "$OFEDUP" /ofedup /ofedup agent serve ;;
  *) sleep "${DELAY:-0}"; echo "ssh: connect to host $2 port 22: No route to host" >&2; exit 255 ;;
esac
"#;

fn output(script: &str) -> String {
    let (site, binary) = (Directory::with(&[("ssh.sh", SSH)]), env!("CARGO_BIN_EXE_ofedup"));
    site.output(&format!(
        "install -D ssh.sh bin/ssh; export OFEDUP={binary} PATH=$PWD/bin:$PATH\n{script}"
    ))
}

#[test]
fn a_wedged_node_is_named_while_it_is_waited_for_and_then_given_up() {
    let said = output("$OFEDUP is-active -w good,wedged --node-timeout 14 2>&1 || true");
    assert_mentions(
        &said,
        &["Still waiting for wedged.", "good: inactive", "wedged: unreachable", "--node-timeout"],
    );
}

#[test]
fn a_signal_prints_what_has_arrived() {
    let said = output(
        "$OFEDUP is-active -w good,wedged,n1 --fanout 1 --node-timeout 3600 2>&1 &
        until [ -e asked ]; do sleep 0.1; done; kill -TERM $!; wait $! || echo status $?",
    );
    assert_mentions(
        &said,
        &["good: inactive", "wedged,n1 (2 nodes): unreachable: ofedup was interrupted", "status 1"],
    );
}

#[test]
fn nodes_that_are_down_for_one_cause_share_a_line_whatever_the_limit_on_files() {
    let said = output(
        "printf '[group.all]\\nnodes = \"n[1-120]\"\\n' >ofedup.toml; ulimit -n 128
        for command in doctor status plan 'firmware status'; do
            DELAY=0.1 $OFEDUP $command --all --fanout 120 2>&1 || true
        done",
    );
    assert_eq!(said.matches("n[1-120] (120 nodes)").count(), 4, "{said}");
    assert_eq!(said.matches("No route to host").count(), 4, "{said}");
    assert_mentions(&said, &["The fanout is lowered to 12", "open files"]);
}
