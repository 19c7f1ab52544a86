import { CopilotClient, approveAll } from "@github/copilot-sdk";

import { createSession } from "../../javascript/copilot.js";
import { Layer } from "../../javascript/layer.js";
import tools from "./tools.js";

const [baseUrl, contract, ...flags] = process.argv.slice(2);
const [client, layer] = [new CopilotClient({ useLoggedInUser: false }), new Layer(contract, flags)];
const session = await createSession(client, layer, {
  model: "scripted",
  provider: { type: "openai", baseUrl },
  onPermissionRequest: approveAll,
  tools,
});
await session.sendAndWait({ prompt: "Publish the site." }, 200_000);
await Promise.all([client.stop(), layer.close()]);
