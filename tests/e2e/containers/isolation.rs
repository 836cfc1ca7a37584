//! The cluster is cut off from the machine that runs it.

use super::*;

#[test]
#[ignore = "needs user namespaces"]
fn the_cluster_has_no_route_out_and_its_root_is_not_the_machine_s() {
    with_containers(|bed| {
        bed.add_nodes(&["a"]);

        let routes = run(Command::new("ip").arg("route")).success();
        let destinations = routes.lines().filter_map(|route| route.split(' ').next());
        assert_eq!(Vec::from_iter(destinations), ["10.0.0.0/24", "10.244.2.0/24"]);
        let map = std::fs::read_to_string("/proc/self/uid_map").unwrap();
        let [inside, outside, _] = map.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("more than one range: {map}");
        };
        assert!(inside == "0" && outside != "0", "{map}");
    });
}
