//! Lets messages fold that differ only in the node that they name.

use std::collections::HashMap;

/// Where the texts of several nodes would be equal but for each node's own name and address, it puts
/// `NODE` there. ssh names the host in most of its complaints.
pub fn without_node_names<'a>(
    texts: impl IntoIterator<Item = (&'a str, String)>,
) -> Vec<(&'a str, String)> {
    let all =
        Vec::from_iter(texts.into_iter().map(|(node, text)| (node, in_general(node, &text), text)));
    let (mut first, mut differs) = (HashMap::new(), HashMap::new());
    for (_, general, text) in &all {
        *differs.entry(general).or_default() |= *first.entry(general).or_insert(text) != text;
    }
    let is_general = Vec::<bool>::from_iter(all.iter().map(|(_, general, _)| differs[general]));
    let chosen =
        |((node, general, text), is_general)| (node, if is_general { general } else { text });
    all.into_iter().zip(is_general).map(chosen).collect()
}

fn in_general(node: &str, text: &str) -> String {
    let is_of_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let mut words = Vec::from_iter(text.split(' ').map(str::to_owned));
    for at in 0..words.len() {
        let is_before_port = words.get(at + 1).is_some_and(|next| next == "port");
        let is_address = is_before_port && words[at].parse::<std::net::IpAddr>().is_ok();
        let named = |piece: &'_ str| match piece.strip_prefix(node) {
            Some(rest) if !rest.starts_with(|c: char| c != '.' && is_of_name(c)) => {
                format!("NODE{rest}")
            }
            _ => piece.to_owned(),
        };
        words[at] = match is_address {
            true => "NODE".to_owned(),
            false => words[at].split_inclusive(|c| !is_of_name(c)).map(named).collect(),
        };
    }
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_goes_only_where_that_lets_texts_fold() {
        let texts = [
            (
                "n1",
                "connect to host n1 port 22: No route",
                "connect to host NODE port 22: No route",
            ),
            (
                "n2",
                "connect to host 10.0.0.2 port 22: No route",
                "connect to host NODE port 22: No route",
            ),
            ("n3", "root@n3: Permission denied, n30", "root@NODE: Permission denied, n30"),
            ("n4", "root@n4: Permission denied, n30", "root@NODE: Permission denied, n30"),
            ("n5", "connect to host n5 port 22: refused", "connect to host n5 port 22: refused"),
        ];
        let found = without_node_names(texts.map(|(node, text, _)| (node, text.to_owned())));
        assert_eq!(found, texts.map(|(node, _, general)| (node, general.to_owned())));
    }
}
