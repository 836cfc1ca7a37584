use evictwise_testbed::*;

use super::{TestCluster, scene};
use crate::Landing;

/// 300 nodes, of which the scheduler scores 144. The higher its number, the larger a node.
fn large() -> TestCluster {
    let sized = |index: u32| {
        node(&format!("n{index}")).allocatable("cpu", &format!("{}m", 1000 + 10 * index))
    };
    let nodes = (0..297)
        .map(|index| sized(index).label("pool", if index < 144 { "small" } else { "large" }));
    scene(nodes)
}

#[test]
fn a_favourite_node_is_not_certain_when_it_may_be_left_out() {
    let web = || deployment("web", 1).prefers_node(HOSTNAME, &["n7"], 100);
    let scene = large().with(web().running_on(&["n7"]));
    let prediction = scene.evict("web-0");
    assert!(matches!(prediction.estimate(), Landing::Sampled(best) if scene.name(best[0]) == "n7"));
    assert!(!prediction.returns_for_certain());
    assert!((prediction.chances()[0].1 - 0.48).abs() < 1e-9);

    assert!(
        scene
            .configured(json!({"percentageOfNodesToScore": 100}))
            .evict("web-0")
            .returns_for_certain()
    );
    let few_fit = large().with(web().node_selector("pool", "small").running_on(&["n7"]));
    assert!(few_fit.evict("web-0").returns_for_certain());
}

#[test]
fn a_node_that_more_nodes_beat_than_a_sample_leaves_out_cannot_win() {
    let scene = large();
    let prediction = scene.schedule(pod("new").cpu("1"));
    let possible: Vec<_> =
        prediction.possible_nodes().into_iter().map(|id| scene.name(id)).collect();
    assert!(possible.contains(&"n296") && possible.contains(&"n141"));
    assert!(!possible.contains(&"n120"));
    let total: f64 = prediction.chances().iter().map(|(_, chance)| chance).sum();
    assert!((total - 1.0).abs() < 1e-3);
}

/// 1,000 nodes, of which the scheduler scores 420. The pod prefers its own, which is the last.
fn very_large(pool_size: u32) -> TestCluster {
    let pool = |index: u32| if 997 - index <= pool_size { "ours" } else { "other" };
    let nodes = (0..997).map(|index| node(&format!("n{index}")).label("pool", pool(index)));
    let web = deployment("web", 1).node_selector("pool", "ours");
    scene(nodes).with(web.prefers_node(HOSTNAME, &["n996"], 100).running_on(&["n996"]))
}

#[test]
fn one_sample_changes_nothing_unless_more_nodes_fit_than_it_holds() {
    for pool_size in [0, 1, 400, 420] {
        let scene = very_large(pool_size);
        let sampled = scene.predictor().with_one_sample().predict_eviction(scene.pod("web-0"));
        assert_eq!(sampled, scene.evict("web-0"), "{pool_size} nodes");
        assert_eq!(sampled.returns_for_certain(), pool_size > 0);
    }
}

#[test]
fn one_sample_has_the_old_node_and_names_none_as_the_best() {
    for pool_size in [421, 422, 997] {
        let scene = very_large(pool_size);
        let sampled = scene.predictor().with_one_sample().predict_eviction(scene.pod("web-0"));
        assert!(sampled.result.feasible.len() <= 422);
        assert_eq!(sampled.estimate(), scene.evict("web-0").estimate());
        assert!(!sampled.returns_for_certain());
        assert_eq!(sampled.describe(&scene.cluster), "the best of a sample");
    }
}
