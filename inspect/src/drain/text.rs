use std::{cmp::Reverse, collections::BTreeSet};

use anstyle::Style;
use evictwise_rules::Rule;

use super::report::{DrainCheck, DrainResult, Fate, NodeDrain, PodDrain};
use crate::{
    Report, Screen,
    screen::{BAD, Cell, DIM, GOOD, NOTABLE, PLAIN, WARY, count},
};

impl Report for DrainCheck {
    const KIND: &str = "DrainCheck";

    fn show(&self, screen: &mut Screen) {
        if self.each {
            self.show_overview(screen);
        } else {
            screen.list(&self.nodes, |screen, node| node.show(screen));
        }
        self.show_troubles(screen);
        screen.paragraph(self.result.style().bold(), self.conclusion());
        if !self.each {
            screen.line(1, PLAIN, format!("To run it: `{}`", self.command(screen)));
        }
        let assumption = if self.guard {
            "This assumes that the guard is installed; --no-guard shows the drain without it."
        } else {
            "This assumes that no guard is installed."
        };
        screen.line(1, DIM, assumption);
    }
}

impl DrainCheck {
    fn show_overview(&self, screen: &mut Screen) {
        let mut nodes = Vec::from_iter(&self.nodes);
        nodes.sort_by_key(|node| Reverse(node.result));
        let fates = [
            Fate::Moves,
            Fate::Surged,
            Fate::Held,
            Fate::NoRoom,
            Fate::Stalls,
            Fate::Outage,
            Fate::Lost,
            Fate::Returns,
        ];
        let rows = nodes.iter().map(|node| {
            let mut row =
                vec![Cell::plain(&node.name), Cell::new(node.result.style(), node.result)];
            row.extend(fates.map(|fate| Cell::tally(fate.style(), node.count(fate))));
            row
        });
        screen.heading(format!("{}, each drained alone", count(nodes.len(), "node")));
        screen.table(
            &[
                "NODE", "RESULT", "MOVE", "SURGED", "HELD", "NO ROOM", "STALL", "OUTAGE", "LOST",
                "RETURN",
            ],
            rows,
        );
    }

    fn show_troubles(&self, screen: &mut Screen) {
        let pods = self.nodes.iter().flat_map(|node| node.pods.iter().map(move |pod| (node, pod)));
        let mut troubles =
            Vec::from_iter(pods.filter(|(_, pod)| pod.fate.result() != DrainResult::Clean));
        troubles.sort_by_key(|(_, pod)| pod.fate);
        screen.list(&troubles, |screen, (node, pod)| {
            let title =
                format!("{}/{} on {}: {}", pod.namespace, pod.name, node.name, pod.fate_in_words());
            screen.paragraph(pod.fate.style(), title);
            pod.reason.iter().for_each(|reason| screen.line(1, PLAIN, format!("{reason}.")));
            pod.advice.iter().for_each(|advice| screen.line(1, PLAIN, advice));
        });
    }

    fn conclusion(&self) -> String {
        let pods = |result| {
            let pods = self.nodes.iter().flat_map(|node| &node.pods);
            count(pods.filter(|pod| pod.fate.result() == result).count(), "pod")
        };
        let nodes = |result| self.nodes.iter().filter(|node| node.result == result).count();
        match self.result {
            DrainResult::Clean if self.each => "Every node would drain cleanly.".to_owned(),
            _ if self.each => format!(
                "{} would drain cleanly, {} with disruption, and {} would be held.",
                count(nodes(DrainResult::Clean), "node"),
                nodes(DrainResult::Disruptive),
                nodes(DrainResult::Held)
            ),
            DrainResult::Clean => "The drain would finish cleanly.".to_owned(),
            DrainResult::Disruptive => {
                format!("The drain would finish, but disrupt {}.", pods(DrainResult::Disruptive))
            }
            DrainResult::Held => format!("The drain would be held by {}.", pods(DrainResult::Held)),
        }
    }

    fn command(&self, screen: &Screen) -> String {
        const NAMED_NODES: usize = 8;
        let is_short = screen.is_wide() || self.nodes.len() <= NAMED_NODES;
        let names = self.nodes.iter().map(|node| node.name.as_str());
        let names = if is_short { names.collect() } else { vec!["NODE…"] };
        let flags = BTreeSet::from_iter(
            self.nodes.iter().flat_map(|node| node.kubectl_flags.iter().copied()),
        );
        Vec::from_iter(["kubectl drain"].into_iter().chain(names).chain(flags)).join(" ")
    }
}

impl NodeDrain {
    fn show(&self, screen: &mut Screen) {
        screen.heading(format!("Node {}, with {}", self.name, count(self.pods.len(), "pod")));
        let rows = self.pods.iter().map(|pod| {
            vec![
                Cell::plain(format!("{}/{}", pod.namespace, pod.name)),
                Cell::new(pod.fate.style(), pod.fate_in_words()),
                pod.landing.as_ref().map_or_else(Cell::default, Cell::plain),
            ]
        });
        screen.table(&["POD", "FATE", "TO"], rows);
    }
}

impl PodDrain {
    fn fate_in_words(&self) -> String {
        match (self.fate, self.rule) {
            (Fate::Held, Some(Rule::Surging)) => "held, with no room to surge".into(),
            (Fate::Held, Some(rule)) => format!("held by {rule}"),
            (Fate::Held, None) => "held".into(),
            (Fate::NoRoom, _) => "no room".into(),
            (Fate::Stalls, _) => "stalls".into(),
            (Fate::Lost, _) => "lost".into(),
            (Fate::Outage, _) => "moves, with an outage".into(),
            (Fate::Returns, _) => "returns".into(),
            (Fate::Surged, _) => "surged".into(),
            (Fate::Moves, Some(_)) => "moves, after a wait".into(),
            (Fate::Moves, None) => "moves".into(),
            (Fate::Ends, _) => "ends".into(),
            (Fate::Stays, _) => "stays".into(),
        }
    }
}

impl Fate {
    fn style(self) -> Style {
        match self {
            Fate::Surged => NOTABLE,
            Fate::Ends | Fate::Stays => DIM,
            _ => self.result().style(),
        }
    }
}

impl DrainResult {
    fn style(self) -> Style {
        match self {
            DrainResult::Clean => GOOD,
            DrainResult::Disruptive => WARY,
            DrainResult::Held => BAD,
        }
    }
}
