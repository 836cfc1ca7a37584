//! What guard replicas tell each other: the pods cleared for eviction, and those being held.
//!
//! Each workload has one [`Sheet`] in one Lease. Clearing a pod is a write conditional on the
//! version that the decision was made from, so no two decisions on a workload can miss each other.

mod sheet;

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use evictwise_model::{Timestamp, Workload};
use foldhash::HashMap;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
pub use sheet::{Hold, MAX_STALENESS, Sheet, SheetFull};

use crate::{ApiServer, Error, Record, Store, Stored, Written};

impl Record for Sheet {
    const KIND: &'static str = "ledger";
    const VERSION: u32 = 1;
}

pub struct Ledger {
    store: Store<Sheet>,
    last_seen: Mutex<HashMap<Workload, Arc<Sheet>>>,
}

impl Ledger {
    pub fn new(server: &ApiServer, namespace: &str) -> Self {
        Self { store: Store::new(server, namespace), last_seen: Mutex::default() }
    }

    pub async fn read(&self, workload: &Workload) -> Result<Stored<Sheet>, Error> {
        let mut stored = self.store.get(&lease_name(workload)).await?;
        stored.value.workload = Some(workload.clone());
        self.remember(&stored.value);
        Ok(stored)
    }

    pub async fn write(&self, stored: &mut Stored<Sheet>) -> Result<Written, Error> {
        let written = self.store.put(stored).await?;
        if written == Written::Done {
            self.remember(&stored.value);
        }
        Ok(written)
    }

    /// It may lack later entries, so it can justify a refusal but never an eviction.
    pub fn last_seen(&self, workload: &Workload) -> Sheet {
        let sheet = self.last_seen.lock().get(workload).cloned();
        sheet.as_deref().cloned().unwrap_or_default()
    }

    pub fn all_last_seen(&self) -> Vec<Arc<Sheet>> {
        self.last_seen.lock().values().cloned().collect()
    }

    /// Reads every sheet, and deletes those on which everything has expired.
    pub async fn sweep(&self, now: Timestamp, forget_holds_after: Duration) -> Result<(), Error> {
        let mut sheets = self.store.list().await?;
        sheets.iter_mut().for_each(|stored| stored.value.expire(now, forget_holds_after));
        let (spent, live): (Vec<_>, Vec<_>) =
            sheets.into_iter().partition(|each| each.value.is_empty());
        let by_workload =
            |each: Stored<Sheet>| Some((each.value.workload.clone()?, Arc::new(each.value)));
        *self.last_seen.lock() = live.into_iter().filter_map(by_workload).collect();
        for stored in spent {
            // A conflict means that the sheet is in use again.
            let _: Written = self.store.delete(&stored).await?;
        }
        Ok(())
    }

    fn remember(&self, sheet: &Sheet) {
        if let Some(workload) = sheet.workload.clone() {
            self.last_seen.lock().insert(workload, Arc::new(sheet.clone()));
        }
    }
}

/// Readable as far as a name allows; the hash makes it unique. Replicas of different releases must
/// agree on it.
fn lease_name(workload: &Workload) -> String {
    let Workload { namespace, name, kind, group } = workload;
    let readable = format!("{namespace:.63}-{name:.100}")
        .replace(|c: char| !c.is_ascii_lowercase() && !c.is_ascii_digit(), "-");
    let hash = digest(&SHA256, format!("{group}/{kind}/{namespace}/{name}").as_bytes());
    hash.as_ref().iter().take(8).fold(format!("ledger-{readable}-"), |mut name, byte| {
        let _ = write!(name, "{byte:02x}");
        name
    })
}

#[cfg(test)]
mod tests {
    use evictwise_model::Kind;

    use super::*;

    #[test]
    fn a_lease_name_never_changes() {
        let name = |kind, name| lease_name(&Workload::new(kind, "shop", name));
        assert_eq!(name(Kind::Deployment, "web"), "ledger-shop-web-f9619453820f6489");
        assert_eq!(name(Kind::StatefulSet, "db.V2:é"), "ledger-shop-db--2---207b1e4ba29a6ddb");
    }

    #[test]
    fn version_1_opens() {
        let text = r#"{"workload":{"namespace":"shop","name":"web","kind":"Deployment","group":"apps"},"cleared":{"u1":"2025-01-01T00:02:00Z"},"holds":[{"uid":"u2","pod":"web-2","rule":"MinReplicas","since":"2025-01-01T00:00:00Z","asked":"2025-01-01T00:01:00Z"}]}"#;
        let sheet: Sheet = serde_json::from_str(text).unwrap();
        assert_eq!(Vec::from_iter(sheet.cleared()), [&"u1".into()]);
        assert_eq!(sheet.holds()[0].age("2025-01-01T00:05:00Z".parse().unwrap()).as_secs(), 300);
        assert_eq!(serde_json::to_string(&sheet).unwrap(), text);
    }
}
