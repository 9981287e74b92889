//! A network's `qos`. Values that contradict each other fail silently on a real fabric, by sending
//! RoCE through a lossy queue, so they are refused here.

use std::collections::BTreeSet;

use ofedup_model::{
    BadInput,
    setup::qos::{QosValues, Trust},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Document, Located};

type Priorities = Located<Vec<u8>>;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Written {
    trust: Option<Located<Trust>>,
    dscp: Option<Located<u8>>,
    traffic_class: Option<Located<u8>>,
    priority: Option<Located<u8>>,
    pfc: Option<Priorities>,
    ecn: Option<Priorities>,
}

pub(super) fn checked(
    written: &Located<Written>,
    has_vlan: bool,
    document: &Document,
) -> Result<QosValues, BadInput> {
    let Written { trust, dscp, traffic_class, priority, pfc, ecn } = written.get_ref();
    let value = |number: &Option<Located<u8>>| number.as_ref().map(|number| *number.get_ref());
    if let Some(dscp) = dscp.as_ref().filter(|dscp| *dscp.get_ref() > 63) {
        return Err(document
            .error_at(dscp, "a DSCP is from 0 to 63; a whole ToS byte goes in `traffic_class`"));
    }
    if let Some(priority) = priority.as_ref().filter(|priority| *priority.get_ref() > 7) {
        return Err(document.error_at(priority, "a priority is from 0 to 7"));
    }
    if let Some((class, dscp)) = traffic_class.as_ref().zip(value(dscp))
        && class.get_ref() >> 2 != dscp
    {
        let message = format!(
            "the traffic class {class} means DSCP {}, but `dscp` is {dscp}",
            class.get_ref() >> 2
        );
        return Err(document.error_at(class, message));
    }
    let class = value(traffic_class).or(value(dscp).map(|dscp| dscp << 2));
    let trusts_dscp = trust.as_ref().is_some_and(|trust| *trust.get_ref() == Trust::Dscp);
    if let Some(priority) = priority.as_ref().filter(|_| !trusts_dscp) {
        return Err(
            document.error_at(priority, "a DSCP leads to a priority only with trust = \"dscp\"")
        );
    }
    if let Some(trust) = trust.as_ref().filter(|_| trusts_dscp && class.is_none()) {
        return Err(
            document.error_at(trust, "say which DSCP RoCE has, with `dscp` or `traffic_class`")
        );
    }
    // An adapter's usual map gives each priority eight DSCPs.
    let priority = value(priority)
        .or(class.map(|class| class >> 5))
        .filter(|_| trusts_dscp || trust.is_none());
    for (key, list) in [("pfc", pfc), ("ecn", ecn)] {
        let Some(list) = list.as_ref().filter(|list| !list.get_ref().is_empty()) else { continue };
        let is_untagged = trust.is_some() && !trusts_dscp && !has_vlan;
        let message = match priority {
            _ if list.get_ref().iter().any(|priority| *priority > 7)
                || as_set(list).len() < list.get_ref().len() =>
            {
                "list each priority once, from 0 to 7, such as [3]".to_owned()
            }
            Some(priority) if !list.get_ref().contains(&priority) => {
                format!("RoCE has priority {priority}, which `{key}` does not list")
            }
            _ if is_untagged && !list.get_ref().contains(&0) => format!(
                "with trust = \"pcp\" and no `vlan`, all traffic has priority 0, which `{key}` does not list"
            ),
            _ => continue,
        };
        return Err(document.error_at(list, message));
    }
    let values = QosValues {
        trust: trust.clone().map(Located::into_inner),
        priority: priority.filter(|_| trusts_dscp),
        pfc: pfc.as_ref().map(as_set),
        ecn: ecn.as_ref().map(as_set),
        traffic_class: class,
    };
    match values == QosValues::default() {
        true => Err(document.error_at(written, "this declares nothing; there is no default QoS")),
        false => Ok(values),
    }
}

fn as_set(list: &Priorities) -> BTreeSet<u8> {
    list.get_ref().iter().copied().collect()
}
