// Two Hypercores on disk, in two processes, over loopback. Prints entries a second for `catch-up`,
// and the median milliseconds for `live`.

import { fork } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import Hypercore from "hypercore";

const [trial, entries, bytes, folder, key, port] = process.argv.slice(2);
const count = Number(entries);
/** Every process has the same clock. */
const millis = () => Number(process.hrtime.bigint()) / 1e6;
const link = (core, socket, isCaller) => socket.setNoDelay().pipe(core.replicate(isCaller)).pipe(socket);

async function write() {
  const core = new Hypercore(join(folder, "writer"));
  await core.ready();
  const blocks = (length) => Array.from({ length }, () => randomBytes(Number(bytes)));
  while (trial === "catch-up" && core.length < count) await core.append(blocks(1000));
  const server = createServer((socket) => link(core, socket.on("error", () => {}), false)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const reader = fork(process.argv[1], [trial, entries, bytes, folder, core.key.toString("hex"), String(server.address().port)]);
  const [rate] = await once(reader, "message");
  const times = [];
  while (trial === "live" && times.length < count) {
    await sleep(5);
    const [block, read, start] = [blocks(1), once(reader, "message"), millis()];
    await core.append(block);
    times.push((await read)[0] - start);
  }
  reader.kill();
  console.log(trial === "live" ? times.sort((a, b) => a - b)[count >> 1] : rate);
  process.exit(0);
}

async function read() {
  const start = millis();
  const core = new Hypercore(join(folder, "reader"), Buffer.from(key, "hex"));
  await core.ready();
  link(core, connect(Number(port), "127.0.0.1"), true);
  if (trial === "catch-up") {
    await core.download({ start: 0, end: count }).done();
    return process.send((count * 1000) / (millis() - start));
  }
  await once(core, "peer-add");
  process.send(0);
  for (let index = 0; index < count; index += 1) {
    await core.get(index);
    process.send(millis());
  }
}

await (key ? read() : write());
