use evictwise_config::GoDuration;
use evictwise_model::Timestamp;

use super::{Audit, Predictions, RuleFindings};
use crate::{
    Report, Screen,
    screen::{BAD, Cell, DIM, PLAIN, WARY, count},
};

impl Report for Audit {
    const KIND: &str = "Audit";

    fn show(&self, screen: &mut Screen) {
        let Some((from, until)) = self.from.zip(self.until) else {
            screen.heading("No evictions were asked for");
            return self.show_dry_runs(screen);
        };
        let requests = self.requests;
        let total = count(requests.total(), "eviction request");
        screen.heading(format!("{total} from {} to {} UTC", minute(from), minute(until)));
        let (evicted, refused, failed) = (requests.evicted, requests.refused, requests.failed);
        screen.line(1, PLAIN, format!("{evicted} evicted, {refused} refused, {failed} failed."));
        self.show_dry_runs(screen);
        self.show_callers(screen);
        show_objections(screen, "Refused", &self.refusals);
        show_objections(screen, "Allowed with a warning", &self.warned);
        self.show_loops(screen);
        self.predictions.show(screen);
    }
}

impl Audit {
    fn show_dry_runs(&self, screen: &mut Screen) {
        if self.dry_runs > 0 {
            screen.line(1, DIM, format!("Not counted: {}.", count(self.dry_runs, "dry run")));
        }
    }

    fn show_callers(&self, screen: &mut Screen) {
        screen.heading("Who evicts what");
        screen.list(&self.callers, |screen, caller| {
            let (evicted, refused) = (caller.requests.evicted, caller.requests.refused);
            screen.line(1, PLAIN, format!("{}: {evicted} evicted, {refused} refused", caller.user));
            let workloads = caller.workloads.iter();
            let workloads = Vec::from_iter(
                workloads.map(|each| format!("{} ({})", each.workload, each.evictions)),
            );
            if !workloads.is_empty() {
                screen.line(2, DIM, screen.names(&workloads, workloads.len()));
            }
        });
    }

    fn show_loops(&self, screen: &mut Screen) {
        if self.loops.is_empty() {
            return screen.heading("No workload loops");
        }
        screen.heading("Workloads that loop");
        let rows = self.loops.iter().map(|found| {
            let interval =
                found.interval_seconds.map(|seconds| GoDuration::from_secs(seconds.unsigned_abs()));
            vec![
                Cell::new(BAD, &found.workload),
                Cell::number(PLAIN, found.evictions),
                Cell::tally(BAD, found.came_back),
                interval.map_or(Cell::new(DIM, "-"), Cell::plain),
                Cell::plain(callers(screen, &found.users)),
            ]
        });
        let rows = Vec::from_iter(rows);
        screen.table(&["WORKLOAD", "EVICTIONS", "CAME BACK", "EVERY", "BY"], rows.into_iter());
    }
}

fn show_objections(screen: &mut Screen, title: &str, objections: &[RuleFindings]) {
    if objections.is_empty() {
        return;
    }
    screen.heading(title);
    let rows = objections.iter().map(|objection| {
        vec![
            Cell::plain(&objection.workload),
            Cell::new(WARY, &objection.rule),
            Cell::number(PLAIN, objection.request_count),
            Cell::number(PLAIN, objection.pod_count),
            Cell::plain(callers(screen, &objection.users)),
        ]
    });
    let rows = Vec::from_iter(rows);
    screen.table(&["WORKLOAD", "RULE", "REQUESTS", "PODS", "BY"], rows.into_iter());
}

impl Predictions {
    fn show(&self, screen: &mut Screen) {
        let checked = self.hit + self.miss;
        match (100 * self.hit).checked_div(checked) {
            Some(percent) => {
                screen.heading(format!("Predictions: {} of {checked} right ({percent}%)", self.hit))
            }
            None if self.unknown > 0 => screen.heading("No prediction could be checked"),
            None => screen.paragraph(
                DIM,
                "These logs have no outcomes, which only the guard's audit stream records.",
            ),
        }
        if self.unknown > 0 {
            screen.line(
                1,
                DIM,
                format!("{} had no prediction to check.", count(self.unknown, "eviction")),
            );
        }
    }
}

/// The list of callers above has their full names.
fn callers(screen: &Screen, users: &[evictwise_model::Name]) -> String {
    let short =
        Vec::from_iter(users.iter().map(|user| user.trim_start_matches("system:serviceaccount:")));
    screen.names(&short, short.len())
}

fn minute(time: Timestamp) -> impl std::fmt::Display {
    time.strftime("%Y-%m-%d %H:%M")
}
