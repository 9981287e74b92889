//! The way to a node, against OpenSSH's own server. In every test, the node's /tmp is noexec.

use ofedup_testing::{has_program, scripted::Site};

const INSPECT: &str = "ofedup inspect --ssh-config ssh_config -w 127.0.0.2";

fn site(files: &[(&str, &str)]) -> Option<Site> {
    Site::serving(include_str!("sshd.sh"), files).filter(|_| has_program("sshd"))
}

#[test]
fn a_jump_host_comes_from_an_option_a_variable_the_cluster_file_or_sshs_own() {
    let table = "[ssh]\nconfig = '../ssh_config'\njump = 'root@127.0.0.1:22'\n";
    let Some(site) = site(&[("sub/ofedup.toml", table)]) else { return };
    let answers = site.answers(
        "ofedup inspect -w inner --ssh-config ssh_config --jump 127.0.0.1
        OFEDUP_JUMP=127.0.0.1 ofedup inspect -w inner --ssh-config ssh_config
        ofedup inspect -w inner -f sub/ofedup.toml
        printf 'Host inner\\nProxyJump 127.0.0.1\\n' | cat ssh_config - >jumping
        ofedup inspect -w inner --ssh-config jumping
        ofedup inspect -w inner -f sub/ofedup.toml --ssh-config ssh_config
        ofedup inspect -w inner --ssh-config ssh_config --jump 127.0.0.3
        sed -i s/127.0.0.1,// known_hosts
        ofedup inspect -w inner -f sub/ofedup.toml",
    );
    answers[..4].iter().for_each(|answer| answer.is_reached());
    // The option sets the table aside, and without the jump host the name means nothing.
    answers[4].is_unreachable(&["Could not resolve hostname inner"]);
    answers[5].is_unreachable(&["127.0.0.3", "Connection refused"]);
    answers[6].is_unreachable(&["Host key verification failed"]);
}

#[test]
fn a_custom_command_comes_from_an_option_a_variable_or_the_cluster_file() {
    let table = "ssh.command = \"../bin/site-ssh 'by file'\"\n";
    let Some(site) = site(&[("sub/ofedup.toml", table)]) else { return };
    site.tool("site-ssh", "echo \"<$1>\" >>who; shift; exec ssh -F ssh_config \"$@\"");
    let answers = site.answers(
        "ofedup inspect -w 127.0.0.2 -f sub/ofedup.toml
        export OFEDUP_SSH_COMMAND='site-ssh variable'
        ofedup inspect -w 127.0.0.2 -f sub/ofedup.toml
        ofedup inspect -w inner --jump 127.0.0.1 --ssh-command 'bin/site-ssh option'",
    );
    answers.iter().for_each(|answer| answer.is_reached());
    let who = std::fs::read_to_string(site.path("who")).unwrap();
    assert_eq!(who, "<by file>\n<variable>\n<option>\n");
}

#[test]
fn a_route_that_cannot_work_is_refused_before_any_connection() {
    let site = Site::with(&[("jump.toml", "\n[ssh]\njump = '-v'"), ("key.toml", "ssh.port = 1")]);
    site.tool("ssh", "exit 255");
    for (options, words) in [
        ("--ssh-command absent-ssh", &["absent-ssh does not exist"][..]),
        ("--ssh-command ' '", &["is empty"]),
        ("--ssh-command 'ssh \"'", &["quotes"]),
        ("--jump 'a b'", &["not a jump host"]),
        ("-f jump.toml", &["jump.toml:3", "not a jump host"]),
        ("-f key.toml", &["key.toml:1", "port"]),
    ] {
        site.answer(&format!("ofedup inspect -w n1 {options}")).is_refused(words);
    }
    assert_eq!(site.asked(), "");
}

#[test]
fn a_chatty_login_hides_neither_the_answer_nor_a_fault() {
    let chatter = "echo >>~/logins; seq 20000; seq 20000 >&2
        printf '{\"motd\":\\033[1m\\377 no newline'; printf 'Quota: 91%%' >&2";
    let config = "Banner /etc/os-release\n";
    let Some(site) = site(&[("home/.bashrc", chatter), ("node_config", config)]) else { return };
    let answers = site.answers(&format!(
        "{INSPECT}; {INSPECT}
        rm -r lib/ofedup; touch lib/ofedup; {INSPECT}"
    ));
    answers[..2].iter().for_each(|answer| answer.is_reached());
    answers[2].is_unreachable(&["cannot store the agent in /var/lib/ofedup/bin"]);
    assert!(!answers[2].object.to_string().contains("Quota"), "{}", answers[2].object);
    assert_eq!(std::fs::read(site.path("home/logins")).unwrap(), b"\n\n\n");
}

#[test]
fn a_noexec_tmp_does_no_harm_and_a_noexec_var_is_named() {
    let proof = "cp /bin/true /tmp; /tmp/true 2>>~/denied; rm /tmp/true";
    let Some(site) = site(&[("home/.bashrc", proof)]) else { return };
    let answers = site.answers(&format!(
        "{INSPECT}; rm -r lib/ofedup
        nsenter -m -t $(<node.pid) mount -o remount,bind,noexec /var/lib; {INSPECT}"
    ));
    answers[0].is_reached();
    let denied = std::fs::read_to_string(site.path("home/denied")).unwrap();
    assert!(denied.contains("Permission denied"), "{denied}");
    answers[1].is_unreachable(&["/var/lib/ofedup/bin", "noexec"]);
    assert_eq!(site.path("lib/ofedup/bin").read_dir().unwrap().count(), 0);
}

/// `setarch` makes the kernel call itself i686, and it still runs this build.
#[test]
#[cfg(target_arch = "x86_64")]
fn another_architecture_gets_the_build_beside_the_binary_or_is_refused_by_name() {
    let config = "ForceCommand setarch i686 sh -c \"$SSH_ORIGINAL_COMMAND\"\n";
    let Some(site) = site(&[("node_config", config)]) else { return };
    let answers = site.answers(&format!(
        "mkdir copy; cp $OFEDUP copy/ofedup; OFEDUP=copy/ofedup; {INSPECT}
        cp /bin/true copy/ofedup-i686; {INSPECT}
        echo marked | cat copy/ofedup - >copy/ofedup-i686; {INSPECT}
        echo 'PATH=~:$PATH' >home/.bashrc
        printf '#!/bin/sh\\necho aarch64' >home/uname; chmod +x home/uname
        cp copy/ofedup copy/ofedup-aarch64; {INSPECT}"
    ));
    answers[0].is_unreachable(&["the node is i686", "copy/ofedup-i686 does not exist"]);
    answers[1].is_unreachable(&["ofedup-i686 is not ofedup 0."]);
    answers[2].is_reached();
    answers[3].is_unreachable(&["ofedup-aarch64 is not a program for that architecture"]);
    let copies = site.path("lib/ofedup/bin").read_dir().unwrap();
    let copies = Vec::from_iter(copies.map(|copy| std::fs::read(copy.unwrap().path()).unwrap()));
    assert!(matches!(&copies[..], [only] if only.ends_with(b"marked\n")));
}

#[test]
fn a_copy_of_the_agent_that_is_cut_short_or_garbled_is_replaced() {
    let Some(site) = site(&[]) else { return };
    let answers = site.answers(&format!(
        "{INSPECT}; truncate -s 1000000 lib/ofedup/bin/*; {INSPECT}
        head -c 4000000 /dev/zero | dd of=$(ls lib/ofedup/bin/*) bs=1000 seek=1 conv=notrunc status=none
        {INSPECT}"
    ));
    answers.iter().for_each(|answer| answer.is_reached());
}

#[test]
fn a_packages_compressed_copy_is_sent_in_the_place_of_the_binary() {
    let Some(site) = site(&[]) else { return };
    let count = "tee -a sent | ssh -F ssh_config \"$@\"";
    site.tool("counting-ssh", count);
    let binary = env!("CARGO_BIN_EXE_ofedup");
    let answers = site.answers(&format!(
        "install -D {binary} usr/bin/ofedup; mkdir -p usr/share/ofedup/agents
        gzip -1 <{binary} >usr/share/ofedup/agents/$(sha256sum <{binary} | cut -c 1-64).gz
        OFEDUP=usr/bin/ofedup; ofedup inspect -w 127.0.0.2 --ssh-command bin/counting-ssh"
    ));
    answers[0].is_reached();
    let [sent, whole] =
        [site.path("sent"), binary.into()].map(|file| file.metadata().unwrap().len());
    assert!((whole / 10..whole / 2).contains(&sent), "{sent} of {whole}");
}
