//! Nodes with their addresses: a table saved as CSV, or a hosts file.

use std::{collections::BTreeSet, net::IpAddr};

use crate::inventory::{Misread, check_length};

const MAX_ROWS: usize = 200_000;
const NODE_HEADINGS: [&str; 9] =
    ["node", "nodename", "host", "hostname", "name", "nodes", "fqdn", "server", "machine"];
const ADDRESS_HEADINGS: [&str; 5] = ["address", "ip", "ipaddress", "ipaddr", "addr"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    pub line: usize,
    pub node: String,
    pub address: IpAddr,
    pub prefix: Option<u8>,
}

struct Record {
    line: usize,
    cells: Vec<String>,
}

/// Without a header, the node comes first and its address second. `column` is the heading of the
/// addresses, and `hints` are headings that may be.
pub fn csv(text: &str, column: Option<&str>, hints: &[&str]) -> Result<Vec<Row>, Misread> {
    check_length(text, MAX_ROWS)?;
    let rows_with = |separator: &u8| {
        let rows = records(text, *separator).filter(|record| record.cells.len() > 1);
        rows.filter(|record| record.address_columns().next().is_some()).count()
    };
    let separator = b" |\t;,".iter().copied().max_by_key(rows_with).unwrap_or(b',');
    let table = Vec::from_iter(records(text, separator));
    let has_address = |record: &Record| record.cells.iter().any(|cell| address(cell).is_some());
    let Some(first) = table.iter().position(has_address) else {
        let line = table.last().map_or(1, |record| record.line);
        return Err(Misread { line, cause: "no row has a node and an IP address".to_owned() });
    };
    let is_header = |record: &Record| {
        let is_comment = record.cell(0) == "#" && record.cells.len() != table[first].cells.len();
        record.cells.len() > 1 && record.find(&NODE_HEADINGS).is_some() && !is_comment
    };
    let (start, node_at, address_at) = match table[..first].iter().rposition(is_header) {
        Some(index) => {
            let header = &table[index];
            let node_at = header.find(&NODE_HEADINGS).unwrap_or(0);
            if header.cells[node_at + 1..].contains(&header.cells[node_at]) {
                return Err(header.misread("two columns of nodes; put the rows under each other"));
            }
            (index + 1, node_at, header.address_column(column, hints)?)
        }
        None if column.is_some() => {
            return Err(table[0].misread("`column` needs a header, with `node` above the names"));
        }
        // Only a title is passed over: a row with a misspelt address must not pass for one.
        None => (table[..first].iter().position(Record::resembles_row).unwrap_or(first), 0, 1),
    };
    let header = table[..start].last().filter(|record| is_header(record));
    let rows = table.iter().filter(|record| has_address(record)).map(|record| record.line);
    check_none_is_lost(text, header.map_or(0, |own| own.line), &rows.collect())?;
    let has_more_columns =
        header.is_some_and(|own| own.cells.iter().filter(|cell| !cell.is_empty()).count() > 2);
    let rows = || table[start..].iter().filter(|record| record.cell(0) != "#");
    let whole_rows = rows().filter(|record| record.cells.len() > address_at);
    let of_addresses: BTreeSet<_> = whole_rows.flat_map(Record::address_columns).collect();
    let is_chosen = |record: &&Record| {
        // In a table of several networks, a node need not be on each. But a cell may have been lost.
        let has_slipped = record.address_columns().any(|own| !of_addresses.contains(&own));
        !has_more_columns || !record.cell(address_at).is_empty() || has_slipped
    };
    rows().filter(is_chosen).map(|record| record.row(node_at, address_at)).collect()
}

/// Another separator hides a row, and so does a quote that an earlier line has left open.
fn check_none_is_lost(text: &str, header: usize, rows: &BTreeSet<usize>) -> Result<(), Misread> {
    let is_lost = |(line, text): &(usize, &str)| {
        let mut words =
            text.split('#').next().unwrap_or_default().split([',', ';', '\t', '|', ' ', '"']);
        !rows.contains(line) && words.any(|word| address(word).is_some())
    };
    let cause = "this line has an address and is no row; check its separator and the quotes above \
                 it, or put # before a title";
    let lost = (1..).zip(text.lines()).skip(header).find(is_lost);
    lost.map_or(Ok(()), |(line, _)| Err(Misread { line, cause: cause.to_owned() }))
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = Record> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    let (mut line, mut counted) = (1, 0);
    let record = move |own: csv::StringRecord| {
        // The reader places a record at the blank lines before it.
        let from = own.position().map_or(0, |position| position.byte() as usize);
        let start = from + text.as_bytes()[from..].iter().take_while(|&&c| c == b'\n').count();
        line += text.as_bytes()[counted..start].iter().filter(|&&c| c == b'\n').count();
        counted = start;
        let cells = own.iter().filter(|cell| separator != b' ' || !cell.is_empty());
        Record { line, cells: cells.map(|cell| cell.trim_matches('"').to_owned()).collect() }
    };
    let all = reader.from_reader(text.as_bytes()).into_records().flatten().map(record);
    all.filter(move |own| {
        // A spreadsheet heads its row numbers with `#`.
        let is_header =
            separator != b' ' && own.cell(0) == "#" && own.find(&NODE_HEADINGS).is_some();
        is_header || (!own.cell(0).starts_with('#') && own.cells.iter().any(|c| !c.is_empty()))
    })
}

fn address(cell: &str) -> Option<(IpAddr, Option<u8>)> {
    match cell.split_once('/') {
        Some((address, prefix)) => Some((address.parse().ok()?, Some(prefix.parse().ok()?))),
        None => Some((cell.parse().ok()?, None)),
    }
}

impl Record {
    fn cell(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", String::as_str)
    }

    fn find(&self, headings: &[&str]) -> Option<usize> {
        let plain = |text: &str| text.to_lowercase().replace([' ', '_', '-', '\u{a0}'], "");
        let place = |heading: &&str| self.cells.iter().position(|own| plain(own) == plain(heading));
        headings.iter().find_map(place)
    }

    fn address_column(&self, column: Option<&str>, hints: &[&str]) -> Result<usize, Misread> {
        let only_other = self.find(&NODE_HEADINGS).filter(|_| self.cells.len() == 2);
        let found = match column {
            Some(column) => self.find(&[column]),
            None => self.find(&[hints, &ADDRESS_HEADINGS].concat()).or(only_other.map(|at| 1 - at)),
        };
        found.ok_or_else(|| {
            let wanted = column.unwrap_or("address");
            self.misread(format!("no column is headed `{wanted}`; name one with `column`"))
        })
    }

    fn resembles_row(&self) -> bool {
        let is_one_word = |cell: &str| !cell.is_empty() && !cell.contains(' ');
        let has_digit = |cell: &String| cell.contains(|c: char| c.is_ascii_digit());
        is_one_word(self.cell(0)) && self.cells.iter().take(2).any(has_digit)
    }

    fn address_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(|&column| address(self.cell(column)).is_some())
    }

    fn row(&self, node_at: usize, address_at: usize) -> Result<Row, Misread> {
        let (address, prefix) = address(self.cell(address_at)).ok_or_else(|| {
            let cell: String = self.cell(address_at).chars().take(60).collect();
            self.misread(format!(
                "expected an IP address in column {}, not `{cell}`",
                address_at + 1
            ))
        })?;
        if self.cell(node_at).parse::<u32>().is_ok() {
            return Err(self.misread("a number is no node; put `node` above the names"));
        }
        Ok(Row { line: self.line, node: self.cell(node_at).to_owned(), address, prefix })
    }

    fn misread(&self, cause: impl Into<String>) -> Misread {
        Misread { line: self.line, cause: cause.into() }
    }
}

/// Each name with its address. The resolver passes over a line that it cannot read, and so do we.
pub fn hosts(text: &str) -> impl Iterator<Item = (&str, IpAddr)> {
    text.lines().flat_map(|line| {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let address = words.next().and_then(|word| word.parse::<IpAddr>().ok());
        words.filter_map(move |name| Some((name, address?)))
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_bad_row_is_never_taken_for_a_title() {
        for (text, line) in [
            ("n1,10.0.0.300\nn2,10.0.0.2\n", 1),
            ("node,ip\n\n\nn1,10.0.0\nn2,10.0.0.2\n", 4),
            ("n1,10.0.0.1\nn2\n", 2),
            ("n1,\nn3,TBD\nn2,10.0.0.2\n", 1),
            ("node,rack,ip\nn1,10.0.0.1\nn2,a,10.0.0.2\n", 2),
            ("node,eth,ib\nn1,10.0.0.1,10.1.0.1\n", 1),
            ("node,ip,note\nn1,10.0.0.1,\"new\nn2,10.0.0.2,\n", 3),
            ("n1,10.0.0.1\n# moved,\"see\nn2,10.0.0.2\n", 3),
            ("node,rack,ip\nn1,1,10.0.0.1\nn2;1;10.0.0.2\n", 3),
            ("n1;10.0.0.1\nn2,10.0.0.2\nn3,10.0.0.3\n", 1),
            ("n1\nn2,10.0.0.2\n", 1),
            ("No,IP,Box\n1,10.0.0.1,n1\n", 2),
            ("node,ip,node,ip\nn1,10.0.0.1,n2,10.0.0.2\n", 1),
        ] {
            assert_eq!(csv(text, None, &[]).unwrap_err().line, line, "{text}");
        }
    }

    #[test]
    fn a_title_may_have_an_address_above_a_header_and_a_note_a_line_break() {
        let text =
            "Subnet 10.0.0.0/16\n#,Server,IP,Note\n1,n1,10.0.0.1,\"new\ndisk\"\n2,n2,10.0.0.2,\n";
        assert!(csv(text, None, &[]).unwrap().iter().map(|row| &row.node).eq(["n1", "n2"]));
        assert_eq!(csv("#\tnode\tip\nn1\t10.0.0.1\n#\tnode\n", None, &[]).unwrap().len(), 1);
    }

    #[test]
    fn a_table_of_several_networks() {
        let text = "Rack,Host name,ib0,ib1\n1,n1,10.0.0.1,\n1,n2,10.0.0.2,10.1.0.2/16\n";
        assert_eq!(csv(text, None, &["ib0"]).unwrap().len(), 2);
        let address = "10.1.0.2".parse().unwrap();
        let row = Row { line: 3, node: "n2".to_owned(), address, prefix: Some(16) };
        assert_eq!(csv(text, Some("IB1"), &["ib0"]).unwrap(), [row]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn the_way_of_saving_makes_no_difference(
            rows in prop::collection::vec(("[a-z]{1,5}[0-9]", any::<IpAddr>()), 1..6),
            separator in "[,;\t| ]",
            top in "(Addresses of rack 7\n)?\n?(Node_Address\n)?(# ours\n)?",
            quote in "\"?",
        ) {
            let lines = rows.iter().map(|(node, ip)| format!("{quote}{node}{quote}{separator}{ip}\n\n"));
            let text = top.replace('_', &separator) + &lines.collect::<String>();
            let read = csv(&text, None, &[]).unwrap();
            for row in &read {
                prop_assert!(text.lines().nth(row.line - 1).unwrap().contains(&row.node));
            }
            prop_assert_eq!(Vec::from_iter(read.into_iter().map(|row| (row.node, row.address))), rows);
        }

        #[test]
        fn no_text_panics(text in "(node|ip|[,;\" \n#é/]|10\\.0\\.0\\.1){0,30}") {
            let lines = text.lines().count().max(1);
            match csv(&text, None, &[]) {
                Ok(rows) => prop_assert!(rows.iter().all(|row| row.line <= lines)),
                Err(misread) => prop_assert!(misread.line <= lines),
            }
        }
    }
}
