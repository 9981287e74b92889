//! A network's `prefix` and `routes`.

use std::collections::HashMap;

use ofedup_model::{
    BadInput,
    setup::network::{Gateway, IpNet, Route},
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Declared, Member};
use crate::{Document, Located, Text};

const MAX_ROUTES: usize = 256;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Written {
    to: Text,
    via: Text,
}

/// `subnet` and `subnet6`.
type Subnets = (IpNet, Option<IpNet>);

pub(super) fn prefix(
    written: Option<&Located<u8>>,
    (subnet, subnet6): Subnets,
    document: &Document,
) -> Result<u8, BadInput> {
    let Some(prefix) = written else { return Ok(subnet.prefix_len()) };
    let (least, most) = (subnet.prefix_len(), subnet.max_prefix_len() - 1);
    if subnet6.is_some() {
        Err(document.error_at(prefix, "`prefix` cannot be used together with `subnet6`"))
    } else if !(least..=most).contains(prefix.get_ref()) {
        Err(document.error_at(prefix, format!("in {subnet}, a prefix is from {least} to {most}")))
    } else {
        Ok(*prefix.get_ref())
    }
}

pub(super) fn checked(
    written: &[Located<Written>],
    (subnet, subnet6): Subnets,
    prefix: u8,
    document: &Document,
) -> Result<Vec<Located<Route>>, BadInput> {
    if let Some(route) = written.get(MAX_ROUTES) {
        return Err(document.error_at(route, "a network has at most 256 routes"));
    }
    let mut routes: Vec<Located<Route>> = Vec::new();
    for route in written {
        let Written { to, via } = route.get_ref();
        let Some(destination) = to.get_ref().parse::<IpNet>().ok().filter(|it| *it == it.trunc())
        else {
            return Err(document.error_at(
                to,
                "expected a subnet such as \"10.0.0.0/8\", or \"0.0.0.0/0\" for all",
            ));
        };
        let is_ipv4 = destination.addr().is_ipv4();
        let is_first_family = is_ipv4 == subnet.addr().is_ipv4();
        if !is_first_family && (is_ipv4 || subnet6.is_none()) {
            return Err(document.error_at(to, "the network has no address of this family"));
        } else if routes.iter().any(|other| other.get_ref().to == destination) {
            return Err(document.error_at(to, "the network has a route to this subnet already"));
        }
        let is_pair = is_first_family && subnet.max_prefix_len() - prefix <= 1 + u8::from(is_ipv4);
        let gateway = match via.get_ref().to_lowercase().as_str() {
            "first" => Gateway::First,
            "last" => Gateway::Last,
            "peer" if is_pair => Gateway::Peer,
            "peer" => {
                let message =
                    "only a point-to-point link has a peer; set `prefix` to 31, or 127 for IPv6";
                return Err(document.error_at(via, message));
            }
            address => Gateway::Address(address.parse().map_err(|_| {
                document.error_at(via, "expected an address, \"first\", \"last\" or \"peer\"")
            })?),
        };
        routes.push(Located::new(via.span(), Route { to: destination, via: gateway }));
    }
    Ok(routes)
}

/// Every node must be able to reach its gateways. One that is given by its place is a switch's
/// port, so no node may have its address.
pub(super) fn check_gateways(
    network: &Declared,
    members: &[Member],
    document: &Document,
) -> Result<(), BadInput> {
    let members =
        members.iter().filter(|member| member.address.is_some() && !network.routes.is_empty());
    let members = Vec::from_iter(members.map(|member| (&member.node, network.addresses(member))));
    let holders = members.iter().flat_map(|(node, all)| all.iter().map(|it| (it.addr(), *node)));
    let holders = HashMap::<_, _>::from_iter(holders);
    for route in &network.routes {
        for (node, addresses) in &members {
            let is_by_place = !matches!(route.get_ref().via, Gateway::Address(_));
            let message = match route.get_ref().gateway(addresses) {
                None => format!(
                    "a gateway must be another address in the subnet of {node}, which has {}",
                    addresses[0]
                ),
                Some(gateway) => match holders.get(&gateway).filter(|_| is_by_place) {
                    Some(other) => format!(
                        "the gateway of {node} would be {gateway}, which {other} has; leave that \
                         address out, as `step = 2` does"
                    ),
                    None => continue,
                },
            };
            return Err(document.error_at(route, message));
        }
    }
    Ok(())
}
