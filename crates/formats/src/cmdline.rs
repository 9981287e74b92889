//! The kernel's way of splitting its command line and a module's options.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Argument<'a> {
    /// As written, quotes included.
    pub raw: &'a str,
    pub name: &'a str,
    pub value: Option<&'a str>,
}

/// Every word, `--` and what follows it included.
pub fn arguments(line: &str) -> impl Iterator<Item = Argument<'_>> {
    let mut quoted = false;
    line.split(move |c: char| {
        quoted ^= c == '"';
        c.is_ascii_whitespace() && !quoted
    })
    .filter(|raw| !raw.is_empty())
    .map(|raw| {
        let word = unquote(raw);
        match word.split_once('=') {
            Some((name, value)) => Argument { raw, name, value: Some(unquote(value)) },
            None => Argument { raw, name: word, value: None },
        }
    })
}

/// The words that the kernel acts on: those before `--`.
pub fn kernel_arguments(line: &str) -> impl Iterator<Item = Argument<'_>> {
    arguments(line).take_while(|argument| argument.raw != "--")
}

/// The last argument of that name. The kernel takes `-` and `_` as equal.
pub fn find<'a>(line: &'a str, name: &str) -> Option<Argument<'a>> {
    kernel_arguments(line).filter(|argument| argument.name.replace('-', "_") == name).last()
}

fn unquote(word: &str) -> &str {
    word.strip_prefix('"').map_or(word, |rest| rest.strip_suffix('"').unwrap_or(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_hold_blanks_either_way_round() {
        let found: Vec<_> = arguments("ro a.b=\"x y\"  \"c=p q\" d=\n")
            .map(|argument| (argument.name, argument.value))
            .collect();
        assert_eq!(
            found,
            [("ro", None), ("a.b", Some("x y")), ("c", Some("p q")), ("d", Some(""))]
        );
    }

    #[test]
    fn the_last_value_before_the_dashes_stands() {
        assert_eq!(find("a_b=1 a-b=2 -- a_b=3", "a_b").unwrap().value, Some("2"));
    }
}
