//! What is printed beside a port, where that is not its number.

use std::borrow::Cow;

use crate::{PortId, Topology};

const QUANTUM_2: u16 = 0xD2F2;
const MAX_LABEL_BYTES: usize = 32;

impl Topology {
    /// As a file gave it, or else by the rule of the switch's model. Untrusted, like every name.
    pub fn panel_label(&self, port: PortId) -> Option<Cow<'_, str>> {
        if let Some(label) = self.panel_labels.get(&port) {
            return Some(label.into());
        }
        let (node, number) = (self.node_of(port), self.port(port).number);
        // Chip, cage, and port of the cage's two. In split mode there are more ports, and which
        // of them are split is not known.
        let is_plain = node.device_id == QUANTUM_2 && node.is_switch() && node.port_count <= 65;
        (is_plain && (1..=64).contains(&number))
            .then(|| format!("1/{}/{}", number.div_ceil(2), 2 - number % 2).into())
    }

    /// A label that only repeats the port's number is not kept.
    pub fn set_panel_label(&mut self, port: PortId, label: &str) {
        if (1..=MAX_LABEL_BYTES).contains(&label.len())
            && label.parse() != Ok(self.port(port).number)
        {
            self.panel_labels.insert(port, label.to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Guid, NodeKind};

    #[test]
    fn a_label_comes_from_a_file_or_from_the_model() {
        let mut topology = Topology::default();
        let [plain, split] = [65, 129].map(|ports| {
            let id = topology.add_node(Guid(ports.into()), NodeKind::Switch, ports).unwrap();
            let node = topology.node_mut(id);
            node.device_id = QUANTUM_2;
            node.description = Some(format!("leaf{ports}"));
            id
        });
        let ports = [(plain, 3), (plain, 64), (plain, 65), (split, 3), (split, 4), (split, 5)]
            .map(|(node, number)| topology.node(node).port(number).unwrap());
        topology.set_panel_label(ports[4], "1/1/2/2");
        topology.set_panel_label(ports[5], "5");
        assert_eq!(
            ports.map(|port| topology.port_label(port)),
            [
                "leaf65 port 3 (panel 1/2/1)",
                "leaf65 port 64 (panel 1/32/2)",
                "leaf65 port 65",
                "leaf129 port 3",
                "leaf129 port 4 (panel 1/1/2/2)",
                "leaf129 port 5"
            ]
        );
    }
}
