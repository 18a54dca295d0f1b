// Drives `gate mcp` with the official client, and prints each answer.
import { createRequire } from "node:module";

const require = createRequire(`${process.env.GATE_TOOLS}/daily/node/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command: process.env.GATE, args: ["mcp"], env: process.env }));
const answers = { tools: (await client.listTools()).tools.map((tool) => tool.name), progress: [], texts: [] };
for (const name of ["run", "fix", "run"]) {
  const onprogress = (event) => answers.progress.push(event.message);
  const result = await client.callTool({ name, arguments: {} }, undefined, { onprogress });
  answers.texts.push(result.content[0].text);
}
await client.close();
console.log(JSON.stringify(answers));
