use crate::{Scene, Scripted};

pub(crate) fn licence(_: u32) -> Scene {
    let world = Scripted::new("")
        .tool("check-file", "", "checked")
        .tool("take-payment", "checked", "paid")
        .release("issue-licence", "paid", "issued")
        .tool("notify", "issued", "notified");
    let steps = "checked paid issued notified";
    Scene::new(world, "the licence is issued and its holder told", "notified", steps, "")
}
