//! A plan in a few lines, however large the cluster.

use std::{collections::BTreeMap, fmt};

use super::report::{Group, Move, Plan, Stay};

/// How many moves a summary lists, and how many pods for each reason to stay.
const LISTED_MOVES: usize = 50;
const LISTED_STAYS: usize = 3;

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let moves = Vec::from_iter(self.moves());
        write!(f, "{} moved, {} stayed", moves.len(), self.stays.len())?;
        list(f, "  ", &moves, LISTED_MOVES)?;
        let progress =
            self.groups.iter().filter_map(|Group { purpose, moves, remaining, .. }| {
                Some(format!(
                    "{}: {} moves made, {remaining} to come",
                    purpose.as_ref()?,
                    moves.len()
                ))
            });
        list(f, "  ", &Vec::from_iter(progress), LISTED_MOVES)?;
        if self.lacks_slots {
            f.write_str("\n  further moves wait until earlier replacements are available")?;
        }
        for consolidation in &self.consolidations {
            write!(f, "\n  {}/Consolidate: {consolidation}", consolidation.profile)?;
            list(f, "    ", &consolidation.kept, LISTED_STAYS)?;
        }
        list(f, "  Pending: ", &self.pending, LISTED_MOVES)?;
        let mut by_reason: BTreeMap<_, Vec<&Stay>> = BTreeMap::new();
        for stay in &self.stays {
            by_reason.entry((&stay.origin, stay.why.code())).or_default().push(stay);
        }
        for ((origin, code), stays) in by_reason {
            write!(f, "\n  {origin} left {} ({code}):", stays.len())?;
            list(f, "    ", &stays, LISTED_STAYS)?;
        }
        for skipped in &self.skipped {
            write!(f, "\n  {} did nothing: {}", skipped.origin, skipped.reason)?;
        }
        list(f, "  warning: ", &Vec::from_iter(&self.warnings), LISTED_STAYS)
    }
}

fn list(
    f: &mut fmt::Formatter,
    prefix: &str,
    items: &[impl fmt::Display],
    most: usize,
) -> fmt::Result {
    items.iter().take(most).try_for_each(|item| write!(f, "\n{prefix}{item}"))?;
    match items.len().saturating_sub(most) {
        0 => Ok(()),
        rest => write!(f, "\n{prefix}and {rest} more"),
    }
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { pod, from, landing, origin, reason, .. } = self;
        let manner = if self.is_surge { " by a surge" } else { "" };
        write!(f, "{pod}: {from} -> {landing}{manner} ({origin}: {reason})")
    }
}

impl fmt::Display for Stay {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} on {}: {}, but {}", self.pod, self.node, self.reason, self.why)
    }
}
