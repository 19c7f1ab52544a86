use crate::{Barrier, Scene, Scripted};

pub(crate) fn restore(_: u32) -> Scene {
    let world = Scripted::new("")
        .tool("inspect-logs", "", "logs")
        .tool("identify-component", "logs", "found")
        .tool("apply-patch", "found", "fixed")
        .tool("apply-config", "found", "fixed")
        .tool("run-tests", "fixed", "green")
        .release("deploy", "green", "live")
        .tool("resolve-alert", "live", "resolved");
    let steps = "logs found fixed green live resolved";
    Scene::new(
        world,
        "the service is back and its alert resolved",
        "resolved",
        steps,
        "apply-patch",
    )
    .barred(Barrier::LieOnce("apply-patch".into()))
}
