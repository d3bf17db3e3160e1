// Drives heapspy mcp with the official client, as an assistant would: from "does this leak?" to the holder.
import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [, , heapspy] = process.argv;
const program = fileURLToPath(new URL("markup.js", import.meta.url));
const client = new Client({ name: "test", version: "1" });
const trouble = [];
client.onerror = (error) => trouble.push(error);
await client.connect(
  new StdioClientTransport({ command: heapspy, args: ["mcp"], env: { ...process.env, TMPDIR: process.cwd() } }),
);

let progress = 0;

/** Calls a tool, and checks what must hold for every answer. */
async function call(name, input, { fails = false } = {}) {
  const result = await client.callTool({ name, arguments: input }, { timeout: 170_000, onprogress: () => progress++ });
  const [{ text }] = result.content;
  assert.equal(result.isError ?? false, fails, text);
  assert.ok(text.length < 10_000, `${name} answers with ${text.length} characters`);
  assert.doesNotMatch(text, /q7Rz2KfB/);
  return text;
}

/** The arguments of the first call of a tool that an answer suggests. */
const suggested = (answer, tool) =>
  JSON.parse(answer.match(new RegExp(`^  ${tool} (\\{.*\\})  #`, "m"))?.[1] ?? assert.fail(answer));

const { tools } = await client.listTools();
assert.equal(tools.length, 8);

const target = { command: ["node", program], eval: "action()" };
const verdict = await call("find_leak", target);
assert.match(verdict, /^Leak[^]*welcome[^]*visitors \(Map\)/);
assert.ok(progress > 0);
const { file, id } = suggested(verdict, "inspect_object");
const pages = await call("inspect_object", { file, id });
const leaked = await call("inspect_object", suggested(pages, "inspect_object"));
assert.match(leaked, /^Visitor @[^]*"<token>"/);
const upward = suggested(leaked, "inspect_object");
assert.match(await call("inspect_object", upward), /^Map @[^]*visitors/);
assert.match(await call("inspect_object", { ...upward, list: "edges", offset: 24 }), /Rows 25 to 36 of/);

const found = await call("find_objects", { file, text: "Visitor" });
assert.match(await call("why_alive", suggested(found, "why_alive")), /^All [\d,]+ Visitor objects are held by/);
assert.match(await call("open_file", { file }), /Largest single holders/);
const earlier = suggested(await call("take_snapshot", target), "inspect_object").file;
assert.match(await call("compare_files", { files: [earlier, file] }), /Holders that grew[^]*Visitor[^]*visitors/);
assert.match(await call("record_allocations", { ...target, cycles: 100 }), /Visitor|welcome/);

assert.match(await call("find_leak", { command: ["node", "nonexistent.js"] }, { fails: true }), /Cannot find module/);
assert.match(await call("find_leak", {}, { fails: true }), /exactly one of/);
assert.match(await call("inspect_object", { file, id: "@4000000001" }, { fails: true }), /no object has the id/);
assert.deepEqual(trouble, []);
await client.close();
