// The tools of `conftest.contract`. Each notes in `ran` that it has run.

import { appendFileSync, writeFileSync } from "node:fs";

const all = {
  publish: () => "tool-says-published",
  copy: () => (writeFileSync("live", ""), "tool-says-copied"),
  flaky() {
    throw new Error("the mirror is down");
  },
  look: () => "tool-shows-the-site",
  wipe: () => "wiped",
};

export default Object.entries(all).map(([name, work]) => ({
  name,
  description: name,
  parameters: { type: "object", properties: {} },
  handler: async () => (appendFileSync("ran", `${name}\n`), work()),
}));
