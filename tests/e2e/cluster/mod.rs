//! The API server layer, used as a library.

mod mirror;
mod requests;

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use evictwise_client::{ApiServer, Connection};
use evictwise_testbed::*;
use tokio::runtime::Runtime;

fn run<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

fn connect(kubeconfig: &Path) -> ApiServer {
    let connection = Connection { kubeconfig: Some(kubeconfig.to_owned()), context: None };
    run(ApiServer::connect(&connection)).unwrap()
}

fn port_of(bed: &Api) -> u16 {
    bed.url().rsplit(':').next().unwrap().parse().unwrap()
}

/// A relay to the API server, and a kubeconfig that goes through it.
fn relay_to(bed: &Api) -> (Relay, PathBuf) {
    let relay = Relay::to(&[port_of(bed)]);
    let kubeconfig = bed.kubeconfig_via(&format!("https://127.0.0.1:{}", relay.port()));
    (relay, kubeconfig)
}

/// Gives the service account `default/NAME` these rules in place of any it had, and waits until
/// `check`, in the words of `kubectl auth can-i`, is allowed.
pub fn grant(bed: &Api, name: &str, rules: Value, check: &str) -> Api {
    let rbac = "rbac.authorization.k8s.io";
    let account = bed.service_account(name);
    bed.apply(object(&format!("{rbac}/v1"), "ClusterRole", name).merge(json!({"rules": rules})));
    bed.apply(object(&format!("{rbac}/v1"), "ClusterRoleBinding", name).merge(json!({
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": name}],
    })));
    wait_until("the role to count", || {
        account.kubectl(&format!("auth can-i {check}")).text().starts_with("yes")
    });
    account
}

/// The API server accepts the last day of 9999, which the model's clock cannot hold.
fn make_undecodable(bed: &Api, pod: &str) {
    bed.patch_status("pod", pod, json!({"startTime": "9999-12-31T23:59:59Z"}));
}

/// A pod that no scheduler takes.
fn idle_pod(name: &str) -> Object {
    pod(name).scheduler("none")
}
