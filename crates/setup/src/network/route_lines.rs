//! An interface's routes and rules in each format.

use std::collections::BTreeMap;

use ofedup_model::setup::network::{Format, IpNet, ROUTE_FILES};

use super::{
    format::Dialect,
    ports::Interface,
    routing::{KernelRoute, RULE_PRIORITY, Routing},
};

/// The lines of a keyfile's `[ipv4]` or `[ipv6]`.
pub(super) fn keyfile(routing: &Routing, is_ipv4: bool) -> Vec<String> {
    let route = |(route, index): (&KernelRoute, usize)| {
        let unspecified = if is_ipv4 { "0.0.0.0" } else { "::" };
        let via = route.via.map_or(unspecified.to_owned(), |via| via.to_string());
        let options = route.table.map(|table| format!("\nroute{index}_options=table={table}"));
        format!("route{index}={},{via},{}{}", route.to, routing.number, options.unwrap_or_default())
    };
    let rules = routing
        .sources_of_family(is_ipv4)
        .map(|it| format!("routing-rule1={}", routing.rule_words(it)));
    routing.routes_of_family(is_ipv4).zip(1..).map(route).chain(rules).collect()
}

/// NetworkManager takes rules from the `ifcfg` file itself, and ignores routes beside a `rule-` file.
pub(super) fn ifcfg(routing: &Routing, dialect: Dialect) -> Vec<String> {
    let sources = routing.sources.iter().filter(|_| dialect.is_for_network_manager);
    let rule = |(source, index): (&std::net::IpAddr, usize)| {
        let family = if source.is_ipv4() { "" } else { "6" };
        format!("ROUTING_RULE{family}_{index}=\"{}\"", routing.rule_words(source))
    };
    sources.zip(1..).map(rule).collect()
}

/// The files that `ifcfg` and wicked have beside a profile, by their paths.
pub(super) fn files(interface: &Interface, dialect: Dialect) -> BTreeMap<String, String> {
    let (name, routing) = (interface.name(), &interface.routing);
    let [route, route6, rule, rule6, ifroute, ifrule] = ROUTE_FILES;
    let routes = |is_ipv4| {
        routing.routes_of_family(is_ipv4).map(|it| routing.route_words(it, &name)).collect()
    };
    let rules = |is_ipv4| {
        let sources =
            routing.sources_of_family(is_ipv4).filter(|_| !dialect.is_for_network_manager);
        sources.map(|source| routing.rule_words(source)).collect()
    };
    let files: Vec<(_, Vec<String>)> = match dialect.format {
        Format::Ifcfg => {
            vec![
                (route, routes(true)),
                (route6, routes(false)),
                (rule, rules(true)),
                (rule6, rules(false)),
            ]
        }
        Format::Wicked => {
            let routes = routing.routes.iter().map(|route| {
                let via = route.via.map_or("-".to_owned(), |via| via.to_string());
                let table = route.table.map(|table| format!(" table {table}")).unwrap_or_default();
                format!("{} {via} - {name} metric {}{table}", route.to, routing.number)
            });
            let rules = routing.sources.iter().map(|source| {
                format!(
                    "{} {}",
                    if source.is_ipv4() { "ipv4" } else { "ipv6" },
                    routing.rule_words(source)
                )
            });
            vec![(ifroute, routes.collect()), (ifrule, rules.collect())]
        }
        _ => Vec::new(),
    };
    let files = files.into_iter().filter(|(_, lines)| !lines.is_empty());
    files.map(|(start, lines)| (format!("{start}{name}"), lines.join("\n") + "\n")).collect()
}

pub(super) fn netplan(routing: &Routing) -> Vec<String> {
    let routes = routing.routes.iter().map(|route| {
        let way = route.via.map_or("scope: link".to_owned(), |via| format!("via: \"{via}\""));
        let table = route.table.map(|table| format!(", table: {table}")).unwrap_or_default();
        format!("        - {{to: \"{}\", {way}, metric: {}{table}}}", route.to, routing.number)
    });
    let rules = routing.sources.iter().map(|source| {
        let (from, table) = (IpNet::from(*source), routing.number);
        format!("        - {{from: \"{from}\", table: {table}, priority: {RULE_PRIORITY}}}")
    });
    let routes =
        routing.routes.first().map(|_| "      routes:".to_owned()).into_iter().chain(routes);
    routes
        .chain(routing.sources.first().map(|_| "      routing-policy:".to_owned()))
        .chain(rules)
        .collect()
}

pub(super) fn networkd(routing: &Routing) -> Vec<String> {
    let routes = routing.routes.iter().map(|route| {
        let way = route.via.map_or("Scope=link".to_owned(), |via| format!("Gateway={via}"));
        let table = route.table.map(|table| format!("\nTable={table}")).unwrap_or_default();
        format!("\n[Route]\nDestination={}\n{way}\nMetric={}{table}", route.to, routing.number)
    });
    let rules = routing.sources.iter().map(|source| {
        let (from, table) = (IpNet::from(*source), routing.number);
        format!("\n[RoutingPolicyRule]\nFrom={from}\nTable={table}\nPriority={RULE_PRIORITY}")
    });
    routes.chain(rules).collect()
}

pub(super) fn ifupdown(routing: &Routing, interface: &str) -> Vec<String> {
    let routes = routing.routes.iter();
    let routes = routes.map(|route| {
        format!("    post-up ip route replace {}", routing.route_words(route, interface))
    });
    let rules = routing.sources.iter().map(|source| {
        let (ip, rule) =
            (if source.is_ipv4() { "ip -4" } else { "ip -6" }, routing.rule_words(source));
        format!("    post-up {ip} rule delete {rule} 2>/dev/null; {ip} rule add {rule}")
    });
    routes.chain(rules).collect()
}
