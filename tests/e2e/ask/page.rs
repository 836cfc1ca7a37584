//! The plan's page, in Chromium.

use std::io::ErrorKind;
use std::{env, fs};

use evictwise_testbed::*;

use super::*;
use crate::support::descheduler::policy;

const HELPERS: &str = r##"
const texts = (selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent);
const set = (selector, property, value) => {
  document.querySelector(selector)[property] = value;
  document.querySelector(selector).dispatchEvent(new Event("input", { bubbles: true }));
};"##;

/// Opens the plan of a cluster, runs the body of a function in the page, and returns its result.
fn in_browser(cluster: &str, script: &str) -> Value {
    let page = scratch_dir().join("plan.html");
    let policy = scratch_file("policy.json", policy("RemoveDuplicates", json!({})));
    run(offline(&format!("plan --policy-config-file {policy} -f {cluster} --html")).arg(&page))
        .success();
    let result = format!("JSON.stringify((() => {{ {HELPERS} {script} }})())");
    let probe = format!("<script>document.body.dataset.result = {result}</script>");
    fs::write(&page, fs::read_to_string(&page).unwrap() + &probe).unwrap();

    let program = env::var("CHROMIUM").unwrap_or("chromium".to_owned());
    let absent = Command::new(&program)
        .arg("--version")
        .output()
        .is_err_and(|error| error.kind() == ErrorKind::NotFound);
    assert!(
        !absent,
        "{program} was not found: install Chromium, or set CHROMIUM to a Chromium or Chrome program"
    );
    let mut browser = Command::new(program);
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    browser.args(["--disable-background-networking", "--disable-component-update", "--dump-dom"]);
    browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", scratch_dir().display()));
    let document = run(browser.arg(format!("file://{}", page.display()))).success();

    let attribute =
        document.split("data-result=\"").nth(1).expect("the script to finish").split('"').next();
    let entities = [("&quot;", "\""), ("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&")];
    let json = entities
        .iter()
        .fold(attribute.unwrap().to_owned(), |text, (from, to)| text.replace(from, to));
    serde_json::from_str(&json).unwrap()
}

#[test]
fn hostile_text_stays_text() {
    let text = "</div></script><img src onerror=x=1>'&lt;";
    let seen = in_browser(
        &cluster_with_text(text),
        r##"return {
          ran: typeof x, elements: texts("img").length, notes: texts("#notes li").join(),
          move: texts("#moves td"), zone: texts(".card small")[0],
        };"##,
    );
    assert_eq!((&seen["ran"], &seen["elements"]), (&json!("undefined"), &json!(0)));
    assert!(
        seen["notes"].as_str().unwrap().contains("</div></script><img src onerror=x=1>"),
        "{seen}"
    );
    assert!(seen["move"][1].as_str().unwrap().ends_with(text), "{seen}");
    assert_eq!((&seen["move"][2], &seen["zone"]), (&json!(format!("a{text}")), &json!(text)));
}

#[test]
fn a_thousand_nodes_come_in_batches_and_can_be_filtered() {
    let nodes =
        (0..1000).map(|index| node(&format!("n{index}")).zone(["east", "west"][index % 2]).json());
    let workloads = [("web", "n1"), ("api", "n10")]
        .map(|(name, node)| deployment(name, 2).cpu("1").running_on(&[node, node]));
    let cluster = list(nodes.chain(workloads.concat()).chain([service("web").json()]));
    let seen = in_browser(
        &scratch_file("cluster.json", cluster),
        r##"const view = () => [texts("#moves tbody tr").length, texts(".card").length, texts("#nodes h2 span")[0]];
        const steps = [
          () => {},
          () => document.querySelector("#nodes > button").click(),
          () => set("#search", "value", "n99 WEST"),
          () => set("#search", "value", "default/api"),
          () => set("#search", "value", "n1"),
          () => { set("#search", "value", ""); set("#changed", "checked", true); },
          () => document.querySelector("#moves .node").click(),
        ];
        return steps.map((step) => { step(); return view(); });"##,
    );
    let expected = json!([
        [2, 48, "1000"],
        [2, 96, "1000"],
        [0, 6, "6 of 1000"],
        [1, 2, "2 of 1000"],
        [1, 2, "2 of 1000"],
        [2, 4, "4 of 1000"],
        [1, 2, "2 of 1000"],
    ]);
    assert_eq!(seen, expected);
}
